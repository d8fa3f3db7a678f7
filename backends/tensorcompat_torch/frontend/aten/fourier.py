"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import Length, Lengths
from tensorcompat_torch.frontend.aten.complex_arithmetic import conjugate, packed
from tensorcompat_torch.frontend.aten.formulas import is_exactly
from tensorcompat_torch.frontend.aten.table import (
    Operand,
    UntranslatableError,
    Value,
    Writer,
    translates,
    translates_both,
    translates_complex,
)

# The same scaling, for a transform in the other direction.
_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": None}


@translates_both("stft.center")
def _stft(g: Writer, x: Operand, *options: Any) -> Value:
    *settings, _returns_complex, is_aligned_to_window = options
    window = settings[3]
    if x.is_complex or (window is not None and window.is_complex):
        raise UntranslatableError("its signal or its window is complex")
    if is_aligned_to_window:
        raise UntranslatableError("it has align_to_window")
    return g.stft(x, *settings)


@translates_both("stft.default")
def _uncentred_stft(g: Writer, x: Operand, *options: Any) -> Value:
    return _stft(g, x, *options[:4], False, "constant", *options[4:])


@translates_complex("istft")
def _istft(g: Writer, spectrum: Operand, *options: Any) -> Value:
    if g.result.is_complex:
        raise UntranslatableError("its signal is complex")
    return g.istft(spectrum, *options[:-1])


def _register_transform(name: str, op: str, *, conjugates: bool = False) -> None:
    """`op` runs along the last of the axes, and the complex transform along the others."""

    def over_axes(
        g: Writer, x: Operand, sizes: Lengths | None, dims: Sequence[int] | None, norm: str | None
    ) -> Value:
        dims = range(-(len(sizes) if sizes else x.ndim), 0) if dims is None else dims
        lengths = [None if is_exactly(n, -1) else n for n in sizes or [-1] * len(dims)]
        ops = [*["ifft" if op.startswith("i") else "fft"] * (len(dims) - 1), op]
        steps = list(zip(ops, lengths, dims, strict=False))
        value = g.cast(x) if op == "rfft" else packed(g, x)
        if conjugates and op == "irfft":
            value = conjugate(g, value)
        for each, n, dim in steps[::-1] if op == "rfft" else steps:
            value = g.call(each, value, n, dim, _OPPOSITE_NORMS[norm] if conjugates else norm)
        return conjugate(g, value) if conjugates and op == "rfft" else value

    def over_one(g: Writer, x: Operand, n: Length | None, dim: int, norm: str | None) -> Value:
        return over_axes(g, x, None if n is None else [n], [dim], norm)

    translates_both(f"fft_{name}")(over_one)
    translates_both(f"fft_{name}2", f"fft_{name}n")(over_axes)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _register_transform(_name, _name)
_register_transform("hfft", "irfft", conjugates=True)
_register_transform("ihfft", "rfft", conjugates=True)


@translates("fft_rfftfreq")
def _rfftfreq(g: Writer, n: Length, spacing: float, **_: object) -> Value:
    return g.arange(n // 2 + 1, dtype=g.result.dtype) / (n * spacing)


@translates("fft_fftfreq")
def _fftfreq(g: Writer, n: Length, spacing: float, **_: object) -> Value:
    return g.roll(g.arange(-(n // 2), n - n // 2, dtype=g.result.dtype), -(n // 2)) / (n * spacing)
