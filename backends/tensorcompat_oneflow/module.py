"""Built models as OneFlow modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oneflow as flow
from oneflow.nn.utils.weight_norm import WeightNorm

from tensorcompat.extend import Function, Indexable, Tensor
from tensorcompat_oneflow.kernels.moments import offer, sharing_moments
from tensorcompat_oneflow.kernels.normalization import Channels
from tensorcompat_oneflow.layout import packed


class Host(Indexable, flow.nn.Module):  # type: ignore[misc]
    def __init__(self, runner: Any) -> None:
        super().__init__()
        self._runner = runner

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with sharing_moments():
            return self._runner.run(self, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if "_runner" in vars(self) and self._runner.has(name):
                return self._runner.get(self, name)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        is_member = isinstance(value, (flow.nn.Module, flow.nn.Parameter))
        if is_member or "_runner" not in vars(self) or not self._runner.set(self, name, value):
            super().__setattr__(name, value)

    def _has_hooks(self) -> bool:
        return bool(self._forward_pre_hooks or self._forward_hooks or "forward" in self.__dict__)

    def _ran_weight_hooks(self) -> bool:
        """Runs the hooks, if all that they do is to compute weights. That needs no inputs."""
        hooks = list(self._forward_pre_hooks.values())
        if self._forward_hooks or not all(isinstance(hook, WeightNorm) for hook in hooks):
            return False
        for hook in hooks:
            hook(self, ())
        return True

    def _get_name(self) -> str:
        return str(self._runner.kind.__name__)


around_call = sharing_moments


def parameter(tensor: Tensor, trained: bool) -> Tensor:
    return flow.nn.Parameter(tensor, requires_grad=trained)


def overwrite(old: Tensor, new: Tensor) -> Tensor:
    if 0 not in old.shape:
        with flow.no_grad():
            old.copy_(new)
    return old


def moments(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """As the batch norm kernel finds them, which spares the slow broadcasts."""
    if x.is_cuda:
        return None
    with flow.no_grad():
        found = Channels(x).statistics(packed(x))
    offer(x, found)
    return found


class _Hook:
    """OneFlow cannot take a hook off again, so this one stays, and does nothing once removed."""

    def __init__(self, hook: Function) -> None:
        self._hook: Function | None = hook
        self._first_call: tuple[Tensor, Tensor] | None = None

    def __call__(self, gradient: Tensor) -> Tensor:
        # Quirk: each backward pass calls a leaf's hooks twice, with the same gradient.
        first_call, self._first_call = self._first_call, None
        if first_call is not None and first_call[0] is gradient:
            return first_call[1]
        if self._hook is None:
            return gradient
        # The first call has gradients on, even in a pass that is to build no graph.
        with flow.set_grad_enabled(gradient.requires_grad):
            # OneFlow accumulates in place, so the result must not be a tensor that the user holds.
            self._first_call = gradient, packed(self._hook(gradient)).clone()
        return self._first_call[1]

    def remove(self) -> None:
        self._hook = None


def add_hook(tensor: Tensor, hook: Function) -> Callable[[], None]:
    tensor.register_hook(added := _Hook(hook))
    return added.remove
