"""Losses."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code, method
from tensorcompat_torch.emitter.entries import Entry, each, in_module, passed_to


def _nll_loss(op: str, x: Code, target: Code, **options: Any) -> Code:
    # With four axes, the backward pass raises unless the input is contiguous.
    return in_module("F")(op, x=method(x, "contiguous"), target=method(target, "long"), **options)


def _kl_div(op: str, **arguments: Any) -> Code:
    # torch warns about a mean.
    is_plain = arguments["log_target"] and arguments["reduction"] != "mean"
    return passed_to("F.kl_div" if is_plain else "stable_kl_div")(op, **arguments)


ENTRIES: dict[str, Entry] = {
    **each(
        in_module("F"),
        "binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss mse_loss smooth_l1_loss",
    ),
    "binary_cross_entropy": passed_to("stable_binary_cross_entropy"),
    "ctc_loss": passed_to("stable_ctc_loss"),
    "kl_div": _kl_div,
    "nll_loss": _nll_loss,
}


HELPERS = {
    "reduced_loss": """
def reduced_loss(losses, reduction):
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()
""",
    "stable_binary_cross_entropy": '''
def stable_binary_cross_entropy(x, target, weight=None, reduction="mean"):
    """torch's would give the weight no gradient, and the target an infinite one at 0 and 1."""
    weight = None if weight is None else weight.to(x.dtype)
    if not (target.requires_grad or (weight is not None and weight.requires_grad)):
        return F.binary_cross_entropy(x, target, weight, reduction=reduction)
    if target.shape != x.shape or not ((target >= 0) & (target <= 1)).all():
        raise ValueError("the target must hold a probability for each element of the input")
    if_true = F.binary_cross_entropy(x, torch.ones_like(x), reduction="none")
    if_false = F.binary_cross_entropy(x, torch.zeros_like(x), reduction="none")
    losses = target * if_true + (1 - target) * if_false
    return reduced_loss(losses if weight is None else losses * weight, reduction)
''',
    "stable_kl_div": '''
def stable_kl_div(x, target, reduction="mean", log_target=False):
    """F.kl_div, which would give a target of 0 a gradient of NaN."""
    if log_target:
        losses = target.exp() * (target - x)
    else:
        losses = target * target.where(target != 0, 1).log() - target * x
    loss = reduced_loss(losses, reduction)
    return loss / len(x) if reduction == "batchmean" and x.dim() else loss
''',
    "stable_ctc_loss": '''
def stable_ctc_loss(
    x, targets, input_lengths, target_lengths, blank=0, reduction="mean", zero_infinity=False
):
    """F.ctc_loss, whose gradient has an extra term exp(x), and is NaN where x is -inf."""
    given = targets, input_lengths, target_lengths
    targets, durations, lengths = (torch.as_tensor(n, device=x.device).long() for n in given)
    durations, lengths = durations.flatten(), lengths.flatten()
    places = torch.arange(targets.shape[-1], device=x.device)
    labels = targets if targets.dim() == 1 else targets[places < lengths[:, None]]
    if ((labels < 0) | (labels >= x.shape[-1]) | (labels == blank)).any():
        raise ValueError(f"each label must be one of the {x.shape[-1]} classes, and not the blank")
    frames = (x if x.dim() == 3 else x[:, None]).double()
    frames = frames.where(frames.isfinite(), frames.detach())
    # Lowering a frame changes all paths alike, so each is lowered until the extra term vanishes.
    shifts = frames.detach().nan_to_num(0, 0, 0).amax(2) + 110
    lowered = frames - shifts[..., None]
    losses = F.ctc_loss(lowered, targets, durations, lengths, blank, "none", zero_infinity=True)
    is_impossible = (losses == 0) & (durations + lengths > 0)
    is_heard = torch.arange(len(x), device=x.device)[:, None] < durations
    losses = losses - (shifts * is_heard).sum(0)
    losses = losses.masked_fill(is_impossible, 0 if zero_infinity else torch.inf)
    losses = losses / lengths.clamp(min=1) if reduction == "mean" else losses
    return reduced_loss(losses.view(x.shape[1:-1]), reduction).to(x.dtype)
''',
}
