"""Keeps a capture on the CPU, whichever GPU the source names. A port runs where it is built."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import PortError


class OnCpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.cuda:
            return args[0]
        if function is torch.Tensor.to and len(args) > 1:
            args = (args[0], _cpu(args[1]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = _cpu(kwargs["device"])
        return function(*args, **kwargs)


def is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def require_movable(tensors: Iterable[Tensor]) -> None:
    """A parameter that changes device loses the hook by which DDP averages its gradient."""
    if is_distributed() and any(x.requires_grad and not x.is_cpu for x in tensors):
        raise PortError(
            "capturing a model on a GPU would stop distributed training from averaging its "
            "gradients; capture copy.deepcopy(module).cpu() of the module inside"
        )


def _cpu(device: Any) -> Any:
    """A number is a GPU's index. `to` also takes a dtype or a tensor in this place."""
    if isinstance(device, (str, torch.device)) and torch.device(device).type == "meta":
        return device
    return "cpu" if isinstance(device, (int, str, torch.device)) else device
