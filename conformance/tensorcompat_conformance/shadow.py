"""A backend that measures how much rounding errors matter to a result.

Each tensor is computed once exactly, in float64, and several times in its own dtype with noise
added to the operands of each arithmetic step. Comparisons and other discrete steps always take the
exact values, so that noise never flips a tie or crosses a kink.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat import dtypes, registry, tolerance
from tensorcompat.backend import Array, Backend, Shape, Tensor
from tensorcompat.dispatch import adopt
from tensorcompat.kernel import Kernel
from tensorcompat_conformance.case import widened

NOISY_RUNS = 4
_SHORT_SUM = 1024


class Shadow:
    __slots__ = ("dtype", "exact", "noisy", "shape")

    def __init__(self, exact: Array, dtype: str, noisy: Sequence[Array] = ()) -> None:
        self.exact = exact
        self.dtype = dtype
        self.shape: Shape = exact.shape
        # Empty until a step has rounded.
        self.noisy = noisy

    def spread(self) -> Array:
        """For each noisy run, each element's distance from the exact value."""
        with np.errstate(all="ignore"):
            runs = np.array(self.noisy or [self.exact], np.float64)
            return np.asarray(np.abs(runs - self.exact))


class ShadowBackend(Backend):
    name = "shadow"
    tensor_types = (Shadow,)

    def __init__(self) -> None:
        self._numpy = registry.load_backend("numpy")
        self._rng = np.random.default_rng(0)
        self.runs = NOISY_RUNS

    def dtype_of(self, x: Tensor) -> str:
        return str(x.dtype)

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return self.constant(array, array.dtype.name, like)

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        return Shadow(np.asarray(array, _exact_dtype(dtype)), dtype)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [widened(x.exact) for x in tensors]

    def manual_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        if kernel.decomposition is not None:
            return kernel.decompose(operands, params)
        native, dtype = self._numpy.kernels[kernel.name], kernel.result_dtype(operands, params)
        exact_params = {**params, "dtype": _exact_dtype(dtype)} if "dtype" in params else params
        values = [x.exact if type(x) is Shadow else x for x in operands]
        exact = np.asarray(native(*values, **exact_params))
        continuous = kernel.vjp is not None or kernel.name == "stop_gradient"
        noise_arrives = kernel.rounds or any(type(x) is Shadow and x.noisy for x in operands)
        if not (self.runs and continuous and noise_arrives and dtypes.is_float(dtype)):
            return Shadow(exact, dtype)
        runs = zip(*(self._noisy(x, kernel.rounds) for x in operands), strict=True)
        noisy = [np.asarray(native(*run, **params)) for run in runs]
        if kernel.name == "matmul" and (terms := operands[0].shape[-1]) > _SHORT_SUM:
            # BLAS keeps running sums, here as in the frameworks, and their error grows with length.
            units = 4 * math.sqrt(terms) * self._rng.standard_normal((self.runs, *exact.shape))
            factors = 1 + units * np.finfo(dtype).eps
            noisy = list((noisy * factors).astype(dtype))
        return Shadow(exact, dtype, noisy)

    def _noisy(self, x: Any, rounds: bool) -> Sequence[Any]:
        if type(x) is not Shadow:
            return [x] * self.runs
        runs = x.noisy or [x.exact.astype(x.dtype)] * self.runs
        if not rounds or not dtypes.is_float(x.dtype):
            return runs
        dtype: Any = x.dtype
        noise = self._rng.standard_normal((self.runs, *x.shape), dtype)
        noise *= _NOISE_LEVELS[x.dtype]
        noise += 1
        noise *= runs
        return [noise[run, ...] for run in range(self.runs)]


_NOISE_LEVELS = {dtype: tolerance.noise_level(dtype) for dtype in dtypes.FLOATS}


def _exact_dtype(dtype: str) -> str:
    return "float64" if dtypes.is_float(dtype) else dtype


backend = registry.loaded["shadow"] = ShadowBackend()
adopt(Shadow, backend)
