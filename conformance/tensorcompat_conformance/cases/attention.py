"""Calls of attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat.core.backend import Function, Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.dropout import rate
from tensorcompat_conformance.generate.catalog import cases, invalid, random_cases
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call
from tensorcompat_conformance.generate.values import finite


def _mask(d: Draw, scores: Shape) -> Leaf:
    shape = d.broadcastable(scores)
    allowed = np.asarray(d.rng.random(shape) < 0.7)
    if allowed.size and d.flag():
        d.labels.add("fully masked row")
        allowed[(0,) * (len(shape) - 1)] = False
    if d.flag():
        return d.given(allowed, "bool")
    dtype = "float32" if d.one_in(4) else d.dtype
    return d.tensor(shape, dtype, transform=lambda x: np.where(allowed, x, -np.inf))


@cases("scaled_dot_product_attention", FLOATS)
def attention(d: Draw) -> Arguments:
    kind = d.choice("fused", "fused", "grouped", "self", "broadcast", "broadcast")
    long = kind != "self" and d.one_in(20)
    queries, keys, width = d.size(), d.long_size() if long else d.size(), d.size()
    options: dict[str, Any] = d.options(scale=d.choice(0.5, 1, 0.0, -1.5, None))
    # Only 4 axes, with one width and no broadcast, reach torch's fused kernel.
    batch = (1, 1) if long else d.shape(min_rank=2, max_rank=2)
    batches = [batch] * 3
    if kind == "grouped":
        heads, lead = d.choice(2, 4, 1), batch[: d.integer(0, 1)]
        groups = [d.choice(*(n for n in (1, 2, 4) if n <= heads)) for _ in range(2)]
        batches = [(*lead, n) for n in (heads, groups[0], groups[d.one_in(4)])]
        options["enable_gqa"] = True
    elif kind == "broadcast" and not long:
        batch = d.shape(max_rank=3)
        batches = [d.broadcastable(batch) for _ in range(3)]
    masking = d.choice("none", "mask", "mask", "causal")
    # With is_causal, torch's fused kernel skips later keys, and later blocks of values, where its
    # plain one passes on their NaN. Other ranks keep such inputs.
    tame: Function = finite if len(batches[0]) == 2 and masking == "causal" else np.asarray
    query = key = value = d.tensor((*batches[0], queries, width), transform=tame)
    if kind != "self":
        key = d.tensor((*batches[1], keys, width), transform=tame)
        shape = (*batches[2], keys, d.size() if kind == "broadcast" else width)
        value = d.tensor(shape, transform=tame if long else None)
    if masking == "mask":
        batch = batches[0] if kind == "grouped" else np.broadcast_shapes(*batches[:2])
        options["attn_mask"] = _mask(d, (*batch, queries, key.shape[-2]))
    elif masking == "causal":
        options["is_causal"] = True
    if d.one_in(10):
        options["dropout_p"] = d.choice(0.0, 1.0)
    return call(query, key, value, **options)


@random_cases("scaled_dot_product_attention")
def with_dropout(d: Draw) -> Arguments:
    """Attention to an identity matrix gives the weights themselves."""
    batch, keys = d.choice((4, 4), (16,)), 16
    query, key = (d.given(d.rng.integers(-1, 2, (*batch, n, keys)) / 2) for n in (64, keys))
    value = d.given(np.broadcast_to(np.eye(keys), (*batch, keys, keys)))
    return call(query, key, value, dropout_p=rate(d))


def _shaped(d: Draw, *shapes: Shape, **options: Any) -> Arguments:
    return call(*(d.tensor(shape) for shape in shapes), **options)


def _with(d: Draw, *rest: Any, **options: Any) -> Arguments:
    return call(d.tensor((2, 3)), d.tensor((4, 3)), d.tensor((4, 1)), *rest, **options)


invalid(
    "scaled_dot_product_attention",
    lambda d: _shaped(d, (3,), (2, 3), (2, 3)),
    lambda d: _shaped(d, (1, 1, 2, 3), (1, 1, 2, 4), (1, 1, 2, 4)),
    lambda d: _shaped(d, (1, 1, 2, 3), (1, 1, 2, 3), (1, 1, 4, 3)),
    lambda d: _shaped(d, (4, 2, 3), (2, 2, 3), (2, 2, 3)),
    lambda d: _shaped(d, (4, 2, 3), *[(d.choice(3, 0, 8), 2, 3)] * 2, enable_gqa=True),
    lambda d: _shaped(d, (2, 3), (2, 3), (2, 3), enable_gqa=True),
    lambda d: _shaped(d, (2**20, 0), (0, 0), (0, 2**20)),
    lambda d: _with(d, d.tensor(d.choice((4, 2), (2, 2, 4), (3,)), "bool")),
    lambda d: _with(d, d.indices((2, 4), 0, 2)),
    lambda d: _with(d, d.tensor((2, 4), "bool"), is_causal=True),
    lambda d: _with(d, dropout_p=d.choice(-0.5, 2, math.nan)),
    lambda d: _with(d, **{d.choice("scale", "is_causal", "enable_gqa"): "1"}),
    lambda d: call(d.tensor((2, 2)), d.tensor((2, 2)), d.choice(None, d.indices((2, 2), 0, 2))),
)
