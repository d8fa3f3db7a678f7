"""Calls that cut tensors up, reorder them, or keep a part of each matrix."""

from __future__ import annotations

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _with_length(d: Draw, length: int) -> tuple[Leaf, int]:
    """A tensor, and an axis along which it has this length."""
    shape = list(shape_of_any_rank(d, min_rank=1) if d.one_in(3) else d.shape(1, 3))
    dim = d.axis(len(shape))
    shape[dim] = length
    return d.tensor(shape), dim


@cases("split")
def split(d: Draw) -> Arguments:
    sizes = [d.size() for _ in range(d.choice(2, 3, 1, 6))]
    x, dim = _with_length(d, sum(sizes))
    return call(x, sizes if d.flag() else d.choice(2, 3, 5, 30, int(sum(sizes) > 0) * 4), dim)


@cases("chunk")
def chunk(d: Draw) -> Arguments:
    x, dim = _with_length(d, d.size() + d.choice(0, 0, 5))
    return call(x, d.integer(1, 6), dim)


@cases("unbind")
def unbind(d: Draw) -> Arguments:
    return call(*_with_length(d, d.size()))


@cases("flip")
def flip(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    return call(x, () if d.one_in(12) else d.axes(x.ndim) or (d.axis(0),))


@cases("roll")
def roll(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    if x.ndim == 0 or d.one_in(4):
        return call(x, d.integer(-7, 7))
    if d.flag():
        return call(x, d.integer(-7, 7), d.axis(x.ndim))
    dims = tuple(d.axis(x.ndim) for _ in range(d.integer(1, 3)))
    return call(x, tuple(d.integer(-7, 7) for _ in dims), dims)


def _offset(d: Draw) -> int:
    return d.choice(1, -1, 0, 2, -2, 3, -4, 9, -9)


@cases("tril triu")
def triangle(d: Draw) -> Arguments:
    return call(d.tensor(shape_of_any_rank(d, min_rank=2)), **d.options(diagonal=_offset(d)))


@cases("diagonal")
def diagonal(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d, min_rank=2))
    return call(x, *(_offset(d), *d.axes(x.ndim, 2))[: d.choice(3, 3, 1, 0)])


@cases("glu", FLOATS)
def glu(d: Draw) -> Arguments:
    return call(*_with_length(d, 2 * d.size()))


def _missing_axis(d: Draw) -> tuple[Leaf, int]:
    return (d.tensor(()), 0) if d.flag() else (d.tensor((2, 4)), d.choice(2, -3))


def _on_a_missing_axis(d: Draw) -> Arguments:
    x, dim = _missing_axis(d)
    return call(x, 1, dim)


invalid("split chunk roll", _on_a_missing_axis)
invalid("unbind glu", lambda d: call(*_missing_axis(d)))
invalid("split", lambda d: call(d.tensor((4,)), d.choice(0, -1, [1, 2], [5, -1], [], 2.0)))
invalid(
    "chunk",
    lambda d: call(d.tensor((4,)), d.choice(0, -1, 2.0)),
    lambda d: call(d.tensor((0,)), 10**14),
)
invalid("flip", lambda d: call(d.tensor((2, 3)), d.choice((2,), (0, -2), (-3,))))
invalid("roll", lambda d: call(d.tensor((2, 3)), *d.choice(((1, 1),), (1, (0, 1)), ((),), (0.5,))))
invalid(
    "tril triu",
    lambda d: call(d.tensor(d.shape(max_rank=1))),
    lambda d: call(d.tensor((2, 2)), 1.0),
)
invalid(
    "diagonal",
    lambda d: call(d.tensor(d.shape(max_rank=1))),
    lambda d: call(d.tensor((2, 2)), 0, *d.choice((0, -2), (0, 2))),
)
invalid("glu", lambda d: call(d.tensor((2, 3))), lambda d: call(d.tensor((2,), "int64")))
