"""Built models as torch modules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from tensorcompat.extend import Function, Indexable, Statistics, Tensor

_WEIGHT_HOOKS = (BasePruningMethod, SpectralNorm, WeightNorm)


def _has_global_pre_hooks() -> bool:
    """`recompute` adds one while it replays, and a replay must take the path of the first run."""
    hooks = list(modules._global_forward_pre_hooks.values())
    return not all(isinstance(getattr(hook, "__self__", None), Statistics) for hook in hooks)


class _Host(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, runner: Any) -> None:
        super().__init__()
        self._runner = runner

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._runner.run(self, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if "_runner" in vars(self) and self._runner.has(name):
                return self._runner.get(self, name)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        is_member = isinstance(value, (torch.nn.Module, torch.nn.Parameter, torch.nn.Buffer))
        if is_member or "_runner" not in vars(self) or not self._runner.set(self, name, value):
            super().__setattr__(name, value)

    def _has_hooks(self) -> bool:
        return bool(self._forward_pre_hooks) or self._has_more_than_pre_hooks()

    def _has_more_than_pre_hooks(self) -> bool:
        return bool(
            self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or "forward" in self.__dict__
            or (modules._global_forward_pre_hooks and _has_global_pre_hooks())
            or modules._global_forward_hooks
            or modules._global_backward_pre_hooks
            or modules._global_backward_hooks
        )

    def _ran_weight_hooks(self) -> bool:
        """Runs the hooks, if all that they do is to compute weights. That needs no inputs."""
        hooks = list(self._forward_pre_hooks.values())
        if self._has_more_than_pre_hooks() or not all(isinstance(h, _WEIGHT_HOOKS) for h in hooks):
            return False
        for hook in hooks:
            hook(self, ())
        return True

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
    bases = (Indexable, _Host) if hasattr(kind, "__getitem__") else (_Host,)
    return type(kind.__name__, bases, {"forward": forward})


def _blank(kind: type) -> Any:
    return object.__new__(_class_for(kind))


def Host(runner: Any) -> Any:
    return _class_for(runner.kind)(runner)


def parameter(tensor: Tensor, trained: bool) -> Tensor:
    return torch.nn.Parameter(tensor, requires_grad=trained)


def overwrite(old: Tensor, new: Tensor) -> Tensor:
    old.detach().copy_(new)
    return old


class Arithmetic:
    """In place, as torch's own optimisers compute."""

    mul = torch.Tensor.mul_
    div = torch.Tensor.div_
    add = torch.Tensor.add_
    lerp = torch.Tensor.lerp_
    addcmul = torch.Tensor.addcmul_
    addcdiv = torch.Tensor.addcdiv_

    @staticmethod
    def squared_norms(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return [x.square().sum() for x in tensors]

    @staticmethod
    def scaled(tensors: Sequence[Tensor], factor: Tensor) -> Sequence[Tensor]:
        return [x.mul(factor).to(x.dtype) for x in tensors]

    @staticmethod
    def adamw(tensors: Sequence[Tensor], step: int, **options: float) -> bool:
        weight = tensors[0]
        if not (weight.is_cpu and weight.dtype in (torch.float32, torch.float64)):
            return False
        # The kernel reads all four in the order of their memory.
        if not all(map(_is_packed, tensors)):
            return False
        count = torch.full((), step, dtype=torch.float32, device="cpu")
        lists = [[x] for x in tensors]
        torch._fused_adamw_(*lists, [], [count], amsgrad=False, maximize=False, **options)
        torch.autograd.graph.increment_version(weight)  # A graph that saved it must notice.
        return True


def _is_packed(x: Tensor) -> bool:
    is_plain = type(x) is torch.Tensor and x.layout is torch.strided and not x.is_neg()
    return is_plain and x.is_cpu and bool(x.is_contiguous())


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
