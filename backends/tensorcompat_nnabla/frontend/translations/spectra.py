"""Fourier transforms."""

from __future__ import annotations

from functools import partial

import numpy as np

from tensorcompat.porting.frontend import UntranslatableError, Value
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.shapes import pad

_AS_GRADIENT = "it stands for the gradient of another transform"


def _transform(op: str, g: Writer, x: Operand, *, signal_ndim: int, normalized: bool) -> Value:
    value: Value = x
    for dim in range(-signal_ndim, 0):
        value = g.call(op, value, None, dim, "ortho" if normalized else None)
    return value


translates("FFT")(partial(_transform, "fft"))
translates("IFFT")(partial(_transform, "ifft"))


def _window(g: Writer, kind: str, size: int) -> Value:
    if kind == "rectangular":
        return g.ones((size,))
    # The periodic window of size 1 is 0 here, and 1 in the op.
    hann = g.hann_window(size) if size > 1 else g.zeros((1,))
    return hann if kind == "hanning" else hann * 0.92 + 0.08


@translates("STFT")
def _stft(
    g: Writer,
    x: Value,
    *,
    window_size: int,
    stride: int,
    fft_size: int,
    window_type: str,
    center: bool,
    pad_mode: str,
    as_istft_backward: bool = False,
) -> list[Value]:
    if as_istft_backward:
        raise UntranslatableError(_AS_GRADIENT)
    if center and x.shape[-1] <= fft_size // 2:  # The op reflects only once.
        x, center = pad(g, x, pad_width=[fft_size // 2] * 2, mode=pad_mode, constant_value=0), False
    window = _window(g, window_type, window_size)
    spectrum = g.stft(x, fft_size, stride, window_size, window, center, pad_mode)
    return g.items(g.unbind(spectrum, -1), 2)


@translates("ISTFT")
def _istft(
    g: Writer,
    real: Operand,
    imaginary: Operand,
    *,
    window_size: int,
    stride: int,
    fft_size: int,
    window_type: str,
    center: bool,
    pad_mode: str = "reflect",
    as_stft_backward: bool = False,
) -> Value:
    if as_stft_backward:
        raise UntranslatableError(_AS_GRADIENT)
    spectrum = g.stack([real, imaginary], -1)
    if fft_size % 2:
        g.note("nnabla's ISTFT halves the last bin of an odd fft_size, and so does the port")
        spectrum = spectrum * g.constant(
            np.array([[[1.0]]] * (fft_size // 2) + [[[0.5]]], "float32")
        )
    window = _window(g, window_type, window_size)
    return g.istft(spectrum, fft_size, stride, window_size, window, center)
