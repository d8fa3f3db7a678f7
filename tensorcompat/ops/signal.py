"""The short-time Fourier transform and its inverse. A spectrum is real, with a last axis of 2."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import refused_where
from tensorcompat.ops.fourier import bin_shares, unit_roots
from tensorcompat.ops.movement import part_of
from tensorcompat.ops.operands import cast, constant
from tensorcompat.ops.padding import PadMode
from tensorcompat.ops.result_types import count_windows, widest_dtype

__all__ = ["istft", "stft"]

# PyTorch's bound on the sum of the squared windows, below which a signal counts as lost.
_SMALLEST_ENVELOPE = 1e-11
# A frame up to this length is multiplied by its whole basis, which takes 32 MiB for each side.
_LARGEST_BASIS = 2048


def _reference_window(n_fft: int, win_length: int | None, window: Array | None) -> Array:
    window = np.ones(win_length or n_fft) if window is None else window
    spare = n_fft - len(window)
    return np.pad(window, (spare // 2, spare - spare // 2))


def _stft_reference(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    pad_mode: PadMode = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Array:
    if center:
        mode: Any = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], mode)
    starts = range(0, x.shape[-1] - n_fft + 1, hop_length or n_fft // 4)
    frames = np.stack([x[..., start : start + n_fft] for start in starts], -1)
    frames = frames * _reference_window(n_fft, win_length, window)[:, None]
    spectrum = np.fft.rfft(frames, axis=-2, norm="ortho" if normalized else None)
    if onesided is False:
        mirrored = spectrum[..., (n_fft - 1) // 2 : 0 : -1, :].conj()
        spectrum = np.concatenate([spectrum, mirrored], -2)
    return np.stack([spectrum.real, spectrum.imag], -1)


def _stft_type(
    x: TensorType,
    n_fft: Any,
    hop_length: Any,
    window: TensorType | None,
    center: bool,
    **options: Any,
) -> TensorType:
    hop = n_fft // 4 if hop_length is None else hop_length
    frames = count_windows(x.shape[-1], n_fft, hop, n_fft // 2 if center else 0, 1)
    bins = n_fft if options["onesided"] is False else n_fft // 2 + 1
    return TensorType(widest_dtype(x, window), (*x.shape[:-1], bins, frames, 2))


@op(_stft_reference, result=_stft_type, aliases="none")
def stft(
    x: Tensor,
    /,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: PadMode = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Tensor:
    """The spectra of the frames of `x` of shape ([batch,] length), as ([batch,] bins, frames, 2).

    The last axis holds the real and the imaginary part. Where a frame holds an infinity or NaN,
    which of its bins are infinite or NaN depends on the backend.

    >>> tc.stft(tc.asarray([1.0, 2.0, 3.0, 4.0]), 4, center=False)[:, 0]
    array([[10.,  0.],
           [-2.,  2.],
           [-2.,  0.]], dtype=float32)
    """
    x, window, n_fft, hop, _ = _framing(x, n_fft, hop_length, win_length, window)
    mode: PadMode = checks.choice(
        pad_mode, "pad_mode", ("constant", "reflect", "replicate", "circular")
    )
    scale = n_fft**-0.5 if checks.flag(normalized, "normalized") else 1.0
    half = onesided is None or checks.flag(onesided, "onesided")
    if len(x.shape) not in (1, 2):
        raise ArgumentError(
            f"input must have 1 axis, or 2 with a batch; got shape {tuple(x.shape)}"
        )
    if checks.flag(center, "center"):
        x = ops.pad(x, (n_fft // 2, n_fft // 2), mode)
    *batch, length = x.shape
    if n_fft > length:
        raise ArgumentError(f"n_fft must be at most the padded length {length}; got {n_fft}")
    checks.allocatable((*batch, n_fft, (length - n_fft) // hop + 1, 2), x)
    window = window if scale == 1 else ops.mul(window, scale)
    return _stft(x, window, hop=hop, bins=n_fft // 2 + 1 if half else n_fft)


def _framing(
    x: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[Tensor, Tensor, int, int, int]:
    """`x` and a window of `n_fft` in one dtype, then n_fft, the hop and the window's own length."""
    checks.tensors(input=x, window=window)
    dtype = checks.floats(input=x)
    n_fft = checks.integer(n_fft, "n_fft", minimum=1)
    hop = checks.integer(n_fft // 4 if hop_length is None else hop_length, "hop_length", minimum=1)
    width = n_fft if win_length is None else checks.integer(win_length, "win_length", minimum=1)
    if width > n_fft:
        raise ArgumentError(f"win_length must be at most n_fft; got {width} and {n_fft}")
    checks.shape_of(window, "window", (width,))
    if window is None:
        window = ops.ones(width, dtype=dtype, like=x)
    dtype = dtypes.promote(dtype, checks.floats(window=window))
    spare = n_fft - width
    window = ops.pad(cast(window, dtype), (spare // 2, spare - spare // 2))
    return cast(x, dtype), window, n_fft, hop, width


@functools.lru_cache(maxsize=2)
def _basis(n_fft: int, bins: int) -> Array:
    """For each sample of a frame, the real and imaginary part of its share in each bin."""
    roots = unit_roots(-np.arange(n_fft), n_fft)
    parts = np.stack([roots.real, roots.imag], -1)
    return np.reshape(parts[np.outer(np.arange(n_fft), np.arange(bins)) % n_fft], (n_fft, -1))


def _windowed_basis(window: Tensor, bins: int) -> Tensor:
    return ops.mul(constant(_basis(window.shape[0], bins), window), ops.unsqueeze(window, 1))


@composite
def _stft(x: Tensor, window: Tensor, *, hop: int, bins: int) -> Tensor:
    n_fft = window.shape[0]
    frames = ops.unfold(x, -1, n_fft, hop)
    if n_fft <= _LARGEST_BASIS:
        spectra = ops.matmul(frames, _windowed_basis(window, bins))
    elif bins < n_fft:
        spectra = ops.rfft(ops.mul(frames, window))
    else:
        spectra = ops.fft(ops.pad(ops.unsqueeze(ops.mul(frames, window), -1), (0, 1)))
    return ops.transpose(ops.reshape(spectra, (*tuple(frames.shape)[:-1], bins, 2)), -2, -3)


def _istft_reference(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
) -> Array:
    hop, window = hop_length or n_fft // 4, _reference_window(n_fft, win_length, window)
    spectrum = x[..., 0] + 1j * x[..., 1]
    frames = np.fft.irfft(spectrum, n_fft, -2, "ortho" if normalized else None)
    total = n_fft + hop * (frames.shape[-1] - 1)
    signal, envelope = np.zeros((*x.shape[:-3], total)), np.zeros(total)
    for frame in range(frames.shape[-1]):
        signal[..., frame * hop : frame * hop + n_fft] += frames[..., frame] * window
        envelope[frame * hop : frame * hop + n_fft] += window**2
    start = n_fft // 2 * center
    length = total - 2 * start if length is None else length
    signal = (signal / envelope)[..., start : start + length]
    return np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(0, length - signal.shape[-1])])


def _istft_type(
    x: TensorType,
    n_fft: Any,
    hop_length: Any,
    window: TensorType | None,
    center: bool,
    **options: Any,
) -> TensorType:
    if (length := options["length"]) is None:
        hop = n_fft // 4 if hop_length is None else hop_length
        length = n_fft + hop * (x.shape[-2] - 1) - (n_fft // 2 * 2 if center else 0)
    return TensorType(widest_dtype(x, window), (*x.shape[:-3], length))


@op(_istft_reference, result=_istft_type, aliases="none")
def istft(
    x: Tensor,
    /,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
) -> Tensor:
    """The real signal whose `stft` is nearest to `x` of shape ([batch,] bins, frames, 2).

    The windows must leave no sample uncovered. `length` cuts the signal, or pads it with zeros.
    Bins above `n_fft // 2` are not read. Which samples an infinity or NaN reaches depends on the
    backend.

    >>> tc.istft(tc.stft(tc.asarray([1.0, 2.0, 3.0, 4.0]), 4), 4, length=4)
    array([1., 2., 3., 4.], dtype=float32)
    """
    x, window, n_fft, hop, width = _framing(x, n_fft, hop_length, win_length, window)
    if hop > width:
        raise ArgumentError(f"hop_length must be at most win_length; got {hop} and {width}")
    _check_spectrum(tuple(x.shape), n_fft, onesided)
    start = n_fft // 2 if checks.flag(center, "center") else 0
    scale = n_fft**0.5 if checks.flag(normalized, "normalized") else 1.0
    count = x.shape[-2]
    total = n_fft + hop * (count - 1)
    length = total - 2 * start if length is None else checks.integer(length, "length", minimum=1)
    kept = length if length <= total - start else total - start

    def overlapped(frames: Tensor) -> Tensor:
        return part_of(ops.overlap_add(frames, -1, hop), len(frames.shape) - 2, start, kept)

    envelope = overlapped(ops.broadcast_to(ops.mul(window, window), (count, n_fft)))
    envelope = refused_where(
        ops.lt(envelope, _SMALLEST_ENVELOPE),
        envelope,
        "the overlapping windows must cover every sample; their squares add up to 0 at one",
    )
    spectrum = part_of(x, len(x.shape) - 3, 0, n_fft // 2 + 1)
    frames = _inverse_frames(spectrum, window if scale == 1 else ops.mul(window, scale))
    # A native gradient may square its divisor, and the envelope is a square already.
    root = ops.sqrt(envelope)
    gain = ops.div(ops.div(1, root), root)
    return ops.pad(ops.mul(overlapped(frames), gain), (0, length - kept))


def _check_spectrum(shape: tuple[int, ...], n_fft: int, onesided: bool | None) -> None:
    if len(shape) not in (3, 4) or shape[-1] != 2 or shape[-2] == 0:
        raise ArgumentError(
            f"input must have shape ([batch,] bins, frames, 2), with a frame at least; got {shape}"
        )
    half = shape[-3] != n_fft if onesided is None else checks.flag(onesided, "onesided")
    bins = n_fft // 2 + 1 if half else n_fft
    if shape[-3] != bins:
        raise ArgumentError(f"input must have {bins} bins for n_fft {n_fft}; got shape {shape}")


@composite
def _inverse_frames(spectrum: Tensor, window: Tensor) -> Tensor:
    """The windowed frames, as ([batch,] frames, n_fft), of a one-sided spectrum."""
    n_fft, bins = window.shape[0], spectrum.shape[-3]
    spectra = ops.transpose(spectrum, -2, -3)
    if n_fft > _LARGEST_BASIS:
        return ops.mul(ops.irfft(spectra, n_fft), window)
    rows = ops.mul(ops.flatten(spectra, -2), constant(bin_shares(n_fft).ravel() / n_fft, spectrum))
    return ops.matmul(rows, ops.transpose(_windowed_basis(window, bins), 0, 1))
