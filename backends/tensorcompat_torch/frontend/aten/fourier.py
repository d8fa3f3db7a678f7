"""Fourier transforms. Each is an `stft` of one frame, so that it runs on a native FFT if any."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorcompat_torch.frontend.aten.complex_arithmetic import (
    conjugate,
    packed,
    parts,
    plus_i_times,
    product,
    unit,
)
from tensorcompat_torch.frontend.aten.formulas import is_exactly, scaled
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
    translates_both,
    translates_complex,
)

# Without an FFT, a transform multiplies by a basis of n * n numbers. A longer one is split in two.
_LONGEST_WHOLE = 2048


@translates_both("stft.center")
def _stft(g: Writer, x: Operand, *options: Any) -> Any:
    *settings, _returns_complex, is_aligned_to_window = options
    window = settings[3]
    if x.is_complex or (window is not None and window.is_complex):
        raise UntranslatableError("its signal or its window is complex")
    if is_aligned_to_window:
        raise UntranslatableError("it has align_to_window")
    return g.stft(x, *settings)


@translates_both("stft.default")
def _uncentred_stft(g: Writer, x: Operand, *options: Any) -> Any:
    return _stft(g, x, *options[:4], False, "constant", *options[4:])


@translates_complex("istft")
def _istft(g: Writer, spectrum: Operand, *options: Any) -> Any:
    if g.result.is_complex:
        raise UntranslatableError("its signal is complex")
    return g.istft(spectrum, *options[:-1])


def _factor_of(n: Any) -> int | None:
    """The factor nearest to the root of a length that is to be split."""
    if not isinstance(n, int) or n <= _LONGEST_WHOLE:
        return None
    return next((factor for factor in range(math.isqrt(n), 1, -1) if n % factor == 0), None)


def _of_real(g: Writer, rows: Value, n: Any, *, onesided: bool) -> Any:
    """From (rows, n) to (rows, bins, 2)."""
    if _factor_of(n):
        return g.part(
            _of_complex(g, packed(g, rows), n), 1, slice(0, n // 2 + 1 if onesided else n)
        )
    return g.squeeze(g.stft(rows, n, n, center=False, onesided=onesided), 2)


def _of_complex(g: Writer, rows: Value, n: Any) -> Any:
    """From (rows, n, 2) to the same shape, by a step of Cooley and Tukey's if `n` is large."""
    if (first := _factor_of(n)) is None:
        return plus_i_times(g, *(_of_real(g, x, n, onesided=False) for x in parts(g, rows)))
    second = n // first

    def down_columns(matrices: Value, height: int, width: int) -> Any:
        columns = g.transpose(g.reshape(matrices, (-1, height, width, 2)), 1, 2)
        return g.reshape(_of_complex(g, g.flatten(columns, 0, 1), height), (-1, width, height, 2))

    turns = g.unsqueeze(g.arange(second, dtype=g.result.dtype), 1) * g.arange(first)
    twiddled = product(g, down_columns(rows, first, second), unit(g, turns * (-2 * math.pi / n)))
    return g.flatten(g.transpose(down_columns(twiddled, second, first), 1, 2), 1, 2)


def _to_real(g: Writer, rows: Value, n: Any) -> Any:
    """From (rows, bins, 2) to (rows, n): the inverse transform, times `n`."""
    if not _factor_of(n):
        return g.istft(g.unsqueeze(rows, 2), n, n, center=False, onesided=True) * n
    # Each bin stands for its mirror image too, but for those that are their own.
    shares = g.where(g.eq(g.remainder(g.arange(n // 2 + 1) * 2, n), 0), 1, 2)
    halves = g.pad(rows * g.unsqueeze(shares, 1), (0, 0, 0, n - n // 2 - 1))
    return parts(g, _of_complex(g, conjugate(g, halves), n))[0]


@dataclass
class _Signal:
    """Every transform here has the forward one's sign, and none is scaled."""

    g: Writer
    value: Any
    shape: list[Any]
    is_complex: bool

    def transform(self, dim: int, n: Any, kind: str) -> None:
        """`kind` is "whole", "half" for the lower bins only, or "real" to start from those."""
        g, bins = self.g, n // 2 + 1
        rows = self._rows(dim, bins if kind == "real" else n)
        if kind == "real":
            rows = _to_real(g, conjugate(g, rows) if self.is_complex else packed(g, rows), n)
        elif self.is_complex:
            rows = _of_complex(g, rows, n)
        else:
            rows = _of_real(g, rows, n, onesided=kind == "half")
        self.shape[dim], self.is_complex = bins if kind == "half" else n, kind != "real"
        swapped = self.shape.copy()
        swapped[dim], swapped[-1] = swapped[-1], swapped[dim]
        self.value = self._swapped(g.reshape(rows, (*swapped, *[2] * self.is_complex)), dim)

    def conjugate(self) -> None:
        if self.is_complex:
            self.value = conjugate(self.g, self.value)

    def _swapped(self, x: Value, dim: int) -> Any:
        last = len(self.shape) - 1
        return x if dim == last else self.g.transpose(x, dim, last)

    def _rows(self, dim: int, length: Any) -> Any:
        """A row for each line along `dim`, cut or padded to `length`."""
        old, pair = self.shape[dim], [2] * self.is_complex
        rows = self.g.reshape(self._swapped(self.value, dim), (-1, old, *pair))
        if length is old or is_exactly(length - old, 0):
            return rows
        return self.g.pad(rows, (*[0, 0] * self.is_complex, 0, length - old))


def _register_transform(name: str, kind: str, *, inverse: bool) -> None:
    def over_axes(g: Writer, x: Operand, sizes: Any, dims: Any, norm: str | None) -> Any:
        count = len(sizes) if sizes else x.ndim
        dims = [x.axis(dim) for dim in dims or range(-count, 0)]
        steps = [(dim, g.result.shape[dim], "whole") for dim in dims]
        if kind == "half":
            asked = sizes[-1] if sizes and not is_exactly(sizes[-1], -1) else x.shape[dims[-1]]
            steps = [(dims[-1], asked, kind), *steps[:-1]]
        elif kind == "real":
            steps[-1] = (*steps[-1][:2], kind)
        signal = _Signal(g, g.cast(x), list(x.shape), x.is_complex)
        # The inverse transform is the forward one between two conjugations.
        if inverse:
            signal.conjugate()
        for step in steps:
            signal.transform(*step)
        if inverse:
            signal.conjugate()
        return scaled(signal.value, _scale(g, [n for _, n, _ in steps], norm, inverse=inverse))

    def over_one(g: Writer, x: Operand, n: Any, dim: int, norm: str | None) -> Any:
        return over_axes(g, x, None if n is None else [n], [dim], norm)

    translates_both(f"fft_{name}")(over_one)
    translates_both(f"fft_{name}2", f"fft_{name}n")(over_axes)


def _scale(g: Writer, lengths: Sequence[Any], norm: str | None, *, inverse: bool) -> Any:
    if norm == "ortho":
        return g.call("size.pow", math.prod(lengths), -0.5)
    return 1 / math.prod(lengths) if inverse != (norm == "forward") else 1


_register_transform("fft", "whole", inverse=False)
_register_transform("ifft", "whole", inverse=True)
_register_transform("rfft", "half", inverse=False)
_register_transform("ihfft", "half", inverse=True)
_register_transform("hfft", "real", inverse=False)
_register_transform("irfft", "real", inverse=True)


@translates("fft_rfftfreq")
def _rfftfreq(g: Writer, n: Any, spacing: float, **_: Any) -> Any:
    return g.arange(n // 2 + 1, dtype=g.result.dtype) / (n * spacing)


@translates("fft_fftfreq")
def _fftfreq(g: Writer, n: Any, spacing: float, **_: Any) -> Any:
    return g.roll(g.arange(-(n // 2), n - n // 2, dtype=g.result.dtype), -(n // 2)) / (n * spacing)
