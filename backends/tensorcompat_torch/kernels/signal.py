"""Fourier transforms. torch's own refuse an empty batch, and most of them half precision."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.tables import KERNELS


def _widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


@KERNELS.register("stft")
def _stft(x: Tensor, window: Tensor, *, hop: int, bins: int) -> Any:
    if x.numel() == 0:
        return NotImplemented
    n_fft = window.shape[0]
    spectrum = torch.stft(
        _widened(x),
        n_fft,
        hop,
        window=_widened(window),
        center=False,
        onesided=bool(bins != n_fft),
        return_complex=True,
    )
    return torch.view_as_real(spectrum).to(x.dtype)


@KERNELS.register("inverse_frames")
def _inverse_frames(spectrum: Tensor, window: Tensor) -> Any:
    if spectrum.numel() == 0:
        return NotImplemented
    parts = _widened(spectrum).transpose(-2, -3).unbind(-1)
    return torch.fft.irfft(torch.complex(*parts), window.shape[0]).to(window.dtype) * window
