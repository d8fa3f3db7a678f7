"""Random changes to each sample. `given_augmentations.py` reads the draws in the same order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import (
    Length,
    Lengths,
    TensorOrNumber,
    UntranslatableError,
    Value,
    always_equal,
)
from tensorcompat_nnabla.frontend.axes import moved
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.random import note_seed
from tensorcompat_nnabla.frontend.translations.shapes import mirrored

Sizes = Sequence[int]
Range = Sequence[float]


def _draws(g: Writer, x: Value, lead: int, count: int, rank: int | None = None) -> list[Value]:
    """`count` draws for each entry of the first `lead` axes, with `rank` axes or those of `x`."""
    ones = [1] * ((x.ndim if rank is None else rank) - lead)
    draws = g.uniform((count, *g.sizes(x, range(lead)), *ones))
    return g.items(g.unbind(draws), count)


def _require_within_a_sample(axis: int, base_axis: int) -> None:
    if axis < base_axis:
        raise UntranslatableError(f"it moves whole samples, along axis {axis}")


def _counting(g: Writer, x: Operand, axis: int, count: Length) -> Value:
    return g.along(g.arange(count), axis, x.ndim)


def _below(g: Writer, draw: Value, count: TensorOrNumber) -> Value:
    return g.astype(draw * count, "int64")


def _picked(g: Writer, y: Value, ndim: int, axis: int, index: Value) -> Value:
    shape = (g.size(index if at == axis else y, at) for at in range(ndim))
    return g.gather(y, axis, g.broadcast_to(index, tuple(shape)))


@translates("RandomFlip")
def _random_flip(g: Writer, x: Operand, *, axes: Sizes, base_axis: int, seed: int) -> Value:
    note_seed(g, seed)
    y: Value = x
    draws = _draws(g, x, base_axis % x.ndim, x.ndim)
    for axis in sorted({axis % x.ndim for axis in axes}):
        _require_within_a_sample(axis, base_axis % x.ndim)
        y = g.where(g.lt(draws[axis], 0.5), g.flip(y, (axis,)), y)
    return y


@translates("RandomCrop")
def _random_crop(g: Writer, x: Operand, *, shape: Sizes, base_axis: int, seed: int) -> Value:
    note_seed(g, seed)
    y: Value = x
    draws = _draws(g, x, base_axis % x.ndim, x.ndim)
    for axis, size in enumerate(shape, x.ndim - len(shape)):
        is_whole = axis < base_axis % x.ndim and size == x.shape[axis]
        if not (is_whole or always_equal(size, x.shape[axis])):
            _require_within_a_sample(axis, base_axis % x.ndim)
            start = _below(g, draws[axis], g.size(x, axis) - size + 1)
            y = _picked(g, y, x.ndim, axis, start + _counting(g, x, axis, size))
    return y


@translates("RandomShift")
def _random_shift(
    g: Writer,
    x: Operand,
    *,
    shifts: Sizes,
    border_mode: str,
    constant_value: float,
    base_axis: int,
    seed: int,
) -> Value:
    note_seed(g, seed)
    y: Value = x
    draws = _draws(g, x, base_axis % x.ndim, x.ndim)
    for axis, most in enumerate(shifts, x.ndim - len(shifts)):
        if not most or axis < 0:
            continue
        _require_within_a_sample(axis, base_axis % x.ndim)
        size = g.size(x, axis)
        read = _counting(g, x, axis, size) - (_below(g, draws[axis], 2 * most + 1) - most)
        if border_mode == "reflect":
            read = mirrored(g, read, size)
        within = g.clamp(read, 0, size - 1)
        y = _picked(g, y, x.ndim, axis, within)
        if border_mode not in ("reflect", "nearest"):
            y = g.where(g.eq(read, within), y, float(constant_value))
    return y


def _between(draw: Value, low: float, high: float) -> Value:
    return draw * (high - low) + low


@translates("RandomErase")
def _random_erase(
    g: Writer,
    x: Operand,
    *,
    prob: float,
    area_ratios: Range,
    aspect_ratios: Range,
    replacements: Range,
    n: int,
    share: bool,
    seed: int,
    channel_last: bool,
    ste_fine_grained: bool,
    **_: object,
) -> Value:
    note_seed(g, seed)
    image = moved(x, -1, -3) if channel_last else x
    lengths = g.sizes(image, (x.ndim - 2, x.ndim - 1))
    draws = _draws(g, image, x.ndim - (3 if share else 2), 5 * n)
    noise = _between(g.uniform(g.sizes(image)), *replacements)
    y: Value = image
    for chance, area, aspect, *corner in (draws[at : at + 5] for at in range(0, 5 * n, 5)):
        area = _between(area, *area_ratios) * (lengths[0] * lengths[1])
        aspect, erased = _between(aspect, *aspect_ratios), g.le(chance, prob)
        for at, square in enumerate((area * aspect, area / aspect)):
            side = g.clamp(g.astype(g.sqrt(square), "int64"), max=lengths[at])
            start = _below(g, corner[at], -side + (lengths[at] + 1))
            past = _counting(g, x, x.ndim - 2 + at, lengths[at]) - start
            erased = g.logical_and(erased, g.logical_and(g.ge(past, 0), g.le(past, side)))
        y = g.where(erased, noise, y)
    y = y if ste_fine_grained else g.with_gradient_of(y, image)
    return moved(Operand(y, shape=x.shape), -3, -1) if channel_last else y


@translates("ImageAugmentation", takes=[Kind.FIXED])
def _image_augmentation(g: Writer, x: Operand, *, shape: Sizes, seed: int, **given: Any) -> Value:
    note_seed(g, seed)
    pairs = zip(shape[-3::-1], x.shape[-3::-1], strict=False)
    if any(new != old for new, old in pairs):
        raise UntranslatableError("its shape changes an axis other than the last two")
    channels = g.size(x, x.ndim - 3) if x.ndim > 2 else 1
    sizes = g.sizes(x, (x.ndim - 2, x.ndim - 1))
    images = g.reshape(x, (-1, channels, *sizes))
    *placing, brightness, contrast, noise = _draws(g, images, 1, 11, rank=3)
    y = g.sample_pixels(images, _warp(g, placing, sizes, shape[-2:], **given), "bilinear", "border")
    own = _draws(g, images, 2, 2, rank=4)
    brightness = own[0] if given["brightness_each"] else g.unsqueeze(brightness, 1)
    contrast = own[1] if given["contrast_each"] else g.unsqueeze(contrast, 1)
    most, centre, spread = (given[name] for name in ("brightness", "contrast_center", "contrast"))
    y = y + (_between(brightness, -most, most) - centre)
    y = y * g.exp(_between(contrast, -1, 1) * math.log(spread)) + centre
    if given["noise"] > 0:
        y = y + g.normal(g.sizes(y, range(4))) * (g.unsqueeze(noise, 1) * given["noise"])
    return g.reshape(y, (*g.sizes(x, range(x.ndim - 2)), *shape[-2:]))


def _warp(g: Writer, draws: Sequence[Value], old: Lengths, new: Sizes, **given: Any) -> Value:
    """The pixel that each output reads."""
    zoom, aspect, turn, bend, *own = draws
    zoom = g.exp(zoom * math.log(given["max_scale"] / given["min_scale"])) * given["min_scale"]
    aspect = g.exp((aspect - 0.5) * math.log(given["aspect_ratio"]))
    turn = _between(turn, -given["angle"], given["angle"])
    bend = g.expm1(_between(bend, -given["distortion"], given["distortion"]))
    units = [g.along(g.arange(n, dtype="float32") * 2 / n - 1, at, 2) for at, n in enumerate(new)]
    lens = (bend * (g.square(units[0]) + g.square(units[1])) + 1) / (bend + 1)
    scales = zoom / aspect, zoom * aspect
    down, across = ((units[at] * lens * (new[at] / 2) + 0.5) / scales[at] for at in (0, 1))
    sin, cos = g.sin(turn), g.cos(turn)
    places = [cos * down + sin * across, cos * across - sin * down]
    for at, (pad, flip) in enumerate(zip(given["pad"], ("flip_ud", "flip_lr"), strict=True)):
        place = g.negated_where(g.lt(own[at], 0.5), places[at]) if given[flip] else places[at]
        room = scales[at] * (old[at] + 2 * pad) - new[at]
        places[at] = place + (own[2 + at] * room + (new[at] - 1) / 2) / scales[at] - pad
    return g.stack(places[::-1], -1)
