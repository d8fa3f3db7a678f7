"""Keeps float32 at its own precision on a GPU.

Unless told otherwise, cuDNN rounds the factors of convolutions and recurrent layers to TF32, which
has 10 bits of mantissa. Here they follow the setting for matrix products, which is off by default.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat_torch.autodiff import TorchAutodiff

_cudnn, _matmul = torch.backends.cudnn, torch.backends.cuda.matmul
_LAYERS: tuple[Any, ...]
_ON: str | bool
_OFF: str | bool
# 2.9 brought settings for each kind of layer. Once they are used, reading the old ones raises.
if hasattr(_cudnn, "conv"):
    _LAYERS, _SETTING, _ON, _OFF = (_cudnn.conv, _cudnn.rnn), "fp32_precision", "tf32", "ieee"
else:
    _LAYERS, _SETTING, _ON, _OFF = (_cudnn,), "allow_tf32", True, False

_lock = threading.Lock()
# For each call that is under way, in any thread: the settings from before the first of them.
_saved: list[list[Any]] = []


def _is_unasked() -> bool:
    with _lock:
        settings = _saved[0] if _saved else [getattr(layer, _SETTING) for layer in _LAYERS]
    return _ON in settings and getattr(_matmul, _SETTING) != _ON


# As `torch.compiler.assume_constant_result` does, which would import the compiler.
_is_unasked._dynamo_marked_constant = True  # type: ignore[attr-defined]


def would_round(x: Tensor) -> bool:
    is_exposed = x.is_cuda and x.dtype is torch.float32 and not torch.is_autocast_enabled("cuda")
    return bool(is_exposed and _is_unasked())


def unrounded(function: Function, *operands: Tensor | None) -> Any:
    """The results of `function` as a tuple, or NotImplemented where a setting would not last."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if is_traced or torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return NotImplemented
    return _Unrounded.apply(function, *operands)


@contextmanager
def _without_tf32() -> Iterator[None]:
    with _lock:
        _saved.append(_saved[0] if _saved else [getattr(layer, _SETTING) for layer in _LAYERS])
        for layer in _LAYERS:
            setattr(layer, _SETTING, _OFF)
    try:
        yield
    finally:
        with _lock:
            before = _saved.pop()
            for layer, setting in () if _saved else zip(_LAYERS, before, strict=True):
                setattr(layer, _SETTING, setting)


class _Unrounded(torch.autograd.Function):  # type: ignore[misc]
    """A backward pass reads the setting anew, so each order of derivative is such a call too."""

    @staticmethod
    def forward(context: Any, function: Function, *operands: Tensor) -> Any:
        context.function = function
        context.save_for_backward(*operands)
        with _without_tf32():
            results = trees.leaves(function(*operands))
        return tuple(None if x is None else x.detach() for x in results)

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> Any:
        needed = context.needs_input_grad[1:]
        gradients = functools.partial(_gradients, context.function, needed)
        return None, *_Unrounded.apply(gradients, *context.saved_tensors, *cotangents)


def _gradients(function: Function, needed: Sequence[bool], *tensors: Tensor) -> list[Tensor | None]:
    """`tensors` are the operands of `function`, and then the cotangents of its results."""
    operands, cotangents = tensors[: len(needed)], tensors[len(needed) :]
    present = [at for at, x in enumerate(cotangents) if x is not None]

    def of_needed(chosen: Sequence[Tensor]) -> Sequence[Tensor]:
        remaining = iter(chosen)
        pairs = zip(operands, needed, strict=True)
        results = trees.leaves(function(*(next(remaining) if need else x for x, need in pairs)))
        return [results[at] for at in present]

    primals = [x for x, need in zip(operands, needed, strict=True) if need]
    pullback = TorchAutodiff().vjp(of_needed, primals, once=True)[1]
    found = iter(pullback([cotangents[at] for at in present]))
    return [next(found) if need else None for need in needed]
