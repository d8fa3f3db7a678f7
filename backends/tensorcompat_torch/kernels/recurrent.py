"""Recurrent networks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from tensorcompat.extend import Function, Tensor, derivative_order
from tensorcompat_torch import tf32
from tensorcompat_torch.fused import needs_guard, twice_differentiable
from tensorcompat_torch.generators import in_own_stream
from tensorcompat_torch.kernels.tables import KERNELS


def _options(weights: Sequence[Tensor], layers: int, directions: int, p: float) -> tuple[Any, ...]:
    biased = len(weights) > 3 * layers * directions
    # cuDNN has a backward pass only in training mode.
    return biased, layers, p, p > 0 or torch.is_grad_enabled(), directions == 2, False


def _native_gru(x: Tensor, h: Tensor, *weights: Tensor, **params: Any) -> Any:
    return torch.gru(x, h, weights, *_options(weights, **params))


def _native_lstm(x: Tensor, h: Tensor, c: Tensor, *weights: Tensor, **params: Any) -> Any:
    return torch.lstm(x, (h, c), weights, *_options(weights, **params))


def _unrounded(native: Function, *operands: Tensor, **params: Any) -> Any:
    return tf32.unrounded(functools.partial(native, **params), *operands)


def _run(name: str, native: Function, operands: Sequence[Tensor], params: dict[str, Any]) -> Any:
    if derivative_order() > 1 or operands[0].numel() == 0:
        return NotImplemented
    # Quirk: on a GPU, float32 factors are rounded to TF32 by default.
    if tf32.would_round(operands[0]):
        # The backward pass runs the kernel again, which would draw another dropout.
        if params["p"] > 0:
            return NotImplemented
        native = functools.partial(_unrounded, native)
    if params["p"] > 0:
        native = functools.partial(in_own_stream, operands[0].device, native)
    if (outputs := native(*operands, **params)) is NotImplemented:
        return outputs
    # cuDNN's kernels have no second derivative, and their dropout cannot be drawn again.
    if outputs[0].is_cuda and needs_guard(outputs[0]) and params["p"] == 0:
        return twice_differentiable(name, native, outputs, operands, params)
    return outputs


@KERNELS.register("gru")
def _gru(*operands: Tensor, **params: Any) -> Any:
    return _run("gru", _native_gru, operands, params)


@KERNELS.register("lstm")
def _lstm(x: Tensor, h: Tensor, c: Tensor, *weights: Tensor, **params: Any) -> Any:
    projected = len(weights) // (params["layers"] * params["directions"]) % 2 == 1
    # torch knows of a projection only by the two widths being different.
    if projected and h.shape[-1] == c.shape[-1]:
        return NotImplemented
    return _run("lstm", _native_lstm, (x, h, c, *weights), params)
