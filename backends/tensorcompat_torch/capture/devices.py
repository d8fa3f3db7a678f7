"""Keeps a capture on the CPU, whichever GPU the source names. A port runs where it is built."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode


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


def _cpu(device: Any) -> Any:
    """A number is a GPU's index. `to` also takes a dtype or a tensor in this place."""
    if isinstance(device, (str, torch.device)) and torch.device(device).type == "meta":
        return device
    return "cpu" if isinstance(device, (int, str, torch.device)) else device
