"""New tensors, copies, casts and random numbers."""

from __future__ import annotations

import functools
from typing import Any

from tensorcompat.extend import trees
from tensorcompat.porting.frontend import TensorOrNumber, UntranslatableError, Value, symbolic
from tensorcompat_oneflow.frontend.randomness import randint_arguments
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import shape_of
from tensorcompat_oneflow.frontend.translations.table import TABLE, number_as

# The recorder itself cuts the gradient, and knows which of these share memory.
_KEEPING = "to cast copy clone contiguous detach identity pin_memory"

TABLE.update(dict.fromkeys(_KEEPING.split(), lambda g, x, *_, **__: g.cast(x)))
TABLE["eye"] = lambda g, n, m=None, **_: g.eye(n, n if m is None else m, dtype=g.result.dtype)


@TABLE.register("zero", "fill")
def _fill(g: Writer, x: Operand, value: TensorOrNumber = 0) -> Value:
    if not x.traced.tensor.is_contiguous():
        raise UntranslatableError("OneFlow fills the wrong elements of this view; assign instead")
    return _filled(g, x.shape, value)


@TABLE.register("constant", "tensor_constant")
def _filled(g: Writer, shape: Any, value: object, **_: object) -> Value:
    if isinstance(value, Operand):
        return g.broadcast_to(g.cast(value), _shape(g, shape))
    if not isinstance(value, (bool, int, float)):
        return g.constant(g.result_values())
    return g.full(_shape(g, shape), number_as(value, g.result.dtype), dtype=g.result.dtype)


TABLE["Tensor.copy_"] = lambda g, x, value: _filled(g, x.shape, value)


def _shape(g: Writer, *size: Any) -> tuple[Any, ...]:
    return tuple(map(g.number, shape_of(*size)))


@TABLE.register("tensor", "construct")
@TABLE.register("from_numpy")
def _from_data(g: Writer, *args: Any, **kwargs: Any) -> Value:
    data = (*args, *kwargs.values())[:1]
    leaves = trees.leaves(data)
    if len(leaves) == 1 and isinstance(leaves[0], Operand) and leaves[0].ndim == g.result.ndim:
        return g.cast(leaves[0])
    varies = any(isinstance(leaf, Operand) and leaf.varies for leaf in leaves)
    if not varies and not symbolic.variables_in(leaves):
        return g.constant(g.result_values())
    parts = [
        g.flatten(g.cast(x)) if isinstance(x, Operand) else g.full((1,), x, dtype=g.result.dtype)
        for x in leaves
    ]
    return g.reshape(g.cat(parts), _nested_shape(data[0]))


def _nested_shape(data: Any) -> tuple[Any, ...]:
    if isinstance(data, (tuple, list)):
        return len(data), *_nested_shape(data[0])
    return data.shape if isinstance(data, Operand) else ()


@TABLE.register("arange")
def _arange(g: Writer, start: Any, end: Any = None, step: Any = 1, **_: object) -> Value:
    start, end, step = map(g.number, (0, start, step) if end is None else (start, end, step))
    if all(isinstance(number, int) for number in (start, end, step)):
        return g.arange(start, end, step, dtype=g.result.dtype)
    # Rounding decides the length, so that is taken from the result.
    return g.astype(
        g.arange(len(g.result_values()), dtype="float64") * step + start, g.result.dtype
    )


@TABLE.register("hann_window")
def _hann_window(g: Writer, window_length: int, periodic: bool = True, **_: object) -> Value:
    return g.hann_window(window_length, periodic, dtype=g.result.dtype)


def _drawn(op: str, g: Writer, *size: Any, **options: Any) -> Value:
    draws = g.call(op, _shape(g, *size or [options["size"]]))
    return draws if g.result.dtype == "float32" else g.astype(draws, g.result.dtype)


TABLE["rand"] = functools.partial(_drawn, "uniform")
TABLE["randn"] = functools.partial(_drawn, "normal")
TABLE["randperm"] = lambda g, n, **_: g.randperm(g.number(n), dtype=g.result.dtype)


@TABLE.register("randint")
def _randint(g: Writer, *args: Any, **options: Any) -> Value:
    low, high, shape = randint_arguments(*args, **options)
    return g.randint(g.number(low), g.number(high), _shape(g, shape), dtype=g.result.dtype)


@TABLE.register("multinomial")
def _multinomial(
    g: Writer, x: Operand, num_samples: Operand | int, replacement: bool = False, **_: object
) -> Value:
    return g.multinomial(x, g.number(num_samples), replacement)


@TABLE.register("dropout")
def _dropout(
    g: Writer,
    x: Value,
    p: float = 0.5,
    training: bool = True,
    *_: object,
    addend: Operand | None = None,
    **__: object,
) -> Value:
    x = g.dropout(x, p) if training and p else x
    return x if addend is None else x + addend
