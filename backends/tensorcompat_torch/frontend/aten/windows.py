"""Window functions. PyTorch takes their lengths as plain numbers."""

from __future__ import annotations

import numpy as np

from tensorcompat.extend import Function
from tensorcompat_torch.frontend.aten.table import Value, Writer, translates


def _table(g: Writer, symmetric: Function, length: int, periodic: bool) -> Value:
    window = symmetric(length + periodic)[:length] if length > 1 else np.ones(length)
    return g.constant(window.astype(g.result.dtype))


@translates("hann_window")
def _hann(g: Writer, length: int, periodic: bool = True, **_: object) -> Value:
    return g.hann_window(length, periodic, dtype=g.result.dtype)


@translates("hamming_window")
def _hamming(
    g: Writer,
    length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **_: object,
) -> Value:
    return _table(g, lambda n: alpha + beta * (2 * np.hanning(n) - 1), length, periodic)


@translates("blackman_window")
def _blackman(g: Writer, length: int, periodic: bool = True, **_: object) -> Value:
    return _table(g, np.blackman, length, periodic)


@translates("bartlett_window")
def _bartlett(g: Writer, length: int, periodic: bool = True, **_: object) -> Value:
    return _table(g, np.bartlett, length, periodic)


@translates("kaiser_window")
def _kaiser(
    g: Writer, length: int, periodic: bool = True, beta: float = 12.0, **_: object
) -> Value:
    return _table(g, lambda n: np.kaiser(n, beta), length, periodic)
