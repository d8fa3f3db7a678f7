"""Each channel's mean and variance, which batch norm and its running statistics both need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tensorcompat.extend import Shape, Tensor
from tensorcompat_nnabla import functions as F, settings
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.movement import broadcast, reshape
from tensorcompat_nnabla.kernels.reductions import RUNNING_SUM_LIMIT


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
    if known is None or settings.is_eager():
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
    if not (x.need_grad and channels.blocks == 1 and 1 < x.shape[2] <= RUNNING_SUM_LIMIT):
        centred = channels.affine(x, centre=mean)
        return Moments(mean, centred, channels.mean_square(centred))
    # Images in training. Adding copied lines has a faster gradient than a convolution.
    centred = F.add2(x, _filled_planes(F.mul_scalar(mean, -1), x.shape))
    # The backward pass keeps `centred` anyway, so a static graph loses nothing by sharing it.
    shares = not (settings.is_eager() or centred.recompute)
    return Moments(mean, centred, channels.mean_square(centred, shares=shares))


def _filled_planes(values: Tensor, shape: Shape) -> Tensor:
    """Images of `shape`, in which each channel has its one value throughout."""
    batch, count, height, width = shape
    column = reshape(broadcast(values, (batch, count)), (batch * count, 1))
    lines = F.affine(column, F.constant(1, (1, width)))
    planes = reshape(F.arange(0, batch * count), (batch, count, 1))
    return F.embed(F.broadcast(planes, (batch, count, height)), lines)
