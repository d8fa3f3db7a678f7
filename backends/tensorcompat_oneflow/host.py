"""Built models as OneFlow modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Tensor
from tensorcompat_oneflow.layout import packed


class Host(flow.nn.Module):  # type: ignore[misc]
    def __init__(self, runner: Any) -> None:
        super().__init__()
        self._runner = runner

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._runner.run(self, args, kwargs)

    def _has_hooks(self) -> bool:
        return bool(self._forward_pre_hooks or self._forward_hooks)

    def _get_name(self) -> str:
        return str(self._runner.kind.__name__)


def parameter(tensor: Tensor, trained: bool) -> Tensor:
    return flow.nn.Parameter(tensor, requires_grad=trained)


def overwrite(old: Tensor, new: Tensor) -> Tensor:
    if 0 not in old.shape:
        with flow.no_grad():
            old.copy_(new)
    return old


def add_hook(tensor: Tensor, hook: Function) -> Callable[[], None]:
    # OneFlow cannot take a hook off again, so this one stays, and does nothing once removed.
    active = [hook]

    def call(gradient: Tensor) -> Tensor:
        # OneFlow accumulates in place, so the result must not be a tensor that the user holds.
        return packed(active[0](gradient)).clone() if active else gradient

    tensor.register_hook(call)
    return active.clear
