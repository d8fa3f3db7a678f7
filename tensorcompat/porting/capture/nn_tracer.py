"""Records a model that is written in ops, by running it on NumPy arrays that know their nodes."""

from __future__ import annotations

import math
import operator
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from tensorcompat.autodiff.taped_tensor import Operators
from tensorcompat.autodiff.transforms import standing_in
from tensorcompat.core.backend import Array, Autodiff, Function, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.frames import source_line
from tensorcompat.core.interception import intercepting
from tensorcompat.core.sizes.symbolic import SymbolicShape, value_of
from tensorcompat.core.tensors import to_numpy
from tensorcompat.core.trees import leaves, map_values, refill
from tensorcompat.ir.builder import Builder, UntranslatableError, Value
from tensorcompat.porting.capture.symbolic_builtins import keeping_numbers_symbolic
from tensorcompat.porting.source.interface import Call
from tensorcompat.porting.translate.op_calls import add_op_call, without_placement


def _refuse(what: str) -> NoReturn:
    raise UntranslatableError(f"{what} cannot be ported (at {source_line()})")


class TracedArray(Operators, np.ndarray):  # type: ignore[misc, type-arg]
    """An array that a node gives. One that NumPy itself derives from it has no `value`."""

    value: Value | None = None

    def _read(self, *_: Any) -> NoReturn:
        _refuse("control flow that depends on a tensor's values")

    @property  # type: ignore[misc]
    def shape(self) -> Any:  # type: ignore[override]
        actual = _plain(self).shape
        if self.value is None:
            _refuse("a NumPy method")
        return SymbolicShape(self.value.builder.shape(self.value, actual))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    __bool__ = __float__ = __int__ = __index__ = item = tolist = _read

    def __array_function__(self, function: Function, *_: Any) -> NoReturn:
        _refuse(f"NumPy's {function.__name__}")


def traced_array(array: Array, value: Value) -> TracedArray:
    result = np.asarray(array).view(TracedArray)
    result.value = value
    return result


class OpTracer(Autodiff):
    def __init__(self, call: Call) -> None:
        self.builder, self._tracker = Builder(call.signature, call.tracker), call.tracker

    def weight(self, name: str, array: Array) -> TracedArray:
        g = self.builder
        return traced_array(array, g.declare(g.weight(name), array.shape, array.dtype.name))

    @contextmanager
    def tracing(self) -> Iterator[None]:
        with intercepting(self._record), standing_in(self), keeping_numbers_symbolic(self._tracker):
            try:
                yield
            except (AttributeError, TypeError) as error:
                if TracedArray.__name__ not in str(error):
                    raise
                place = traceback.extract_tb(error.__traceback__)[-1]
                raise UntranslatableError(
                    "a framework's own function, method or operator, such as +=, cannot be "
                    f"ported; write it in ops (at {place.filename}:{place.lineno}: {place.line})"
                ) from error

    def stored(self, tree: Any) -> Any:
        """With each tensor as the result of a node."""

        def store(leaf: Any) -> Any:
            if isinstance(leaf, TracedArray):
                return _refuse("a NumPy method") if leaf.value is None else leaf.value
            if isinstance(leaf, np.generic) or find_backend(leaf) is None:
                return leaf
            return self.builder.constant(to_numpy(leaf))

        return map_values(store, tree)

    def _record(
        self, op: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        kwargs = without_placement(kwargs)
        plain_args, plain_kwargs = map_values(_plain, value_of((args, kwargs)))
        result = function(*plain_args, **plain_kwargs)
        values = add_op_call(self.builder, op, self.stored(args), self.stored(kwargs), result)
        return refill(result, map(traced_array, leaves(result), values))

    def statistics(self, x: Tensor, mean: Tensor, variance: Tensor, momentum: Any) -> Any:
        """Only their shapes matter, so the old statistics stand for the new."""
        value = self.builder.running_statistics(*self.stored((x, mean, variance, momentum)))
        return tuple(map(traced_array, (mean, variance), self.builder.items(value, 2)))

    def recompute(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
        with self.builder.recomputed():
            return function()

    def vjp(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("a gradient that is taken inside the model")

    def attach(self, *_: Any) -> NoReturn:
        _refuse("a custom gradient (custom_vjp, numpy_function, spsa or grad_hook)")


def _plain(leaf: Any) -> Any:
    if isinstance(leaf, TracedArray):
        return np.ndarray.view(leaf, np.ndarray)
    is_foreign = find_backend(leaf) is not None and not isinstance(leaf, (np.ndarray, np.generic))
    return to_numpy(leaf) if is_foreign else leaf
