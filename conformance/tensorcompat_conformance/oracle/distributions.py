"""Tests a random op's results for their distribution and their independence.

Each result is turned into numbers that are independent and uniform on [0, 1) if the op is right.
For that, a discrete outcome is spread at random over its share of the interval. The limits are
bounds that hold for any number of draws, and no approximations.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tensorcompat as tc
from tensorcompat.core import dtypes, tolerance, trees
from tensorcompat.core.backend import Array, Tensor, has_backward
from tensorcompat.core.dispatch import OPS, backend_for, find_backend
from tensorcompat_conformance.generate.case import widened
from tensorcompat_conformance.generate.routes import native_backward

_CALLS = 4
# A right op fails one test with a chance below 2 / e**36, and a case makes under 10**6 tests.
_SURPRISE = 36
# For each op that has a dropout mask, the argument that gives its rate.
_RATES = {
    "dropout": "p",
    "scaled_dot_product_attention": "dropout_p",
    "gru": "dropout",
    "lstm": "dropout",
}
_TAIL = np.array([1e-4, 3e-4, 1e-3, 3e-3])
_QUANTILES = np.concatenate([_TAIL, np.arange(1, 100) / 100, 1 - _TAIL[::-1]])


class Examination(NamedTuple):
    # Empty if there is none.
    problem: str
    # The largest deviation, as a fraction of its limit.
    excess: float
    draws: int


class _Call(NamedTuple):
    """A call with its tensors as arrays in float64, and what turning its results takes."""

    op: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    # The result's.
    dtype: str
    rng: np.random.Generator

    def argument(self, name: str) -> Any:
        return _by_name(self.op, self.args, self.kwargs)[name]

    def between(self, low: Any, high: Any) -> Array:
        return np.asarray(low + (high - low) * self.rng.random(np.shape(low)))


def _by_name(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(OPS[op].definition).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def draws_a_mask(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether chance decides which elements the call drops."""
    if op not in _RATES:
        return False
    given = _by_name(op, args, kwargs)
    return bool(given.get("training", True) and 0 < given[_RATES[op]] < 1)


def examine(op: str, /, *args: Any, **kwargs: Any) -> Examination:
    """Calls the op several times, and judges its first result."""
    return examine_calls(op, lambda: OPS[op].function(*args, **kwargs), *args, **kwargs)


def examine_calls(op: str, draw: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Examination:
    """The same for `draw`, which stands for the op on these arguments."""
    tensors = [trees.leaves(draw())[0] for _ in range(_CALLS)]
    results = [widened(tc.to_numpy(x)) for x in tensors]
    arrays, keywords = trees.map_leaves(_as_array, (args, kwargs))
    call = _Call(op, arrays, keywords, tc.dtype_of(tensors[0]), np.random.default_rng(0))
    draws = sum(x.size for x in results)
    shape = trees.leaves(OPS[op].reference(*arrays, **keywords))[0].shape
    if any(x.shape != shape for x in results):
        return Examination(f"gave the shape {results[0].shape}; expected {shape}", math.inf, 0)
    # The tolerances below follow the dtype, so the op must not choose it.
    dtype = "int64" if op == "multinomial" else kwargs.get("dtype") or tc.dtype_of(args[0])
    if call.dtype != dtype:
        return Examination(f"gave the dtype {call.dtype}; expected {dtype}", math.inf, 0)
    stacked = np.stack(results)
    worst = Examination("", 0.0, draws)
    for subject, uniforms in _READERS[op](call, stacked):
        if (impossible := ~((uniforms >= 0) & (uniforms <= 1))).any():
            place = [int(i) for i in np.argwhere(impossible)[0]]
            problem = f"result {place[1:]} is {stacked[tuple(place)]}, which cannot be drawn"
            return Examination(problem, math.inf, draws)
        for excess, problem in (_frequencies(uniforms), *_dependences(uniforms)):
            if excess > 1:
                return Examination(f"{subject}: {problem}", excess, draws)
            worst = worst._replace(excess=max(worst.excess, excess))
    if op == "dropout" and _has_backward(args[0]) and not _keeps_its_mask(call, draw(), args[0]):
        return Examination("the gradient has another mask or scale than the value", math.inf, draws)
    return worst


def _has_backward(x: Tensor) -> bool:
    backend = backend_for(x)
    return has_backward(backend) and backend.autodiff is not None and backend.autodiff.tracks(x)


def _keeps_its_mask(call: _Call, out: Tensor, x: Tensor) -> bool:
    """The gradient of this loss shows both masks, since a static graph may draw at each read."""
    loss = tc.sum(tc.mul(out, tc.add(tc.mul(out, 0.5), 1)))
    gradient, share = _as_array(native_backward(loss, [x])[0]), 1 - call.argument("p")
    right = (call.args[0] / share + 1) / share
    is_kept = np.abs(gradient - right) <= 4 * tolerance.noise_level(call.dtype) * np.abs(right)
    hoeffding = math.sqrt(_SURPRISE / (2 * gradient.size))
    return bool((is_kept | (gradient == 0)).all() and abs(is_kept.mean() - share) <= hoeffding)


def _as_array(x: Any) -> Any:
    return x if find_backend(x) is None else widened(tc.to_numpy(x))


def _frequencies(uniforms: Array) -> tuple[float, str]:
    """Chernoff's bound on how many lie below each quantile."""
    count, right = uniforms.size, _QUANTILES
    found = np.searchsorted(np.sort(uniforms, None), right) / count
    divergences = sum(
        seen * np.log(np.maximum(seen, 1e-300) / due)
        for seen, due in ((found, right), (1 - found, 1 - right))
    )
    worst = int(np.argmax(divergences))
    excess = math.sqrt(max(count * np.max(divergences), 0) / _SURPRISE)
    return excess, f"{found[worst]:.2%} of {count:,} lie in the lowest {right[worst]:.2%}"


def _dependences(uniforms: Array) -> Iterator[tuple[float, str]]:
    """Azuma's bound on how often draws agree, at every distance within and across the calls."""
    count, in_a_call = uniforms.size, uniforms[0].size
    for marked in (uniforms < 0.5, np.abs(uniforms - 0.5) < 0.25):
        length = 2 ** (2 * count - 1).bit_length()
        spectrum = np.fft.rfft(2.0 * marked.ravel() - 1, length)
        sums = np.fft.irfft(np.abs(spectrum) ** 2, length)[1:count]
        pairs = np.arange(count - 1, 0, -1)
        excesses = np.abs(sums) / np.sqrt(2 * _SURPRISE * pairs)
        worst = int(excesses.argmax())
        calls, rest = divmod(worst + 1, in_a_call)
        apart = f"{worst + 1:,} places" if rest else f"{calls} call{'s' * (calls > 1)}"
        correlation = sums[worst] / pairs[worst]
        yield float(excesses[worst]), f"those {apart} apart have the correlation {correlation:.2f}"


# Each gives, for the stacked results, arrays of their shape. NaN marks what cannot be drawn.
Views = Iterator[tuple[str, Array]]


def _uniform(call: _Call, x: Array) -> Views:
    x = np.where(x < 1, x, np.nan)
    if call.dtype in dtypes.HALVES:
        step = tolerance.limits(call.dtype).eps / 2
        yield "the draws", call.between(x - x % step, x - x % step + step)
    else:
        yield "the draws", x
        yield "the draws' later digits", x * 2 ** (8 if call.dtype == "float32" else 28) % 1


def _normal(call: _Call, x: Array) -> Views:
    cuts = np.union1d(_QUANTILES, [0, 1])
    bins = np.searchsorted([NormalDist().inv_cdf(cut) for cut in cuts[1:-1]], x)
    yield "the draws", np.where(np.isfinite(x), call.between(cuts[bins], cuts[bins + 1]), np.nan)


def _integers(call: _Call, x: Array) -> Views:
    low, high = call.args[:2]
    offsets, count = np.where((low <= x) & (x < high), x - low, np.nan), high - low
    yield "the draws", call.between(offsets, offsets + 1) / count
    # A draw that is scaled up from too few bits skips integers.
    if count % 16 == 0:
        yield "the draws' last bits", call.between(x % 16, x % 16 + 1) / 16


def _permutation(call: _Call, x: Array) -> Views:
    """How many earlier entries are smaller is uniform, whatever their own order."""
    positions = np.arange(x.shape[-1])
    is_earlier = positions < positions[:, None]
    ranks = np.array([((row < row[:, None]) & is_earlier).sum(-1) for row in x])
    is_whole = (np.sort(x) == positions).all(-1, keepdims=True)
    yield "the ranks", np.where(is_whole, call.between(ranks, ranks + 1) / (positions + 1), np.nan)


def _categorical(call: _Call, x: Array) -> Views:
    weights = call.argument("x")[..., None, :]
    is_drawn = x[..., None] == np.arange(weights.shape[-1])
    if not call.argument("replacement"):
        weights = weights * (np.cumsum(is_drawn, -2) - is_drawn == 0)
    shares = weights / weights.sum(-1, keepdims=True)
    ends, own = ((parts * is_drawn).sum(-1) for parts in (np.cumsum(shares, -1), shares))
    uniforms = np.clip(call.between(ends - own, ends), 0, 1)
    yield "the draws", np.where(own > 0, uniforms, np.nan)


def _mask(probability: str) -> Callable[[_Call, Array], Views]:
    """For calls in which each element of the result depends on one element of a dropout mask."""

    def read(call: _Call, x: Array) -> Views:
        def is_as_if(kept: bool) -> Array:
            draws = SimpleNamespace(kept=lambda shape, p: np.full(shape, kept))
            with_draws = OPS[call.op].facts.with_draws
            assert with_draws is not None
            right = trees.leaves(with_draws(draws, *call.args, **call.kwargs))[0]
            return np.asarray(
                np.abs(x - right) <= 4 * tolerance.noise_level(call.dtype) * abs(right)
            )

        p, is_kept = call.argument(probability), is_as_if(True)
        uniforms = call.between(np.where(is_kept, p, 0.0), np.where(is_kept, 1.0, p))
        yield "the mask's draws", np.where(is_kept | is_as_if(False), uniforms, np.nan)

    return read


_READERS: dict[str, Callable[[_Call, Array], Views]] = {
    "rand": _uniform,
    "rand_like": _uniform,
    "randn": _normal,
    "randn_like": _normal,
    "randint": _integers,
    "randperm": _permutation,
    "multinomial": _categorical,
    **{op: _mask(rate) for op, rate in _RATES.items()},
}
