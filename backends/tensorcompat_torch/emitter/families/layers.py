"""Norms, dropout, attention and recurrent networks."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code, call, dotted
from tensorcompat_torch.emitter.entries import Entry, each, in_module, passed_to


def _batch_norm(
    op: str, x: Code, mean: Any, var: Any, weight: Any, bias: Any, training: Any, eps: Any
) -> Code:
    statistics = (None, None) if training else (mean, var)
    return call("F.batch_norm", x, *statistics, weight, bias, training=training, eps=eps)


def _instance_norm(op: str, **arguments: Any) -> Code:
    if arguments["use_input_stats"]:  # torch would write to the statistics.
        arguments |= {"running_mean": None, "running_var": None}
    return in_module("F")(op, **arguments)


def _recurrent(op: str, **arguments: Any) -> Code:
    return passed_to("recurrent", dotted(f"torch.{op}"))(op, **arguments)


ENTRIES: dict[str, Entry] = {
    **each(in_module("F"), "group_norm layer_norm linear rms_norm"),
    **each(_recurrent, "gru lstm"),
    "batch_norm": _batch_norm,
    "dropout": lambda _, x, p, training: call("F.dropout", x, p=p, training=training),
    "instance_norm": _instance_norm,
    "running_statistics": passed_to("running_statistics"),
    "scaled_dot_product_attention": passed_to("stable_attention"),
}


HELPERS = {
    "stable_attention": '''
def stable_attention(query, key, value, attn_mask=None, scale=None, **options):
    """torch's attention. Its fused CPU kernel loses NaNs, and gradients under large scores."""
    if 0 in (key.numel(), value.numel()) and not options.get("enable_gqa"):
        return (query @ key.mT).softmax(-1) @ value  # torch would not broadcast the batch.
    arguments = {"attn_mask": attn_mask, "scale": scale, **options}
    if query.is_cpu and query.numel() and key.numel() and not torch.compiler.is_compiling():
        with torch.no_grad():
            factor = query.shape[-1] ** -0.5 if scale is None else scale
            top = query.norm(dim=-1).max() * key.norm(dim=-1).max() * factor
            if attn_mask is not None and attn_mask.is_floating_point():
                top = top + attn_mask.amax(-1).nan_to_num(torch.inf, neginf=0).abs().max()
        if factor <= 0 or not top < 1000:
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
                return F.scaled_dot_product_attention(query, key, value, **arguments)
    return F.scaled_dot_product_attention(query, key, value, **arguments)
''',
    "running_statistics": '''
@torch.no_grad()
def running_statistics(x, mean, variance, momentum, unbiased=True):
    """Moves batch norm's statistics towards those of this batch."""
    found = torch.var_mean(x.to(mean.dtype), [0, *range(2, x.dim())], correction=int(unbiased))
    mean = mean.lerp(found[1].view_as(mean), momentum)
    return mean, variance.lerp(found[0].view_as(variance), momentum)
''',
    "recurrent": '''
def recurrent(kernel, x, state, weights, num_layers=1, dropout=0.0, training=False,
              bidirectional=False, batch_first=False):
    """torch.gru or torch.lstm, with weights in the order of their layers' parameters."""
    stacks, is_lstm = num_layers * (1 + bidirectional), kernel is torch.lstm
    is_single, axis = x.dim() == 2, 0 if batch_first else 1
    x = x.unsqueeze(axis) if is_single else x
    if state is not None and is_single:
        state = [part[:, None] for part in state] if is_lstm else state[:, None]
    if state is None:
        size = stacks, x.shape[axis]
        hidden = x.new_zeros(*size, weights[1].shape[1])
        state = (hidden, x.new_zeros(*size, weights[1].shape[0] // 4)) if is_lstm else hidden
    if any(part.shape[1] != x.shape[axis] for part in (state if is_lstm else [state])):
        raise ValueError("the state must have the input's batch size")
    has_bias = len(weights) >= 4 * stacks
    if len(weights) // stacks % 2 and state[0].shape[-1] == state[1].shape[-1]:
        raise ValueError("torch has no LSTM whose projection is as wide as its cell")
    # cuDNN has a backward pass only if it is told that it trains.
    dropout, training = dropout * training, training or torch.is_grad_enabled()
    options = num_layers, dropout, training, bidirectional, batch_first
    y, *state = kernel(x, state, weights, has_bias, *options)
    if is_single:
        y, state = y.squeeze(axis), [part[:, 0] for part in state]
    return y, tuple(state) if is_lstm else state[0]
''',
}
