"""Dropout."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.facts import GivenDraws
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensors import asarray
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.random import draw, uniform
from tensorcompat.ops.result_types import like_input

__all__ = ["dropout"]


def probability(value: Any, name: str) -> float:
    checked = checks.number(value, name)
    if not 0 <= checked <= 1:
        raise ArgumentError(f"{name} must be from 0 to 1; got {checked}")
    return float(checked)


def dropout_reference(x: Array, p: float = 0.5, training: bool = True) -> Array:
    if not training or p == 0:
        return x
    kept = np.random.default_rng().random(x.shape) >= p
    return np.asarray(x * np.where(kept, 1 / (1 - p) if p < 1 else 0.0, 0.0))


def dropout_with_draws(
    draws: GivenDraws, x: Tensor, /, p: float = 0.5, training: bool = True
) -> Tensor:
    if not training or p == 0:
        return x
    factors = draws.kept(tuple(x.shape), p) * (1 / (1 - p) if p < 1 else 0.0)
    return ops.mul(x, asarray(factors, dtype=dtype_of(x), like=x))


@op(
    dropout_reference,
    result=like_input,
    aliases="first",
    is_random=lambda p, training, **_: p and training,
    with_draws=dropout_with_draws,
    without_dropout="identity",
)
def dropout(x: Tensor, /, p: float = 0.5, training: bool = True) -> Tensor:
    """Multiplies each element by 0 with probability `p`, and the others by `1 / (1 - p)`.

    The mask comes from the framework's own generator, so it differs between backends. A static
    nnabla graph draws a new one in each forward pass.

    >>> sorted(set(tc.dropout(tc.ones(1000), 0.75).tolist()))
    [0.0, 4.0]
    """
    checks.tensor(x)
    p = probability(p, "p")
    if not checks.flag(training, "training") or p == 0:
        return x
    checks.floats(input=x)
    return ops.mul(x, 0.0) if p == 1 else draw(_dropout, x, p=p)


@composite
def _dropout(x: Tensor, *, p: float) -> Tensor:
    """`p` lies strictly between 0 and 1."""
    kept = cast(ops.ge(uniform(x, tuple(x.shape)), p), dtype_of(x))
    return ops.mul(x, ops.mul(kept, 1 / (1 - p)))
