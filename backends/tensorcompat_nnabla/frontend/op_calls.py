"""Calls of tensorcompat's own ops in a source. Each becomes one node, whatever it is lowered to."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import Function, Tensor, dtypes, trees
from tensorcompat.porting.frontend import Builder, Value
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.constants import constant
from tensorcompat_nnabla.frontend.table import Operand

_PLACING = ("backend", "device", "like")


class OpCall:
    """It has the attributes of an nnabla function that a trace reads."""

    def __init__(
        self, name: str, op: Function, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        self.name, self._result = name, result
        kwargs = {key: value for key, value in kwargs.items() if key not in _PLACING}
        bound = inspect.signature(op).bind(*args, **kwargs)
        if bound.arguments.get("dtype") is not None:
            bound.arguments["dtype"] = dtypes.parse(bound.arguments["dtype"])
        # A copy, since the source may change a list after the call.
        self._arguments = trees.map_leaves(_frozen, (bound.args, bound.kwargs))
        self.inputs = [x for x in trees.leaves(self._arguments) if isinstance(x, nn.Variable)]
        self.outputs = trees.leaves(result)

    def add_to(self, g: Builder, read: Callable[[Tensor, str], Value]) -> list[Operand]:
        """`read(x, dtype)` gives the value of an input."""

        def value_of(leaf: Any) -> Any:
            if isinstance(leaf, nn.Variable):
                return read(leaf, tensors.dtype_of(leaf))
            return constant(g, leaf) if isinstance(leaf, np.ndarray) else leaf

        def parts(value: Value, result: Any) -> list[Operand]:
            if isinstance(result, nn.Variable):
                return [Operand(value, tensors.dtype_of(result))]
            pairs = zip(g.items(value, len(result)), result, strict=True)
            return [part for pair in pairs for part in parts(*pair)]

        args, kwargs = trees.map_leaves(value_of, self._arguments)
        return parts(g.call(self.name, *args, **kwargs), self._result)


def _frozen(leaf: Any) -> Any:
    return tensors.read(leaf) if isinstance(leaf, nn.NdArray) else leaf
