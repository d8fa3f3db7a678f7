"""A backend that measures how much rounding errors matter to a result.

Each tensor is computed once exactly, in float64, and several times in its own dtype with noise
added to the operands of each arithmetic step. Comparisons and other discrete steps always take the
exact values, so that noise never flips a tie or crosses a kink.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat.core import dtypes, plugins, tolerance
from tensorcompat.core.backend import Array, Backend, Shape, Tensor
from tensorcompat.core.dispatch import adopt
from tensorcompat.core.kernel import Kernel
from tensorcompat_conformance.generate.case import name_of, widened

NOISY_RUNS = 4
_SHORT_SUM = 1024
# Drawing noise afresh would take a third of the oracle's time, so each step reads it from a table,
# starting at one of this many places.
_NOISE_PLACES = 2**17
# The operands at whose zero a kernel's slope may be infinite.
_POLES = {"atan2": (0, 1), "div": (1,), "log": (0,), "pow": (0,), "sqrt": (0,)}


class Shadow:
    __slots__ = ("dtype", "exact", "noisy", "shape")

    def __init__(self, exact: Array, dtype: str, noisy: Any = None) -> None:
        self.exact = exact
        self.dtype = dtype
        self.shape: Shape = exact.shape
        # The runs, along a first axis or in a list. None until a step has rounded.
        self.noisy = noisy

    def spread(self) -> Array:
        """For each noisy run, each element's distance from the exact value."""
        with np.errstate(all="ignore"):
            runs = np.array([self.exact] if self.noisy is None else self.noisy, np.float64)
            return np.asarray(np.abs(runs - self.exact))


def joined(passes: Sequence[Shadow]) -> Shadow:
    """One tensor with the noisy runs of several passes over the same computation."""
    runs = [run for x in passes if x.noisy is not None for run in x.noisy]
    return Shadow(passes[0].exact, passes[0].dtype, runs or None)


class Profile:
    """How many steps a computation has, and how large and how steep they are."""

    def __init__(self) -> None:
        self.steps = 0
        # The largest float that a step gave.
        self.peak = 1.0
        # One over the nearest that a step came to its pole, without hitting it.
        self.steepness = 1.0

    def note(self, kernel: Kernel, operands: Sequence[Any], result: Array) -> None:
        self.steps += 1
        if kernel.rounds and result.dtype.kind == "f":
            self.peak = float(np.abs(result).max(initial=self.peak, where=np.isfinite(result)))
        for position in _POLES.get(kernel.name, ()):
            distances = np.abs(operands[position], dtype=np.float64)
            nearest = np.min(distances, initial=1, where=distances > 0)
            self.steepness = max(self.steepness, float(1 / nearest))


class ShadowBackend(Backend):
    name = "shadow"
    tensor_types = (Shadow,)
    dtypes = dtypes.ALL_DTYPES

    def __init__(self) -> None:
        self._numpy = plugins.load_backend("numpy")
        self._rng = random.Random(0)
        self.runs = NOISY_RUNS
        # Whether a step takes subnormal operands for 0, as `1 / (1 + exp(89))` does its result.
        self.flushes = False
        # The relative error that the longest matrix product since the last seeding may make.
        self.product_error = 0.0
        # While it is set, it is told of each step.
        self.profile: Profile | None = None

    def dtype_of(self, x: Tensor) -> str:
        name: str = x.dtype
        return name

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return self.constant(array, name_of(array.dtype), like)

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        return Shadow(np.asarray(array, _exact_dtype(dtype)), dtype)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [widened(x.exact) for x in tensors]

    def manual_seed(self, seed: int) -> None:
        self._rng.seed(seed)
        self.product_error = 0.0

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        if kernel.decomposition is not None:
            return kernel.decompose(operands, params)
        native, dtype = self._numpy.kernels[kernel.name], kernel.result_dtype(operands, params)
        exact_params = {**params, "dtype": _exact_dtype(dtype)} if "dtype" in params else params
        values = [x.exact if type(x) is Shadow else x for x in operands]
        exact = np.asarray(native(*values, **exact_params))
        if self.profile is not None:
            self.profile.note(kernel, values, exact)
        continuous = kernel.vjp is not None or kernel.name == "stop_gradient"
        if not (self.runs and continuous and dtypes.is_float(dtype)):
            return Shadow(exact, dtype)
        if not kernel.rounds and all(type(x) is not Shadow or x.noisy is None for x in operands):
            return Shadow(exact, dtype)
        if "dtype" in params:
            params = {**params, "dtype": tolerance.stored_as(dtype)}
        stacks = [self._noisy(x, kernel.rounds) if type(x) is Shadow else x for x in operands]
        if kernel.shape is None and "dim" not in params:
            return Shadow(exact, dtype, native(*_aligned(stacks, operands, exact.ndim), **params))
        runs = range(self.runs)
        columns = [
            [np.asarray(stack[run]) for run in runs] if type(x) is Shadow else [x] * self.runs
            for x, stack in zip(operands, stacks, strict=True)
        ]
        noisy: Any = [native(*run, **params) for run in zip(*columns, strict=True)]
        if kernel.name == "matmul" and (terms := operands[0].shape[-1]) > _SHORT_SUM:
            # BLAS keeps running sums, here as in the frameworks, and their error grows with length.
            error = 4 * math.sqrt(terms) * tolerance.limits(tolerance.stored_as(dtype)).eps
            self.product_error = max(self.product_error, error)
            noisy = _shifted(noisy, error * exact, self._normals(exact.shape), dtype)
        elif kernel.name == "sum" and values[0].size > _SHORT_SUM * exact.size:
            # Terms can all be rounded the same way, as by subtracting one small number from each.
            # That error is a bound, so only its sign is left to chance.
            bound = native(np.abs(values[0]) * (tolerance.limits(dtype).eps / 2), **params)
            noisy = _shifted(noisy, bound, np.sign(self._normals(exact.shape)), dtype)
        return Shadow(exact, dtype, noisy)

    def disturbed(self, x: Shadow, error: float) -> Shadow:
        """An exact tensor, with noise of the size `error` on each element."""
        noisy = np.asarray(x.exact + error * self._normals(x.shape), tolerance.stored_as(x.dtype))
        return Shadow(x.exact, x.dtype, noisy if self.runs else None)

    def _normals(self, shape: Shape) -> Array:
        return np.random.default_rng(self._rng.getrandbits(32)).standard_normal((self.runs, *shape))

    def _noisy(self, x: Shadow, rounds: bool) -> Any:
        stored = tolerance.stored_as(x.dtype)
        if rounds and dtypes.is_float(x.dtype):
            runs = x.exact.astype(stored) if x.noisy is None else x.noisy
            if x.dtype == "float16":
                runs = np.where(np.abs(runs) > tolerance.limits(x.dtype).max, np.inf, 1) * runs
                runs = runs.astype(stored)
            if self.flushes:
                runs = runs * (np.abs(runs) >= tolerance.limits(x.dtype).tiny)
            return self._factors(x.dtype, x.shape) * runs
        return [x.exact.astype(stored)] * self.runs if x.noisy is None else x.noisy

    def _factors(self, dtype: str, shape: Shape) -> Array:
        start, count = self._rng.randrange(_NOISE_PLACES), self.runs * math.prod(shape)
        table = _noise_table(dtype, 2 ** (_NOISE_PLACES + count).bit_length())
        return table[start : start + count].reshape(self.runs, *shape)


def _shifted(runs: Sequence[Array], error: Array, multiples: Array, dtype: str) -> Array:
    shifts = np.where(np.isfinite(error), error, 0) * multiples
    return np.asarray(runs + shifts, tolerance.stored_as(dtype))


def _aligned(stacks: Sequence[Any], operands: Sequence[Any], rank: int) -> list[Any]:
    """An elementwise kernel takes all runs at once, if their axis comes first in each operand."""
    return [
        np.asarray(stack).reshape(len(stack), *[1] * (rank - len(x.shape)), *x.shape)
        if type(x) is Shadow
        else x
        for stack, x in zip(stacks, operands, strict=True)
    ]


@functools.cache
def _noise_table(dtype: str, length: int) -> Array:
    normals = np.random.default_rng(0).standard_normal(length)
    return np.asarray(1 + tolerance.noise_level(dtype) * normals, tolerance.stored_as(dtype))


def _exact_dtype(dtype: str) -> str:
    return "float64" if dtypes.is_float(dtype) else dtype


backend = plugins.loaded["shadow"] = ShadowBackend()
adopt(Shadow, backend)
