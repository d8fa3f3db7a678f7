"""Each channel's mean and variance, which batch norm and its running statistics both need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import nnabla as nn

from tensorcompat.extend import Tensor
from tensorcompat_nnabla.kernels.channels import Channels


class Moments(NamedTuple):
    mean: Tensor
    centred: Tensor
    variance: Tensor


# By the Variable, its arrangement, and whether the running statistics asked.
_known: ContextVar[dict[tuple[Tensor, Channels, bool], Moments] | None] = ContextVar(
    "moments", default=None
)


@contextmanager
def sharing_moments() -> Iterator[None]:
    """While one static graph is built, a batch norm and its statistics find the moments once."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def moments_of(x: Tensor, channels: Channels, *, for_statistics: bool = False) -> Moments:
    """Two normalisations never share, as the backward pass of one may clear what both read."""
    known = _known.get()
    if known is None or nn.get_auto_forward():
        return _computed(x, channels)
    if (found := known.pop((x, channels, not for_statistics), None)) is not None:
        return found
    found = _computed(x, channels)
    if not found.mean.recompute:
        known[x, channels, for_statistics] = found
    return found


def _computed(x: Tensor, channels: Channels) -> Moments:
    x = channels.arrange(x)
    mean = channels.mean(x)
    centred = channels.affine(x, centre=mean)
    return Moments(mean, centred, channels.mean_square(centred))
