"""Lets a model run, and then puts back all that it may have changed."""

from __future__ import annotations

import contextlib
import random
import threading
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import module_state, replaced
from tensorcompat_torch.frontend.devices import OnCpu, require_movable
from tensorcompat_torch.frontend.variables import PythonVariables

_PARALLEL = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
# Patches are process-wide, and two threads could each put back the other's.
_ONE_AT_A_TIME = threading.RLock()


def named_tensors(root: Any) -> Iterator[module_state.NamedTensor]:
    """Each parameter and buffer under each of its names."""
    return module_state.members(root.named_modules(remove_duplicate=False))


@contextlib.contextmanager
def borrowed(root: Any, variables: PythonVariables) -> Iterator[None]:
    """Inside, the model's tensors are the same objects, but hold copies on the CPU."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        # On torch 2.8, `get_default_device` raises once a default has been taken back.
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(OnCpu())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.callback(_set_generators, *generator_states())
        # The fast path of TransformerEncoder gives zeros at padded positions, and no gradient.
        stack.enter_context(_without_attention_fast_path())
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        storages: dict[Any, Any] = {}
        stack.enter_context(variables.kept())
        held = list(_reachable((root, *variables.off_cpu), set()))
        for container in held:
            if isinstance(container, module_state.CONTAINERS):
                stack.callback(module_state.restorer(container))
        for wrapper in held:
            # These would send the input to their GPUs, and wait for other processes.
            if isinstance(wrapper, _PARALLEL):
                wrapper.forward = wrapper.module.__call__
        tensors = list(filter(_has_own_values, held))
        require_movable(tensors)
        # Otherwise a backward pass that the user has yet to run would think them overwritten.
        counted = tuple(x for x in tensors if not x.is_inference())
        stack.enter_context(torch.autograd._unsafe_preserve_version_counter(counted))
        for x in tensors:
            stack.callback(_put_back, x, x.data, x.grad, x.requires_grad)
            x.grad = None
            x.data = _copy_on_cpu(x, storages)
        yield


def _reachable(value: Any, seen: set[int], *, in_object: bool = False) -> Iterator[Any]:
    """It enters modules, containers, and plain objects that a module holds, but not theirs."""
    if isinstance(value, (int, float, str, type(None))) or id(value) in seen:
        return
    seen.add(id(value))
    yield value
    if isinstance(value, (*module_state.CONTAINERS, tuple)):
        inner = _values(value)
    elif isinstance(value, torch.nn.Module):
        inner = [vars(value)]
    elif in_object or isinstance(value, (torch.Tensor, type, types.ModuleType)):
        inner = []
    else:
        inner, in_object = [getattr(value, "__dict__", None)], True
    for each in inner:
        yield from _reachable(each, seen, in_object=in_object)


def _copy_on_cpu(x: Tensor, storages: dict[Any, Any]) -> Tensor:
    """With the same strides, and sharing memory with the same tensors."""
    storage = x.untyped_storage()
    if storage._cdata not in storages:
        storages[storage._cdata] = storage.clone() if x.is_cpu else storage.cpu()
    copy = torch.empty(0, dtype=x.dtype, device="cpu")
    return copy.set_(storages[storage._cdata], x.storage_offset(), x.shape, x.stride())


def lenient_gradient_flags() -> contextlib.AbstractContextManager[None]:
    """wav2vec2 sets the flag on a view of its input. torch refuses that if it is set already."""
    flag = torch._C.TensorBase.requires_grad

    def assign(x: Tensor, value: bool) -> None:
        if value != flag.__get__(x):
            flag.__set__(x, value)

    return replaced(torch.Tensor, "requires_grad", property(flag.__get__, assign))


def attributes(root: Any, variables: PythonVariables) -> dict[str, list[Any]]:
    """What the source holds beside parameters and children. Of a buffer, only if it is set."""
    modules = dict(root.named_modules())
    seen = {id(module) for module in modules.values()}
    found = variables.filled()
    for path, module in modules.items():
        held = {**vars(module), **{name: x is None for name, x in module._buffers.items()}}
        for name in sorted(held.keys() - {"_parameters", "_buffers", "_modules"}):
            containers = [
                x for x in _reachable(held[name], seen) if isinstance(x, module_state.CONTAINERS)
            ]
            contents = [x for container in containers for x in _values(container)]
            found.setdefault(module_state.joined(path, name), []).extend([held[name], *contents])
    return found


def changed_attributes(
    root: Any, variables: PythonVariables, before: dict[str, list[Any]]
) -> list[str]:
    return [
        name
        for name, now in attributes(root, variables).items()
        if not module_state.identical(now, before.get(name, []))
    ]


def generator_states() -> tuple[Any, ...]:
    """Of Python's, NumPy's and torch's global generators, in a form that `==` compares."""
    return *module_state.foreign_generators(), torch.get_rng_state().tolist()


def _set_generators(of_python: Any, of_numpy: Any, of_torch: list[int]) -> None:
    random.setstate(of_python)
    np.random.set_state(of_numpy)
    torch.set_rng_state(torch.tensor(of_torch, dtype=torch.uint8))


@contextlib.contextmanager
def _without_attention_fast_path() -> Iterator[None]:
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _has_own_values(x: Any) -> bool:
    if not torch.is_tensor(x) or torch.nn.parameter.is_lazy(x) or x.layout != torch.strided:
        return False
    return bool(x.is_leaf and not (x.is_meta or x.is_quantized or x.is_conj() or x.is_neg()))


def _values(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _put_back(tensor: Tensor, data: Tensor, gradient: Tensor, requires_grad: bool) -> None:
    if not tensor.is_leaf:
        tensor.detach_()
    tensor.grad = None
    tensor.data = data
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)
    tensor.grad = gradient
