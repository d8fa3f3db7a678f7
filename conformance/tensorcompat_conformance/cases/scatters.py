"""Calls that write and reduce at the positions in an index or a mask."""

from __future__ import annotations

import numpy as np

from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat_conformance.cases.gathering import BAD_SCATTERS, along_an_axis, indexed, stray
from tensorcompat_conformance.cases.scans import factors
from tensorcompat_conformance.generate.catalog import Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def torch_gradient(d: Draw) -> dict[str, bool]:
    """That gradient is by design not the slope, which the oracle measures on ordinary values."""
    return {} if d.regime == "ordinary" else d.options(torch_gradient=d.flag())


@cases("scatter")
def scatter(d: Draw) -> Arguments:
    if d.one_in(4):
        return call(*indexed(d), d.number(integral=d.dtype in INTEGERS))
    return call(*along_an_axis(d).args, **torch_gradient(d))


@cases("scatter_reduce")
def scatter_reduce(d: Draw) -> Arguments:
    x, dim, index, src = along_an_axis(d).args
    if d.one_in(5):
        x, dim, src = d.tensor((3, 2)), 0, d.tensor((d.integer(6, 40), 2))
        index = d.indices(src.shape, 0, 3)
    how = d.choice("amax", "amin", "sum", "prod", *["mean"] * (d.dtype != "bool"))
    if how == "prod":
        x, src = factors(d, x, 10), factors(d, src, 20)
    return call(x, dim, index, src, how, **d.options(include_self=d.flag()), **torch_gradient(d))


@cases("masked_scatter")
def masked_scatter(d: Draw) -> Arguments:
    shape = d.shape()
    x = d.tensor(d.broadcastable(shape) if d.one_in(4) else shape)
    mask = d.tensor(d.broadcastable(shape), "bool")
    needed = int(np.broadcast_arrays(x.array, mask.array)[1].sum())
    if needed <= x.array.size and d.one_in(6):
        return call(x, mask, x)
    return call(x, mask, d.tensor(d.choice((needed,), (needed + 2,), (2, needed))))


@cases("embedding_bag", FLOATS)
def embedding_bag(d: Draw) -> Arguments:
    count = d.size(minimum=1)
    weight, offsets = d.tensor((count, d.size())), None
    mode = d.choice("mean", "sum", "max")
    options = {"mode": mode, **d.options(padding_idx=d.integer(-count, count - 1))}
    shape = d.choice((d.size(), d.size()), (d.integer(0, 12),))
    if d.one_in(12):
        return call(
            d.indices(weight.shape, 0, count), weight, mode="sum", per_sample_weights=weight
        )
    x = d.indices(shape, 0, count, d.choice(*INTEGERS))
    if x.ndim == 1:
        options["include_last_offset"] = has_last = d.flag()
        cuts = np.sort(d.rng.integers(0, x.shape[0] + 1, d.size()))
        offsets = d.given([0, *cuts, *x.shape * has_last], d.choice(*INTEGERS))
    if mode == "sum":
        options["per_sample_weights"] = d.optional(x.shape)
    return call(x, weight, offsets, **options)


def _summed(generator: Generator) -> Generator:
    return lambda d: call(*generator(d).args, "sum")


invalid("scatter", *BAD_SCATTERS, lambda d: call(d.tensor((3,)), 0, stray(d), 1))
invalid(
    "scatter_reduce",
    *map(_summed, BAD_SCATTERS),
    lambda d: call(*along_an_axis(d).args, d.choice("max", "add", None)),
    lambda d: call(*along_an_axis(d).args, "sum", include_self=1),
    lambda d: call(d.given([1], "bool"), 0, d.given([0], "int64"), d.given([1], "bool"), "mean"),
)
invalid(
    "masked_scatter",
    lambda d: call(d.tensor((2, 2)), d.given([1, 0], "bool"), d.tensor(d.choice((1,), (0,)))),
    lambda d: call(d.tensor((2,)), d.given([1, 0], "int64"), d.tensor((2,))),
    lambda d: call(d.tensor((3,)), d.given([1, 0], "bool"), d.tensor((3,))),
    lambda d: call(d.tensor((1,)), d.given([1], "bool"), d.choice(1.0, d.tensor((1,), "int32"))),
)


def _bad_offsets(d: Draw) -> Arguments:
    offsets = d.given(d.choice([1], [0, 3], [0, 2, 1], [], [[0]]), "int64")
    return call(d.given([0, 1], "int64"), d.tensor((3, 2)), offsets)


invalid(
    "embedding_bag",
    _bad_offsets,
    lambda d: call(stray(d), d.tensor((3, 2)), d.given([0], "int64")),
    lambda d: call(d.given([0], "int64"), d.tensor((3, 2))),
    lambda d: call(d.given([[0]], "int64"), d.choice(d.tensor((3,)), d.tensor((3, 2), "int64"))),
    lambda d: call(d.given([[0]], "int64"), d.tensor((3, 2)), mode="min"),
    lambda d: call(d.given([[0]], "int64"), d.tensor((3, 2)), per_sample_weights=d.tensor((1, 1))),
    lambda d: call(d.given([[0]], "int64"), d.tensor((3, 2)), padding_idx=3),
)
