"""The short-time Fourier transform."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array, ops
from tensorcompat_numpy.kernels.tables import KERNELS


@KERNELS.register("stft")
def _stft(x: Array, window: Array, *, hop: int, bins: int) -> Array:
    spectra = np.fft.rfft(ops.unfold(x, -1, len(window), hop) * window).swapaxes(-1, -2)
    if missing := bins - spectra.shape[-2]:
        spectra = np.concatenate([spectra, spectra[..., missing:0:-1, :].conj()], -2)
    return np.stack([spectra.real, spectra.imag], -1, dtype=x.dtype)


@KERNELS.register("inverse_frames")
def _inverse_frames(spectrum: Array, window: Array) -> Array:
    frames = np.fft.irfft((spectrum[..., 0] + 1j * spectrum[..., 1]).swapaxes(-1, -2), len(window))
    return np.asarray(frames * window, spectrum.dtype)
