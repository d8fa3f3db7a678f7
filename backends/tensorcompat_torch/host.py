"""Built models as torch modules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from tensorcompat.extend import Function, Tensor


class _Host(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, runner: Any) -> None:
        super().__init__()
        self._runner = runner

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._runner.run(self, args, kwargs)

    def _has_hooks(self) -> bool:
        forward = self._forward_pre_hooks or self._forward_hooks
        return bool(forward or self._backward_pre_hooks or self._backward_hooks)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self._runner.kind,), self.__getstate__()


@functools.cache
def _class_for(kind: type) -> Any:
    """Each kind of Module gets a `forward` of its own.

    torch.compile allows only a few graphs for each code object, and torch.export reads the
    signature to place `dynamic_shapes`.
    """
    forward: Any = FunctionType(_Host.forward.__code__.replace(), globals())
    if inspect.isfunction(described := getattr(kind, "forward", None)):
        forward.__signature__ = inspect.signature(described)
    return type(kind.__name__, (_Host,), {"forward": forward})


def _blank(kind: type) -> Any:
    return object.__new__(_class_for(kind))


def Host(runner: Any) -> Any:
    return _class_for(runner.kind)(runner)


def parameter(tensor: Tensor, trained: bool) -> Tensor:
    return torch.nn.Parameter(tensor, requires_grad=trained)


def overwrite(old: Tensor, new: Tensor) -> Tensor:
    old.detach().copy_(new)
    return old


# torch.export notices a new buffer only if it is assigned as an attribute.
set_buffer = setattr


def moments(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """Several times faster than `var`, but it can be neither traced nor batched."""
    if torch.compiler.is_compiling() or not (x.is_cpu or x.is_cuda):
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(x):
        return None
    mean, variance = torch.batch_norm_update_stats(x.detach(), None, None, 0.0)
    return mean, variance


def can_keep(tensor: Tensor) -> bool:
    """No backward pass could use a tensor that was made under inference mode."""
    return not tensor.is_inference()


def add_hook(tensor: Tensor, hook: Function) -> Callable[[], None]:
    remove: Callable[[], None] = tensor.register_hook(hook).remove
    return remove
