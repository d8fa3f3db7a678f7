"""Reading an image at given positions."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code, call
from tensorcompat_torch.emitter.entries import Entry, each, given, in_module, passed_to, per_axis


def _aligned_or_not(op: str, align_corners: bool | None, **arguments: Any) -> Code:
    """torch warns unless it is told."""
    return in_module("F")(op, **arguments, align_corners=bool(align_corners))


def _deform_conv2d(op: str, **arguments: Any) -> Code:
    placing = {name: per_axis(arguments.pop(name), 2) for name in ("stride", "padding", "dilation")}
    operands = [arguments.pop(name) for name in ("x", "offset", "weight")]
    return call(op, *operands, **given(**arguments), **placing)


ENTRIES: dict[str, Entry] = {
    **each(_aligned_or_not, "affine_grid grid_sample"),
    "deform_conv2d": _deform_conv2d,
    "interpolate_at": passed_to("interpolate_at"),
    "sample_pixels": passed_to("sample_pixels"),
}


HELPERS = {
    "interpolate_at": '''
def interpolate_at(x, dim, positions):
    """index_select at fractional positions: linear between elements, and level past the ends."""
    last = x.shape[dim] - 1
    places = clamp(positions.to(torch.promote_types(positions.dtype, torch.float32)), 0, last)
    low = places.nan_to_num().long()
    share = (places - low).to(x.dtype).view(len(low), *[1] * (x.dim() - dim % x.dim() - 1))
    high = (low + 1).clamp(max=last)
    return x.index_select(dim, low) * (1 - share) + x.index_select(dim, high) * share
''',
    "folded_inside": '''
def folded_inside(place, length, padding_mode, align_corners):
    """Where a place beyond an axis is read. As in F.grid_sample, the ends pass no gradient."""
    if padding_mode == "zeros":
        return place
    if padding_mode == "reflection":
        margin, span = (0.0, length - 1) if align_corners else (0.5, length)
        period = max(2 * span, 1)
        offset = (place + margin).abs() % period
        place = torch.where(offset < span, offset, period - offset) - margin
    place = place.where(place > 0, 0)
    return place.where(place < length - 1, length - 1)
''',
    "pixel_taps": '''
def pixel_taps(place, length, mode, *padding):
    """The pixels that a place reads, each with its weight. They count from 1, and 0 is outside."""
    place = place if mode == "bicubic" else folded_inside(place, length, *padding)
    low = place.floor()
    t = place - low
    if mode == "nearest":
        taps = [(low + torch.where(place > 0, t >= 0.5, t > 0.5), torch.ones_like(t))]
    elif mode == "bilinear":
        taps = [(low, 1 - t), (low + 1, t)]
    else:
        near, far = ((1.25 * s - 2.25) * s * s + 1 for s in (t, 1 - t))
        shares = -0.75 * t * (1 - t) ** 2, near, far, -0.75 * t**2 * (1 - t)
        taps = [(folded_inside(low + n, length, *padding), s) for n, s in enumerate(shares, -1)]
    return [((at + 1).where((at >= 0) & (at < length), 0).long(), share) for at, share in taps]
''',
    "sample_pixels": '''
def sample_pixels(x, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    """F.grid_sample with points that count pixels, so that a whole number reads one exactly."""
    places = grid.to(torch.promote_types(grid.dtype, torch.float32)).unbind(-1)[::-1]
    axes = [
        pixel_taps(place, length, mode, padding_mode, align_corners)
        for place, length in zip(places, x.shape[2:], strict=True)
    ]
    if len(grid) != len(x):
        raise ValueError("the grid must have the input's batch size")
    batch = torch.arange(len(x), device=x.device).view(len(x), *[1] * len(axes))
    rows, total = F.pad(x, (1, 0) * len(axes)).movedim(1, -1), 0
    for corner in itertools.product(*axes):
        pixels, shares = zip(*corner)
        total = total + rows[(batch, *pixels)] * math.prod(shares)[..., None]
    return total.movedim(-1, 1).to(x.dtype)
''',
    "deform_conv2d": '''
def deform_conv2d(x, offset, weight, bias=None, mask=None, *, stride, padding, dilation):
    """torchvision's. Each tap is read at its offset, and a convolution of size 1 adds them up."""
    (batch, channels, *lengths), kernel, sizes = x.shape, weight.shape[2:], offset.shape[2:]
    # Each part of the channels has offsets of its own, and counts as an image.
    parts = offset.shape[1] // (2 * math.prod(kernel))
    shifts = offset.reshape(batch * parts, *kernel, 2, *sizes)
    shifts, places = shifts.to(torch.promote_types(offset.dtype, torch.float32)), []
    for dim, shift in enumerate(shifts.unbind(3)):
        taps = torch.arange(kernel[dim], device=x.device) * dilation[dim]
        end = lengths[dim] + padding[dim] - (kernel[dim] - 1) * dilation[dim]
        starts = torch.arange(-padding[dim], end, stride[dim], device=x.device)
        usual = starts.view(sizes[dim], *[1] * (1 - dim)) + taps.view(-1, *[1] * (3 - dim))
        places.insert(0, (usual + shift).clamp(-2, lengths[dim] + 1).flatten(1, 3))
    images = x.reshape(batch * parts, channels // parts, *lengths)
    found = sample_pixels(images, torch.stack(places, -1))
    if mask is not None:
        found = found * mask.reshape(batch * parts, 1, *found.shape[2:])
    columns = found.reshape(batch, channels * math.prod(kernel), *sizes)
    filters = weight.flatten(1)[..., None, None]
    return F.conv2d(columns, filters, bias, groups=channels // weight.shape[1])
''',
}
