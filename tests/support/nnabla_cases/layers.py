"""Layers, resampling, spectra and quantisation."""

import nnabla as nn
import nnabla.function_bases as B
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np

from support.nnabla_cases.drawing import case

case("PReLU")(lambda d, f: f(x := d.kinked(), d.x(d.pick((), (x.shape[(a := d.axis(x))],))), a))
case("Einsum")(
    lambda d, f: f(d.x((2, 3, 4)), d.x((2, 4, 3)), equation=d.pick("bij,bjk->bik", "...ij,...ji"))
)


@case("Affine", "BinaryConnectAffine", "BinaryWeightAffine")
def _(d, f):
    x, outputs = d.x(d.shape(2)), d.shape(1, 2)
    axis = d.int(0, x.ndim - 1)
    weight = d.kinked((int(np.prod(x.shape[axis:])), *outputs))
    return f(x, weight, *_binary_state(d, f, weight, outputs), d.maybe(d.x(outputs)), axis)


def _binary_state(d, f, weight, outputs):
    shapes = [weight.shape] * ("binary" in f.__name__) + [outputs] * ("weight" in f.__name__)
    return [d.x(shape, trained=False) for shape in shapes]


@case("BatchMatmul")
def _(d, f):
    a = d.x((*d.shape(1, 2), 3, 3))
    return f(a, d.x((*d.partner(a)[:-2], 3, 3)), d.flag(), d.flag())


def _window(d, rank):
    """Padding, stride and dilation."""
    return d.ints(rank, 0, 1), d.ints(rank, 1, 2), d.ints(rank, 1, 2)


def _image(d, batch, channels, spatial, channel_last):
    return d.x((*batch, *spatial, channels) if channel_last else (*batch, channels, *spatial))


@case("Convolution", "Deconvolution")
def _(d, f):
    rank, batch, groups, last = d.int(1, 3), d.shape(0, 2), d.int(1, 2), d.flag()
    x = _image(d, batch, 2 * groups, d.ints(rank, 5, 6), last)
    weight = _image(d, (2 * groups,), 2, d.ints(rank, 1, 3), last)
    pad, stride, dilation = _window(d, rank)
    extra = [[d.int(0, step - 1) for step in stride]] * (f is B.deconvolution)
    bias = d.maybe(d.x((2 * groups,)))
    return f(x, weight, bias, len(batch), pad, stride, dilation, groups, last, *extra)


@case("BinaryConnectConvolution", "BinaryWeightConvolution")
def _(d, f):
    weight = d.kinked((3, 2, 2, 2))
    state = _binary_state(d, f, weight, (3,))
    return f(d.x((2, 2, 5, 4)), weight, *state, d.maybe(d.x((3,))), 1, *_window(d, 2), 1, -1.0)


@case("DepthwiseConvolution", "DepthwiseDeconvolution")
def _(d, f):
    rank, batch, factor = d.int(1, 2), d.shape(1, 2), d.int(1, 2)
    inputs, outputs = (3, 3 * factor) if f is B.depthwise_convolution else (3 * factor, 3)
    x, weight = d.x((*batch, inputs, *d.ints(rank, 5, 6))), d.x((3 * factor, *d.ints(rank, 1, 3)))
    return f(x, weight, d.maybe(d.x((outputs,))), len(batch), *_window(d, rank), factor)


def _statistics(d, shape):
    return d.x(shape, trained=False), d.x(shape, 0.5, 2, trained=False)


@case("FusedConvolution")
def _(d, f):
    last = d.pick(False, False, True)
    x, weight = _image(d, (2,), 2, (4, 4), last), _image(d, (3,), 2, (3, 3), last)
    shape = (1, 1, 1, 3) if last else (1, 3, 1, 1)
    norm = [None, d.x(shape), d.x(shape), *_statistics(d, shape)]
    middle = d.pick(norm, norm, [d.maybe(d.x((3,))), *[None] * 4])
    name, *args = d.pick(
        ["relu"], ["identity"], ["tanh"], ["leaky_relu", 0.2], ["elu", 0.7], ["relu6"]
    )
    paddings = [{"pad": (2, 0, 1, 1), "constant_value": 1}, {"pad": (1, 1), "pad_mode": "reflect"}]
    return f(
        *(x, weight, *middle, d.maybe(_image(d, (2,), 3, (4, 4), last))),
        **d.pick({"pad": (1, 1)}, *([] if last else paddings)),
        channel_last=last,
        batch_stat=d.flag(),
        nonlinearity=name,
        nonlinearity_args=args,
    )


@case("MaxPooling", "AveragePooling", "SumPooling")
def _(d, f):
    rank, last = d.pick(2, 2, 3), d.flag()
    kernel = d.ints(rank, 1, 3)
    x = d.kinked((*d.shape(last, 3), *d.ints(rank + last, 3, 5))[-6:])
    if d.int(0, 4) == 0:
        return f(x, (7,) * rank, channel_last=last)
    pad = d.pick((0,) * rank, tuple(d.int(0, size - 1) for size in kernel))
    extra = [d.flag()] * (f is B.average_pooling)
    return f(x, kernel, d.pick(None, d.ints(rank, 1, 3)), d.flag(), pad, last, *extra)


case("GlobalAveragePooling")(lambda d, f: f(d.x(d.shape(4))))
case("Unpooling")(lambda d, f: f(d.x(d.shape(3)), d.ints(d.int(1, 2), 1, 3), d.flag()))


@case("Interpolate")
def _(d, f):
    rank, mode = d.int(1, 3), d.pick("linear", "nearest")
    x = d.x((*d.ints(d.pick(1, 2, 2), 1, 2), *d.ints(rank, 1, 5)))
    align, half = d.pick((False, False), (True, False), (False, True))
    return f(x, d.ints(rank, 1, 7), mode, align, half, mode == "nearest" and d.flag(), d.flag())


case("AffineGrid")(lambda d, f: f(d.x((2, n := d.int(2, 3), n + 1)), d.ints(n, 2, 4), d.flag()))
case("WarpByFlow")(lambda d, f: f(d.x((2, 3, 4, 5)), d.x((2, 2, 4, 5))))


@case("WarpByGrid")
def _(d, f):
    rank, last = d.int(2, 3), d.flag()
    x, grid = _image(d, (2,), 2, d.ints(rank, 2, 4), last), d.x((2, *d.ints(rank, 2, 3), rank))
    return f(
        x, grid, d.pick("linear", "nearest"), d.pick("zero", "repeat", "reflect"), d.flag(), last
    )


@case("RoiAlign")
def _(d, f):
    boxes, last = d.given([[1, 0.3, 0.7, 4.1, 3.3], [0, 1.2, 0.1, 7.4, 5.2]]), d.flag()
    x = _image(d, (2,), 2, (5, 6), last)
    return f(x, boxes, d.ints(2, 1, 3), (d.pick(1, 0.5), 1), d.pick(-1, 2), last)


def _normalised(d):
    return d.x(d.ints(d.int(2, 4), 3, 4))


def _learned(d, x, axes):
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    return d.maybe(d.x(shape)), d.maybe(d.x(shape)), shape


@case("BatchNormalization")
def _(d, f):
    x, training = _normalised(d), d.flag()
    axes = d.pick([d.int(0, x.ndim - 1)], [1], [0, 2][: x.ndim - 1])
    *learned, shape = _learned(d, x, axes)
    state = _statistics(d, shape)
    return F.batch_normalization(
        x, *learned, *state, axes, 0.8, 1e-3, training, training and d.flag()
    )


@case("FusedBatchNormalization")
def _(d, f):
    x, state = d.x((3, 2, 4)), (d.x((1, 2, 1)), d.x((1, 2, 1)), *_statistics(d, (1, 2, 1)))
    return F.fused_batch_normalization(x, *state, d.maybe(d.x(x.shape)), batch_stat=d.flag())


@case("LayerNormalization")
def _(d, f):
    x = _normalised(d)
    batch = d.pick([0], list(range(x.ndim - 1)), [1])
    *learned, _ = _learned(d, x, set(range(x.ndim)) - set(batch))
    return F.layer_normalization(x, *learned, batch, 1e-3, d.flag())


@case("TensorNormalization")
def _(d, f):
    x = _normalised(d)
    beta, gamma, _ = _learned(d, x, axes := d.axes(x)[: x.ndim - 1])
    return f(x, beta, gamma, axes, 1e-3, gamma is None, beta is None)


@case("InstanceNormalization", "GroupNormalization")
def _(d, f):
    x, channel = d.x((2, 4, 4, 4)[: d.int(3, 4)]), d.int(1, 2)
    *learned, _ = _learned(d, x, [channel])
    groups = [d.pick(1, 2, 4)] * (f is B.group_normalization)
    return getattr(F, f.__name__)(x, *learned, *groups, channel, [0], 1e-3, d.flag())


case("WeightStandardization")(lambda d, f: f(x := _normalised(d), d.int(0, x.ndim - 1)))
case("WeightNormalization")(
    lambda d, f: f(x := _normalised(d), d.x((x.shape[(a := d.axis(x))],)), a)
)


@case("SpectralNorm")
def _(d, f):
    x = _normalised(d)
    axis = d.int(0, x.ndim - 1)
    u = d.x((x.shape[axis],), trained=False)
    return F.spectral_norm(x, u, axis, d.int(1, 3), test=d.flag(), output_u=d.flag())


@case("MeanSubtraction")
def _(d, f):
    x, axis = d.x((2, 3, 4)), d.int(1, 2)
    return f(x, d.x(x.shape[axis:], trained=False), d.given([d.int(0, 3)], False), axis, d.flag())


@case("RNN", "GRU", "LSTM")
def _(d, f):
    layers, directions, batch = d.int(1, 3), d.int(1, 2), d.int(1, 2)
    states = [d.x((layers, directions, batch, 3)) for _ in range(1 + (f is B.lstm))]
    extra = {"nonlinearity": d.pick("tanh", "relu")} if f is B.rnn else {}
    return getattr(PF, f.__name__)(
        *(d.x((d.int(1, 3), batch, 2)), *states),
        num_layers=layers,
        bidirectional=directions == 2,
        dropout=d.pick(0.0, 0.5),
        training=d.flag(),
        with_bias=d.flag(),
        b_init=nn.initializer.NormalInitializer(rng=np.random.RandomState(0)),
        rng=np.random.RandomState(0),
        **extra,
    )


@case("STFT")
def _(d, f):
    size, center = d.pick(8, 9, 16), d.flag()
    x = d.x((2, d.pick(7, 20) if center else 20))
    window = d.pick("hanning", "hamming", "rectangular")
    return F.stft(
        x, size - d.int(0, 3), d.int(1, 5), size, window, center, d.pick("reflect", "constant")
    )


@case("ISTFT")
def _(d, f):
    size, center = d.pick(8, 9, 16), d.flag()
    parts = [d.x((2, size // 2 + 1, 6)) for _ in range(2)]
    window = d.pick("hamming", "rectangular", *["hanning"] * center)
    length, stride = size - center * d.int(0, 2), 3 if size % 2 else d.pick(1, 2)
    return F.istft(*parts, length, stride, size, window, center, "constant")


case("FixedPointQuantize")(
    lambda d, f: f(d.kinked(), d.flag(), d.int(2, 5), d.pick(1, 0.3), d.flag())
)
case("Pow2Quantize")(
    lambda d, f: f(d.kinked(), d.flag(), d.flag(), d.int(3, 8), d.int(-1, 2), d.flag())
)
case("Prune")(lambda d, f: f(d.kinked(), d.pick(0.0, 0.3, 0.9, 1.0)))
case("DequantizeLinear")(lambda d, f: f(x := d.x(), d.x(d.partner(x)), d.x(d.partner(x))))


@case("QuantizeLinear")
def _(d, f):
    x, mode = d.kinked(), d.pick("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")
    scale, zero = d.given(np.full(shape := d.partner(x), d.pick(1, 1 / 64))), d.index(shape, 9)
    return f(x, scale, zero, mode, d.flag(), d.int(1, 2))


@case("MinMaxQuantize")
def _(d, f):
    shape, measured, ema = d.pick((1, 1), (1, 3)), d.flag(), d.flag()
    bounds = [d.x(shape, low, low + 1, not (measured or ema)) for low in (-1.5, 0.5)]
    levels = [d.given(np.full(shape, level), False) for level in (0, 15)]
    return f(d.x((5, 3)), *bounds, *levels, 0.9, measured, ema, d.flag())
