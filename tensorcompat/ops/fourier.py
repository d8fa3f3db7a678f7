"""Fourier transforms along one axis.

A complex tensor is a real one with a last axis of 2, which `dim` does not count.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import move_axis, pad_zeros, part_of, resized
from tensorcompat.ops.operands import as_float, constant
from tensorcompat.ops.result_types import float_dtype

__all__ = ["fft", "ifft", "irfft", "rfft"]

FFTNorm: TypeAlias = Literal["backward", "ortho", "forward"]

# A transform up to this length is one matrix product.
_LARGEST_RADIX = 64


def _complex(x: Array) -> Array:
    return np.asarray(x[..., 0] + 1j * x[..., 1])


def _reference(transform: Callable[..., Array], read: Callable[[Array], Array]) -> Any:
    def reference(x: Array, n: int | None = None, dim: int = -1, norm: Any = None) -> Array:
        out = transform(read(x), n, dim, norm)
        return np.stack([out.real, out.imag], -1) if np.iscomplexobj(out) else out

    return reference


def _fft_type(x: TensorType, n: Any, dim: int, **_: Any) -> TensorType:
    return x if n is None else x.resized(dim % (x.ndim - 1), n)


def _rfft_type(x: TensorType, n: Any, dim: int, **_: Any) -> TensorType:
    bins = (x.shape[dim] if n is None else n) // 2 + 1
    return TensorType(float_dtype(x.dtype), (*x.resized(dim, bins).shape, 2))


def _irfft_type(x: TensorType, n: Any, dim: int, **_: Any) -> TensorType:
    signal = x.with_shape(x.shape[:-1])
    return signal.resized(dim, 2 * (signal.shape[dim] - 1) if n is None else n)


@op(_reference(np.fft.fft, _complex), result=_fft_type, aliases="none", sized_by=("n",))
def fft(x: Tensor, /, n: int | None = None, dim: int = -1, norm: FFTNorm | None = None) -> Tensor:
    """The discrete Fourier transform of a complex `x`, cut or padded with zeros to length `n`.

    The last axis of `x` and of the result holds the real and the imaginary part, and `dim` does
    not count it. `norm="ortho"` divides by the root of `n`, and `"forward"` by `n`.

    >>> tc.fft(tc.asarray([[1.0, 1.0], [2.0, 0.0]]))
    array([[ 3.,  1.],
           [-1.,  1.]], dtype=float32)
    """
    return _of_complex(x, n, dim, norm, inverse=False)


@op(_reference(np.fft.ifft, _complex), result=_fft_type, aliases="none", sized_by=("n",))
def ifft(x: Tensor, /, n: int | None = None, dim: int = -1, norm: FFTNorm | None = None) -> Tensor:
    """The inverse of `fft` with the same `norm`. By default it divides by `n`.

    >>> tc.ifft(tc.asarray([[3.0, 1.0], [-1.0, 1.0]]))
    array([[1., 1.],
           [2., 0.]], dtype=float32)
    """
    return _of_complex(x, n, dim, norm, inverse=True)


@op(_reference(np.fft.rfft, np.asarray), result=_rfft_type, aliases="none", sized_by=("n",))
def rfft(x: Tensor, /, n: int | None = None, dim: int = -1, norm: FFTNorm | None = None) -> Tensor:
    """The first `n // 2 + 1` bins of the `fft` of a real `x`, with a new last axis of 2.

    >>> tc.rfft(tc.asarray([1.0, 2.0, 3.0, 4.0]))
    array([[10.,  0.],
           [-2.,  2.],
           [-2.,  0.]], dtype=float32)
    """
    x = as_float(x)
    if len(x.shape) == 0:
        raise ArgumentError("input must have at least one axis; got shape ()")
    dim, power = checks.axis(dim, len(x.shape)), _power(norm, inverse=False)
    return _rfft(_fitted(x, dim, _length(n, x.shape[dim])), dim=dim, power=power)


@op(_reference(np.fft.irfft, _complex), result=_irfft_type, aliases="none", sized_by=("n",))
def irfft(x: Tensor, /, n: int | None = None, dim: int = -1, norm: FFTNorm | None = None) -> Tensor:
    """The real signal of length `n` whose `rfft` is `x`. An odd length has to be given.

    `n` is `2 * (bins - 1)` by default. The imaginary parts of the first bin, and of the bin `n / 2`
    if `n` is even, are ignored.

    >>> tc.irfft(tc.asarray([[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]))
    array([1., 2., 3., 4.], dtype=float32)
    """
    dim, power = _complex_axis(x, dim), _power(norm, inverse=True)
    n = _length(n, 2 * (x.shape[dim] - 1))
    return _irfft(_fitted(x, dim, n // 2 + 1), n=n, dim=dim, power=power)


def _of_complex(x: Tensor, n: int | None, dim: int, norm: Any, *, inverse: bool) -> Tensor:
    dim, power = _complex_axis(x, dim), _power(norm, inverse=inverse)
    return _fft(_fitted(x, dim, _length(n, x.shape[dim])), dim=dim, power=power, inverse=inverse)


def _complex_axis(x: Tensor, dim: int) -> int:
    checks.floats(input=x)
    if len(x.shape) < 2 or x.shape[-1] != 2:
        raise ArgumentError(
            "input must have shape (..., length, 2), with the real and the imaginary part last; "
            f"got {tuple(x.shape)}"
        )
    return checks.axis(dim, len(x.shape) - 1)


def _length(n: int | None, default: int) -> int:
    if n is None and default < 1:
        raise ArgumentError(f"the signal must have a length of at least 1; got {default}")
    return default if n is None else checks.integer(n, "n", minimum=1)


def _power(norm: Any, *, inverse: bool) -> float:
    """The kernels divide by this power of the signal's length."""
    norm = checks.choice(norm, "norm", (None, "backward", "ortho", "forward"))
    return 0.5 if norm == "ortho" else float(inverse != (norm == "forward"))


def _fitted(x: Tensor, dim: int, length: int) -> Tensor:
    if length <= x.shape[dim]:
        return part_of(x, dim, 0, length)
    checks.allocatable((*resized(x.shape, dim, length), 2), x)
    return pad_zeros(x, dim=dim, before=0, after=length - x.shape[dim])


@composite
def _rfft(x: Tensor, *, dim: int, power: float) -> Tensor:
    spectrum = _fft(ops.stack([x, ops.zeros_like(x)], -1), dim=dim, power=power, inverse=False)
    # A bin that is its own mirror image is real, whatever rounding has left in it.
    counts = bin_shares(x.shape[dim]).reshape(-1, *[1] * (len(x.shape) - dim - 1), 2) > 0
    return ops.where(constant(counts, x, "bool"), part_of(spectrum, dim, 0, len(counts)), 0.0)


def bin_shares(n: int) -> Array:
    """How often each part of each bin of a one-sided spectrum counts in a signal of length `n`."""
    is_own_mirror_image = 2 * np.arange(n // 2 + 1)[:, None] % n == 0
    return np.where(is_own_mirror_image, [1, 0], 2)


@composite
def _irfft(x: Tensor, *, n: int, dim: int, power: float) -> Tensor:
    shares = bin_shares(n).reshape(-1, *[1] * (len(x.shape) - dim - 2), 2)
    spectrum = _fitted(ops.mul(x, constant(shares, x)), dim, n)
    return ops.getitem(_fft(spectrum, dim=dim, power=power, inverse=True), (..., 0))


@composite_with(
    lambda g, out, x, dim, power, inverse: _fft(g, dim=dim, power=power, inverse=not inverse)
)
def _fft(x: Tensor, *, dim: int, power: float, inverse: bool) -> Tensor:
    n = x.shape[dim]
    if 0 in x.shape:
        return ops.mul(x, 1)
    planes = move_axis(move_axis(x, dim, 0), -1, 0)
    out = _transform(ops.reshape(planes, (2, n, -1)), 1 if inverse else -1)
    out = ops.reshape(ops.div(out, n**power) if power else out, tuple(planes.shape))
    return move_axis(move_axis(out, 0, -1), 0, dim)


def unit_roots(turns: Array, period: int) -> Array:
    """`exp(2πi * turns / period)`, with exact zeros."""
    angles = turns % period * (2 * math.pi / period)
    real, imaginary = (np.where(np.abs(x) < 1e-15, 0, x) for x in (np.cos(angles), np.sin(angles)))
    return np.asarray(real + 1j * imaginary)


def _transform(z: Tensor, sign: int) -> Tensor:
    """Of the columns of `z`, of shape (2, n, count), by Cooley and Tukey's steps."""
    _, n, count = z.shape
    radix = max(factor for factor in range(1, _LARGEST_RADIX + 1) if n % factor == 0)
    if radix == 1 and n > 1:
        return _by_convolution(z, sign)
    rest, bins = n // radix, sign * np.arange(radix)[:, None]
    roots = unit_roots(bins * np.arange(radix), radix)
    basis = np.block([[roots.real, -roots.imag], [roots.imag, roots.real]])
    z = ops.matmul(constant(basis, z), ops.reshape(z, (2 * radix, rest * count)))
    if rest > 1:
        z = _times(ops.reshape(z, (2, n, count)), unit_roots(bins * np.arange(rest), n).ravel())
        z = ops.transpose(ops.reshape(z, (2, radix, rest, count)), 1, 2)
        z = _transform(ops.reshape(z, (2, rest, radix * count)), sign)
    return ops.reshape(z, (2, n, count))


def _by_convolution(z: Tensor, sign: int) -> Tensor:
    """Bluestein's form, for a length with no small factor: a convolution with a chirp."""
    n = z.shape[1]
    size = 1 << (2 * n - 2).bit_length()
    chirp = unit_roots(sign * np.arange(n) ** 2, 2 * n)
    taps = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    spectrum = _transform(_fitted(_times(z, chirp), 1, size), -1)
    convolved = _transform(_times(spectrum, np.fft.fft(taps) / size), 1)
    return _times(part_of(convolved, 1, 0, n), chirp)


def _times(z: Tensor, factors: Array) -> Tensor:
    """Each row of `z`, of shape (2, n, count), times its complex factor."""
    cosines = constant(factors.real[:, None], z)
    sines = constant(np.stack([-factors.imag, factors.imag])[..., None], z)
    return ops.add(ops.mul(z, cosines), ops.mul(ops.flip(z, (0,)), sines))
