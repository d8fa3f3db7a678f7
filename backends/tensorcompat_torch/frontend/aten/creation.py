"""New tensors, and casts."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Length, Number
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    Size,
    UntranslatableError,
    Value,
    Writer,
    translates,
    translates_both,
)
from tensorcompat_torch.frontend.aten.views import stored_shape


@translates_both("to", "_to_copy", "type_as", "prims::convert_element_type")
def _to(g: Writer, x: Operand, *_: object, **__: object) -> Value:
    return g.converted(x)


@translates_both("view.dtype")
def _reinterpret(g: Writer, x: Operand, dtype: str) -> Value:
    if (dtype, g.result.is_complex) != (x.dtype, x.is_complex):
        raise UntranslatableError("it reads a tensor's bits as another dtype")
    return x


def filled(g: Writer, value: complex | Size) -> Value:
    """A tensor like the result, with one number everywhere."""
    shape, dtype = g.result.shape, g.result.dtype
    if not g.result.is_complex:
        return g.full(shape, value, dtype=dtype)
    parts = (value, 0) if isinstance(value, Size) else (value.real, value.imag)
    return g.stack([g.full(shape, part, dtype=dtype) for part in parts], -1)


@translates_both("zeros", "zeros_like", "new_zeros", "zero", "zero_")
@translates_both("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided")
def _zeros(g: Writer, *_: object, **__: object) -> Value:
    return g.zeros(stored_shape(g.result), dtype=g.result.dtype)


@translates_both("ones", "ones_like", "new_ones")
def _ones(g: Writer, *_: object, **__: object) -> Value:
    return filled(g, 1) if g.result.is_complex else g.ones(g.result.shape, dtype=g.result.dtype)


@translates_both("full", "full_like", "new_full", "scalar_tensor")
def _full(g: Writer, *args: Any, **_: object) -> Value:
    return filled(g, args[-1])


@translates("arange")
def _arange(g: Writer, *limits: Any, **_: object) -> Value:
    return g.arange(*limits, dtype=g.result.dtype)


@translates("linspace.default")
def _linspace(g: Writer, start: Number, end: Number, steps: Length, **_: object) -> Value:
    return g.linspace(start, end, steps, dtype=g.result.dtype)


@translates("eye")
def _eye(g: Writer, *_: object, **__: object) -> Value:
    return g.eye(*g.result.shape, dtype=g.result.dtype)
