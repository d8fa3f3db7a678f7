"""Fourier transforms. torch's own refuse an empty batch, and most of them half precision."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import KERNELS, has_values

# By the power of the length that a result is divided by.
_FORWARD_NORMS = {0.0: "backward", 0.5: "ortho", 1.0: "forward"}
_INVERSE_NORMS = {0.0: "forward", 0.5: "ortho", 1.0: "backward"}


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def _complex(x: Tensor) -> Tensor:
    """A view, where the two parts of each element are known to lie as a complex number's do."""
    x = widened(x)
    if has_values(x) and not torch.jit.is_tracing():
        *strides, last = x.stride()
        if last == 1 and not any(n % 2 for n in (*strides, x.storage_offset())):
            return torch.view_as_complex(x)
    return torch.complex(*x.unbind(-1))


def as_parts(z: Tensor) -> Tensor:
    parts = torch.view_as_real(z)
    # Quirk: its backward pass refuses a cotangent at an odd offset. A product's makes a new one.
    return parts * 1 if needs_gradient(parts) else parts


@KERNELS.register("fft")
def _fft(x: Tensor, *, dim: int, power: float, inverse: bool) -> Any:
    if x.numel() == 0:
        return NotImplemented
    if inverse:
        out = torch.fft.ifft(_complex(x), None, dim, _INVERSE_NORMS[power])
    else:
        out = torch.fft.fft(_complex(x), None, dim, _FORWARD_NORMS[power])
    return as_parts(out).to(x.dtype)


@KERNELS.register("rfft")
def _rfft(x: Tensor, *, dim: int, power: float) -> Any:
    if x.numel() == 0:
        return NotImplemented
    out = torch.fft.rfft(widened(x), None, dim, _FORWARD_NORMS[power])
    return as_parts(out).to(x.dtype)


@KERNELS.register("irfft")
def _irfft(x: Tensor, *, n: int, dim: int, power: float) -> Any:
    if x.numel() == 0:
        return NotImplemented
    return torch.fft.irfft(_complex(x), n, dim, _INVERSE_NORMS[power]).to(x.dtype)
