"""Finds the TracedTensor of each tensor in the source's code, be it fake or the model's own."""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import Builder, UntranslatableError
from tensorcompat_torch.frontend.constant_folding import ConstantFolder
from tensorcompat_torch.frontend.fake_tensors import FakeTensors
from tensorcompat_torch.frontend.restore_model import named_tensors
from tensorcompat_torch.frontend.traced_tensor import Gradient, TracedTensor, fresh

_GRADIENTS = {"trained": Gradient.REQUIRED, "frozen": Gradient.POSSIBLE}


class TensorLookup:
    def __init__(self, root: Any, g: Builder, fakes: FakeTensors, folder: ConstantFolder) -> None:
        self._g, self._fakes, self._folder = g, fakes, folder
        # The tensor is kept, or another could get its id.
        self._traced: dict[int, tuple[Tensor, TracedTensor]] = {}
        self._weights: dict[int, tuple[str, str]] = {}
        self._storages: dict[int, str] = {}
        for name, tensor, role in named_tensors(root):
            self._weights.setdefault(id(tensor), (name, role))
            if tensor.numel():
                self._storages[tensor.untyped_storage().data_ptr()] = name
        self.used_weights: dict[str, TracedTensor] = {}

    def __setitem__(self, tensor: Tensor, traced: TracedTensor) -> None:
        self._traced[id(tensor)] = tensor, traced

    def __getitem__(self, tensor: Tensor) -> TracedTensor:
        if id(tensor) not in self._traced:
            is_weight = id(tensor) in self._weights
            self[tensor] = self._weight(tensor) if is_weight else self.constant(tensor)
        return self._traced[id(tensor)][1]

    def example(self, tensor: Tensor) -> Tensor:
        """A fake for any tensor, even one that is refused."""
        try:
            return self[tensor].example
        except UntranslatableError:
            return tensor if isinstance(tensor, FakeTensor) else self._fakes.like(tensor)

    def constant(self, tensor: Tensor, *, is_new: bool = False) -> TracedTensor:
        with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
            self._require_constant(tensor)
            real = tensor.detach().resolve_conj().cpu()
            parts = torch.view_as_real(real) if real.is_complex() else real
            value = self._g.constant(parts.numpy())
        owner = None if is_new else ("constant", "")
        traced = fresh(self._fakes.like(tensor), value, Gradient.NONE, owner)
        self._folder.constant(traced, real)
        return traced

    def _require_constant(self, tensor: Tensor) -> None:
        if isinstance(tensor, FakeTensor):
            raise UntranslatableError("it reads a tensor that was made in a way that no op shows")
        if tensor.layout != torch.strided or tensor.is_meta or tensor.dtype == torch.bfloat16:
            raise UntranslatableError("it reads a sparse, meta or bfloat16 tensor")
        if tensor.requires_grad:
            raise UntranslatableError(
                f"it reads a tensor of shape {tuple(tensor.shape)} that requires a gradient but "
                "is no parameter of the source; register it, or its module, as an attribute"
            )
        if (name := self._storages.get(tensor.untyped_storage().data_ptr())) is not None:
            raise UntranslatableError(f"it reads a view of {name} that was made before the call")

    def _weight(self, tensor: Tensor) -> TracedTensor:
        name, role = self._weights[id(tensor)]
        owner = ("parameter" if role in _GRADIENTS else "buffer", name)
        gradient = _GRADIENTS.get(role, Gradient.NONE)
        dtype = str(tensor.dtype).removeprefix("torch.")
        value = self._g.declare(self._g.weight(name), tuple(tensor.shape), dtype)
        traced = fresh(self._fakes.like(tensor), value, gradient, owner)
        self.used_weights[name] = traced
        return traced
