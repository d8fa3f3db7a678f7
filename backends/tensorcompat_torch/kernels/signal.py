"""The short-time Fourier transform. torch's own refuses an empty batch and half precision."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor, dtypes
from tensorcompat_torch.kernels.fourier import as_parts, widened
from tensorcompat_torch.kernels.tables import KERNELS, shortcut


def _with_a_row(x: Tensor) -> Tensor:
    return torch.cat([x, x.new_zeros((1, *x.shape[1:]))])


@KERNELS.register("stft")
def _stft(x: Tensor, window: Tensor, *, hop: int, bins: int) -> Tensor:
    if x.numel() == 0:
        return _stft(_with_a_row(x), window, hop=hop, bins=bins)[:0]
    n_fft = window.shape[0]
    spectrum = torch.stft(
        widened(x),
        n_fft,
        hop,
        window=widened(window),
        center=False,
        onesided=bool(bins != n_fft),
        return_complex=True,
    )
    return as_parts(spectrum).to(x.dtype)


@KERNELS.register("inverse_frames")
def _inverse_frames(spectrum: Tensor, window: Tensor) -> Tensor:
    if spectrum.numel() == 0:
        return _inverse_frames(_with_a_row(spectrum), window)[:0]
    parts = widened(spectrum).transpose(-2, -3).unbind(-1)
    return torch.fft.irfft(torch.complex(*parts), window.shape[0]).to(window.dtype) * window


@shortcut("istft", dtypes.FLOATS)
def _istft(
    x: Tensor,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: Any = True,
    normalized: Any = False,
    onesided: Any = None,
    length: Any = None,
) -> Any:
    # torch.istft reads the sum of the windows, and warns without a window or when it has to pad.
    if torch.compiler.is_compiling() or type(x) is not torch.Tensor or x.is_meta:
        return NotImplemented
    is_plain = (
        type(window) is torch.Tensor
        and window.dtype == x.dtype
        and type(n_fft) is type(hop_length) is int
        and (win_length is None or type(win_length) is int)
        and type(center) is type(normalized) is bool
        and onesided is None
        and (
            length is None or (type(length) is int and 0 < length <= hop_length * (x.shape[-2] - 1))
        )
    )
    if not is_plain:
        return NotImplemented
    spectrum = torch.view_as_complex(x)
    return torch.istft(
        spectrum, n_fft, hop_length, win_length, window, center, normalized, length=length
    )
