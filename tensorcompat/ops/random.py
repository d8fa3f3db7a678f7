"""Random draws. All of them can be made from the one primitive `uniform`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Array, F, Function, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.dtypes import DType, DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.facts import GivenDraws
from tensorcompat.core.kernel import Kernel
from tensorcompat.core.seeding import seeded_block
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.tensors import asarray
from tensorcompat.ops.bounds import refused_where
from tensorcompat.ops.creation import anchored, generator, listed_sizes
from tensorcompat.ops.operands import cast, constant, dtype_of
from tensorcompat.ops.result_types import asked_dtype, like_input, listed

__all__ = ["multinomial", "rand", "rand_like", "randint", "randn", "randn_like", "randperm"]

# uniform(like, shape=): fresh draws from [0, 1). Of `like`, only the kind and the device count.
_uniform = Kernel("uniform", shape=lambda like, shape: shape, dtype="float32", reads_operands=False)

# Each float dtype holds every integer up to 2 to this power.
_PRECISION = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
# The step between float32 draws.
_STEP = 2.0**-24
# Among more weights than this, one such draw would noticeably favour some over their equals.
_MOST_CHOICES = 2**14
_GROUP = 16


def draw(kernel: Kernel, x: Tensor, **params: Any) -> Tensor:
    """Runs a kernel that draws. A backend that knows nothing of `seeded` gets NumPy's numbers."""
    backend = backend_for(x).owner(x)
    if backend.follows_seeded or (block := seeded_block()) is None:
        return kernel(x, **params)
    if kernel is not _uniform:
        return kernel.decompose((x,), params)
    numbers = np.random.default_rng(block.next_seed(backend.name))
    return constant(np.asarray(numbers.random(params["shape"], np.float32)), x, "float32")


def uniform(like: Tensor, shape: Shape) -> Tensor:
    return draw(_uniform, like, shape=shape)


def _bits(like: Tensor, shape: Shape, count: int, dtype: DTypeName) -> Tensor:
    """Whole numbers below `2**count`, for a count of at most 24."""
    return cast(ops.floor(ops.mul(uniform(like, shape), 2.0**count)), dtype)


def _declared(reference: Function, with_draws: Function, **facts: Any) -> Callable[[F], F]:
    return op(reference, aliases="none", is_random=lambda **_: True, with_draws=with_draws, **facts)


def _instead_of(blank: Tensor, numbers: Array) -> Tensor:
    return asarray(numbers, dtype=dtype_of(blank), like=blank)


def _floats_op(distribution: str, *, like: bool = False) -> Callable[[F], F]:
    """Declares an op that draws "uniform" or "normal" floats, to a size or `like` a tensor."""

    def reference(*args: Any, **_: Any) -> Array:
        shape = args[0].shape if like else listed_sizes(args)
        return np.asarray(getattr(np.random.default_rng(), distribution)(size=shape))

    def with_draws(draws: GivenDraws, *args: Any, **options: Any) -> Tensor:
        blank = (ops.zeros_like if like else ops.zeros)(*args, **options)
        return _instead_of(blank, getattr(draws, distribution)(tuple(blank.shape)))

    def sized_type(size: Any, dtype: Any, **_: Any) -> TensorType:
        return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), trees.leaves(size))

    if like:
        return _declared(reference, with_draws, result=like_input)
    return _declared(reference, with_draws, result=sized_type, creates=True, sized_by=["size"])


def _floats(
    kernel: Kernel, size: Any, dtype: DType | None, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    shape = checks.integers(size, "size", minimum=0)
    like, dtype = anchored(dtypes.DEFAULT_FLOAT if dtype is None else dtype, backend, device, like)
    if not dtypes.is_float(dtype):
        raise ArgumentError(f"the dtype must be a floating-point type; got {dtype}")
    checks.allocatable(shape, like, dtype)
    return draw(kernel, like, shape=shape, dtype=dtype)


def _floats_like(
    kernel: Kernel, x: Tensor, dtype: DType | None, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    own_dtype = checks.tensor(x)
    dtype = own_dtype if dtype is None else dtype
    return _floats(kernel, tuple(x.shape), dtype, backend, device, x if like is None else like)


@_floats_op("uniform")
def rand(
    *size: int | Sequence[int],
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Uniform draws from [0, 1), float32 by default.

    >>> x = tc.rand(2, 3)
    >>> x.shape, bool(0 <= x.min() <= x.max() < 1)
    ((2, 3), True)
    """
    return _floats(_rand, listed_sizes(size), dtype, backend, device, like)


@_floats_op("uniform", like=True)
def rand_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Uniform draws from [0, 1) with the shape of `x`, and by default its dtype and place.

    >>> tc.rand_like(tc.zeros(2, 3)).shape
    (2, 3)
    """
    return _floats_like(_rand, x, dtype, backend, device, like)


@generator
def _rand(like: Tensor, *, shape: Shape, dtype: DTypeName) -> Tensor:
    if dtype == "float32":
        return uniform(like, shape)
    if dtype != "float64":  # Rounding to fewer digits could give 1.
        return ops.mul(_bits(like, shape, _PRECISION[dtype], dtype), 2.0 ** -_PRECISION[dtype])
    fraction = cast(uniform(like, shape), dtype)
    return ops.mul(ops.add(_bits(like, shape, 24, dtype), fraction), _STEP)


@_floats_op("normal")
def randn(
    *size: int | Sequence[int],
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Draws from the standard normal distribution, float32 by default.

    >>> round(float(tc.randn(100_000).std()), 1)
    1.0
    """
    return _floats(_randn, listed_sizes(size), dtype, backend, device, like)


@_floats_op("normal", like=True)
def randn_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Standard normal draws with the shape of `x`, and by default its dtype and place.

    >>> tc.randn_like(tc.zeros(2, 3)).shape
    (2, 3)
    """
    return _floats_like(_randn, x, dtype, backend, device, like)


@generator
def _randn(like: Tensor, *, shape: Shape, dtype: DTypeName) -> Tensor:
    """The Box-Muller transform."""
    wide = dtypes.promote(dtype, "float32")
    first, second = (draw(_rand, like, shape=shape, dtype=wide) for _ in range(2))
    radius = ops.sqrt(ops.mul(ops.log1p(ops.neg(first)), -2.0))
    return cast(ops.mul(radius, ops.cos(ops.mul(second, 2 * math.pi))), dtype)


def _randint_arguments(low: Any, high: Any, size: Any) -> tuple[Any, Any, Any]:
    """`low` may be left out, so the others may stand one place early."""
    if size is None:
        low, high, size = None, low, high
    elif high is None:
        low, high = None, low
    return 0 if low is None else low, high, size


def _as_asked(integers: Array, dtype: str | None) -> Array:
    """For references."""
    kind = np.dtype(dtype or "int64").kind
    return integers.astype({"b": np.bool_, "i": np.int64, "f": np.float64}[kind])


def _randint_reference(
    low: Any = None, high: Any = None, size: Any = None, *, dtype: Any = None, **_: Any
) -> Array:
    *bounds, shape = (given for given in (low, high, size) if given is not None)
    first, end = [0, *bounds][-2:]
    return _as_asked(np.asarray(np.random.default_rng().integers(first, end, shape)), dtype)


def _randint_with_draws(
    draws: GivenDraws,
    low: Any = None,
    high: Any = None,
    size: Any = None,
    *,
    dtype: Any = None,
    **place: Any,
) -> Tensor:
    low, high, size = _randint_arguments(low, high, size)
    blank = ops.zeros(size, dtype=dtype or "int64", **place)
    offsets = draws.uniform(tuple(blank.shape)).astype(np.float64) * (high - low)
    return _instead_of(blank, offsets.astype(np.int64) + low)


def _randint_type(low: Any, high: Any, size: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, "int64"), listed(_randint_arguments(low, high, size)[2]))


def _require_exact(lowest: int, highest: int, dtype: DTypeName) -> None:
    if dtypes.is_float(dtype):
        least, most = -(2 ** _PRECISION[dtype]), 2 ** _PRECISION[dtype]
    else:
        least, most = {"bool": (0, 1), "int32": (-(2**31), 2**31 - 1)}.get(dtype, (None, None))
    if least is not None and (lowest < least or highest > most):
        raise ArgumentError(f"{dtype} cannot hold every integer from {lowest} to {highest}")


@_declared(
    _randint_reference, _randint_with_draws, result=_randint_type, creates=True, sized_by=["size"]
)
def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Uniform integers from `low` up to, but not including, `high`, int64 by default.

    `randint(high, size)` starts from 0.

    >>> sorted(set(tc.randint(3, 6, (1000,)).tolist()))
    [3, 4, 5]
    """
    first, end, size = _randint_arguments(low, high, size)
    first, end = checks.integer(first, "low"), checks.integer(end, "high")
    if not isinstance(size, (tuple, list)):
        raise ArgumentError(f"size must be a tuple of integers; got {checks.describe(size)}")
    shape = checks.integers(size, "size", minimum=0)
    if end <= first:
        raise ArgumentError(f"high must be greater than low; got {end} and {first}")
    checks.integer(end - first, "high - low")
    like, dtype = anchored("int64" if dtype is None else dtype, backend, device, like)
    _require_exact(first, end - 1, dtype)
    checks.allocatable(shape, like, "int64")
    return cast(draw(_randint, like, shape=shape, low=first, high=end), dtype)


def _randint_from_bits(like: Tensor, *, shape: Shape, low: int, high: int) -> Tensor:
    """Scaling one float32 draw would make some integers twice as likely as others."""
    bits = _bits(like, shape, 21, "int64")
    for _ in range(2):
        bits = ops.add(ops.mul(bits, 2**21), _bits(like, shape, 21, "int64"))
    return ops.add(ops.remainder(bits, high - low), low)


_randint = Kernel("randint", _randint_from_bits, dtype="int64", reads_operands=False)


def _randperm_with_draws(draws: GivenDraws, n: int, *, dtype: Any = None, **place: Any) -> Tensor:
    blank = ops.zeros(n, dtype=dtype or "int64", **place)
    return _instead_of(blank, np.argsort(draws.uniform((n,)), kind="stable"))


@_declared(
    lambda n, *, dtype=None, **_: _as_asked(np.random.default_rng().permutation(n), dtype),
    _randperm_with_draws,
    result=lambda n, dtype, **_: TensorType(asked_dtype(dtype, "int64"), [n]),
    creates=True,
    sized_by=["n"],
)
def randperm(
    n: int,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """The integers from 0 to `n - 1` in a random order, int64 by default.

    >>> sorted(tc.randperm(4).tolist())
    [0, 1, 2, 3]
    """
    n = checks.integer(n, "n", minimum=0)
    like, dtype = anchored("int64" if dtype is None else dtype, backend, device, like)
    _require_exact(0, n - 1, dtype)
    checks.allocatable((n,), like, "int64")
    return cast(draw(_randperm, like, n=n), dtype)


@generator
def _randperm(like: Tensor, *, n: int) -> Tensor:
    """Gives int64. Many float32 keys are equal and keep their order, so it shuffles twice."""
    first, second = (ops.sort(uniform(like, (n,)))[1] for _ in range(2))
    return ops.index_select(first, 0, second)


def _multinomial_reference(x: Array, num_samples: int, replacement: bool = False) -> Array:
    numbers, out = np.random.default_rng(), np.zeros((*x.shape[:-1], num_samples), np.int64)
    for row in np.ndindex(*x.shape[:-1]):
        shares = (x[row] / x[row].sum()).astype(np.float64)
        out[row] = numbers.choice(x.shape[-1], num_samples, replacement, shares)
    return out


def _multinomial_with_draws(
    draws: GivenDraws, x: Tensor, /, num_samples: int, replacement: bool = False
) -> Tensor:
    return _sampled(
        x, num_samples, replacement, lambda shape: asarray(draws.uniform(shape), like=x)
    )


def _multinomial_type(x: TensorType, num_samples: Any, **_: Any) -> TensorType:
    return TensorType("int64", (*x.shape[:-1], num_samples))


@_declared(
    _multinomial_reference,
    _multinomial_with_draws,
    result=_multinomial_type,
    sized_by=["num_samples"],
)
def multinomial(x: Tensor, /, num_samples: int, replacement: bool = False) -> Tensor:
    """Draws int64 positions in a row of weights, or in each of a matrix's rows, by their weight.

    Weights must be finite and not negative. A position of weight 0 is never drawn, so without
    `replacement` a row needs `num_samples` others.

    >>> tc.multinomial(tc.asarray([0.0, 5.0, 0.0]), 2, replacement=True)
    array([1, 1])
    """
    checks.floats(input=x)
    count = checks.integer(num_samples, "num_samples", minimum=1)
    replacement = checks.flag(replacement, "replacement")
    if len(x.shape) not in (1, 2) or x.shape[-1] == 0:
        raise ArgumentError(f"input must have 1 or 2 axes and a weight; got shape {tuple(x.shape)}")
    if not replacement and count > x.shape[-1]:
        raise ArgumentError(
            f"without replacement, num_samples must be at most {x.shape[-1]}; got {count}"
        )
    checks.allocatable((*x.shape[:-1], count), x, "int64")
    return draw(_multinomial, ops.stop_gradient(x), count=count, replacement=replacement)


_multinomial = Kernel(
    "multinomial",
    lambda x, count, replacement: _sampled(x, count, replacement, functools.partial(uniform, x)),
    dtype="int64",
)


def _sampled(x: Tensor, count: int, replacement: bool, draws: Callable[[Shape], Tensor]) -> Tensor:
    x = cast(ops.stop_gradient(x), dtypes.promote(dtype_of(x), "float32"))
    is_weight = ops.logical_and(ops.ge(x, 0), ops.lt(x, math.inf))
    complaint = "in the probabilities to sample by, each weight must be finite and at least 0"
    x = refused_where(ops.logical_not(is_weight), x, complaint)
    is_possible, needed = ops.gt(x, 0), 1 if replacement else count
    complaint = "each row needs a positive weight" + " for each sample" * (not replacement)
    x = refused_where(ops.lt(ops.sum(is_possible, -1), needed), x, complaint)
    if replacement or count == 1:
        return _with_replacement(ops.div(x, ops.amax(x, -1, keepdim=True)), count, draws)
    # Each position waits an exponential time at its own rate, and the first to arrive are drawn.
    # Among many, a time of exactly 0 would be common, so a second draw adds digits.
    fine = ops.add(draws(tuple(x.shape)), ops.mul(draws(tuple(x.shape)), _STEP))
    times = ops.neg(ops.log1p(ops.neg(ops.clamp(fine, _STEP**2, 1 - _STEP))))
    return ops.topk(ops.sub(ops.log(x), ops.log(times)), count).indices


def _with_replacement(x: Tensor, count: int, draws: Callable[[Shape], Tensor]) -> Tensor:
    *rows, size = x.shape
    if dtypes.is_symbolic(size) or size <= _MOST_CHOICES:
        # A sum that is split into blocks may rise or fall by rounding where a weight is 0.
        totals = ops.cummax(ops.where(ops.gt(x, 0), ops.cumsum(x, -1), 0.0), -1).values
        shares = ops.div(totals, ops.amax(totals, -1, keepdim=True))
        return ops.searchsorted(shares, cast(draws((*rows, count)), dtype_of(x)), right=True)
    # One draw picks a group of neighbours, and another one of its members.
    padded = ops.pad(x, (0, -size % _GROUP))
    groups = ops.reshape(padded, (*rows, padded.shape[-1] // _GROUP, _GROUP))
    chosen = ops.unsqueeze(_with_replacement(ops.sum(groups, -1), count, draws), -1)
    members = ops.gather(groups, -2, ops.broadcast_to(chosen, (*rows, count, _GROUP)))
    return ops.squeeze(ops.add(_with_replacement(members, 1, draws), chosen, alpha=_GROUP), -1)
