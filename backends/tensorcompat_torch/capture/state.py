"""Lets a model run, and then puts back all that it may have changed."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from tensorcompat.extend import Tensor, trees

_ABSENT = object()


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
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.callback(_set_generators, *generator_states())
        # The fast path of TransformerEncoder gives zeros at padded positions, and no gradient.
        stack.enter_context(_without_attention_fast_path())
        tensors = {}
        for module in root.modules():
            for container in (vars(module), *vars(module).values()):
                if isinstance(container, (dict, list, set)):
                    stack.callback(_refill, container, _contents(container))
            held = [value for name, value in vars(module).items() if name != "_modules"]
            tensors.update({id(x): x for x in trees.leaves(held) if _has_own_values(x)})
        for tensor in tensors.values():
            stack.callback(_put_back, tensor, tensor.data, tensor.grad, tensor.requires_grad)
            tensor.grad = None
            tensor.data = tensor.detach().to("cpu", copy=True)
        yield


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
    """What the modules hold beside their parameters, buffers and children."""
    return {
        f"{path}.{name}".lstrip("."): trees.leaves(value)
        for path, module in root.named_modules()
        for name, value in vars(module).items()
        if name not in ("_parameters", "_buffers", "_modules")
    }


def changed_attributes(root: Any, before: dict[str, list[Any]]) -> list[str]:
    return [
        name
        for name, now in attributes(root).items()
        if list(map(id, now)) != list(map(id, before.get(name, [])))
    ]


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
    return torch.is_tensor(x) and x.is_leaf and not (x.is_meta or x.is_sparse)


def _contents(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def _refill(container: Any, contents: list[Any]) -> None:
    now = _contents(container)
    if isinstance(container, dict):
        unchanged = [(key, id(x)) for key, x in now] == [(key, id(x)) for key, x in contents]
    else:
        unchanged = list(map(id, now)) == list(map(id, contents))
    if not unchanged:
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(contents)


def _put_back(tensor: Tensor, data: Tensor, gradient: Tensor, requires_grad: bool) -> None:
    if not tensor.is_leaf:
        tensor.detach_()
    tensor.grad = None
    tensor.data = data
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)
    tensor.grad = gradient
