"""Running products, maxima and sums along an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DType
from tensorcompat.core.kernel import composite
from tensorcompat.ops.movement import narrow, resized
from tensorcompat.ops.operands import dtype_of, refuse_bool
from tensorcompat.ops.ordering import Ranked, positions_along, ranked, ranked_type
from tensorcompat.ops.reductions import accumulator, mirrored, numpy_accumulator, running_type
from tensorcompat.ops.result_types import like_input

__all__ = ["cummax", "cummin", "cumprod", "logcumsumexp"]

# Tensors of one shape, which together hold a state for each position.
State = Sequence[Tensor]


def scan(combine: Callable[[State, State], State], state: State, dim: int) -> State:
    """The running results of an associative `combine(earlier, later)` along `dim`.

    It scans the results of neighbouring pairs, which takes linear work in logarithmic depth.
    """
    shape = tuple(state[0].shape)
    size, half = shape[dim], shape[dim] // 2

    def part(tensors: State, start: int, length: int) -> State:
        return [narrow(x, dim=dim, start=start, length=length) for x in tensors]

    def joined(first: State, second: State) -> State:
        return [ops.cat(pair, dim) for pair in zip(first, second, strict=True)]

    if size < 2:
        return state
    if size == 2 or size % 2:
        head = scan(combine, part(state, 0, size - 1), dim)
        return joined(head, combine(part(head, size - 2, 1), part(state, size - 1, 1)))
    pairs = [ops.unbind(ops.reshape(x, resized(shape, dim, half, 2)), dim + 1) for x in state]
    even, odd = zip(*pairs, strict=True)
    odd_results = scan(combine, combine(even, odd), dim)
    later = combine(part(odd_results, 0, half - 1), part(even, 1, half - 1))
    results = zip(joined(part(even, 0, 1), later), odd_results, strict=True)
    return [ops.reshape(ops.stack(pair, dim + 1), shape) for pair in results]


def _cumprod_reference(x: Array, dim: int, dtype: Any = None) -> Any:
    x = numpy_accumulator(x, dtype)
    return np.cumprod(np.atleast_1d(x), dim, dtype=x.dtype).reshape(x.shape)


@op(_cumprod_reference, result=running_type, aliases="first")
def cumprod(x: Tensor, /, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running products along `dim`. Integers and bools give int64.

    As with `prod`, the order in which the factors are multiplied is not defined.

    >>> tc.cumprod(tc.asarray([1, 2, 3]), dim=0)
    array([1, 2, 6])
    """
    x = accumulator(x, dtype)
    refuse_bool(dtype_of(x))
    dim = checks.axis(dim, len(x.shape))
    return _cumprod(x, dim=dim) if len(x.shape) > 0 else x


@composite
def _cumprod(x: Tensor, *, dim: int) -> Tensor:
    """Nothing is divided, so zeros leave every derivative right."""
    if not dtypes.is_float(dtype_of(x)):
        # The product of the factors after a zero could be more than the backend's integers hold.
        x = ops.where(ops.gt(ops.cumsum(ops.eq(x, 0), dim), 0), 0, x)
    return scan(lambda earlier, later: [ops.mul(*earlier, *later)], [x], dim)[0]


def _logcumsumexp_reference(x: Array, dim: int) -> Any:
    # A running sum in float64 would lose digits on a long axis.
    totals = np.logaddexp.accumulate(np.atleast_1d(x).astype(np.longdouble), dim)
    return totals.astype(x.dtype).reshape(x.shape)


@op(_logcumsumexp_reference, result=like_input, aliases="first")
def logcumsumexp(x: Tensor, /, dim: int) -> Tensor:
    """`log(cumsum(exp(x)))` along `dim`, without overflow. An infinite element gets no gradient.

    >>> tc.logcumsumexp(tc.asarray([-np.inf, 1000.0, 0.0]), dim=0)
    array([ -inf, 1000., 1000.], dtype=float32)
    """
    checks.floats(input=x)
    dim = checks.axis(dim, len(x.shape))
    return _logcumsumexp(x, dim=dim) if len(x.shape) > 0 else x


@composite
def _logcumsumexp(x: Tensor, *, dim: int) -> Tensor:
    """The state is the largest value so far, and the sum of the exponentials relative to it."""
    peaks = ops.stop_gradient(x)
    ones = ops.exp(ops.where(ops.isinf(x), 0.0, ops.sub(x, peaks)))
    peaks, sums = scan(_merged_sums, [peaks, ones], dim)
    return ops.add(ops.log(sums), peaks)


def _merged_sums(earlier: State, later: State) -> State:
    peak = ops.maximum(earlier[0], later[0])
    terms = [
        ops.mul(total, ops.exp(ops.where(ops.eq(own, peak), 0.0, ops.sub(own, peak))))
        for own, total in (earlier, later)
    ]
    return [peak, ops.add(*terms)]


def _extremes_reference(extreme: np.ufunc, x: Array, dim: int) -> tuple[Array, Array]:
    rows = np.atleast_1d(x)
    values = extreme.accumulate(rows, dim)
    records = np.indices(rows.shape)[dim] * ((rows == values) | (rows != rows))
    return values.reshape(x.shape), np.maximum.accumulate(records, dim).reshape(x.shape)


@op(lambda x, dim: _extremes_reference(np.maximum, x, dim), result=ranked_type, aliases="first")
def cummax(x: Tensor, /, dim: int) -> Ranked:
    """The largest `values` so far along `dim`, and their `indices`.

    NaN wins. The latest of equal values gives the index, and gets the gradient.

    >>> tc.cummax(tc.asarray([1, 3, 2, 3]), dim=0).indices
    array([0, 1, 1, 3])
    """
    checks.tensor(x)
    return ranked(_running_extreme, x, dim=checks.axis(dim, len(x.shape)), largest=True)


@op(lambda x, dim: _extremes_reference(np.minimum, x, dim), result=ranked_type, aliases="first")
def cummin(x: Tensor, /, dim: int) -> Ranked:
    """The smallest `values` so far along `dim`, and their `indices`, by the rules of `cummax`.

    >>> tc.cummin(tc.asarray([3, 1, 2]), dim=0).values
    array([3, 1, 1])
    """
    checks.tensor(x)
    return ranked(_running_extreme, x, dim=checks.axis(dim, len(x.shape)), largest=False)


@composite
def _running_extreme(x: Tensor, *, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    keys = ops.stop_gradient(x) if largest else mirrored(ops.stop_gradient(x))

    def winners(earlier: State, later: State) -> State:
        wins = ops.ge(later[0], earlier[0])
        if dtypes.is_float(dtype_of(x)):
            wins = ops.logical_or(wins, ops.isnan(later[0]))
        return [ops.where(wins, new, old) for old, new in zip(earlier, later, strict=True)]

    positions = ops.broadcast_to(positions_along(x, dim), tuple(x.shape))
    _, indices = scan(winners, [keys, positions], dim)
    return ops.gather(x, dim, indices), indices
