"""Calls of the short-time Fourier transform and its inverse.

All values are finite. Which results an infinity or NaN reaches depends on the order of the sums,
and so differs between PyTorch's own FFT libraries.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import finite


def _framing(d: Draw) -> tuple[int, int, dict[str, Any]]:
    """n_fft, the window's length, and the keywords that both ops take."""
    n_fft = d.choice(4, 8, 5, 6, 7, 16, 2, 3, 20, 1)
    options = d.options(center=d.flag(), normalized=d.flag())
    if d.one_in(3):
        options["win_length"] = d.integer(max(n_fft // 2, 1), n_fft)
    return n_fft, options.get("win_length", n_fft), options


def _batch(d: Draw) -> tuple[int, ...]:
    return (d.choice(2, 1, 3, 2, 1, 0),) if d.flag() else ()


@cases("stft", FLOATS)
def stft(d: Draw) -> Arguments:
    n_fft, width, options = _framing(d)
    if n_fft < 4 or d.integer(0, 2):
        options["hop_length"] = d.choice(2, 1, 3, 8, 9)
    options |= d.options(
        pad_mode=d.choice("reflect", "constant", "replicate", "circular"), onesided=d.flag()
    )
    if width == n_fft and d.one_in(12):
        x = d.tensor((n_fft,), transform=finite)
        return call(x, n_fft, window=x, **options)
    shortest = n_fft // 2 + 1 if options.get("center", True) else n_fft
    x = d.tensor((*_batch(d), shortest + d.or_long(d.integer(0, 12))), transform=finite)
    window = d.optional((width,), dtype=d.any_dtype(), transform=finite)
    return call(x, n_fft, window=window, **options)


@cases("istft", FLOATS)
def istft(d: Draw) -> Arguments:
    n_fft, width, options = _framing(d)
    hop, count = n_fft // 4, d.size(minimum=1)
    if n_fft < 4 or d.integer(0, 2):
        hop = options["hop_length"] = d.integer(1, width if width == n_fft else max(width // 2, 1))
    if width < n_fft:
        # A short window leaves the ends of the signal uncovered, unless they are cut off.
        options["center"] = True
        options["length"] = hop * (count - 1) + 1
        if (n_fft - width) // 2 + width <= n_fft // 2:
            del options["win_length"]
            width = n_fft
    elif d.flag():
        options["length"] = d.integer(1, hop * count + n_fft + 2)
    half = not d.one_in(3)
    options |= d.options(onesided=half)
    x = d.tensor((*_batch(d), n_fft // 2 + 1 if half else n_fft, count, 2), transform=finite)
    window = d.optional((width,), dtype=d.any_dtype(), transform=_covering)
    return call(x, n_fft, window=window, **options)


def _covering(window: Any) -> Any:
    window = finite(window)
    return np.where(np.abs(window) < 0.25, 0.25, window)


def _bad_framing(d: Draw) -> Arguments:
    x = d.tensor((16,) if d.op == "stft" else (3, 4, 2))
    return call(x, *d.choice((0,), (4, 0), (4, 1, 5), (4, 1, 0), (4.0,), (10**14,)))


def _bad_window(d: Draw) -> Arguments:
    x = d.tensor((16,) if d.op == "stft" else (3, 4, 2))
    return call(x, 4, window=d.choice(d.tensor((3,)), d.tensor((1, 4)), d.tensor((4,), "int64")))


invalid("stft istft", _bad_framing, _bad_window)
invalid(
    "stft",
    lambda d: call(d.tensor(d.choice((), (1, 1, 8), (2,), (0,))), 4),
    lambda d: call(d.tensor((3,)), 4, center=False),
    lambda d: call(d.tensor((8,), "int64"), 4),
    lambda d: call(d.tensor((8,)), 4, pad_mode="edge"),
)
invalid(
    "istft",
    lambda d: call(d.tensor(d.choice((3, 2), (3, 4, 3), (2, 4, 2), (3, 0, 2))), 4),
    lambda d: call(d.tensor((3, 4, 2)), 4, onesided=False),
    lambda d: call(d.tensor((3, 4, 2)), 4, 5),
    lambda d: call(d.tensor((3, 4, 2)), 4, length=d.choice(0, 10**14)),
    lambda d: call(d.tensor((3, 4, 2)), 4, window=d.given([0, 0.5, 1, 0.5]), center=False),
)
