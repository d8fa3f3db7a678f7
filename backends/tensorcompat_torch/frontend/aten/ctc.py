"""Connectionist temporal classification, with a few nodes for each step in time."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import as_tensor, fixed
from tensorcompat_torch.frontend.aten.losses import REDUCTIONS, reduced
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

# Stands for the logarithm of 0, whose gradient would be NaN.
_IMPOSSIBLE = -1e30


def _lengths(g: Writer, lengths: Any) -> Any:
    """As a column."""
    if not isinstance(lengths, Operand):
        lengths = g.stack([as_tensor(g, length, "int64") for length in lengths])
    return g.reshape(as_tensor(g, lengths, "int64"), (-1, 1))


def _states(g: Writer, targets: Operand, lengths: Value, steps: int, blank: int) -> Any:
    """For each example, its labels with a blank on both sides of each."""
    # More labels than steps can never be emitted.
    places = g.arange(g.call("size.min", targets.shape[-1], steps))
    if targets.ndim == 1:
        starts = g.cumsum(lengths, 0) - lengths
    else:
        starts = g.unsqueeze(g.arange(targets.shape[0]), 1) * targets.shape[1]
    listed = g.pad(g.flatten(as_tensor(g, targets, "int64")), (1, 0), value=blank)
    labels = g.getitem(listed, g.where(g.lt(places, lengths), starts + places + 1, 0))
    pairs = g.pad(g.unsqueeze(labels, -1), (1, 0), value=blank)
    return g.pad(g.flatten(pairs, 1), (0, 1), value=blank)


def _histories(g: Writer, scores: Value, states: Value, steps: int, blank: int) -> Any:
    """The log probability of each state, before each step and after the last."""
    emitted = g.clamp(g.gather(scores, 2, g.broadcast_to(states, (steps, -1, -1))), _IMPOSSIBLE)
    # A blank can be skipped only between two different labels.
    cannot_skip = g.eq(states, g.getitem(g.pad(states, (2, 0), value=blank), (..., slice(-2))))
    barriers = g.pad(g.unsqueeze(cannot_skip * _IMPOSSIBLE, -1), (0, 2))
    nothing = g.zeros_like(states, dtype=g.result.dtype)
    found = [g.masked_fill(nothing, g.gt(g.arange(g.size(states, 1)), 0), _IMPOSSIBLE)]
    for emission in g.items(g.unbind(emitted), steps):
        origins = g.unfold(g.pad(found[-1], (2, 0), value=_IMPOSSIBLE), 1, 3, 1)
        found.append(g.logsumexp(origins + barriers, -1) + emission)
    return g.stack(found)


@translates("ctc_loss")
def _ctc_loss(g: Writer, x: Operand, targets: Operand, *options: Any) -> Any:
    durations, lengths = (_lengths(g, each) for each in options[:2])
    blank, reduction, zero_infinity = options[2:]
    steps = fixed(x.shape[0], "the number of steps of ctc_loss")
    scores = x if x.ndim == 3 else g.unsqueeze(x, 1)
    histories = _histories(g, scores, _states(g, targets, lengths, steps, blank), steps, blank)
    examples = g.unsqueeze(g.arange(g.size(scores, 1)), 1)
    ends = 2 * lengths - g.arange(2)
    exists = g.logical_and(g.ge(ends, 0), g.le(lengths, steps))
    last = g.getitem(histories, (durations, examples, g.where(exists, ends, 0)))
    losses = -g.logsumexp(g.where(exists, last, _IMPOSSIBLE), 1)
    # PyTorch's gradient has this term too, which cancels in the `log_softmax` that it expects.
    is_heard = g.lt(g.arange(steps), durations)
    masses = g.transpose(g.variation(g.sum(g.exp(scores), 2)), 0, 1)
    losses = losses + g.sum(g.where(is_heard, masses, 0.0), 1)
    losses = g.where(g.gt(losses, -_IMPOSSIBLE / 2), 0.0 if zero_infinity else math.inf, losses)
    if REDUCTIONS[reduction] == "mean":
        losses = losses / g.clamp(g.flatten(lengths), 1)
    return g.reshape(reduced(g, losses, reduction), g.result.shape)
