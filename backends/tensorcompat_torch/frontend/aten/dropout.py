"""Dropout and the basic draws. `frontend.randomness` writes the other random ops in these."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Length, Lengths
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

# What SELU gives for minus infinity, negated.
_SATURATION = 1.7580993408473766


@translates("rand")
def _rand(g: Writer, shape: Lengths, **_: object) -> Value:
    return _widened(g, g.uniform(tuple(shape)))


@translates("randn")
def _randn(g: Writer, shape: Lengths, **_: object) -> Value:
    return _widened(g, g.normal(tuple(shape)))


@translates("randint")
def _randint(g: Writer, *arguments: Any, **_: object) -> Value:
    *bounds, shape = arguments
    low, high = [0, *bounds][-2:]
    return g.randint(low, high, tuple(shape), dtype=g.result.dtype)


@translates("randperm")
def _randperm(g: Writer, n: Length, **_: object) -> Value:
    return g.randperm(n, dtype=g.result.dtype)


@translates("multinomial")
def _multinomial(g: Writer, x: Operand, count: Length, replacement: bool, **_: object) -> Value:
    return g.multinomial(x, count, replacement)


def _widened(g: Writer, draws: Value) -> Value:
    return draws if g.result.dtype == "float32" else g.astype(draws, g.result.dtype)


@translates("dropout")
def _dropout(g: Writer, x: Operand, p: float, training: bool) -> Value:
    return g.dropout(x, p) if training and p else x


@translates("feature_dropout")
def _feature_dropout(g: Writer, x: Operand, p: float, training: bool) -> Value:
    return x * g.dropout(g.ones(_channels(x), dtype=x.dtype), p) if training and p else x


@translates("alpha_dropout")
def _alpha_dropout(g: Writer, x: Operand, p: float, training: bool) -> Value:
    return _self_normalizing(g, x, x.shape, p) if training and p else x


@translates("feature_alpha_dropout")
def _feature_alpha_dropout(g: Writer, x: Operand, p: float, training: bool) -> Value:
    return _self_normalizing(g, x, _channels(x), p) if training and p else x


def _channels(x: Operand) -> Lengths:
    return (*x.shape[:2], *[1] * (x.ndim - 2))


def _self_normalizing(g: Writer, x: Operand, shape: Lengths, p: float) -> Value:
    if p == 1:
        return x * 0.0
    scale: float = ((_SATURATION**2 * p + 1) * (1 - p)) ** -0.5
    return (g.where(g.ge(g.uniform(shape), p), x, -_SATURATION) + _SATURATION * p) * scale
