"""Calls of strided views and sliding windows."""

from __future__ import annotations

from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("as_strided")
def as_strided(d: Draw) -> Call:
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
def unfold(d: Draw) -> Call:
    shape = list(d.shape(max_rank=3))
    dim = d.axis(len(shape))
    if not shape:
        return call(d.tensor(()), dim, d.choice(1, 0), d.integer(1, 2))
    size, dilation = d.choice(1, 2, 3, 2, 3, 4, 0), d.choice(1, 1, 2, 3)
    shape[dim] = (dilation * (size - 1) + 1 if size else 0) + d.integer(0, 6)
    return call(d.tensor(shape), dim, size, d.integer(1, 4), *[dilation] * (dilation > 1))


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
