"""The PyTorch backend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from tensorcompat.extend import (
    ArgumentError,
    Array,
    Backend,
    Function,
    Shape,
    Tensor,
    UnsupportedError,
)
from tensorcompat_torch.autodiff import TorchAutodiff
from tensorcompat_torch.generators import CPU, follow_seed
from tensorcompat_torch.kernels import KERNELS
from tensorcompat_torch.kernels.tables import DTYPES, SHORTCUTS
from tensorcompat_torch.recording import is_saving

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class TorchBackend(Backend):
    name = "torch"
    version = str(torch.__version__)
    tensor_types = (torch.Tensor,)
    dtypes = tuple(DTYPES)
    kernels = KERNELS
    shortcuts = dict.fromkeys(tensor_types, SHORTCUTS)
    autodiff = TorchAutodiff()
    follows_seeded = True

    def __init__(self) -> None:
        follow_seed(CPU)  # It may be loaded inside a `tc.seeded` block.

    def dtype_of(self, x: Tensor) -> str:
        return _NAMES.get(x.dtype) or str(x.dtype).removeprefix("torch.")

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return torch.from_numpy(array).to(_device(like, device)).requires_grad_(requires_grad)

    def anchor(self, like: Tensor, device: Any) -> Tensor:
        return torch.empty((), device=device if like is None else _device(like, device))

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        return torch.from_numpy(array.copy()).to(like.device, DTYPES[dtype])

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [_to_numpy(x) for x in tensors]

    def call_numpy(
        self, function: Function, tensors: Sequence[Tensor], shapes: Sequence[Shape] | None
    ) -> Sequence[Tensor]:
        if is_saving():
            raise UnsupportedError("torch.export and torch.jit.trace cannot record NumPy code")
        call = super().call_numpy
        if torch.compiler.is_compiling():
            # The compiler would replace NumPy's functions with its own.
            call = torch.compiler.disable(call)
        return call(function, tensors, shapes)

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def enter_seeded(self) -> None:
        """Ops seed a generator when they first need it, but torch's own draws would not."""
        if is_saving():
            raise UnsupportedError("torch.export and torch.jit.trace cannot record tc.seeded")
        follow_seed(CPU)
        for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
            follow_seed(torch.device("cuda", index))

    def device_of(self, x: Tensor) -> Any:
        return x.device

    def parse_device(self, device: Any) -> Any:
        try:
            return torch.empty(0, device=device).device
        except (RuntimeError, TypeError, ValueError, AssertionError, ImportError) as error:
            reason = str(error).partition("\n")[0]
            raise ArgumentError(f"torch cannot use the device {device}: {reason}") from error

    def uses_host_memory(self, x: Tensor) -> bool:
        return not torch.compiler.is_compiling() and bool(x.is_cpu)

    def mode(self, name: str) -> AbstractContextManager[Tensor]:
        """Checks compare values, and the meta device has none."""
        return _on_cpu() if _device(None, None).type == "meta" else nullcontext()

    def is_compiling(self) -> bool:
        return bool(torch.compiler.is_compiling())

    def mixes_precision(self, x: Tensor) -> bool:
        return not x.is_meta and torch.is_autocast_enabled(x.device.type)


@contextmanager
def _on_cpu() -> Iterator[None]:
    with torch.device("cpu"):
        yield


def _device(like: Tensor, device: Any) -> Any:
    if device is not None:
        return device
    return torch.empty(0).device if like is None else like.device


def _to_numpy(x: Tensor) -> Array:
    if x.is_meta:
        raise ArgumentError("a tensor on the meta device has no values")
    if x.dtype == torch.bfloat16:
        x = x.float()
    return np.array(x.detach().to_dense().numpy(force=True), order="C")


backend = TorchBackend()
