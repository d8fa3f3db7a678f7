"""Reductions along axes."""

from __future__ import annotations

import functools

from tensorcompat.porting.frontend import Dims
from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.ordering import with_indices
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("amax", "amin", "any", "all", "argmax", "argmin"):
    same_arguments(_op)
same_arguments("amax", "max.default")
same_arguments("amin", "min.default")
same_arguments("logsumexp", "logsumexp", "special_logsumexp")


def _accumulated(
    op: str,
    g: Writer,
    x: Value,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> Value:
    return g.call(op, x, dim, keepdim, **({} if dtype is None else {"dtype": dtype}))


for _op in ("sum", "mean", "prod"):
    translates(_op)(functools.partial(_accumulated, _op))


@translates("nansum")
def _nansum(g: Writer, x: Operand, dim: Dims, keepdim: bool, *, dtype: str | None) -> Value:
    return _accumulated("sum", g, g.masked_fill(x, g.isnan(x), 0), dim, keepdim, dtype=dtype)


@translates("nanmean")
def _nanmean(g: Writer, x: Operand, dim: Dims, keepdim: bool, *, dtype: str | None) -> Value:
    return _nansum(g, x, dim, keepdim, dtype=dtype) / g.sum(g.eq(x, x), dim, keepdim)


@translates("count_nonzero")
def _count_nonzero(g: Writer, x: Operand, dim: Dims) -> Value:
    return g.sum(g.ne(x, 0), dim)


@translates("trace")
def _trace(g: Writer, x: Operand) -> Value:
    return g.sum(g.diagonal(x))


@translates("aminmax")
def _aminmax(g: Writer, x: Operand, *, dim: Dims, keepdim: bool) -> list[Value]:
    return [g.amin(x, dim, keepdim), g.amax(x, dim, keepdim)]


for _op in ("max", "min"):
    translates(f"{_op}.dim")(with_indices(_op))

# `F.normalize` is written in Python. The tracer sends it here, so that it stays one call.
same_arguments("normalize", "tensorcompat::normalize")


def _register_spread(op: str) -> None:
    def spread(
        g: Writer, x: Operand, dim: Dims, *, correction: float | None, keepdim: bool
    ) -> Value | list[Value]:
        value = g.call(op, x, dim, correction=correction, keepdim=keepdim)
        return value if len(g.results) == 1 else [value, g.mean(x, dim, keepdim)]

    def along_axes(
        g: Writer, x: Operand, dim: Dims, unbiased: bool, keepdim: bool
    ) -> Value | list[Value]:
        return spread(g, x, dim, correction=int(unbiased), keepdim=keepdim)

    def overall(g: Writer, x: Operand, unbiased: bool) -> Value | list[Value]:
        return along_axes(g, x, None, unbiased, False)

    for overload, translation in (
        ("correction", spread),
        ("dim", along_axes),
        ("default", overall),
    ):
        translates(f"{op}.{overload}", f"{op}_mean.{overload}")(translation)


_register_spread("var")
_register_spread("std")


@translates("linalg_vector_norm", "norm")
def _norm(
    g: Writer,
    x: Operand,
    order: float | None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> Value:
    return g.vector_norm(g.cast(x, dtype), 2 if order is None else order, dim, keepdim)


@translates("frobenius_norm")
def _frobenius_norm(g: Writer, x: Operand, dim: Dims, keepdim: bool) -> Value:
    return g.vector_norm(x, 2, dim, keepdim)


@translates("dist")
def _dist(g: Writer, x: Operand, other: Operand, order: float) -> Value:
    return g.vector_norm(x - other, order)


@translates("renorm")
def _renorm(g: Writer, x: Operand, order: float, dim: int, limit: float) -> Value:
    norms = g.vector_norm(x, order, [axis for axis in range(x.ndim) if axis != x.axis(dim)], True)
    return x * g.where(g.gt(norms, limit), limit / (norms + 1e-7), 1.0)
