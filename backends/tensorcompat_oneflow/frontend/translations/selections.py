"""Searches, and the calls whose result has a size that depends on values."""

from __future__ import annotations

from tensorcompat.porting.frontend import TensorOrNumber, UntranslatableError, Value
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE


@TABLE.register("searchsorted")
def _searchsorted(
    g: Writer,
    sorted_sequence: Operand,
    values: TensorOrNumber,
    out_int32: bool = False,
    right: bool = False,
) -> Value:
    return g.searchsorted(sorted_sequence, values, out_int32=out_int32, right=right)


@TABLE.register("nonzero")
def _nonzero(g: Writer, x: Operand, as_tuple: bool = False) -> Value | list[Value]:
    return g.items(g.nonzero(x, as_tuple=True), x.ndim) if as_tuple else g.nonzero(x)


@TABLE.register("bincount")
def _bincount(
    g: Writer, x: Operand, weights: Operand | None = None, minlength: int | None = None
) -> Value:
    if weights is not None and not weights.is_float:
        raise UntranslatableError("its weights are not floats")
    return g.bincount(x, weights, minlength or 0)


@TABLE.register("unique")
def _unique(
    g: Writer,
    x: Operand,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    **_: object,
) -> list[Value]:
    if not sorted:
        raise UntranslatableError("it has a translation only for sorted=True")
    values, inverse, counts = g.items(g.unique(x, True, True, True), 3)
    extras = [inverse] * return_inverse + [counts] * return_counts
    return [values, *(g.astype(extra, g.results[1].dtype) for extra in extras)]


@TABLE.register("repeat_interleave")
def _repeat_interleave(
    g: Writer,
    x: Operand,
    repeats: Operand | int,
    dim: int | None = None,
    output_size: int | None = None,
) -> Value:
    if isinstance(repeats, Operand) and not repeats.varies:
        output_size = int(repeats.known("the shape of its result").sum())
    return g.repeat_interleave(x, repeats, dim, output_size=output_size)
