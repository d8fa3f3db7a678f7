"""Loss functions."""

from __future__ import annotations

from tensorcompat.porting.frontend import Length
from tensorcompat_torch.frontend.aten.activations import softplus
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

REDUCTIONS = ("none", "mean", "sum")


def reduced(g: Writer, losses: Value, reduction: int) -> Value:
    return g.reduced(losses, REDUCTIONS[reduction])


@translates("mse_loss")
def _mse_loss(g: Writer, x: Operand, target: Operand, reduction: int) -> Value:
    return g.mse_loss(x, target, REDUCTIONS[reduction])


@translates("l1_loss")
def _l1_loss(g: Writer, x: Operand, target: Operand, reduction: int) -> Value:
    return g.l1_loss(x, target, REDUCTIONS[reduction])


@translates("huber_loss")
def _huber_loss(g: Writer, x: Operand, target: Operand, reduction: int, delta: float) -> Value:
    return g.huber_loss(x, target, REDUCTIONS[reduction], delta)


@translates("smooth_l1_loss")
def _smooth_l1_loss(g: Writer, x: Operand, target: Operand, reduction: int, beta: float) -> Value:
    return g.smooth_l1_loss(x, target, REDUCTIONS[reduction], beta)


@translates("soft_margin_loss")
def _soft_margin_loss(g: Writer, x: Operand, target: Operand, reduction: int) -> Value:
    return reduced(g, softplus(g, -(x * target)), reduction)


@translates("kl_div")
def _kl_div(g: Writer, x: Operand, target: Operand, reduction: int, *, log_target: bool) -> Value:
    return g.kl_div(x, target, REDUCTIONS[reduction], log_target)


@translates("binary_cross_entropy")
def _binary_cross_entropy(
    g: Writer, x: Operand, target: Operand, weight: Operand | None, reduction: int
) -> Value:
    return g.binary_cross_entropy(x, target, weight, REDUCTIONS[reduction])


@translates("binary_cross_entropy_with_logits")
def _with_logits(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None,
    pos_weight: Operand | None,
    reduction: int,
) -> Value:
    logits, truth = g.cast(x), g.cast(target)
    how = REDUCTIONS[reduction]
    return g.binary_cross_entropy_with_logits(logits, truth, weight, how, pos_weight)


@translates("cross_entropy_loss")
def _cross_entropy(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None,
    reduction: int,
    ignore_index: Length,
    smoothing: float,
) -> Value:
    return g.cross_entropy(x, target, weight, ignore_index, REDUCTIONS[reduction], smoothing)


@translates("nll_loss", "nll_loss_nd", "nll_loss2d")
def _nll_loss(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None,
    reduction: int,
    ignore_index: Length,
) -> Value:
    return g.nll_loss(x, target, weight, ignore_index, REDUCTIONS[reduction])


def _positive(g: Writer, x: Value) -> Value:
    """torch adds up only the terms that exceed 0, which leaves out a NaN."""
    return g.where(g.gt(x, 0), x, 0.0)


@translates("multi_margin_loss")
def _multi_margin_loss(
    g: Writer,
    x: Operand,
    target: Operand,
    power: int,
    margin: float,
    weight: Operand | None,
    reduction: int,
) -> Value:
    classes = x.shape[-1] if x.ndim else 1
    scores, labels = g.reshape(x, (-1, classes)), g.reshape(target, (-1, 1))
    excess = _positive(g, margin - g.gather(scores, 1, labels) + scores)
    excess = g.masked_fill(g.pow(excess, power), g.eq(g.arange(classes), labels), 0.0)
    excess = excess if weight is None else excess * g.getitem(weight, labels)
    return g.reshape(reduced(g, g.mean(excess, 1), reduction), g.result.shape)


@translates("multilabel_margin_loss")
def _multilabel_margin_loss(g: Writer, x: Operand, target: Operand, reduction: int) -> Value:
    classes = x.shape[-1] if x.ndim else 1
    scores, labels = g.reshape(x, (-1, classes)), g.reshape(target, (-1, classes))
    # A row of labels ends at its first negative one.
    listed = g.eq(g.cumsum(g.lt(labels, 0), 1), 0)
    uses = g.scatter_add(g.zeros_like(scores), 1, labels * listed, g.astype(listed, x.dtype))
    excess = _positive(g, 1 - g.unsqueeze(scores, 2) + g.unsqueeze(scores, 1))
    pairs = g.unsqueeze(uses, 2) * g.unsqueeze(g.eq(uses, 0), 1)
    losses = g.sum(g.where(g.gt(pairs, 0), excess, 0.0) * pairs, (1, 2)) / classes
    return g.reshape(reduced(g, losses, reduction), g.result.shape)
