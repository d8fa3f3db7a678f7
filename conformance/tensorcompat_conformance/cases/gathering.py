"""Calls that read and add at the positions in an index tensor."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.core.dtypes import INTEGERS
from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _index(d: Draw, shape: Sequence[int], size: int) -> Leaf:
    return d.indices(shape, 0, size, d.choice("int64", "int64", "int32"))


def indexed(d: Draw) -> tuple[Leaf, int, Leaf]:
    """A tensor, an axis, and an index along it."""
    x = d.tensor(shape_of_any_rank(d))
    dim = d.axis(x.ndim)
    if x.ndim == 0:
        index = _index(d, d.shape(max_rank=1), 1)
    else:
        shape = [d.integer(min(size, 1), size) if d.one_in(3) else size for size in x.shape]
        shape[dim] = d.size() if x.shape[dim] else 0
        index = _index(d, shape, x.shape[dim])
    return x, dim, index


@cases("gather scatter_add")
def along_an_axis(d: Draw) -> Arguments:
    x, dim, index = indexed(d)
    if d.op == "gather":
        return call(x, dim, index)
    if index.shape == x.shape and d.flag():
        return call(x, dim, index, x)
    larger = [size + (axis < 3 and d.one_in(4)) for axis, size in enumerate(index.shape)]
    return call(x, dim, index, d.tensor(larger))


@cases("index_select")
def index_select(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    dim = d.axis(x.ndim)
    if x.ndim == 0:
        return call(x, dim, _index(d, d.choice((), (1,)), 1))
    shape = (0,) if x.shape[dim] == 0 else () if d.one_in(8) else (d.size(),)
    return call(x, dim, _index(d, shape, x.shape[dim]))


@cases("embedding")
def embedding(d: Draw) -> Arguments:
    count = d.size(minimum=1)
    index = _index(d, d.shape(max_rank=3), count)
    if d.flag():
        return call(index, d.tensor((count, d.size())))
    # These options give a gradient that is by design not the slope of the value. The oracle
    # measures that slope on ordinary values only.
    weight = d.tensor((count, d.size()), regime="halves" if d.regime == "ordinary" else d.regime)
    options = d.options(padding_idx=d.integer(-count, count - 1), scale_grad_by_freq=d.flag())
    return call(index, weight, **options)


@cases("one_hot", INTEGERS)
def one_hot(d: Draw) -> Arguments:
    count = d.size(minimum=1)
    x = d.indices(d.shape(max_rank=3), 0, count, d.dtype)
    if x.array.size and d.one_in(4):
        d.labels.add("boolean mask")  # As with a mask, the result's shape depends on values.
        return call(x)
    return call(x, count)


def stray(d: Draw) -> Leaf:
    """An index that does not fit an axis of size 3."""
    return d.given([1, d.choice(3, -1, 10**6, -4)], d.choice("int64", "int32"))


invalid(
    "gather index_select",
    lambda d: call(d.tensor((3,)), 0, stray(d)),
    lambda d: call(d.tensor((0,)), 0, d.given([0], "int64")),
    lambda d: call(d.tensor((3,)), 0, d.given([0], d.choice("float32", "bool"))),
    lambda d: call(d.tensor((3,)), d.choice(1, -2), d.given([0], "int64")),
    lambda d: call(d.tensor((3,)), 0, d.given([[0]], "int64")),
    lambda d: call(d.tensor((3,)), 0, [0]),
)
invalid("gather", lambda d: call(d.tensor((1, 3)), 1, d.given([[0], [0]], "int64")))
invalid("index_select", lambda d: call(d.tensor(()), 0, d.given([0, 0], "int64")))
# The first four arguments of a scatter.
BAD_SCATTERS = (
    lambda d: call(d.tensor((3,)), 0, stray(d), d.tensor((2,))),
    lambda d: call(d.tensor((3,)), 0, d.given([0, 1], "int64"), d.tensor(d.choice((1,), (2, 1)))),
    lambda d: call(d.tensor((3,)), 0, d.given([0], "int64"), d.tensor((1,), "int32")),
    lambda d: call(d.tensor((3,)), 0, d.given([0], "int64"), None),
    lambda d: call(d.tensor((1, 3)), 1, d.given([[0], [0]], "int64"), d.tensor((2, 1))),
)
invalid("scatter_add", *BAD_SCATTERS, lambda d: call(d.tensor((3,)), 0, d.given([0], "int64"), 1.0))
invalid(
    "embedding",
    lambda d: call(stray(d), d.tensor((3, 2))),
    lambda d: call(d.given([0], "float32"), d.tensor((3, 2))),
    lambda d: call(d.given([0], "int64"), d.tensor(d.choice((3,), (3, 2, 2), (0, 2)))),
    lambda d: call(d.given([0], "int64"), d.tensor((3, 2)), d.choice(3, -4)),
)
invalid(
    "one_hot",
    lambda d: call(stray(d), 3),
    lambda d: call(d.given([-1, 2])),
    lambda d: call(d.tensor((0,))),
    lambda d: call(d.given([0]), d.choice(0, -2, 10**14)),
    lambda d: call(d.given([0], "float32"), 2),
)
