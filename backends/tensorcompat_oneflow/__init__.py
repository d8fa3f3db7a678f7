"""The OneFlow backend."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import ArgumentError, Array, Backend, Kernel, Tensor, derivative_order
from tensorcompat_oneflow.autodiff import OneFlowAutodiff, run_with_rules
from tensorcompat_oneflow.kernels import KERNELS
from tensorcompat_oneflow.kernels.tables import BY_RULES, DTYPES
from tensorcompat_oneflow.layout import SAFE_RANK, packed

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class OneFlowBackend(Backend):
    name = "oneflow"
    version = flow.__version__.partition("+")[0]
    tensor_types = (flow.Tensor,)
    kernels = KERNELS
    autodiff = OneFlowAutodiff()

    def dtype_of(self, x: Tensor) -> str:
        return _NAMES.get(x.dtype) or str(x.dtype).removeprefix("oneflow.")

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        if device is None and like is not None:
            device = like.device
        dtype = DTYPES[array.dtype.name]
        if array.size == 0:
            return flow.zeros(array.shape, dtype=dtype, device=device, requires_grad=requires_grad)
        return flow.tensor(array, dtype=dtype, device=device, requires_grad=requires_grad)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [
            np.zeros(tuple(x.shape), self.dtype_of(x))
            if 0 in x.shape
            else np.array(packed(x).detach().numpy(), order="C")
            for x in tensors
        ]

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        operands = [packed(x) if isinstance(x, flow.Tensor) else x for x in operands]
        tensors = [x for x in operands if isinstance(x, flow.Tensor)]
        tracked = flow.is_grad_enabled() and any(x.requires_grad for x in tensors)
        compute = functools.partial(super().run, kernel, params=params)
        # At high ranks, only the primitives' own values are made safe.
        high_rank = any(x.ndim > SAFE_RANK for x in tensors)
        by_rules = high_rank or kernel.name in BY_RULES or kernel.name not in self.kernels
        # Many of OneFlow's kernels end the process on an empty tensor, so none gets one.
        if kernel.decomposition is not None:
            if high_rank or any(0 in x.shape for x in tensors):
                compute, by_rules = functools.partial(kernel.decompose, params=params), True
        elif (shape := kernel.vacuous_shape(operands, params)) is not None:
            dtype = DTYPES[kernel.result_dtype(operands, params)]

            def compute(_: Any) -> Tensor:  # type: ignore[misc]
                return flow._C.constant(shape, 0, dtype=dtype, device=tensors[0].device)

            by_rules = True
        # OneFlow's own gradients are tested to the second order. Beyond it they stop silently.
        if not tracked or not (by_rules or derivative_order() > 1):
            return compute(operands)
        if not kernel.is_atomic:
            return kernel.decompose(operands, params)
        return run_with_rules(kernel, compute, operands, params)

    def manual_seed(self, seed: int) -> None:
        # Draws that are still queued would otherwise use the new seed.
        flow._oneflow_internal.eager.Sync()
        flow.manual_seed(seed)

    def device_of(self, x: Tensor) -> Any:
        return x.device

    def parse_device(self, device: Any) -> Any:
        kind, _, index = str(device).partition(":")
        count = {"cpu": 1, "cuda": flow.cuda.device_count() if kind == "cuda" else 0}.get(kind, 0)
        if index not in ("", *map(str, range(count))) or not count:
            raise ArgumentError(f"oneflow cannot use the device {device}")
        return flow.device(str(device))

    def uses_host_memory(self, x: Tensor) -> bool:
        return not x.is_cuda


backend = OneFlowBackend()
