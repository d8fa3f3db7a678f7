"""Fourier transforms. An op holds a complex number as two real ones, on a last axis."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import as_passed
from tensorcompat.codegen.syntax import Code, Prefixed, call, method
from tensorcompat_torch.emitter.entries import Entry, each


def _transform(op: str, **arguments: Any) -> Code:
    (x, *args), kwargs = as_passed(op, arguments)
    if op not in ("rfft", "stft"):
        x = call("torch.complex", Prefixed("*", method(x, "unbind", -1)))
    if op == "stft":
        kwargs["return_complex"] = True
    y = call(f"torch.{op}" if op.endswith("stft") else f"torch.fft.{op}", x, *args, **kwargs)
    return y if op in ("irfft", "istft") else call("real_and_imaginary", y)


ENTRIES: dict[str, Entry] = each(_transform, "fft ifft irfft istft rfft stft")


HELPERS = {
    "real_and_imaginary": '''
def real_and_imaginary(z):
    """torch.view_as_real, whose backward pass would raise after some concatenations."""
    return torch.stack([z.real, z.imag], -1)
''',
}
