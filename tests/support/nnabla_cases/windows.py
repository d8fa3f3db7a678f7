"""Functions of sliding windows, other than plain convolution and pooling."""

import nnabla.function_bases as B

from support.nnabla_cases.drawing import case


@case("AdaptiveSeparableConvolution")
def _(d, f):
    (down, across), (height, width) = d.ints(2, 1, 3), d.ints(2, 3, 5)
    sizes = height - down + 1, width - across + 1
    return f(d.x((2, 3, height, width)), d.x((2, down, *sizes)), d.x((2, across, *sizes)))


@case("PatchCorrelation")
def _(d, f):
    shape = (2, *d.ints(2, 3, 5), d.int(1, 3))
    patch, shift = d.ints(2, 1, 3), d.ints(2, 0, 2)
    return f(
        d.x(shape), d.x(shape), patch, shift, d.ints(2, 1, 2), d.ints(2, 1, 3), d.ints(4, 0, 2)
    )


@case("MaxPoolingBackward")
def _(d, f):
    rank = d.pick(2, 2, 3)
    x, kernel = d.kinked((*d.shape(1, 2), *d.ints(rank, 3, 5))), d.ints(rank, 1, 3)
    pad = d.pick((0,) * rank, tuple(d.int(0, size - 1) for size in kernel))
    windows = kernel, d.pick(None, d.ints(rank, 1, 3)), d.flag(), pad
    return f(d.x(B.max_pooling(x, *windows).shape), x, *windows)
