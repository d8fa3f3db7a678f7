"""Warps, resizing, detection and augmentations."""

import numpy as np

from support.nnabla_cases.drawing import case


@case("DeformableConvolution")
def _(d, f):
    groups, parts, kernel, dilation = d.int(1, 2), d.int(1, 2), d.ints(2, 2, 3), d.ints(2, 1, 2)
    pad = [d.pick(1, 1, 0) * (taps == 3) for taps in kernel]
    x = d.x((2, 4, 5, 6), trained=d.flag())
    weight = d.x((2, 4 // groups, *kernel), trained=d.flag())
    count = parts * kernel[0] * kernel[1]
    offset = d.given(d.rng.choice([0, 0, 0, -1, 1, 0.3, -1.6], (2, 2 * count, 5, 6)))
    mask, bias = d.maybe(d.x((2, count, 5, 6), trained=d.flag())), d.maybe(d.x((2,)))
    return f(x, weight, offset, mask, bias, 1, pad, d.ints(2, 1, 2), dilation, groups, parts)


@case("ONNXResize")
def _(d, f):
    x = d.x((2, *d.ints(3, 2, 5)))
    scales = [1.0, *(d.pick(1.0, 2.0, 0.6, 1.3) for _ in range(2)), 1.5]
    targets = {"scales": scales}, {"sizes": [2, *d.ints(2, 1, 7), x.shape[3] + 2]}
    conventions = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    modes = [("nearest", name) for name in ("floor", "ceil", "round_prefer_floor")]
    modes += [("nearest", "round_prefer_ceil"), ("linear", "floor")]
    return [
        f(x, **d.pick(*targets), mode=mode, coordinate_transformation_mode=name, nearest_mode=ties)
        for name in (*conventions, "tf_half_pixel_for_nn")
        for mode, ties in modes
    ]


@case("NmsDetection2d")
def _(d, f):
    x = d.x((2, d.pick(12, 70), 8), 0.1, 1)
    return [f(x, 0.2, d.pick(0.45, 0.2), per_class) for per_class in (False, True)]


case("RandomFlip")(lambda d, f: f(d.x((3, 2, 3, 4)), d.pick([3], [-1, 2]), d.int(0, 2)))
case("RandomCrop")(lambda d, f: f(d.x((3, 2, 5, 4)), d.pick((3, 2), (3, 2, 2, 4)), d.int(0, 2)))


@case("RandomShift")
def _(d, f):
    x, shifts = d.x((3, 2, 3, 4)), d.pick((2,), (4, 1), (0, 0, 7, 2))
    return [f(x, shifts, mode, 1.5, d.int(0, 2)) for mode in ("nearest", "reflect", "constant")]


@case("RandomErase")
def _(d, f):
    x = d.x((3, 4, 7, 6))
    return [
        f(x, 0.7, n=d.int(1, 2), share=d.flag(), channel_last=last, ste_fine_grained=fine)
        for last, fine in np.ndindex(2, 2)
    ]


@case("ImageAugmentation")
def _(d, f):
    x = d.x(d.pick((3, 2, 6, 7), (6, 7), (2, 2, 1, 6, 7)))
    geometry = (1, 2), 0.8, 1.3, 0.4, 1.2, 0.2, d.flag(), d.flag()
    return f(x, (4, 5), *geometry, 0.3, d.flag(), 1.4, 0.5, d.flag(), d.pick(0.0, 0.1))
