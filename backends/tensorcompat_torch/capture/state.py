"""Lets a model run, and then puts back all that it may have changed."""

from __future__ import annotations

import contextlib
import operator
import random
import threading
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from tensorcompat.extend import Tensor

_ABSENT = object()
# Patches are process-wide, and two threads could each put back the other's.
_ONE_AT_A_TIME = threading.RLock()
_CONTAINERS = (dict, list, set, deque)


def named_tensors(root: Any) -> Iterator[tuple[str, Tensor, Any]]:
    """Each parameter and buffer under each of its names, with its role."""
    for path, module in root.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for name, tensor in module._parameters.items():
            if tensor is not None:
                yield prefix + name, tensor, "trained" if tensor.requires_grad else "frozen"
        for name, tensor in module._buffers.items():
            if tensor is not None:
                unsaved = name in module._non_persistent_buffers_set
                yield prefix + name, tensor, "unsaved" if unsaved else "buffer"


@contextlib.contextmanager
def borrowed(root: Any) -> Iterator[None]:
    """Inside, the model's tensors are the same objects, but hold copies on the CPU."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.callback(_set_generators, *generator_states())
        # The fast path of TransformerEncoder gives zeros at padded positions, and no gradient.
        stack.enter_context(_without_attention_fast_path())
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        storages: dict[Any, Any] = {}
        held = list(_reachable(root, set()))
        stack.callback(_refill, [(x, _contents(x)) for x in held if isinstance(x, _CONTAINERS)])
        tensors = list(filter(_has_own_values, held))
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
    if isinstance(value, (*_CONTAINERS, tuple)):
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


@contextlib.contextmanager
def patched(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name, _ABSENT)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def lenient_gradient_flags() -> contextlib.AbstractContextManager[None]:
    """wav2vec2 sets the flag on a view of its input. torch refuses that if it is set already."""
    flag = torch._C.TensorBase.requires_grad

    def assign(x: Tensor, value: bool) -> None:
        if value != flag.__get__(x):
            flag.__set__(x, value)

    return patched(torch.Tensor, "requires_grad", property(flag.__get__, assign))


def attributes(root: Any) -> dict[str, list[Any]]:
    """What the modules hold beside parameters and children. Of a buffer, only if it is set."""
    modules = dict(root.named_modules())
    seen = {id(module) for module in modules.values()}
    found = {}
    for path, module in modules.items():
        held = {**vars(module), **{name: x is None for name, x in module._buffers.items()}}
        for name in sorted(held.keys() - {"_parameters", "_buffers", "_modules"}):
            containers = [x for x in _reachable(held[name], seen) if isinstance(x, _CONTAINERS)]
            contents = [x for container in containers for x in _values(container)]
            found[f"{path}.{name}".lstrip(".")] = [held[name], *contents]
    return found


def changed_attributes(root: Any, before: dict[str, list[Any]]) -> list[str]:
    return [name for name, now in attributes(root).items() if not _same(now, before.get(name, []))]


def generator_states() -> tuple[Any, ...]:
    """Of Python's, NumPy's and torch's global generators, in a form that `==` compares."""
    kind, keys, *rest = np.random.get_state()
    return random.getstate(), (kind, tuple(keys), *rest), torch.get_rng_state().tolist()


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


def _contents(container: Any) -> list[Any]:
    """A dict's keys, and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _values(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _refill(saved: list[tuple[Any, list[Any]]]) -> None:
    for container, contents in saved:
        if _same(_contents(container), contents):
            continue
        container.clear()
        if isinstance(container, dict):
            count = len(contents) // 2
            container.update(dict(zip(contents[:count], contents[count:], strict=True)))
        else:
            (container.update if isinstance(container, set) else container.extend)(contents)


def _put_back(tensor: Tensor, data: Tensor, gradient: Tensor, requires_grad: bool) -> None:
    if not tensor.is_leaf:
        tensor.detach_()
    tensor.grad = None
    tensor.data = data
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)
    tensor.grad = gradient
