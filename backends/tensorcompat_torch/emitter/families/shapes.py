"""Reshaping, joining, cutting and padding."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import as_passed
from tensorcompat.codegen.syntax import Code, call, method, operation, subscript
from tensorcompat_torch.emitter.entries import (
    Entry,
    as_method,
    each,
    given,
    in_module,
    passed_to,
    per_axis,
)


def _spread(op: str, **arguments: Any) -> Code:
    (x, sizes), _ = as_passed(op, arguments)
    return method(x, op, *(sizes or [sizes]))


def _flatten(op: str, x: Code, start_dim: int, end_dim: int) -> Code:
    axes = (start_dim, end_dim) if end_dim != -1 else (start_dim,) if start_dim else ()
    return method(x, "flatten", *axes)


def _as_strided(op: str, x: Code, size: Any, stride: Any, storage_offset: Any) -> Code:
    return method(method(method(x, "flatten"), "clone"), op, size, stride, storage_offset)


def _unfold(op: str, x: Code, dim: int, size: Any, step: Any, dilation: Any) -> Code:
    if dilation == 1:
        return method(x, "unfold", dim, size, step)
    span = operation(operation(operation(size, "-", 1), "*", dilation), "+", 1)
    return subscript(method(x, "unfold", dim, span, step), (..., slice(None, None, dilation)))


def _pad(op: str, x: Code, pad: Any, mode: str, value: Any) -> Code:
    if mode == "constant":
        return in_module("F")(op, x=x, pad=pad, mode=mode, value=value)
    return call("padded", x, pad, mode)


def _pixel_shuffle(op: str, x: Code, **factor: Any) -> Code:
    (factors,) = factor.values()
    down, across = per_axis(factors, 2)
    if op == "pixel_shuffle" and down == across:
        return call("F.pixel_shuffle", x, down)
    return call(f"{op}d", x, down, across)


def _repeat_interleave(op: str, x: Code, repeats: Any, dim: Any, output_size: Any) -> Code:
    if repeats is None:
        return call("torch.repeat_interleave", x, **given(output_size=output_size))
    return method(x, op, repeats, **given(dim=dim, output_size=output_size))


ENTRIES: dict[str, Entry] = {
    **each(as_method, "broadcast_to chunk flip roll split squeeze tile transpose unbind unsqueeze"),
    **each(in_module("torch"), "cat diagonal stack tril triu"),
    **each(_spread, "permute reshape"),
    **each(_pixel_shuffle, "pixel_shuffle pixel_unshuffle"),
    "as_strided": _as_strided,
    "flatten": _flatten,
    "overlap_add": passed_to("overlap_add"),
    "pad": _pad,
    "repeat_interleave": _repeat_interleave,
    "unfold": _unfold,
}


HELPERS = {
    "padded": '''
def padded(x, pad, mode):
    """F.pad, which would take these modes only with one or two axes before the padded ones."""
    count = len(pad) // 2
    if 0 < count <= 3 and 0 < x.dim() - count <= 2 and x.numel():
        return F.pad(x, pad, mode)
    for axis, widths in enumerate(zip(pad[::2], pad[1::2]), 1):
        if any(widths):
            places = torch.arange(x.shape[-axis], dtype=torch.float64, device=x.device)
            x = x.index_select(-axis, F.pad(places[None], widths, mode)[0].long())
    return x.clone()
''',
    "overlap_add": '''
def overlap_add(frames, dim, step, dilation=1, length=None):
    """Adds up windows that lie along dim, with their elements on the last axis."""
    dim %= frames.dim() - 1
    frames = frames.movedim(dim, -2)
    *batch, count, size = frames.shape
    starts = torch.arange(count, device=frames.device) * step
    places = starts[:, None] + torch.arange(size, device=frames.device) * dilation
    if length is None:
        length = (count - 1) * step + max((size - 1) * dilation + 1, 0) if count else 0
    total = frames.new_zeros(*batch, length).index_add(-1, places.flatten(), frames.flatten(-2))
    return total.movedim(-1, dim)
''',
    "pixel_shuffled": '''
def pixel_shuffled(x, down, across):
    """F.pixel_shuffle, with one factor for the height and another for the width."""
    blocks = x.unflatten(-3, (x.shape[-3] // (down * across), down, across))
    return blocks.movedim((-4, -3), (-3, -1)).flatten(-4, -3).flatten(-2)
''',
    "pixel_unshuffled": '''
def pixel_unshuffled(x, down, across):
    """F.pixel_unshuffle, which would take only one factor, and keep an empty tensor's shape."""
    height, width = x.shape[-2:]
    blocks = x.unflatten(-2, (height // down, down)).unflatten(-1, (width // across, across))
    return blocks.movedim((-3, -1), (-4, -3)).flatten(-5, -3)
''',
}
