"""Finds the tensors and functions that a model holds, and puts the model back as it was."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import oneflow as flow

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import module_state
from tensorcompat_oneflow.frontend.patching import FRONTS

_PLAIN = frozenset((bool, int, float, str, bytes, type(None)))
_LIBRARIES = {
    "oneflow",
    "tensorcompat_oneflow",
    "numpy",
    "torch",
    "nnabla",
    *sys.stdlib_module_names,
}
# How far the search goes through objects that are neither modules nor containers.
_HOPS = 2


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


class ModelPatches:
    """Until `undo` closes, each OneFlow function that the model holds is replaced by its front."""

    def __init__(self, model: Any, undo: ExitStack) -> None:
        self.tensors: dict[int, Tensor] = {}
        self._undo = undo
        self._seen: dict[int, Any] = {}
        # An object, the hops to it, and whether it is part of a module's own state.
        self._pending = deque([(model, 0, False)])
        while self._pending:
            self._search(*self._pending.popleft())

    def _replacement(self, value: Any, hops: int, owned: bool = False) -> Any:
        """What is to stand for `value`. Whatever can be changed in place is searched later."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if id(value) in FRONTS:
            return FRONTS[id(value)]
        if issubclass(kind, flow.Tensor):
            self.tensors[id(value)] = value
        elif issubclass(kind, tuple):
            parts = [self._replacement(part, hops, owned) for part in value]
            if any(map(operator.is_not, parts, value)):
                return getattr(kind, "_make", tuple)(parts)
        elif kind is functools.partial:
            self._replacement((value.args, value.keywords), hops)
            if (function := self._replacement(value.func, hops)) is not value.func:
                return functools.partial(function, *value.args, **value.keywords)
        elif kind is staticmethod:
            if (function := self._replacement(value.__func__, hops)) is not value.__func__:
                return staticmethod(function)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            self._pending.append((value, hops, owned))
        return value

    def _search(self, value: Any, hops: int, owned: bool) -> None:
        kind = type(value)
        if issubclass(kind, flow.nn.Module):
            self._replacement(kind, 0)
            self._replacement(vars(value), 0, owned=True)
            return
        if owned := owned and issubclass(kind, module_state.CONTAINERS):
            self._undo.callback(module_state.restorer(value))
        for held, put in self._places(value):
            if (new := self._replacement(held, hops, owned)) is not held:
                self._undo.callback(put, held)
                put(new)
        if kind is types.MethodType:
            self._replacement((value.__func__, value.__self__), hops)
        elif issubclass(kind, type):
            self._replacement(value.__bases__, hops)
        elif _is_users(kind) or kind is types.SimpleNamespace:
            hops += _package(kind) != "tensorcompat"
            if hops <= _HOPS:
                self._replacement((kind, getattr(value, "__dict__", None)), hops)

    def _places(self, value: Any) -> Iterator[tuple[Any, Callable[[Any], None]]]:
        """Each thing that `value` holds, and the way to put another in its place."""
        if isinstance(value, (dict, list)):
            for key, held in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if type(held) not in _PLAIN:
                    yield held, functools.partial(operator.setitem, value, key)
        elif isinstance(value, type) and _is_users(value):
            for name, held in list(vars(value).items()):
                yield held, functools.partial(setattr, value, name)
        elif isinstance(value, types.FunctionType):
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # An empty cell.
                    yield cell.cell_contents, functools.partial(setattr, cell, "cell_contents")
            if _is_users(value) and _package(value) != "tensorcompat":
                for name in ("__defaults__", "__kwdefaults__"):
                    yield getattr(value, name), functools.partial(setattr, value, name)
                names = value.__globals__
                for name in names.keys() & _names_in(value.__code__):
                    yield names[name], functools.partial(operator.setitem, names, name)


def _is_users(definition: Any) -> bool:
    return _package(definition) not in _LIBRARIES


def _names_in(code: types.CodeType) -> set[str]:
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return set(code.co_names).union(*inner)
