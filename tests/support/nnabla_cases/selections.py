"""Functions whose result has a size that depends on values."""

import nnabla as nn
import numpy as np

from support.nnabla_cases.drawing import case


def _mask(d, shape):
    mask = d.rng.integers(0, 2, shape)
    mask.flat[0] = 1
    return mask


case("BoolGather")(
    lambda d, f: f(x := d.x(), d.given(_mask(d, x.shape[: d.int(1, x.ndim)]), False))
)
case("NonZero")(lambda d, f: f(d.given(_mask(d, d.shape()) * 1.5, False)))
case("ConfusionMatrix")(lambda d, f: f(d.kinked((4, 3, 2)), d.index((4, 1, 2), 3), d.pick(1, -2)))


@case("BoolScatter")
def _(d, f):
    mask, rest = _mask(d, d.shape(1, 2)), d.shape(0, 2)
    return f(d.x((mask.sum(), *rest)), d.given(mask, False), d.maybe(d.x((*mask.shape, *rest)) * 2))


@case("Unique")
def _(d, f):
    x, extras = d.kinked(), [d.flag() for _ in range(3)]
    with nn.auto_forward():
        return f(x, True, 0, True, *extras, n_outputs=1 + sum(extras))


@case("PackPaddedSequence")
def _(d, f):
    batch_first, lengths = d.flag(), d.given(d.ints(3, 1, 4), False)
    return f(d.x((*((3, 4) if batch_first else (4, 3)), *d.shape(0, 2))), lengths, batch_first)


@case("PadPackedSequence")
def _(d, f):
    sizes = np.sort(d.ints(3, 1, 4))[::-1]
    packed = d.x((sizes.sum(), *d.shape(0, 2)))
    return f(packed, d.given(sizes, False), d.flag(), d.pick(0.0, 2.0, 2.0), d.pick(None, 2, 5))
