"""Ops along the axes of complex tensors, which have to leave the last axis of 2 alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorcompat.porting.frontend import Dims, Lengths
from tensorcompat_torch.frontend.aten.complex_arithmetic import joined, packed, parts
from tensorcompat_torch.frontend.aten.formulas import length_of
from tensorcompat_torch.frontend.aten.table import (
    REAL,
    Operand,
    Value,
    Writer,
    translates_complex,
)

# These treat each part as they would a real tensor, and take no other complex argument.
_PARTWISE = (
    *("flip", "roll", "tril", "triu", "diag", "diag_embed", "trace"),
    *("gather", "index_select", "take", "take_along_dim", "repeat_interleave.self_int"),
)


def _register_partwise(name: str) -> None:
    @translates_complex(name)
    def partwise(g: Writer, z: Operand, *args: Any, **kwargs: Any) -> Value:
        translation = REAL[name.partition(".")[0]]
        return joined(g, *(translation(g, z.holding(x), *args, **kwargs) for x in parts(g, z)))


for _name in _PARTWISE:
    _register_partwise(_name)


def _axes(x: Operand, dims: Sequence[int] | None) -> list[int]:
    return [x.axis(dim) for dim in dims or range(x.ndim)]


def _reduced(
    op: str,
    g: Writer,
    z: Operand,
    dims: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: str | None,
) -> Any:
    if not g.result.is_complex:
        return NotImplemented
    return g.call(op, packed(g, z), _axes(z, dims), keepdim) if z.ndim else packed(g, z)


for _reduction in ("sum", "mean"):
    translates_complex(_reduction)(partial(_reduced, _reduction))


@translates_complex("cumsum")
def _cumsum(g: Writer, z: Operand, dim: int, *, dtype: str | None) -> Any:
    if not g.result.is_complex:
        return NotImplemented
    return g.cumsum(packed(g, z), z.axis(dim)) if z.ndim else packed(g, z)


@translates_complex("linalg_vector_norm", "norm")
def _norm(
    g: Writer,
    z: Operand,
    order: float | None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> Value:
    return g.vector_norm(length_of(g, packed(g, z)), 2 if order is None else order, dim, keepdim)


@translates_complex("pad")
def _pad(g: Writer, z: Operand, widths: Lengths, mode: str, value: complex | None) -> Value:
    fills = (None, None) if not value else (value.real, value.imag)
    pairs = zip(parts(g, z), fills, strict=True)
    return joined(g, *(g.pad(part, widths, mode, fill) for part, fill in pairs))


@translates_complex("constant_pad_nd")
def _constant_pad(g: Writer, z: Operand, widths: Lengths, value: complex) -> Value:
    return _pad(g, z, widths, "constant", value)
