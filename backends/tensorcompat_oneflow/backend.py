"""The OneFlow backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import (
    ArgumentError,
    Array,
    Backend,
    Function,
    Kernel,
    Tensor,
    derivative_order,
)
from tensorcompat_oneflow.autodiff import OneFlowAutodiff, run_with_rules
from tensorcompat_oneflow.kernels import KERNELS
from tensorcompat_oneflow.kernels.tables import BY_RULES, BY_RULES_FOR_SECOND, DTYPES
from tensorcompat_oneflow.layout import SAFE_RANK, packed
from tensorcompat_oneflow.ranks import at_high_rank
from tensorcompat_oneflow.shortcuts import SHORTCUTS

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_LARGE = 2**18


class OneFlowBackend(Backend):
    name = "oneflow"
    version = flow.__version__.partition("+")[0]
    tensor_types = (flow.Tensor,)
    kernels = KERNELS
    follows_seeded = True
    _keeps_arrays = False
    shortcuts = dict.fromkeys(tensor_types, SHORTCUTS)
    autodiff = OneFlowAutodiff()

    def dtype_of(self, x: Tensor) -> str:
        dtype = x.dtype
        if dtype is flow.float32:  # Hashing a dtype takes several times as long.
            return "float32"
        return _NAMES.get(dtype) or str(dtype).removeprefix("oneflow.")

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        if device is None and like is not None:
            device = like.device
        dtype = DTYPES[array.dtype.name]
        if array.size == 0:
            return flow.zeros(array.shape, dtype=dtype, device=device, requires_grad=requires_grad)
        if array.size > _LARGE and str(device or "cpu").startswith("cpu"):
            # `flow.tensor` would hold a second copy for a moment.
            x = flow.empty(array.shape, dtype=dtype)
            x._copy_from_numpy(array)
            return x.requires_grad_(requires_grad)
        return flow.tensor(array, dtype=dtype, device=device, requires_grad=requires_grad)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [
            np.zeros(tuple(x.shape), self.dtype_of(x))
            if 0 in x.shape
            else np.array(packed(x).detach().numpy(), order="C")
            for x in tensors
        ]

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        operands = list(operands)
        tracked = empty = high_rank = False
        for position, x in enumerate(operands):
            if x is not None and isinstance(x, flow.Tensor):
                shape = x.shape
                empty |= 0 in shape
                high_rank |= len(shape) > SAFE_RANK
                tracked |= x.requires_grad
                operands[position] = packed(x)
        # `special` computes the value in place of the kernel, and is differentiated by the rules.
        special: Function | None = None
        # Many of OneFlow's kernels end the process on an empty tensor, so none gets one.
        if kernel.decomposition is not None:
            special = Kernel.decompose if high_rank or empty else None
        elif (empty or kernel.shape) and kernel.vacuous_shape(operands, params) is not None:
            special = _zeros
        elif high_rank:
            special = at_high_rank
        compute = special or super().run
        if not (tracked and flow.is_grad_enabled()):
            return compute(kernel, operands, params)
        by_rules = special or kernel.name in BY_RULES or kernel.name not in self.kernels
        if kernel.name in BY_RULES_FOR_SECOND:
            by_rules = by_rules or getattr(operands[1], "requires_grad", False)
        # OneFlow's own gradients are tested to the second order. Beyond it they stop silently.
        if not by_rules and derivative_order() <= 1:
            return compute(kernel, operands, params)
        if not kernel.is_atomic:
            return kernel.decompose(operands, params)
        return run_with_rules(kernel, lambda xs: compute(kernel, xs, params), operands, params)

    def manual_seed(self, seed: int) -> None:
        # Draws that are still queued would otherwise use the new seed.
        flow._oneflow_internal.eager.Sync()
        flow.manual_seed(seed)

    def device_of(self, x: Tensor) -> Any:
        # Making and comparing devices is slow, and there is only one CPU.
        return x.device if x.is_cuda else "cpu"

    def parse_device(self, device: Any) -> Any:
        kind, _, index = str(device).partition(":")
        count = {"cpu": 1, "cuda": flow.cuda.device_count() if kind == "cuda" else 0}.get(kind, 0)
        if index not in ("", *map(str, range(count))) or not count:
            raise ArgumentError(f"oneflow cannot use the device {device}")
        return flow.device(str(device))

    def uses_host_memory(self, x: Tensor) -> bool:
        return not x.is_cuda


def _zeros(kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Tensor:
    return flow._C.constant(
        kernel.vacuous_shape(operands, params),
        0,
        dtype=DTYPES[kernel.result_dtype(operands, params)],
        device=next(x.device for x in operands if isinstance(x, flow.Tensor)),
    )


backend = OneFlowBackend()
