"""Connectionist temporal classification."""

from __future__ import annotations

from typing import Any

from tensorcompat.porting.frontend import Lengths
from tensorcompat_torch.frontend.aten.formulas import as_tensor
from tensorcompat_torch.frontend.aten.losses import REDUCTIONS, reduced
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


def _is_log_softmax(g: Writer, x: Operand) -> bool:
    """Over the last axis, before any exchange of axes."""
    node, axis = g.nodes[x.node], x.ndim - 1
    while node.op in ("permute", "transpose") and not node.kwargs:
        source, *dims = node.args
        if node.op == "permute":
            axis = x.axis(dims[0][axis])
        else:
            first, second = map(x.axis, dims)
            axis = {first: second, second: first}.get(axis, axis)
        node = g.nodes[source.node]
    return node.op == "log_softmax" and len(node.args) > 1 and x.axis(node.args[1]) == axis


def _column(g: Writer, lengths: Value | Lengths) -> Value:
    if not isinstance(lengths, Value):
        lengths = g.stack([as_tensor(g, length, "int64") for length in lengths])
    return g.reshape(lengths, (-1, 1))


@translates("ctc_loss")
def _ctc_loss(g: Writer, x: Operand, targets: Operand, *options: Any) -> Value:
    """PyTorch's gradient has an extra term `exp(x)`, which only a `log_softmax` cancels."""
    durations, lengths, blank, reduction, zero_infinity = options
    labels = g.cast(targets, "int64")
    if _is_log_softmax(g, x):
        return g.ctc_loss(
            x, labels, durations, lengths, blank, REDUCTIONS[reduction], zero_infinity
        )
    losses = g.reshape(g.ctc_loss(x, labels, durations, lengths, blank, "none"), (-1, 1))
    masses = g.transpose(g.reshape(g.variation(g.sum(g.exp(x), -1)), (x.shape[0], -1)), 0, 1)
    is_heard = g.lt(g.arange(x.shape[0]), _column(g, durations))
    losses = losses + g.sum(g.where(is_heard, masses, 0.0), 1, True)
    if zero_infinity:
        losses = g.masked_fill(losses, g.isinf(losses), 0.0)
    if REDUCTIONS[reduction] == "mean":
        losses = losses / g.clamp(_column(g, lengths), 1)
    return g.reshape(reduced(g, losses, reduction), g.result.shape)
