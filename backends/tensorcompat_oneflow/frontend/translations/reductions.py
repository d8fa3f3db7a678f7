"""Reductions, norms, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorcompat.porting import frontend
from tensorcompat.porting.frontend import (
    Dims,
    Translation,
    UntranslatableError,
    Value,
    always_equal,
)
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE, single


def _axes(dim: Dims) -> Dims:
    """An empty list names every axis."""
    return None if dim in ([], ()) else single(dim)


def _reduction(op: str) -> Callable[..., Value]:
    def translation(
        g: Writer,
        x: Operand,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        axis: Dims = None,
        **_: object,
    ) -> Value:
        dim = _axes(dim if axis is None else axis)
        found = g.call(op, x if op in ("all", "any") else g.cast(x), dim, bool(keepdim))
        # The op sums int32 in int64.
        return g.astype(found, "int32") if g.result.dtype == "int32" else found

    return translation


TABLE.update({f"reduce_{op}": _reduction(op) for op in ("sum", "mean", "all", "any")})
TABLE.update({op: _reduction(op) for op in ("amax", "amin", "logsumexp")})
TABLE["reduce_max"], TABLE["reduce_min"] = TABLE["amax"], TABLE["amin"]


@TABLE.register("reduce_prod")
def _prod(g: Writer, x: Value, dim: Dims = None, keepdim: bool = False, **_: object) -> Value:
    if not isinstance(dim := _axes(dim), tuple):
        return g.prod(x, dim, keepdim, dtype=g.result.dtype)
    found = x
    for axis in sorted((axis % x.ndim for axis in dim), reverse=True):
        found = g.prod(found, axis, keepdim, dtype=g.result.dtype)
    return found


@TABLE.register("reduce_nansum")
def _nansum(g: Writer, x: Operand, *args: Any, **kwargs: Any) -> Value:
    shape = x.traced.tensor.shape
    filled = frontend.Operand(g.masked_fill(g.cast(x), g.isnan(x), 0), g.result.dtype, shape)
    return _reduction("sum")(g, filled, *args, **kwargs)


def _spread(op: str) -> Translation:
    def translation(
        g: Writer,
        x: Operand,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool | None = None,
    ) -> Value:
        correction = int(unbiased is None or unbiased)
        return g.call(op, x, _axes(dim), correction=correction, keepdim=bool(keepdim))

    return translation


def _position(op: str) -> Translation:
    def translation(
        g: Writer, x: Operand, dim: Dims = None, keepdim: bool | None = None, dtype: object = None
    ) -> Value:
        return _index(g, g.call(op, x, dim, bool(keepdim) and dim is not None))

    return translation


def _index(g: Writer, index: Value, dtype: str | None = None) -> Value:
    dtype = dtype or g.result.dtype
    return index if dtype == "int64" else g.astype(index, dtype)


def _extreme(name: str) -> Translation:
    def translation(
        g: Writer,
        x: Operand,
        dim: int | Operand | None = None,
        keepdim: bool = False,
        *,
        other: Operand | None = None,
    ) -> Value | tuple[Value, Value]:
        if isinstance(second := dim if other is None else other, Operand):
            return g.call(f"{name}imum", g.cast(x), g.cast(second))
        if dim is None:
            return g.call(f"a{name}", x)
        # Ties share the gradient, where torch gives it all to one.
        return g.call(f"a{name}", x, dim, keepdim), g.call(f"arg{name}", x, dim, keepdim)

    return translation


TABLE.update({op: _spread(op) for op in ("var", "std")})
TABLE.update({op: _position(op) for op in ("argmax", "argmin")})
TABLE.update({name: _extreme(name) for name in ("max", "min")})
TABLE["cumsum"] = lambda g, x, dim, dtype=None: g.cumsum(x, dim, dtype=g.result.dtype)
TABLE["cumprod"] = lambda g, x, dim, dtype=None: g.cumprod(x, dim, dtype=g.result.dtype)


def _with_indices(g: Writer, results: Value) -> tuple[Value, Value]:
    values, indices = g.items(results, 2)
    return values, _index(g, indices, g.results[1].dtype)


@TABLE.register("sort")
def _sort(g: Writer, x: Operand, dim: int = -1, descending: bool = False) -> tuple[Value, Value]:
    return _with_indices(g, g.sort(x, dim, descending, stable=True))


@TABLE.register("arg_sort")
def _arg_sort(g: Writer, x: Operand, direction: str) -> Value:
    return _index(g, g.argsort(x, -1, direction == "DESCENDING", stable=True))


@TABLE.register("topk")
def _topk(
    g: Writer, x: Operand, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    return _with_indices(g, g.topk(x, g.number(k), -1 if dim is None else dim, largest))


@TABLE.register("median")
def _median(
    g: Writer, x: Operand, dim: int = -1, keepdim: bool = False
) -> Value | tuple[Value, Value]:
    """NaN does not win. Along an axis, the middle one of equal values gets the whole gradient."""
    if len(g.results) > 1:
        return _with_indices(g, g.kthvalue(x, (g.size(x, dim) + 1) // 2, dim, keepdim))
    row = g.flatten(x)
    middle = g.item(g.kthvalue(row, (g.size(row, 0) + 1) // 2), 0)
    if not x.is_float:
        return middle
    ties = g.eq(row, middle)
    return g.with_gradient_of(middle, g.sum(g.where(ties, g.variation(row), 0.0)) / g.sum(ties))


@TABLE.register("quantile")
def _quantile(
    g: Writer,
    x: Operand,
    q: float,
    dim: int,
    keepdim: bool = False,
    interpolation: str = "linear",
    ignore_nan: bool = False,
) -> Value:
    """OneFlow ignores `keepdim`."""
    op = "nanquantile" if ignore_nan else "quantile"
    return g.call(op, g.cast(x), q, dim, interpolation=interpolation)


@TABLE.register("in_top_k")
def _in_top_k(g: Writer, targets: Operand, predictions: Operand, k: int) -> Value:
    """False for a target that is no class, and for a row that is not all finite."""
    classes = g.clamp(targets, 0, g.size(predictions, 1) - 1)
    better = g.sum(g.gt(predictions, g.gather(predictions, 1, g.unsqueeze(classes, 1))), 1)
    is_valid = g.logical_and(g.eq(classes, targets), g.all(g.isfinite(predictions), 1))
    return g.logical_and(is_valid, g.lt(better, k))


@TABLE.register("vector_norm")
def _vector_norm(
    g: Writer, x: Operand, ord: float = 2, dim: Dims = None, keepdim: bool = False, **_: object
) -> Value:
    return g.vector_norm(g.cast(x), ord, _axes(dim), keepdim)


@TABLE.register("matrix_norm")
def _matrix_norm(
    g: Writer, x: Operand, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, **_: object
) -> Value:
    if ord == "fro":
        return _vector_norm(g, x, 2, dim, keepdim)
    if ord not in (1, -1, math.inf, -math.inf):
        raise UntranslatableError(f"the matrix norm {ord} needs singular values")
    sums = g.sum(g.abs(g.cast(x)), dim[abs(ord) != 1], True)
    return g.call("amax" if ord > 0 else "amin", sums, tuple(dim), keepdim)


@TABLE.register("norm")
def _norm(
    g: Writer, x: Operand, ord: Any = None, dim: Any = None, keepdim: bool = False, **options: Any
) -> Value:
    if ord is None or ord == "fro":
        return _vector_norm(g, x, 2, dim, keepdim)
    is_plain = options.get("for_norm") and isinstance(ord, int) and abs(ord) >= 2
    if dim is None and x.ndim == 2 and not is_plain:
        if options.get("for_norm"):
            g.note(f"OneFlow's norm({ord}) of a matrix is its matrix norm, and so is the port's.")
        dim = (0, 1)
    is_matrix = isinstance(dim, (tuple, list)) and len(dim) == 2
    return (_matrix_norm if is_matrix else _vector_norm)(g, x, ord, dim, keepdim)


@TABLE.register("normalize")
def _normalize(
    g: Writer,
    x: Operand,
    p: float = 2.0,
    dim: int = 1,
    eps: float = 1e-12,
    use_l2_norm_kernel: bool = True,
) -> Value:
    if p == 2 and use_l2_norm_kernel:  # Here `eps` bounds the square of the norm.
        return g.normalize(x, 2, dim, math.sqrt(eps))
    return g.normalize(x, p, dim, eps)


@TABLE.register("cosine_similarity")
def _cosine_similarity(g: Writer, x: Value, y: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    """`eps` bounds the product of the norms. The op would bound each by itself."""
    if not always_equal(x.shape, y.shape):
        x, y = x + g.zeros_like(y), y + g.zeros_like(x)
    squares = g.sum(g.square(x), dim) * g.sum(g.square(y), dim)
    return g.sum(x * y, dim) / g.sqrt(g.clamp(squares, eps * eps))


@TABLE.register("pairwise_distance")
def pairwise_distance(
    g: Writer, x1: Operand, x2: Operand, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Value:
    return g.vector_norm(x1 - x2 + eps, p, -1, keepdim)
