"""Elementwise functions, reductions, shapes, indexing and losses."""

import nnabla.function_bases as B
import nnabla.functions as F
import numpy as np

from support.nnabla_cases.drawing import case

case(
    *("Sigmoid", "Swish", "Tanh", "ReLU", "ReLU6", "GELU", "Mish", "HardSigmoid", "HardTanh"),
    *("LogSigmoid", "SoftSign", "TanhShrink", "Sinc", "Abs", "Exp", "Identity", "Round", "Ceil"),
    *("Floor", "Sin", "Cos", "Sinh", "Cosh", "ATan", "ASinh", "Erf", "BinarySigmoid", "BinaryTanh"),
    *("LogicalNot", "ReduceSum", "ReduceMean", "SELU", "MatrixDiag", "Unlink"),
)(lambda d, f: f(d.kinked()))
case("ASin", "ACos", "ATanh", "Tan")(lambda d, f: f(d.x(None, -0.95, 0.95)))
case("Log", "ACosh")(lambda d, f: f(d.x(None, 1.05, 9)))
case(
    *("LeakyReLU", "ELU", "Sign", "AddScalar", "MulScalar", "RSubScalar", "MinimumScalar"),
    *("MaximumScalar", "EqualScalar", "NotEqualScalar", "GreaterScalar", "GreaterEqualScalar"),
    *("LessScalar", "LessEqualScalar"),
)(lambda d, f: f(d.kinked(), d.pick(0.0, 1.0, 0.5, -0.5, 0.1)))
case("SoftPlus", "RPowScalar")(lambda d, f: f(d.kinked(), d.pick(1.0, 0.3, 2.0)))
case("PowScalar", "RDivScalar")(lambda d, f: f(d.x(None, 0.2, 3), d.pick(0.5, 2, -1.5, 3)))
case("LogicalAndScalar", "LogicalOrScalar", "LogicalXorScalar")(
    lambda d, f: f(d.kinked(), d.flag())
)
case("IsNaN", "IsInf")(lambda d, f: f(d.given([np.nan, np.inf, -np.inf, 1])))
case("ResetNaN")(lambda d, f: f(d.given([np.nan, 1, 2]), d.pick(0.0, 3.0)))
case("ResetInf")(lambda d, f: f(d.given([np.inf, -np.inf, 2]), d.pick(0.0, 3.0)))
case("Softmax", "LogSoftmax", "CReLU")(lambda d, f: f(x := d.kinked(), d.axis(x)))
case("CELU")(lambda d, f: f(x := d.x(), d.pick(1.0, 0.4), d.axis(x)))
case(
    *("Add2", "BcAdd2", "Sub2", "Mul2", "Minimum2", "Maximum2", "Equal", "NotEqual", "Greater"),
    *("GreaterEqual", "Less", "LessEqual", "LogicalAnd", "LogicalOr", "LogicalXor"),
    *("SquaredError", "AbsoluteError"),
)(lambda d, f: f(x := d.kinked(), d.kinked(d.partner(x))))
case("HuberLoss", "EpsilonInsensitiveLoss")(
    lambda d, f: f(x := d.kinked(), d.kinked(x.shape), d.pick(0.5, 1.0))
)
case("Div2", "Pow2", "ATan2")(lambda d, f: f(x := d.x(None, 0.2, 3), d.x(d.partner(x), 0.3, 2)))
case("Mod2")(lambda d, f: f(x := d.x(None, -9, 9), d.x(d.partner(x), 1, 2) * d.pick(1, -1), True))
case("ClipGradByValue")(lambda d, f: f(x := d.x(), d.x(x.shape, -1, 0.2), d.x(x.shape, 0, 1)))
case("ClipGradByNorm")(
    lambda d, f: f(x := d.x(), d.pick(1.0, 2.5), d.pick(d.axes(x), [], [-1])) * d.x(x.shape)
)
case("AddN", "MulN")(lambda d, f: f(x := d.x(), *(d.x(x.shape) for _ in range(d.int(1, 3)))))
case("Where")(lambda d, f: f(d.mask((s := d.shape())[: d.int(1, 4)]), d.x(s), d.x(s)))
case("BoolFill")(lambda d, f: f(x := d.x(), d.mask(d.partner(x)), -3.0))
case("SearchSorted")(lambda d, f: f(d.given([[0, 1, 1, 3]] * 2), d.index((2, 5), 5, -1), d.flag()))
case("Constant")(lambda d, f: f(d.pick(0.0, 2.5), d.shape(0)))
case("Arange")(lambda d, f: f(*d.pick((0, 5), (1, 4, 0.5), (6, -2, -3))))
case("Linspace")(lambda d, f: f(d.int(-3, 3), d.int(-3, 3), d.int(1, 6)))
case("EyeLike")(lambda d, f: f(d.x(d.shape(2, 2)), d.int(-2, 2)))
case("Shape")(lambda d, f: f(d.x(d.shape(3)), *d.pick((0, 0), (1, 0), (-2, -1))))
case("Assign")(lambda d, f: f(x := d.x(trained=False), d.x(x.shape) * 2))
case("Sink")(lambda d, f: f(F.assign(x := d.x(trained=False), x + 1)))
case("Dropout")(lambda d, f: f(d.x(), d.pick(0.0, 0.3, 0.8)))
case("Rand", "Randint", "Randn")(lambda d, f: f(*d.pick((0, 1), (-3, 4)), d.shape()))
case("RandBinomial")(lambda d, f: f(d.int(1, 5), d.pick(0.25, 0.5), d.shape()))
case("RandomChoice")(
    lambda d, f: f(
        x := d.x((*d.shape(0, 2), 6)), d.x(x.shape, 0.1, 2), d.pick((), (3,), (2, 2)), d.flag()
    )
)

case("Sum", "Mean", "Prod")(lambda d, f: f(x := d.kinked(), d.axes(x), d.flag()))
case("Norm")(lambda d, f: f(x := d.x(), d.pick(1, 2, 2, 3), d.axes(x), d.flag()))
case("NormNormalization")(lambda d, f: f(x := d.x(d.ints(3, 2, 3)), d.pick(1, 2, 3), d.axes(x)))
case("CumSum", "CumProd")(lambda d, f: f(x := d.kinked(), d.axis(x), d.flag(), d.flag()))


@case("Max", "Min")
def _(d, f):
    f = {"max": F.max, "min": F.min}[f.__name__]
    return f(x := d.kinked(), d.axes(x), d.flag(), *d.pick((), (True,), (False, True)))


case("Sort")(
    lambda d, f: F.sort(x := d.x(), d.axis(x), d.flag(), *d.pick((), (True,), (False, True)))
)


@case("TopKData")
def _(d, f):
    x, reduce = d.x(d.ints(3, 3, 4)), d.flag()
    options = d.int(1, 3), d.flag(), reduce, d.int(0, 2), d.flag(), reduce and d.flag()
    return f(x, *options, n_outputs=1 + options[-1])


case("Transpose")(lambda d, f: f(x := d.x(), d.rng.permutation(x.ndim).tolist()))
case("Flip")(lambda d, f: f(x := d.x(), d.axes(x)))
case("Tile")(lambda d, f: f(d.x(), d.ints(d.int(1, 4), 1, 2)))
case("Broadcast")(lambda d, f: f(d.x(d.partner(x := d.x())), x.shape))
case("BroadcastTo")(
    lambda d, f: f(d.x((2, 3, 4)), *d.pick((d.x((3,)), 1), (d.x((3, 4)), -1), (d.x((2, 3)), 0)))
)
case("Concatenate", "Stack")(lambda d, f: f(x := d.x(), d.mask(x.shape) * 1, x, axis=d.axis(x)))
case("Split")(lambda d, f: F.split(x := d.x(d.ints(d.int(1, 3), 2, 3)), d.axis(x)))
case("Shift")(
    lambda d, f: f(x := d.x(), d.ints(d.int(1, x.ndim), -5, 5), d.pick("nearest", "reflect"))
)
case("Trilu")(lambda d, f: f(d.x(d.shape(2)), d.int(-2, 2), d.flag()))
case("MatrixDiagPart")(lambda d, f: f(d.x((*d.shape(0, 2), 3, 3))))
case("Meshgrid")(lambda d, f: F.meshgrid(*(d.x((n,)) for n in d.shape(2, 3)), ij_indexing=d.flag()))


@case("Reshape")
def _(d, f):
    x = d.x()
    cut = d.int(0, x.ndim)
    before, after = x.shape[:cut], x.shape[cut:]
    squeezed = tuple(size for size in x.shape if size > 1)
    flat = (*before, int(np.prod(after)))
    return f(x, d.pick((*before, 1, *after), (*before, -1), (-1, *after), squeezed, flat), d.flag())


@case("Slice")
def _(d, f):
    keys = (slice(None), slice(1, None), slice(None, -1), slice(None, None, -1), slice(1, 9, 2))
    x = d.x(d.ints(d.int(1, 3), 3, 5))
    return x[tuple(d.pick(*keys, slice(-1, 0, -2), slice(-2, None), 1, -1) for _ in x.shape)]


@case("Pad")
def _(d, f):
    x = d.x(d.ints(d.int(1, 4), 2, 4))
    widths = d.ints(2 * d.int(1, x.ndim), 0, d.pick(1, 5))
    return f(x, widths, d.pick("constant", "reflect", "repeat"), d.pick(0, 1.5))


case("Embed")(lambda d, f: f(d.index(d.shape(1, 2), 5), d.x((5, *d.shape(1, 2)))))
case("OneHot")(lambda d, f: f(d.index((*d.shape(1, 2), n := d.int(1, 2)), 5, -4), d.ints(n, 2, 4)))


@case("Gather")
def _(d, f):
    x = d.x()
    axis = d.int(0, x.ndim - 1)
    batch = d.int(0, axis)
    return f(x, d.index((*x.shape[:batch], *d.shape(1, 2)), x.shape[axis]), axis, batch)


case("GatherNd")(lambda d, f: f(d.x((3, 3, 4)), d.index((d.int(1, 3), *d.shape(1, 2)), 3, -3)))
case("ScatterAdd")(
    lambda d, f: f(d.x((3, 4)), d.index((2, 3), 3), d.x(d.pick((2, 3), (3, 4))), d.int(-2, 1))
)


@case("ScatterNd")
def _(d, f):
    data, indices = d.x((3, 2)), d.given([[0, 2, -1], [1, 1, 0]])
    if d.flag():
        return F.scatter_nd(data, indices, shape=(4, 2, 2), add=d.flag())
    return F.scatter_nd(data, indices, out=d.x((4, 2, 2)) * 2, add=d.flag())


@case("SoftmaxCrossEntropy", "CategoricalCrossEntropy", "TopNError")
def _(d, f):
    x = d.x(d.shape(2), 0.1, 1)
    shape, axis = list(x.shape), d.axis(x)
    classes, shape[axis] = shape[axis], 1
    if f is B.top_n_error:
        return f(x, d.index(shape, classes), axis, d.int(1, 2))
    return f(x, d.index(shape, classes, -1), axis)


case("SigmoidCrossEntropy")(lambda d, f: f(x := d.kinked(), d.x(x.shape, 0, 1.9)))
case("BinaryCrossEntropy", "BinaryError")(
    lambda d, f: f(x := d.x(None, 0.05, 0.95), d.x(x.shape, 0, 1))
)
case("KLMultinomial")(lambda d, f: f(d.mask(s := d.shape(3)) * 0.5, d.x(s, 0.1, 1), d.int(1, 2)))
