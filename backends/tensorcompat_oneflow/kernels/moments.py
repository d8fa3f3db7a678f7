"""Hands a batch's mean and variance from the running statistics to the batch norm that follows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tensorcompat.extend import Tensor

Moments = tuple[Tensor, Tensor]

_latest: ContextVar[list[tuple[Tensor, Moments]] | None] = ContextVar("moments", default=None)


@contextmanager
def sharing_moments() -> Iterator[None]:
    """For one call of a model. After it, the caller may write to any tensor."""
    token = _latest.set([])
    try:
        yield
    finally:
        _latest.reset(token)


def offer(x: Tensor, moments: Moments) -> None:
    if (latest := _latest.get()) is not None:
        latest[:] = [(x, moments)]


def take(x: Tensor) -> Moments | None:
    """Those offered last, if they are of `x`. They serve once."""
    if not (latest := _latest.get()):
        return None
    source, moments = latest.pop()
    return moments if source is x else None
