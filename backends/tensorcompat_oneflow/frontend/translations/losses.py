"""Losses."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value, same_as
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.reductions import pairwise_distance
from tensorcompat_oneflow.frontend.translations.table import TABLE

TABLE["l1_loss"], TABLE["mse_loss"] = same_as("l1_loss"), same_as("mse_loss")


@TABLE.register("cross_entropy")
def _cross_entropy(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    labels = target if target.is_float else g.cast(target, "int64")
    return g.cross_entropy(x, labels, weight, ignore_index, reduction, label_smoothing)


@TABLE.register("sparse_softmax_cross_entropy")
def _sparse_cross_entropy(g: Writer, logits: Operand, label: Operand) -> Value:
    picked = g.gather(g.log_softmax(logits, -1), -1, g.unsqueeze(g.cast(label, "int64"), -1))
    return -g.squeeze(picked, -1)


@TABLE.register("nll_loss")
def _nll_loss(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Value:
    return g.nll_loss(x, g.cast(target, "int64"), weight, ignore_index, reduction)


@TABLE.register("binary_cross_entropy_loss")
def _binary_cross_entropy(
    g: Writer, x: Operand, target: Operand, weight: Operand | None = None, reduction: str = "mean"
) -> Value:
    return g.binary_cross_entropy(x, target, weight, reduction)


@TABLE.register("binary_cross_entropy_with_logits_loss")
def _with_logits(
    g: Writer,
    x: Operand,
    target: Operand,
    weight: Operand | None = None,
    pos_weight: Operand | None = None,
    reduction: str = "mean",
) -> Value:
    return g.binary_cross_entropy_with_logits(x, target, weight, reduction, pos_weight)


@TABLE.register("kl_div_loss")
def _kl_div(
    g: Writer, x: Value, target: Value, log_target: bool = False, reduction: str = "mean"
) -> Value:
    if not log_target:
        # OneFlow leaves out each term whose target is not positive, whatever `x` is.
        empty = g.le(target, 0)
        x, target = g.masked_fill(x, empty, 0.0), g.masked_fill(target, empty, 0.0)
    return g.kl_div(x, target, reduction, log_target)


@TABLE.register("smooth_l1_loss")
def _smooth_l1(g: Writer, logits: Operand, label: Operand, beta: float, reduction: str) -> Value:
    return g.smooth_l1_loss(logits, label, reduction, beta)


@TABLE.register("margin_ranking_loss")
def _margin_ranking(
    g: Writer, x: Operand, other: Operand, target: Operand, margin: float, reduction: str
) -> Value:
    return g.reduced(g.clamp(margin - target * (x - other), 0.0), reduction)


@TABLE.register("triplet_margin_loss")
def _triplet_margin(
    g: Writer,
    anchor: Operand,
    positive: Operand,
    negative: Operand,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: str,
) -> Value:
    near, far = (pairwise_distance(g, anchor, x, p, eps) for x in (positive, negative))
    if swap:
        far = g.minimum(far, pairwise_distance(g, positive, negative, p, eps))
    return g.reduced(g.clamp(near - far + margin, 0.0), reduction)
