"""Calls that rearrange and join tensors."""

from __future__ import annotations

from tensorcompat_conformance.catalog import cases, invalid
from tensorcompat_conformance.draw import Call, Draw, call


@cases("reshape")
def reshape(d: Draw) -> Call:
    target = list(d.shape())
    source = [target[axis] for axis in d.axes(len(target), len(target))]
    if len(source) > 1 and d.flag():
        source[:2] = [source[0] * source[1]]
    if target and 0 not in target and d.flag():
        target[d.integer(0, len(target) - 1)] = -1
    return call(d.tensor([*source, *[1] * d.flag()]), tuple(target))


@cases("unsqueeze")
def unsqueeze(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.axis(x.ndim + 1))


@cases("permute")
def permute(d: Draw) -> Call:
    x = d.tensor(d.shape(max_rank=6))
    return call(x, d.axes(x.ndim, x.ndim))


@cases("transpose")
def transpose(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.axis(x.ndim), d.axis(x.ndim))


@cases("broadcast_to")
def broadcast_to(d: Draw) -> Call:
    shape = d.shape(max_rank=6)
    x = d.tensor(d.broadcastable(shape))
    added = len(shape) - x.ndim
    return call(x, tuple(-1 if i >= added and d.one_in(5) else n for i, n in enumerate(shape)))


@cases("cat")
def cat(d: Draw) -> Call:
    shape = d.shape(min_rank=1)
    dim = d.axis(len(shape))
    parts = [d.tensor(shape)]
    for _ in range(d.choice(1, 2, 0, 3)):
        other = list(shape)
        other[dim] = d.size()
        parts.append(parts[0] if d.one_in(4) else d.tensor(other, d.any_dtype()))
    return call(parts + [d.tensor((0,))] * d.one_in(10), dim)


invalid(
    "reshape",
    lambda d: call(d.tensor((2, 3)), (4, d.choice(-1, 2))),
    lambda d: call(d.tensor(), (-1, -1)),
    lambda d: call(d.tensor((0, 2)), (0, -1)),
)
invalid("unsqueeze", lambda d: call(d.tensor(d.shape(max_rank=2)), d.choice(3, -4)))
invalid("permute", lambda d: call(d.tensor((2, 3)), d.choice((0,), (0, 0), (0, 2))))
invalid("transpose", lambda d: call(d.tensor(d.shape(max_rank=2)), 0, 2))
invalid(
    "broadcast_to",
    lambda d: call(d.tensor((2, 3)), d.choice((3, 3), (3,), (-1, 2, 3))),
    lambda d: call(d.tensor((1,)), (10**7, 10**7)),
)
invalid(
    "cat",
    lambda d: call([]),
    lambda d: call([d.tensor(()), d.tensor(())]),
    lambda d: call([d.tensor((2, 3)), d.tensor(d.choice((2, 4), (3,)))]),
)
