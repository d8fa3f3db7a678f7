"""Seeded numbers for verification. Model files rely on these streams, so they must not change."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import trees
from tensorcompat.core.backend import Array, Function, Shape, Tensor
from tensorcompat.core.tensors import asarray, dtype_of


def stream(shape: Sequence[int], *seed: int) -> Array:
    """float32 draws from [0, 1). NumPy keeps a generator's raw bits stable, but nothing more."""
    bits = np.random.PCG64(list(seed)).random_raw(math.prod(shape))
    return ((bits >> np.uint64(40)).astype(np.float32) / np.float32(2**24)).reshape(shape)


@dataclass(frozen=True)
class Draws:
    """The random numbers that both a source and its port are given.

    They depend only on the seed and the number of elements, so the order of the calls does not
    matter, and a recompute region gets the same ones again.
    """

    seed: int

    def uniform(self, shape: Sequence[int]) -> Array:
        return stream(shape, self.seed, 0, math.prod(shape))

    def normal(self, shape: Sequence[int]) -> Array:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(shape).astype(np.float64)))
        angle = 2 * np.pi * stream(shape, self.seed, 1, math.prod(shape)).astype(np.float64)
        return np.asarray(radius * np.cos(angle), np.float32)

    def kept(self, shape: Sequence[int], p: float) -> Array:
        """Dropout's mask. An RNN's is drawn for (time, batch, features)."""
        return np.asarray(self.uniform(shape) >= np.float32(p))

    def substitutes(self) -> dict[str, Function]:
        """For each function of the vocabulary that draws, one that uses these numbers."""
        return {
            "uniform": lambda shape, like: asarray(self.uniform(shape), like=like),
            "normal": lambda shape, like: asarray(self.normal(shape), like=like),
            "dropout": self._dropout,
            "scaled_dot_product_attention": self._attention,
            "gru": functools.partial(self._recurrent, ops.gru),
            "lstm": functools.partial(self._recurrent, ops.lstm),
        }

    def _dropout(self, x: Tensor, /, p: float = 0.5, training: bool = True) -> Tensor:
        if not training or p == 0:
            return x
        factors = self.kept(tuple(x.shape), p) * (1 / (1 - p) if p < 1 else 0.0)
        return ops.mul(x, asarray(factors, dtype=dtype_of(x), like=x))

    def _attention(
        self,
        query: Tensor,
        /,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        def attend(to: Tensor) -> Tensor:
            return ops.scaled_dot_product_attention(
                query, key, to, attn_mask, 0.0, is_causal, scale, enable_gqa
            )

        if dropout_p == 0:
            return attend(value)
        # Attention to an identity matrix gives the weights.
        *batch, length, _ = value.shape
        identity = ops.eye(length, dtype=dtype_of(value), like=value)
        weights = attend(ops.broadcast_to(identity, (*batch, length, length)))
        if enable_gqa:
            heads = np.arange(query.shape[-3]) // (query.shape[-3] // value.shape[-3])
            value = ops.index_select(value, -3, asarray(heads, like=value))
        return ops.matmul(self._dropout(weights, dropout_p), value)

    def _recurrent(
        self, op: Function, x: Tensor, /, hx: Any, weights: Sequence[Tensor], **options: Any
    ) -> Any:
        layers, p = options.get("num_layers", 1), options.get("dropout", 0.0)
        if layers == 1 or p == 0 or not options.get("training"):
            return op(x, hx, weights, **options)
        bidirectional = options.get("bidirectional", False)
        swap = options.get("batch_first") and len(x.shape) == 3
        x, finals = ops.transpose(x, 0, 1) if swap else x, []
        for layer in range(layers):
            own = weights[layer * len(weights) // layers : (layer + 1) * len(weights) // layers]
            x = self._dropout(x, p, training=layer > 0)
            x, final = op(x, _layer_state(hx, layer, layers), own, bidirectional=bidirectional)
            finals.append(trees.leaves(final))
        joined = trees.refill(final, map(ops.cat, zip(*finals, strict=True)))
        return ops.transpose(x, 0, 1) if swap else x, joined


def _layer_state(hx: Any, layer: int, layers: int) -> Any:
    return trees.map_leaves(lambda h: None if h is None else ops.chunk(h, layers)[layer], hx)


def cotangent(shape: Shape, position: int) -> Array:
    """Random, since the gradient of a plain sum is often zero."""
    return np.asarray(2 * stream(shape, 2, position) - 1)


given_draws: ContextVar[Draws | None] = ContextVar("given_draws", default=None)


@contextmanager
def giving(draws: Draws) -> Iterator[None]:
    """Makes every port that is called inside use `draws`."""
    token = given_draws.set(draws)
    try:
        yield
    finally:
        given_draws.reset(token)
