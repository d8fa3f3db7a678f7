"""Fourier transforms. NumPy computes them in float64."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS


def _complex(x: Array) -> Array:
    return np.array(x, np.float64, order="C").view(np.complex128)[..., 0]


def _parts(z: Array, divisor: float, like: Array) -> Array:
    return np.stack([z.real / divisor, z.imag / divisor], -1, dtype=like.dtype)


@KERNELS.register("fft")
def _fft(x: Array, *, dim: int, power: float, inverse: bool) -> Array:
    z = _complex(x)
    out = np.fft.ifft(z, axis=dim, norm="forward") if inverse else np.fft.fft(z, axis=dim)
    return _parts(out, x.shape[dim] ** power, x)


@KERNELS.register("rfft")
def _rfft(x: Array, *, dim: int, power: float) -> Array:
    return _parts(np.fft.rfft(x, axis=dim), x.shape[dim] ** power, x)


@KERNELS.register("irfft")
def _irfft(x: Array, *, n: int, dim: int, power: float) -> Array:
    return np.asarray(np.fft.irfft(_complex(x), n, dim, "forward") / n**power, x.dtype)
