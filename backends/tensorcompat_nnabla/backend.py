"""The nnabla backend: static graphs, auto_forward, and NdArray."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import (
    Array,
    Autodiff,
    Backend,
    Function,
    Kernel,
    Shape,
    Tensor,
    dtypes,
    trees,
)
from tensorcompat_nnabla import callbacks, evaluation, functions as F, guards, settings, tensors
from tensorcompat_nnabla.autodiff import NnablaAutodiff, is_recording, record, record_empty
from tensorcompat_nnabla.feeding import feedable
from tensorcompat_nnabla.integers import run_exactly
from tensorcompat_nnabla.kernels import KERNELS
from tensorcompat_nnabla.kernels.random import DRAWS
from tensorcompat_nnabla.recompute import keep_sources
from tensorcompat_nnabla.shortcuts import SHORTCUTS

# On every call, nnabla's compiled modules search the disk for these modules, which do not exist,
# and then fall back. Recording that they are absent makes small calls several times faster.
for _absent in ("nnabla.nnabla", "nnabla.nnabla_ext"):
    sys.modules.setdefault(_absent, None)  # type: ignore[arg-type]
# Even so, each failure takes a third of a small call. This name can be given what it stands for.
sys.modules.setdefault("nnabla.nnabla.variable", nn.variable)

# On NdArrays these run op by op, since one graph of all their steps could be too deep.
_LOOPS = ("gru", "gru_scan", "lstm", "lstm_scan")


def _as_operand(x: Tensor) -> Tensor:
    if not settings.own.gradients and x.need_grad and x.parent is None:
        # A parameter. Kernels may then choose functions for their forward pass alone.
        return x.get_unlinked_variable(need_grad=False).apply(info=x.info)
    return guards.exact_if_fed(x)


class NnablaBackend(Backend):
    name = "nnabla"
    version = nn.__version__
    tensor_types = tensors.TYPES
    dtypes = ("bool", "int32", "int64", "float32")
    kernels = KERNELS
    follows_seeded = True
    shortcuts = SHORTCUTS
    autodiff = NnablaAutodiff()
    _keeps_arrays = False
    modes = ("static", "auto_forward", "ndarray")

    dtype_of = staticmethod(tensors.dtype_of)

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        tensors.require_exact(array)
        x = tensors.holding(array, array.dtype.name, None if requires_grad else like)
        if requires_grad:
            x.need_grad = True
            x.grad.zero()
        return x

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        return tensors.holding(array, dtype, like, is_input=False)

    def depending_on(self, x: Tensor, empty: Sequence[Tensor]) -> Tensor:
        record_empty(empty)
        return guards.carrying(x, empty) if isinstance(x, nn.Variable) else x

    def autodiff_of(self, xs: Sequence[Tensor]) -> Autodiff | None:
        # Were an NdArray lifted to a Variable, `variable * ndarray` would cut the graph unnoticed.
        return self.autodiff if any(isinstance(x, nn.Variable) for x in xs) else None

    def to_numpy(self, xs: Sequence[Tensor]) -> list[Array]:
        evaluation.evaluate(xs)
        return [tensors.read(x) for x in xs]

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        kinds = set(map(type, operands))
        if nn.NdArray not in kinds:
            return self._run_on_variables(kernel, operands, params)
        # With one NdArray among its inputs, nnabla would cut the graph and read unevaluated zeros.
        lifted = [tensors.as_variable(x) if isinstance(x, nn.NdArray) else x for x in operands]
        if any(isinstance(x, nn.Variable) for x in operands):
            return self._run_on_variables(kernel, lifted, params)
        if kernel.name in _LOOPS:
            return kernel.decompose(operands, params)
        with settings.changed(eager=True, gradients=False, region=None):
            out = self._run_on_variables(kernel, lifted, params)
        if isinstance(out, nn.Variable):
            return tensors.as_array(out)
        return trees.map_leaves(tensors.as_array, out)

    def _run_on_variables(
        self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]
    ) -> Any:
        variables = [x for x in operands if isinstance(x, nn.Variable)]
        for x in variables if kernel.reads_operands else ():
            evaluation.prepare(x)
        if settings.own.in_kernel:
            out = self._lower(kernel, operands, params, variables)
        else:
            # Another thread may change auto_forward, which must not split a kernel between modes.
            with settings.changed(eager=settings.is_eager(), in_kernel=True):
                out = self._lower(kernel, operands, params, variables)
            is_made = not kernel.reads_operands and kernel.name not in DRAWS
            if is_made and not any(map(tensors.guards_of, variables)):
                out = feedable(out)
        if all(x.size for x in variables):
            return out
        return trees.map_leaves(lambda x: self.depending_on(x, variables), out)

    def _lower(
        self,
        kernel: Kernel,
        operands: Sequence[Any],
        params: Mapping[str, Any],
        variables: Sequence[Tensor],
    ) -> Any:
        out = self._run_natively(kernel, operands, params, variables)
        if out is NotImplemented:
            out = kernel.decompose(operands, params)
            if kernel.vjp is None:
                return out
        if not isinstance(out, nn.Variable):
            return out
        if out in variables:
            out = F.identity(out)
        dtype = kernel.result_dtype(operands, params)
        if not tensors.guards_of(out):
            tensors.finish(out, dtype)
        if out.recompute and settings.own.region is None:
            keep_sources(out, variables)
        if kernel.is_atomic:
            if kernel.vjp is None or dtype != "float32":
                out.need_grad = False
            else:
                record(kernel, operands, params, out)
        return out

    def _run_natively(
        self,
        kernel: Kernel,
        operands: Sequence[Any],
        params: Mapping[str, Any],
        variables: Sequence[Tensor],
    ) -> Any:
        # Many of nnabla's functions end the process on an empty tensor, so none gets one.
        if kernel.decomposition is None:
            shape = kernel.vacuous_shape(operands, params)
            if shape is not None:
                return self.constant(np.zeros(shape, np.float32), "float32", None)
        elif kernel.name not in DRAWS and (
            any(0 in x.shape for x in variables) or (is_recording() and not kernel.is_atomic)
        ):
            # Inside tc.vjp, only steps with tensorcompat's own rules are right to every order.
            return NotImplemented
        native = self.kernels.get(kernel.name)
        if native is None:
            return NotImplemented
        if kernel.reads_operands and kernel.name != "check_index":
            operands = [_as_operand(x) if isinstance(x, nn.Variable) else x for x in operands]
        if (dtype := kernel.result_dtype(operands, params)) in dtypes.INTEGERS:
            return run_exactly(kernel, native, operands, params, dtype)
        return native(*operands, **params)

    def call_numpy(
        self, function: Function, xs: Sequence[Tensor], shapes: Sequence[Shape] | None
    ) -> Sequence[Tensor]:
        return callbacks.call_numpy(function, xs, shapes)

    def manual_seed(self, seed: int) -> None:
        nn.seed(seed % 2**31)

    @contextmanager
    def mode(self, name: str) -> Iterator[Tensor]:
        with nn.auto_forward(name == "auto_forward"):
            yield nn.NdArray(()) if name == "ndarray" else None


backend = NnablaBackend()
