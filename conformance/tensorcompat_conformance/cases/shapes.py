"""Calls that rearrange and join tensors."""

from __future__ import annotations

from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("reshape")
def reshape(d: Draw) -> Arguments:
    target = list(shape_of_any_rank(d))
    source = [target[axis] for axis in d.axes(len(target), len(target))]
    if len(source) > 1 and d.flag():
        source[:2] = [source[0] * source[1]]
    if target and 0 not in target and d.flag():
        target[d.integer(0, len(target) - 1)] = -1
    return call(d.tensor([*source, *[1] * d.flag()]), tuple(target))


def shape_of_any_rank(d: Draw, min_rank: int = 0) -> tuple[int, ...]:
    return high_rank(d) if d.one_in(8) else d.shape(min_rank, max_rank=d.choice(4, 6))


def high_rank(d: Draw) -> tuple[int, ...]:
    """A shape with more axes than the frameworks' kernels are built for."""
    d.labels.add("high rank")
    return tuple(d.choice(2, 1, 2, 1) for _ in range(d.integer(7, 9)))


def _with_wide_rows(d: Draw) -> tuple[int, ...]:
    """nnabla moves wide rows with another function."""
    return (*d.shape(min_rank=2, max_rank=3), 16)


@cases("flatten")
def flatten(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    start = d.integer(0, max(x.ndim - 1, 0))
    end = d.integer(start, max(x.ndim - 1, 0))
    return call(x, **d.options(start_dim=d.signed(start, x.ndim), end_dim=d.signed(end, x.ndim)))


@cases("squeeze")
def squeeze(d: Draw) -> Arguments:
    x = d.tensor([1 if d.flag() else size for size in shape_of_any_rank(d)])
    return call(x, **d.options(dim=d.choice(d.axis(x.ndim), d.axes(x.ndim), d.axes(x.ndim), ())))


@cases("tile")
def tile(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    count = d.integer(0, 3 if x.array.size < 100 else 1)
    return call(x, tuple(d.choice(2, 1, 3, 2, 1, 2, 3, 0) for _ in range(count)))


@cases("stack")
def stack(d: Draw) -> Arguments:
    parts = [d.tensor(shape_of_any_rank(d))]
    for _ in range(d.choice(1, 2, 0, 3)):
        parts.append(parts[0] if d.one_in(4) else d.tensor(parts[0].shape, d.any_dtype()))
    return call(parts, **d.options(dim=d.axis(parts[0].ndim + 1)))


@cases("unsqueeze")
def unsqueeze(d: Draw) -> Arguments:
    x = d.tensor()
    return call(x, d.axis(x.ndim + 1))


@cases("permute")
def permute(d: Draw) -> Arguments:
    if d.one_in(6):
        x = d.tensor(_with_wide_rows(d))
        return call(x, (*(axis % (x.ndim - 1) for axis in d.axes(x.ndim - 1, x.ndim - 1)), -1))
    x = d.tensor(shape_of_any_rank(d))
    return call(x, d.axes(x.ndim, x.ndim))


@cases("transpose")
def transpose(d: Draw) -> Arguments:
    x = d.tensor(shape_of_any_rank(d))
    return call(x, d.axis(x.ndim), d.axis(x.ndim))


@cases("broadcast_to")
def broadcast_to(d: Draw) -> Arguments:
    if d.one_in(25):  # Its gradient is a long sum.
        return call(d.tensor((2,)), (d.long_size(), 2))
    shape = _with_wide_rows(d) if d.one_in(6) else shape_of_any_rank(d)
    x = d.tensor(d.broadcastable(shape))
    added = len(shape) - x.ndim
    return call(x, tuple(-1 if i >= added and d.one_in(5) else n for i, n in enumerate(shape)))


@cases("cat")
def cat(d: Draw) -> Arguments:
    shape = shape_of_any_rank(d, min_rank=1)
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
invalid(
    "flatten",
    lambda d: call(d.tensor((2, 3)), *d.choice((1, 0), (2,), (0, -3), (True,))),
)
invalid("squeeze", lambda d: call(d.tensor((1, 3)), d.choice(2, -3, (0, 0), 0.0)))
invalid(
    "tile",
    lambda d: call(d.tensor((2,)), d.choice((-1,), (1.0,))),
    lambda d: call(d.tensor((2,)), (10**7, 10**7)),
)
invalid(
    "stack",
    lambda d: call([]),
    lambda d: call([d.tensor((2, 3)), d.tensor(d.choice((2, 4), (3,), (0,)))]),
    lambda d: call([d.tensor((2,))], d.choice(2, -3)),
)
