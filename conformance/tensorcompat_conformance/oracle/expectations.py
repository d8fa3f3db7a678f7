"""What a case should give, and how closely.

Values come from the op's NumPy reference. Derivatives come from tensorcompat's rules in float64,
and finite differences of that reference check them in turn.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from tensorcompat.core import dtypes, tolerance, trees
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import Error
from tensorcompat.core.patching import replaced
from tensorcompat.core.tolerance import Expectation
from tensorcompat_conformance.generate import routes
from tensorcompat_conformance.generate.case import Case, stored, widened
from tensorcompat_conformance.generate.values import FLOAT_REGIMES
from tensorcompat_conformance.oracle import finite_differences, fused_forms, rounding_backend
from tensorcompat_conformance.oracle.rounding_backend import NOISY_RUNS, Profile, Shadow

_FURTHER_RUNS = 32
_HEADROOM = 16
_STEP_ASIDE = 1e-4
# An FFT spreads its rounding over all results, even those to which no term contributes.
_FOURIER_OPS = ("stft", "istft", "fft", "ifft", "rfft", "irfft")
# Elimination gives the exact result for a matrix whose entries, even its zeros, are off by a few
# eps of the largest. Which entries those are depends on the pivots.
_PIVOTING_OPS = ("inv", "det", "slogdet", "solve", "matrix_power")
_PIVOTING_UNITS = 8
# Their gradients hold for symmetric changes of the matrix.
_SYMMETRIC_OPS = ("cholesky",)


@contextmanager
def _quietly(seed: int, runs: int = NOISY_RUNS, *, flushes: bool = False) -> Iterator[None]:
    rounding_backend.backend.manual_seed(seed)
    rounding_backend.backend.runs, rounding_backend.backend.flushes = runs, flushes
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


class Oracle:
    # By how many orders its derivatives go beyond those that the routes name.
    further_orders = 0

    def __init__(self, case: Case) -> None:
        self.case = case
        self._rng = np.random.default_rng(case.seed + 1)
        self._expected: dict[str, list[Expectation] | None] = {}
        self._least_spreads: dict[str, list[Array]] = {}
        self.profile = Profile()
        with _quietly(case.seed), replaced(rounding_backend.backend, "profile", self.profile):
            self.outputs = case.reference()
            result = case.call(self._leaves(), "shadow")
        self._product_error = rounding_backend.backend.product_error
        self.returns_sequence = isinstance(result, (tuple, list))
        self._traced = trees.leaves(result)
        self.dtypes = [out.dtype for out in self._traced]
        self._floats = [i for i, dtype in enumerate(self.dtypes) if dtypes.is_float(dtype)]
        self.routes = ["value", *self._derivative_routes()]
        wanted = len(self.routes) > 1
        self.cotangents = [self._random(self._traced[i]) for i in self._floats if wanted]
        self.tangents = [self._random(case.leaves[i]) for i in case.wrt if wanted]
        if self.tangents and case.op in _SYMMETRIC_OPS:
            (seen,) = case.viewed(self.tangents)
            symmetric = tolerance.rounded(seen + seen.swapaxes(-1, -2), case.dtype_of(seen))
            self.tangents = [stored(symmetric, case.layouts[0])]

    def _shadows(self, arrays: Sequence[Array], like: Sequence[Array] = ()) -> list[Shadow]:
        """In the dtypes of `like`, if that is given."""
        names = map(self.case.dtype_of, like or arrays)
        constant = rounding_backend.backend.constant
        return [constant(x, name, None) for x, name in zip(arrays, names, strict=True)]

    def _leaves(self) -> list[Shadow]:
        leaves = self._shadows(self.case.leaves)
        if error := self._pivoting_error():
            leaves[0] = rounding_backend.backend.disturbed(leaves[0], error)
        return leaves

    def _pivoting_error(self) -> float:
        """How far elimination may move each entry of the first tensor."""
        if self.case.op not in _PIVOTING_OPS or not dtypes.is_float(self.case.dtype):
            return 0.0
        largest = np.abs(_finite(self.case.viewed()[0])).max(initial=0)
        # A half is eliminated in float32.
        eps = tolerance.limits(tolerance.stored_as(self.case.dtype)).eps
        return _PIVOTING_UNITS * eps * float(largest)

    def _random(self, like: Any) -> Array:
        drawn = np.asarray(self._rng.standard_normal(like.shape))
        return tolerance.rounded(drawn, self.case.meant(str(like.dtype)))

    def _derivative_routes(self) -> list[str]:
        """A derivative means nothing where an input is NaN or a result is not finite."""
        results = [tolerance.rounded(self.outputs[i], self.dtypes[i]) for i in self._floats]
        if not (self.case.wrt and results and all(np.isfinite(out).all() for out in results)):
            return []
        if all(np.isfinite(leaf).all() for leaf in self.case.leaves):
            return ["vjp", "backward", self.case.extra_route]
        # An empty result cannot show that an infinity has spoilt it.
        if any(np.isnan(x).any() for x in self.case.leaves) or not any(map(np.size, results)):
            return []
        second_order = routes.CHECK_OF_ROUTE[self.case.extra_route] == "second_gradient"
        return ["vjp", "backward", *[self.case.extra_route] * (not second_order)]

    def elements(self, route: str) -> int:
        """How many the route's results have. It is known even where nothing can be expected."""
        if route == "value":
            return sum(out.size for out in self.outputs)
        gradients = sum(self.case.leaves[i].size for i in self.case.wrt if self._floats)
        if routes.CHECK_OF_ROUTE[route] == "recompute" and self.case.wrt:
            return gradients + sum(self.outputs[i].size for i in self._floats)
        return int(bool(self.case.wrt and self._floats)) if route == "jvp_of_jvp" else gradients

    def expected(self, route: str) -> list[Expectation] | None:
        """None if there is nothing to compare with: a second derivative at a singularity."""
        route = routes.without_backward(route)
        if route not in self._expected:
            with _quietly(self.case.seed):
                self._expected[route] = self._compute(route)
        return self._expected[route]

    def resample(self, route: str) -> None:
        """Raises each spread to the mean of many further runs.

        Among many elements, some hardly move in any of a few runs, by chance alone.
        """
        route = routes.without_backward(route)
        for part in ("value", "vjp") if route == "vjp_of_recompute" else (route,):
            if part not in self._least_spreads:
                self._least_spreads[part] = self._mean_spreads(part)
                self._expected.pop(part, None)
                self._expected.pop("vjp_of_recompute", None)

    def _mean_spreads(self, route: str) -> list[Array]:
        runs = 1 if self.case.is_large() else NOISY_RUNS
        totals: Iterable[Any] = repeat(0)
        with _quietly(self.case.seed + 1, runs, flushes=True):
            for _ in range(_FURTHER_RUNS // runs):
                leaves = self._leaves()
                if route == "value":
                    results = trees.leaves(self.case.call(leaves, "shadow"))
                else:
                    results = self._run(routes.function_of(route), leaves)
                shares = (_finite(x.spread()).sum(axis=0) / _FURTHER_RUNS for x in results)
                totals = [share + total for share, total in zip(shares, totals, strict=False)]
        return list(totals)

    def _compute(self, route: str) -> list[Expectation] | None:
        least = self._least_spreads.get(route, repeat(0))
        if route == "value":
            return list(map(self._value, range(len(self.outputs)), least))
        if route == "vjp_of_recompute":
            values, gradients = self.expected("value"), self.expected("vjp")
            assert values is not None and gradients is not None
            return [*(values[position] for position in self._floats), *gradients]
        results = self._run_with_noise(routes.function_of(route))
        if route != "vjp" and self._is_singular(route, results):
            return None
        spreads = [
            np.maximum(_rule_spread(x), self._least_spread(x.exact, x.dtype, mean))
            for x, mean in zip(results, least, strict=False)
        ]
        found = list(map(_derivative, results, self._capped(route, results, spreads)))
        has_infinity = any(np.isinf(leaf).any() for leaf in self.case.leaves)
        return list(map(_with_nan_open, found)) if has_infinity else found

    def _capped(self, route: str, results: Sequence[Shadow], spreads: list[Array]) -> list[Array]:
        """An unstable rule must not excuse itself, so the way that it is written has no say."""
        ceilings: list[Any] = [self._derivative_ceiling(route, x) for x in results]
        if not any((x > ceiling).any() for x, ceiling in zip(spreads, ceilings, strict=True)):
            return spreads
        changes = self._derivative_changes(route, results)
        return [
            np.minimum(x, a + 4 * b) for x, a, b in zip(spreads, ceilings, changes, strict=True)
        ]

    def _derivative_ceiling(self, route: str, x: Shadow) -> float:
        """The rounding of terms as large as the op's own steps can make them."""
        order = 1 + (route != "vjp") + self.further_orders
        weights = [self.cotangents, *[self.tangents] * (order - 1 + (route == "jvp_of_jvp"))]
        largest = max(map(_largest, self.case.leaves))
        peak = max(self.profile.peak, largest)
        gains = [peak * self.profile.steepness] * order
        terms = largest * math.prod([*map(_length, weights), *gains])
        size = terms + peak * _largest(x.exact)
        if size > tolerance.limits(x.dtype).max / _HEADROOM:
            return math.inf
        # With `dtype=`, an op computes in a narrower type than its gradient has.
        level = max(map(tolerance.noise_level, [x.dtype, *(self.dtypes[i] for i in self._floats)]))
        return size * (level + rounding_backend.backend.product_error)

    def _derivative_changes(self, route: str, results: Sequence[Shadow]) -> list[Any]:
        """How far each exact derivative moves when the inputs are rounded."""
        rng = np.random.default_rng(self.case.seed)
        # Towards 0, which is into the domain of most ops that have a bounded one.
        levels = [
            tolerance.noise_level(self.case.dtype_of(x)) if x.dtype.kind == "f" else 0
            for x in self.case.leaves
        ]
        changes: list[Any] = [0.0] * len(results)
        for _ in range(2):
            leaves = [
                np.asarray(widened(x) * (1 - level * rng.uniform(0, 2, x.shape))) if level else x
                for x, level in zip(self.case.leaves, levels, strict=True)
            ]
            try:
                with replaced(rounding_backend.backend, "runs", 0):
                    moved = self._run(
                        routes.function_of(route), self._shadows(leaves, self.case.leaves)
                    )
            except Error:  # The inputs are on the edge of the domain.
                return [math.inf] * len(results)
            for position, (old, new) in enumerate(zip(results, moved, strict=True)):
                distances = np.abs(new.exact - old.exact)
                change = np.where(np.isfinite(distances), _finite(distances).max(initial=0), np.inf)
                changes[position] = np.maximum(changes[position], change)
        return changes

    def _is_singular(self, route: str, results: Sequence[Shadow]) -> bool:
        """Forward mode can select its way round a singularity, as that of `pow(0, 0)`."""
        if route != "vjp_of_vjp":
            rounding_backend.backend.runs = 0
            results = [*results, *self._run(routes.vjp_of_vjp, self._leaves())]
        return not all(np.isfinite(x.exact).all() for x in results)

    def _run_with_noise(self, route: Callable[..., Any]) -> list[Shadow]:
        """A large case makes its noisy runs in turn, since the tape keeps every step of each."""
        if not self.case.is_large():
            return self._run(route, self._leaves())
        rounding_backend.backend.runs = 1
        passes = [self._run(route, self._leaves()) for _ in range(NOISY_RUNS)]
        rounding_backend.backend.runs = NOISY_RUNS
        return [rounding_backend.joined(runs) for runs in zip(*passes, strict=True)]

    def _run(self, route: Callable[..., Any], leaves: Sequence[Shadow]) -> list[Shadow]:
        function = self.case.differentiable(leaves, "shadow")
        inputs = [leaves[position] for position in self.case.wrt]
        cotangents, tangents = self._shadows(self.cotangents), self._shadows(self.tangents)
        with fused_forms.in_use():
            return list(route(function, inputs, cotangents, tangents))

    def _value(self, position: int, resampled: Any) -> Expectation:
        values, traced = self.outputs[position], self._traced[position]
        if position not in self._floats or values.shape != traced.shape:
            return Expectation(values, traced.dtype, np.zeros(values.shape))
        distances = traced.spread()
        least = self._least_spread(values, traced.dtype, resampled)
        spread = np.maximum(_finite(distances).max(axis=0), least)
        # A run that overflowed tells nothing, so the reference stands in for it.
        if (lost := np.isfinite(values) & ~np.isfinite(distances).all(axis=0)).any():
            spread = np.maximum(spread, lost * self._reference_spread(position))
        # An unstable decomposition must not excuse itself, so the reference has the last word.
        ceiling: Any = tolerance.noise_level(traced.dtype) * self._error_scale(values)
        if self._product_error:
            ceiling = ceiling + self._product_error * _finite(np.abs(values))
        if (spread > ceiling).any():
            spread = np.minimum(spread, ceiling + 4 * self._reference_spread(position))
        return Expectation(
            values, traced.dtype, tolerance.allowed_error(values, spread, traced.dtype)
        )

    def _error_scale(self, values: Array) -> float:
        """The largest input, times as much of the next as may weight the result."""
        # A tensor that is passed twice weights itself.
        arguments = trees.leaves(self.case.arguments(self.case.leaves, None))
        arrays = [x for x in arguments if any(x is leaf for leaf in self.case.leaves)]
        magnitudes = [np.abs(1.0 * x[np.isfinite(x)]).max(initial=1) for x in arrays]
        second, largest = sorted([1.0, 1.0, *map(float, magnitudes)])[-2:]
        return largest * min(float(_finite(np.abs(values)).max(initial=1)), second)

    def _least_spread(self, values: Array, dtype: str, resampled: Any) -> Any:
        if self.case.op not in _FOURIER_OPS:
            return resampled
        largest = _finite(np.abs(values)).max(initial=0)
        return np.maximum(resampled, tolerance.limits(dtype).eps * largest)

    def _reference_spread(self, position: int) -> Array:
        level = tolerance.noise_level(self.dtypes[position])
        rng = np.random.default_rng(self.case.seed)
        whole_numbers = 1 / tolerance.limits(self.dtypes[position]).eps

        def disturbed(x: Array) -> Array:
            is_rounded = x.dtype.kind == "f" or self.case.op in _FOURIER_OPS
            if not (is_rounded or (np.abs(1.0 * x) > whole_numbers).any()):
                return x
            return np.asarray(widened(x) * (1 + level * rng.standard_normal(x.shape)))

        def run() -> Array:
            leaves = [disturbed(x) for x in self.case.leaves]
            if error := self._pivoting_error():
                leaves[0] = leaves[0] + error * rng.standard_normal(leaves[0].shape)
            return self.case.reference(leaves)[position]

        runs = [run() for _ in range(NOISY_RUNS)]
        return np.asarray(_finite(np.abs(np.array(runs) - self.outputs[position])).max(axis=0))

    def self_check(self, route: str) -> str | None:
        """What is wrong with the expectation itself, if anything."""
        check = routes.CHECK_OF_ROUTE[route]
        if check == "value":
            kinds = [np.dtype(tolerance.stored_as(dtype)).kind for dtype in self.dtypes]
            if kinds != [out.dtype.kind for out in self.outputs]:
                found = [out.dtype.name for out in self.outputs]
                return f"the op gives the dtypes {self.dtypes}, and its reference {found}"
            return None
        # Other regimes sit on kinks on purpose, or have no step size that suits them.
        smooth = set(self.case.labels) & {*FLOAT_REGIMES, "dense steps"} <= {"ordinary"}
        # Among the few values of a half, even ordinary ones are often tied.
        smooth = smooth and self.case.dtype not in dtypes.HALVES
        expected = self.expected(route) if smooth and check != "recompute" else None
        if expected is None:
            return None
        if not all(np.isfinite(x.values).all() for x in expected):
            is_wrong = check == "gradient" and self._is_needlessly_singular()
            return "the rules give NaN or infinity where the op is smooth" if is_wrong else None
        weights = [1.0] if route == "jvp_of_jvp" else self.tangents
        slopes = finite_differences.terms([x.values for x in expected], weights)
        measure = self._loss_terms if check == "gradient" else self._slope_terms
        with _quietly(self.case.seed, runs=0):
            return finite_differences.disagreement(slopes, lambda step: measure(self._moved(step)))

    def _is_needlessly_singular(self) -> bool:
        """A true singularity is gone a step away, unless the op is undefined on one side of it."""
        sides = [self._moved(step) for step in (-_STEP_ASIDE, _STEP_ASIDE)]
        with _quietly(self.case.seed, runs=0):
            try:
                if not all(np.isfinite(self._loss_terms(leaves)).all() for leaves in sides):
                    return False
                runs = [self._run(routes.vjp, self._shadows(x, self.case.leaves)) for x in sides]
            except (Error, ValueError):  # A step has left the domain.
                return False
        return not any(all(np.isfinite(x.exact).all() for x in gradients) for gradients in runs)

    def _moved(self, distance: float) -> list[Array]:
        leaves = [widened(x) for x in self.case.leaves]
        for position, tangent in zip(self.case.wrt, self.tangents, strict=True):
            leaves[position] = np.asarray(leaves[position] + distance * widened(tangent))
        return leaves

    def _loss_terms(self, leaves: Sequence[Array]) -> Array:
        outputs = self.case.reference(leaves)
        return finite_differences.terms(
            [outputs[position] for position in self._floats], self.cotangents
        )

    def _slope_terms(self, leaves: Sequence[Array]) -> Array:
        moved = self._shadows(leaves, self.case.leaves)
        gradients = self._run(lambda f, xs, cs, _: routes.gradient_of(f, cs)(*xs), moved)
        return finite_differences.terms([x.exact for x in gradients], self.tangents)


def _rule_spread(x: Shadow) -> Array:
    # Where the rules themselves overflow or leave their domain under noise, nothing can be asked.
    spread = np.nan_to_num(x.spread(), nan=np.inf, posinf=np.inf).max(axis=0)
    # Whether a derivative near the largest number overflows depends on the order of its factors.
    # So it does if terms that large cancel in it, and its spread shows their size.
    size = np.maximum(np.abs(x.exact), spread.astype(np.float64) / tolerance.noise_level(x.dtype))
    return np.where(size > tolerance.limits(x.dtype).max / _HEADROOM, np.inf, spread)


def _derivative(x: Shadow, spread: Array) -> Expectation:
    allowed = tolerance.allowed_error(x.exact, spread, x.dtype)
    return Expectation(x.exact, x.dtype, allowed, nan_equals_infinity=True)


def _with_nan_open(gradient: Expectation) -> Expectation:
    """The rules multiply an infinity that reaches no result by 0, and a kernel may leave it out."""
    return replace(gradient, allowed=np.where(np.isnan(gradient.values), np.inf, gradient.allowed))


def _largest(x: Array) -> float:
    """The largest finite magnitude, or 1."""
    return float(_finite(np.abs(1.0 * x)).max(initial=1))


def _length(arrays: Sequence[Array]) -> float:
    """That of all their elements as one vector, or 1."""
    return max(math.sqrt(sum(float(np.square(x).sum()) for x in arrays)), 1.0)


def _finite(distances: Array) -> Array:
    return np.where(np.isfinite(distances), distances, 0)
