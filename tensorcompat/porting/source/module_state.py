"""What a torch or OneFlow module holds, and putting it back after a call."""

from __future__ import annotations

import operator
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorcompat.core.backend import Tensor
from tensorcompat.ir.program import Role

CONTAINERS = (dict, list, set, deque)


class NamedTensor(NamedTuple):
    name: str
    tensor: Tensor
    role: Role

    @property
    def is_parameter(self) -> bool:
        return self.role in ("trained", "frozen")


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def members(modules: Iterable[tuple[str, Any]]) -> Iterator[NamedTensor]:
    """The parameters and buffers of each (path, module), in the order of a state dict."""
    for path, module in modules:
        for name, x in module._parameters.items():
            if x is not None:
                yield NamedTensor(joined(path, name), x, "trained" if x.requires_grad else "frozen")
        for name, x in module._buffers.items():
            if x is not None:
                unsaved = name in module._non_persistent_buffers_set
                yield NamedTensor(joined(path, name), x, "unsaved" if unsaved else "buffer")


def identical(first: Iterable[Any], second: Iterable[Any]) -> bool:
    first, second = list(first), list(second)
    return len(first) == len(second) and all(map(operator.is_, first, second))


def restorer(container: Any) -> Callable[[], None]:
    """A function that gives one of the CONTAINERS what it holds now."""
    # `dict(container)` would call a subclass's `__getitem__`, which in a registry makes objects.
    saved = dict(container.items()) if isinstance(container, dict) else list(container)

    def restore() -> None:
        if isinstance(saved, dict):
            _restore_dict(container, saved)
        elif not identical(container, saved):
            container.clear()
            (container.update if isinstance(container, set) else container.extend)(saved)

    return restore


def _restore_dict(container: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if identical(container, saved) and identical(container.values(), saved.values()):
        return
    for key in container.keys() - saved.keys():
        del container[key]
    # Another thread may be reading it, so it is emptied only if its order has to be mended.
    if not identical(container, list(saved)[: len(container)]):
        container.clear()
    for key, value in saved.items():
        container[key] = value


def foreign_generators() -> tuple[Any, Any]:
    """The states of Python's and NumPy's global generators, in a form that `==` compares."""
    kind, keys, *rest = np.random.get_state()
    return random.getstate(), (kind, tuple(keys), *rest)
