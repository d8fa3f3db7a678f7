"""Connectionist temporal classification."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.sizes.symbolic import smaller
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.tensors import asarray
from tensorcompat.ops.bounds import refused_where, require_integers
from tensorcompat.ops.losses import Reduction, checked_reduction, numpy_reduced, reduced
from tensorcompat.ops.movement import part_of
from tensorcompat.ops.operands import cast, dtype_of, is_tensor

__all__ = ["ctc_loss"]

Lengths: TypeAlias = "Tensor | Sequence[int] | int"


def _log_likelihood(frames: Array, labels: Array, blank: int) -> float:
    """For the reference: the paths that end on a label, and those that end on a blank after it."""
    if not (frames[:, [blank, *labels]] < np.inf).all():
        return math.nan
    on_label, on_blank = np.full((2, len(labels) + 1), -np.inf)
    on_blank[0] = 0
    is_new = np.diff(labels, prepend=-1) != 0
    for frame in frames:
        arriving = np.logaddexp(on_blank[:-1], np.where(is_new, on_label[:-1], -np.inf))
        on_blank = np.logaddexp(on_blank, on_label) + frame[blank]
        on_label[1:] = np.logaddexp(on_label[1:], arriving) + frame[labels]
    return float(np.logaddexp(on_label[-1], on_blank[-1]))


def _ctc_reference(
    x: Array,
    targets: Array,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Any:
    batch = x if x.ndim == 3 else x[:, None]
    durations, lengths = (np.ravel(n).astype(int) for n in (input_lengths, target_lengths))
    rows = targets if targets.ndim == 2 else np.split(targets, np.cumsum(lengths))
    losses = np.zeros(len(lengths))
    for at, (duration, length) in enumerate(zip(durations, lengths, strict=True)):
        loss = -_log_likelihood(batch[:duration, at], rows[at][:length], blank)
        loss = 0 if zero_infinity and loss == math.inf else loss
        losses[at] = loss / max(length, 1) if reduction == "mean" else loss
    return numpy_reduced(losses.reshape(x.shape[1:-1]), reduction)


def _ctc_type(x: TensorType, reduction: Reduction, **_: Any) -> TensorType:
    return x.with_shape(x.shape[1:-1] if reduction == "none" else ())


@op(_ctc_reference, result=_ctc_type, aliases="none")
def ctc_loss(
    x: Tensor,
    /,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log probability that the frames `x` spell `targets`, in any alignment.

    `x` holds log probabilities, of shape (time, batch, classes) or (time, classes). `targets` has
    a padded row for each example, or all their labels in one row. The mean first divides each loss
    by its target's length. A target that cannot be spelt gets no gradient, and an infinite loss,
    or 0 with `zero_infinity`. The gradient is the true one even if `x` is not normalised.

    >>> tc.ctc_loss(tc.asarray([[-9.0, -1.0], [-2.0, -np.inf]]), tc.asarray([1]), 2, 1)
    array(3., dtype=float32)
    """
    checks.floats(input=x)
    if len(x.shape) not in (2, 3):
        raise ArgumentError(f"input must have 2 or 3 axes; got shape {tuple(x.shape)}")
    frames = x if len(x.shape) == 3 else ops.unsqueeze(x, 1)
    steps, batch, classes = frames.shape
    if not 0 <= (blank := checks.integer(blank, "blank")) < classes:
        raise ArgumentError(f"blank must be one of the {classes} classes; got {blank}")
    reduction = checked_reduction(reduction)
    zero_infinity = checks.flag(zero_infinity, "zero_infinity")
    targets = _integers_beside(x, targets, "targets")
    if len(targets.shape) not in (1, 2) or (len(targets.shape) == 2 and targets.shape[0] != batch):
        raise ArgumentError(
            f"targets must have one axis, or {batch} rows; got shape {tuple(targets.shape)}"
        )
    durations = _lengths(x, input_lengths, "input_lengths", batch, steps)
    lengths = _lengths(x, target_lengths, "target_lengths", batch, targets.shape[-1])
    if len(targets.shape) == 1:
        complaint = f"target_lengths must add up to the {targets.shape[0]} labels of targets"
        lengths = refused_where(ops.ne(ops.sum(lengths), targets.shape[0]), lengths, complaint)
    labels = _labels(targets, lengths, steps, classes, blank)
    checks.allocatable((steps + 1, batch, 2 * labels.shape[1] + 1), x)

    losses = _ctc_loss(frames, labels, durations, ops.clamp(lengths, max=steps + 1), blank=blank)
    if zero_infinity:
        losses = ops.masked_fill(losses, ops.eq(losses, math.inf), 0.0)
    if reduction == "mean":
        losses = ops.div(losses, ops.clamp(lengths, min=1))
    return reduced(ops.reshape(losses, tuple(x.shape[1:-1])), reduction)


def _integers_beside(x: Tensor, integers: Tensor, name: str) -> Tensor:
    """As in PyTorch, they may be on another device."""
    require_integers(integers, name)
    backend, own = backend_for(x).owner(x), backend_for(integers).owner(integers)
    if own is backend and backend_for(x).device_of(x) != backend_for(integers).device_of(integers):
        integers = asarray(integers, like=x)
    checks.tensors(**{"input": x, name: integers})
    return cast(integers, "int64")


def _lengths(x: Tensor, given: Lengths, name: str, batch: int, most: int) -> Tensor:
    """An int64 for each example, from 0 to `most`."""
    if is_tensor(given) and not checks.is_number(given):
        lengths = ops.flatten(_integers_beside(x, given, name))
    else:
        # -1 is as wrong as any other number out of range, and every backend can hold it.
        numbers = [n if 0 <= n <= most else -1 for n in checks.integers(given, name)]
        parts = [ops.full((1,), n, dtype="int64", like=x) for n in numbers]
        lengths = ops.cat(parts) if parts else ops.zeros(0, dtype="int64", like=x)
    if lengths.shape[0] != batch:
        raise ArgumentError(f"{name} must hold {batch} lengths; got {lengths.shape[0]}")
    is_stray = ops.logical_or(ops.lt(lengths, 0), ops.gt(lengths, most))
    return refused_where(is_stray, lengths, f"each of {name} must be from 0 to {most}")


def _labels(targets: Tensor, lengths: Tensor, steps: int, classes: int, blank: int) -> Tensor:
    """A row for each example, padded with blanks. One label more than `steps` is enough to fail."""
    places, ends = ops.arange(targets.shape[-1], like=targets), ops.unsqueeze(lengths, 1)
    if len(targets.shape) == 2:
        targets = ops.where(ops.lt(places, ends), targets, blank)
    is_stray = ops.logical_or(ops.lt(targets, 0), ops.ge(targets, classes))
    targets = refused_where(is_stray, targets, f"each label must be from 0 to {classes - 1}")
    width = smaller(targets.shape[-1], steps + 1)
    if len(targets.shape) == 2:
        return part_of(targets, 1, 0, width)
    places, starts = part_of(places, 0, 0, width), ops.sub(ops.cumsum(ends, 0), ends)
    is_label = ops.lt(places, ends)
    labels = ops.getitem(targets, ops.where(is_label, ops.add(starts, places), 0))
    return ops.where(is_label, labels, blank)


@composite
def _ctc_loss(
    x: Tensor, labels: Tensor, durations: Tensor, lengths: Tensor, *, blank: int
) -> Tensor:
    """Each example's loss. `labels` has a row for each, padded with blanks, and all are checked.

    A path moves through the states, which are the labels with a blank on both sides of each.
    """
    steps, batch, _ = x.shape
    count = 2 * labels.shape[1] + 1
    pairs = ops.stack([ops.full_like(labels, blank), labels], -1)
    states = ops.pad(ops.flatten(pairs, 1), (0, 1), value=blank)
    places = ops.arange(count, like=x)
    last = ops.unsqueeze(ops.mul(lengths, 2), 1)

    def only(allowed: Tensor) -> Tensor:
        return ops.log(cast(allowed, dtype_of(x)))

    emitted = ops.gather(x, 2, ops.broadcast_to(states, (steps, batch, count)))
    is_heard = ops.lt(ops.unsqueeze(ops.arange(steps + 1, like=x), 1), durations)
    # From an example's end on, for at least one step, its paths gather in its last state.
    ended = only(ops.eq(places, last))
    emitted = ops.where(ops.unsqueeze(is_heard, 2), ops.pad(emitted, (0, 0, 0, 0, 0, 1)), ended)
    # A blank can be skipped only between two different labels.
    skips = only(ops.ne(states, part_of(ops.pad(states, (2, 0), value=blank), 1, 0, count)))

    logs = ops.broadcast_to(only(ops.eq(places, 0)), (batch, count))
    for emission in ops.unbind(emitted):
        padded = ops.pad(logs, (2, 0), value=-math.inf)
        skipping = ops.add(part_of(padded, 1, 0, count), skips)
        logs = ops.add(
            _log_total(ops.stack([logs, part_of(padded, 1, 1, count), skipping])), emission
        )
    losses = ops.neg(ops.flatten(ops.gather(logs, 1, last)))
    losses = ops.masked_fill(losses, ops.eq(losses, math.inf), math.inf)
    return ops.where(ops.all(ops.lt(emitted, math.inf), (0, 2)), losses, math.nan)


def _log_total(logs: Tensor) -> Tensor:
    """`logsumexp` over the first axis, with a gradient of 0 and not NaN where all are -inf."""
    peak = ops.amax(ops.stop_gradient(logs), 0)
    total = ops.sum(ops.exp(ops.sub(logs, ops.where(ops.eq(peak, -math.inf), 0.0, peak))), 0)
    # The total is either 0 or at least 1.
    return ops.add(ops.log(ops.clamp(total, min=0.5)), peak)
