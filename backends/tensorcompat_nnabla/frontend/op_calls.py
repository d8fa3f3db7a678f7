"""Calls of tensorcompat's own ops in a source. Each stands in the trace as one function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import Tensor, trees
from tensorcompat.porting.frontend import Builder, Value, add_op_call, without_placement
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.constants import constant
from tensorcompat_nnabla.frontend.table import Operand


class OpCall:
    """It has the attributes of an nnabla function that a trace reads."""

    def __init__(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        self.name, self._result = name, result
        # A copy, since the source may change a list after the call.
        self._arguments = trees.map_leaves(_frozen, (args, without_placement(kwargs)))
        self.inputs = [x for x in trees.leaves(self._arguments) if isinstance(x, nn.Variable)]
        self.outputs = trees.leaves(result)

    def add_to(self, g: Builder, read: Callable[[Tensor, str], Value]) -> list[Operand]:
        """`read(x, dtype)` gives the value of an input."""

        def value_of(leaf: Any) -> Any:
            if isinstance(leaf, nn.Variable):
                return read(leaf, tensors.dtype_of(leaf))
            return constant(g, leaf) if isinstance(leaf, np.ndarray) else leaf

        args, kwargs = trees.map_leaves(value_of, self._arguments)
        values = add_op_call(g, self.name, args, kwargs, self._result)
        return list(map(Operand, values, map(tensors.dtype_of, self.outputs)))


def _frozen(leaf: Any) -> Any:
    return tensors.read(leaf) if isinstance(leaf, nn.NdArray) else leaf
