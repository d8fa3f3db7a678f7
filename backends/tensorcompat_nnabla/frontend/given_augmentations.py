"""nnabla's augmentations in its other functions, with given draws in place of its generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import nnabla as nn
import nnabla.functions as F
import numpy as np

from tensorcompat.extend import Array, Function, Tensor
from tensorcompat.porting.frontend import Draws

Sizes = Sequence[int]


def _variable(array: Array) -> Tensor:
    return nn.Variable.from_numpy_array(np.ascontiguousarray(array, np.float32))


def _below(draw: Any, count: Any) -> Any:
    return (draw * np.float32(count)).astype(int)


def _between(draw: Array, low: float, high: float) -> Array:
    return draw * np.float32(high - low) + np.float32(low)


def _for_each_sample(draws: Draws, x: Tensor, base_axis: int, change: Function) -> Tensor:
    """`change(sample, own)` gets a draw for each axis. The sample keeps the rank of `x`."""
    lead, rest = x.shape[: base_axis % x.ndim], x.shape[base_axis % x.ndim :]
    rows = F.reshape(x, (-1, *rest), inplace=False)
    changed = [
        change(F.reshape(rows[at : at + 1], (*[1] * len(lead), *rest), inplace=False), own)
        for at, own in enumerate(draws.uniform((x.ndim, math.prod(lead))).T)
    ]
    return F.reshape(F.stack(*changed), (*lead, *changed[0].shape[len(lead) :]), inplace=False)


def _flipped(draws: Draws, x: Tensor, *, axes: Sizes, base_axis: int, **_: Any) -> Tensor:
    def flip(sample: Tensor, own: Array) -> Tensor:
        chosen = sorted({axis % x.ndim for axis in axes if own[axis] < 0.5})
        return F.flip(sample, chosen) if chosen else sample

    return _for_each_sample(draws, x, base_axis, flip)


def _window(x: Tensor, starts: Array, sizes: Array | Sizes) -> Tensor:
    return F.slice(x, [*map(int, starts)], np.add(starts, sizes).tolist(), [1] * x.ndim)


def _cropped(draws: Draws, x: Tensor, *, shape: Sizes, base_axis: int, **_: Any) -> Tensor:
    def crop(sample: Tensor, own: Array) -> Tensor:
        sizes = np.minimum(sample.shape, (*sample.shape[: x.ndim - len(shape)], *shape))
        return _window(sample, _below(own, sample.shape - sizes + 1), sizes)

    return _for_each_sample(draws, x, base_axis, crop)


def _shifted(
    draws: Draws, x: Tensor, *, shifts: Sizes, border_mode: str, base_axis: int, **given: Any
) -> Tensor:
    most = np.array([*[0] * x.ndim, *shifts][-x.ndim :])

    def shift(sample: Tensor, own: Array) -> Tensor:
        by = _below(own, 2 * most + 1) - most
        if border_mode in ("nearest", "reflect"):
            return F.shift(sample, by.tolist(), border_mode)
        wider = F.pad(sample, most.repeat(2).tolist(), "constant", given["constant_value"])
        return _window(wider, most - by, sample.shape)

    return _for_each_sample(draws, x, base_axis, shift)


def _erased(draws: Draws, x: Tensor, *, n: int, channel_last: bool, **given: Any) -> Tensor:
    *lead, channels, height, width = x.shape
    if channel_last:
        channels, height, width = width, channels, height
    erased = np.zeros((math.prod(lead), channels, height, width))
    planes = erased if given["share"] else erased.reshape(-1, 1, height, width)
    for each_time in draws.uniform((n, 5, len(planes))):
        for plane, (chance, area, aspect, down, across) in zip(planes, each_time.T, strict=True):
            area = _between(area, *given["area_ratios"]) * np.float32(height * width)
            aspect = _between(aspect, *given["aspect_ratios"])
            tall = min(int(np.sqrt(area * aspect)), height)
            wide = min(int(np.sqrt(area / aspect)), width)
            top, left = _below(down, height - tall + 1), _below(across, width - wide + 1)
            plane[:, top : top + tall + 1, left : left + wide + 1] += chance <= given["prob"]
    noise = _between(draws.uniform(erased.shape), *given["replacements"])
    mask, values = (
        _variable((np.moveaxis(array, 1, -1) if channel_last else array).reshape(x.shape))
        for array in (erased > 0, noise)
    )
    if not given["ste_fine_grained"]:
        values = values + (x - F.identity(x).apply(need_grad=False))
    return F.where(mask, values, x)


def _augmented(draws: Draws, x: Tensor, *, shape: Sizes, **given: Any) -> Tensor:
    channels, old, new = (1, *x.shape)[-3], x.shape[-2:], shape[-2:]
    images = F.reshape(x, (-1, channels, *old), inplace=False).apply(need_grad=False)
    drawn = draws.uniform((11, images.shape[0])).astype(np.float64)
    grid = np.stack([_grid(own, old, new, **given) for own in drawn[:8].T])
    y = F.warp_by_grid(images, _variable(grid), "linear", "repeat", align_corners=False)
    brightness, contrast, noise = drawn[8:, :, None, None, None]
    own = draws.uniform((2, images.shape[0], channels, 1, 1))
    brightness = (2 * (own[0] if given["brightness_each"] else brightness) - 1) * given[
        "brightness"
    ]
    contrast = given["contrast"] ** (2 * (own[1] if given["contrast_each"] else contrast) - 1)
    y = (y + _variable(brightness - given["contrast_center"])) * _variable(contrast)
    y = y + _variable(draws.normal(y.shape) * noise * given["noise"] + given["contrast_center"])
    return F.reshape(y, (*x.shape[:-2], *new), inplace=False)


def _grid(own: Array, old: Sizes, new: Sizes, **given: Any) -> Array:
    """For `warp_by_grid`. Until the end, a pair is (down, across)."""
    zoom = given["min_scale"] * (given["max_scale"] / given["min_scale"]) ** own[0]
    scales = zoom * given["aspect_ratio"] ** (np.array([-1, 1]) * (own[1] - 0.5))
    angle, bend = (2 * own[2] - 1) * given["angle"], np.exp((2 * own[3] - 1) * given["distortion"])
    signs = np.where((own[4:6] < 0.5) & np.array([given["flip_ud"], given["flip_lr"]]), -1, 1)
    half, pad = np.divide(new, 2), np.array(given["pad"])
    centre = own[6:8] * (scales * (old + 2 * pad) - new) + half - 0.5
    units = np.moveaxis(np.indices(new), 0, -1) / half - 1
    bent = units * (1 + (bend - 1) * (units**2).sum(-1, keepdims=True)) / bend * half + 0.5
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    pixels = (bent / scales) @ turn * signs + centre / scales - pad
    return np.asarray((2 * pixels + 1) / old - 1)[..., ::-1]


AUGMENTATIONS: dict[str, Function] = {
    "RandomFlip": _flipped,
    "RandomCrop": _cropped,
    "RandomShift": _shifted,
    "RandomErase": _erased,
    "ImageAugmentation": _augmented,
}
