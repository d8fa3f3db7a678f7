"""Functions that fuse several ops for a GPU."""

from __future__ import annotations

from collections.abc import Sequence

import oneflow as flow

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting.frontend import Draws, UntranslatableError, Value
from tensorcompat_oneflow.frontend.randomness import DRAWN
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE

TABLE["fused_matmul_bias"] = lambda g, x, weight, bias: g.linear(x, weight, bias)


@TABLE.register("fused_mlp", "fused_matmul_bias_add_relu_dropout")
def _mlp(
    g: Writer,
    x: Value,
    weights: Sequence[Operand],
    biases: Sequence[Operand],
    skip_final_activation: bool,
    dropout_rate_list: Sequence[float] = (),
    generator: object = None,
) -> Value:
    if x.ndim > 2:
        raise UntranslatableError("it adds its biases along the second axis, and not the last")
    for at, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        x = g.linear(x, weight, bias)
        x = x if skip_final_activation and at == len(weights) - 1 else g.relu(x)
        x = g.dropout(x, dropout_rate_list[at]) if any(dropout_rate_list[at : at + 1]) else x
    return x


@DRAWN.register("fused_matmul_bias_add_relu_dropout")
def _mlp_with_draws(
    draws: Draws,
    native: Function,
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    skip_final_activation: bool,
    dropout_rate_list: Sequence[float],
    generator: object = None,
) -> Tensor:
    """Runs a layer at a time, with dropout after each."""
    for at, (weight, bias, p) in enumerate(zip(weights, biases, dropout_rate_list, strict=True)):
        x = native(x, [weight], [bias], skip_final_activation and at == len(weights) - 1, [0.0])
        x = DRAWN["dropout"](draws, flow._C.dropout, x, p)
    return x


@TABLE.register("combined_margin_loss")
def _combined_margin(
    g: Writer, x: Operand, label: Operand, m1: float, m2: float, m3: float
) -> Value:
    """ArcFace's logits, from cosines. A label that is out of range picks none."""
    is_target = g.eq(g.unsqueeze(label, 1), g.arange(x.shape[1]))
    angle = g.acos(g.where(is_target, x, 0.0))
    return g.where(is_target, g.cos(angle * m1 + m2) - m3, x)
