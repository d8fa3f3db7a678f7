"""FFT and IFFT for a source that is measured on a CPU, where nnabla has neither."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from nnabla.function import PythonFunction

from tensorcompat.extend import Array, Tensor


class CpuFFT(PythonFunction):  # type: ignore[misc]
    """NumPy's transform, with the scaling that nnabla documents."""

    name = "CpuFFT"

    def __init__(self, *, inverse: bool, signal_ndim: int, normalized: bool) -> None:
        super().__init__(None)
        self._inverse, self._normalized = inverse, normalized
        self._axes = range(-signal_ndim, 0)

    def min_outputs(self) -> int:
        return 1

    def grad_depends_input_data(self, i: int, j: int) -> bool:
        return False

    def grad_depends_output_data(self, i: int, o: int) -> bool:
        return False

    def setup_impl(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        outputs[0].reset_shape(inputs[0].shape, True)

    def forward_impl(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        outputs[0].d = self._transform(inputs[0].d)

    def backward_impl(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        propagate_down: Sequence[bool],
        accum: Sequence[bool],
    ) -> None:
        if propagate_down[0]:
            # The matrix of a transform is symmetric, so its adjoint is its conjugate.
            gradient = self._transform(outputs[0].g * [1, -1]) * [1, -1]
            inputs[0].g = inputs[0].g + gradient if accum[0] else gradient

    def _transform(self, parts: Array) -> Array:
        transform = np.fft.ifftn if self._inverse else np.fft.fftn
        z = parts[..., 0] + 1j * parts[..., 1]
        z = transform(z, axes=self._axes, norm="ortho" if self._normalized else None)
        return np.stack([z.real, z.imag], -1)
