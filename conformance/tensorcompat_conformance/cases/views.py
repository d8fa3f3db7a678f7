"""Calls of strided views and sliding windows."""

from __future__ import annotations

from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("as_strided")
def as_strided(d: Draw) -> Arguments:
    x = d.tensor(d.shape(max_rank=3))
    room = x.array.size - 1
    if room < 0:
        return call(x, (d.size(), 0), (1, 1))
    offset = d.integer(0, min(room, 4))
    room -= offset
    size = d.shape(max_rank=d.choice(3, 6))
    stride = []
    for length in size:
        step = d.integer(0, min(room // (length - 1), 9) if length > 1 else 9)
        room -= step * max(length - 1, 0)
        stride.append(step)
    return call(x, size, tuple(stride), *[offset] * bool(offset))


@cases("unfold")
def unfold(d: Draw) -> Arguments:
    shape = list(d.shape(max_rank=3))
    dim = d.axis(len(shape))
    if not shape:
        return call(d.tensor(()), dim, d.choice(1, 0), d.integer(1, 2))
    size, step, dilation = _window(d)
    shape[dim] = _span(size, dilation) + d.integer(0, max(6, 3 * step))
    return call(d.tensor(shape), dim, size, step, *[dilation] * (dilation > 1))


def _window(d: Draw) -> tuple[int, int, int]:
    """Its size, step and dilation. Long steps are served by slices, and short ones by a table."""
    if d.one_in(4):
        return d.choice(16, 8, 19, 24), d.choice(8, 9), 1
    return d.choice(1, 2, 3, 2, 3, 4, 0), d.integer(1, 4), d.choice(1, 1, 2, 3)


def _span(size: int, dilation: int) -> int:
    return dilation * (size - 1) + 1 if size else 0


@cases("overlap_add", NUMERIC)
def overlap_add(d: Draw) -> Arguments:
    shape = d.shape(min_rank=1, max_rank=3)
    dim, (size, step, dilation) = d.axis(len(shape)), _window(d)
    reach = (shape[dim] - 1) * step + _span(size, dilation) if shape[dim] else 0
    length = d.options(length=reach + d.choice(0, 1, 2, 11))
    return call(d.tensor((*shape, size)), dim, step, *[dilation] * (dilation > 1), **length)


invalid(
    "as_strided",
    lambda d: call(d.tensor((2, 3)), (2, 2), (3, 1), d.integer(2, 9)),
    lambda d: call(d.tensor((6,)), (2,), (-d.integer(1, 2),), 3),
    lambda d: call(d.tensor((6,)), (2,), (1,), -1),
    lambda d: call(d.tensor((6,)), (-1,), (1,)),
    lambda d: call(d.tensor((6,)), (2, 2), (1,)),
    lambda d: call(d.tensor((6,)), (2.0,), (1,)),
    lambda d: call(d.tensor((6,)), (10**7, 10**7), (0, 0)),
)
invalid(
    "unfold",
    lambda d: call(d.tensor(d.shape(max_rank=2)), d.choice(2, -3), 1, 1),
    lambda d: call(d.tensor((4,)), 0, d.choice(5, -1), 1),
    lambda d: call(d.tensor((4,)), 0, 2, d.choice(0, -1, True, 1.0)),
    lambda d: call(d.tensor((4,)), 0, 3, 1, dilation=d.choice(2, 0)),
)
invalid(
    "overlap_add",
    lambda d: call(d.tensor(d.shape(max_rank=1)), 0, 1),
    lambda d: call(d.tensor((2, 3)), *d.choice((1, 1), (-2, 1), (0, 0), (0, 1, 0))),
    lambda d: call(d.tensor((2, 3)), 0, 2, length=d.choice(4, -1, 10**14)),
    lambda d: call(d.tensor((2, 3)), 0, 10**14),
    lambda d: call(d.tensor((2, 3), "bool"), 0, 1),
)
