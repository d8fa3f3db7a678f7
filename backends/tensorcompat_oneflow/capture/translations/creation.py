"""New tensors, copies, casts and random numbers."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import trees
from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_oneflow.capture.tensors import array_of
from tensorcompat_oneflow.capture.traced import Operand, Writer
from tensorcompat_oneflow.capture.translations.table import family

TABLE = family("Creation, copies and casts")
RANDOM = family("Random numbers")

# The recorder itself cuts the gradient, and knows which of these share memory.
_KEEPING = "to cast copy clone contiguous detach identity pin_memory"

TABLE.update(dict.fromkeys(_KEEPING.split(), lambda g, x, *_, **__: g.cast(x)))
TABLE["eye"] = lambda g, *_, **__: g.eye(*g.out.shape, dtype=g.out_dtype)
TABLE["constant"] = TABLE["tensor_constant"] = lambda g, shape, value, **_: _filled(g, value)
TABLE["Tensor.copy_"] = lambda g, x, value: _filled(g, value)


@TABLE.register("zero")
@TABLE.register("fill")
def _fill(g: Writer, x: Operand, value: Any = 0) -> Any:
    if not x.traced.tensor.is_contiguous():
        raise UntranslatableError("OneFlow fills the wrong elements of this view; assign instead")
    return _filled(g, value)


def _filled(g: Writer, value: Any) -> Any:
    if isinstance(value, Operand):
        return g.broadcast_to(g.cast(value), tuple(g.out.shape))
    if not isinstance(value, (bool, int, float)):
        return g.constant(array_of(g.out))
    kind = {"b": bool, "i": int, "f": float}[g.out_dtype[0]]
    return g.full(tuple(g.out.shape), kind(value), dtype=g.out_dtype)


@TABLE.register("tensor")
@TABLE.register("construct")
@TABLE.register("from_numpy")
def _from_data(g: Writer, *args: Any, **kwargs: Any) -> Any:
    leaves = trees.leaves((*args, *kwargs.values())[:1])
    if len(leaves) == 1 and isinstance(leaves[0], Operand) and leaves[0].ndim == g.out.ndim:
        return g.cast(leaves[0])
    if not any(isinstance(leaf, Operand) and leaf.varies for leaf in leaves):
        return g.constant(array_of(g.out))
    parts = [
        g.flatten(g.cast(x)) if isinstance(x, Operand) else g.full((1,), x, dtype=g.out_dtype)
        for x in leaves
    ]
    return g.reshape(g.cat(parts), tuple(g.out.shape))


@TABLE.register("arange")
def _arange(g: Writer, start: Any, end: Any = None, step: Any = 1, **_: Any) -> Any:
    start, end, step = map(g.number, (0, start, step) if end is None else (start, end, step))
    if all(isinstance(number, int) for number in (start, end, step)):
        return g.arange(start, end, step, dtype=g.out_dtype)
    # Rounding decides the length, so that is taken from the result.
    return g.astype(g.arange(g.out.shape[0], dtype="float64") * step + start, g.out_dtype)


@TABLE.register("hann_window")
def _hann_window(g: Writer, window_length: int, periodic: bool = True, **_: Any) -> Any:
    return g.hann_window(window_length, periodic, dtype=g.out_dtype)


def _drawn(g: Writer, op: str) -> Any:
    draws = g.call(op, tuple(g.out.shape))
    return draws if g.out_dtype == "float32" else g.astype(draws, g.out_dtype)


RANDOM["rand"] = lambda g, *_, **__: _drawn(g, "uniform")
RANDOM["randn"] = lambda g, *_, **__: _drawn(g, "normal")


@RANDOM.register("dropout")
def _dropout(
    g: Writer, x: Any, p: float = 0.5, training: bool = True, *_: Any, addend: Any = None, **__: Any
) -> Any:
    x = g.dropout(x, p) if training and p else x
    return x if addend is None else x + addend
