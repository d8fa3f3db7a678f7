"""Sends this thread's calls of OneFlow to a handler. Other threads' calls pass straight through."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import oneflow as flow

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import replaced
from tensorcompat_oneflow.frontend import entries
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.size_methods import READERS

Handler = Callable[[Entry, tuple[Any, ...], dict[str, Any]], Any]


class _Active(threading.local):
    handler: Handler | None = None


_active = _Active()
# The patches are the whole process's, so a second capture waits for the first.
_patching = threading.RLock()
# By the thread of the recording: what to tell of a tensor whose sizes another thread reads.
_size_watchers: dict[int, Function] = {}


@contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    outer, _active.handler = _active.handler, handler
    try:
        yield
    finally:
        _active.handler = outer


@contextmanager
def watching_other_threads(watch: Function) -> Iterator[None]:
    """They get a tensor's sizes as plain numbers, which they may hand to the source."""
    try:
        _size_watchers[threading.get_ident()] = watch
        yield
    finally:
        _size_watchers.pop(threading.get_ident(), None)


def _front(entry: Entry) -> Function:
    def front(*args: Any, **kwargs: Any) -> Any:
        handler = _active.handler
        return entry.native(*args, **kwargs) if handler is None else handler(entry, args, kwargs)

    return functools.update_wrapper(front, entry.native, updated=())


class _Front:
    """Like a built-in, it does not bind as a class's attribute. It also stands for a LongTensor."""

    def __init__(self, entry: Entry) -> None:
        self.__wrapped__, self._front = entry.native, _front(entry)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._front(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.__wrapped__)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def _size_reader(name: str, native: Function) -> Function:
    def front(x: Any, *args: Any, **kwargs: Any) -> Any:
        for thread, watch in list(_size_watchers.items()):
            if thread != threading.get_ident():
                watch(x)
        # Only a recorder knows symbolic sizes.
        read = getattr(_active.handler, "read_size", None)
        found = NotImplemented if read is None else read(name, x, *args, **kwargs)
        return native(x, *args, **kwargs) if found is NotImplemented else found

    return front


def _type(x: Any, *args: Any, **kwargs: Any) -> Any:
    return _cast(x, *(_NATIVES.get(id(kind), kind) for kind in args), **kwargs)


_cast = _front(entries.METHODS[flow.Tensor, "type"])
# By the id of the native function.
FRONTS: dict[int, Function] = {id(entry.native): _Front(entry) for entry in entries.FUNCTIONS}
_NATIVES = {id(FRONTS[id(entry.native)]): entry.native for entry in entries.FUNCTIONS}
_ATTRIBUTES: dict[tuple[type, str], Any] = {
    **{place: _front(entry) for place, entry in entries.METHODS.items()},
    **{(flow.Tensor, name): _size_reader(name, vars(flow.Tensor)[name]) for name in READERS},
    (flow.Tensor, "shape"): property(_size_reader("shape", flow.Tensor.shape.__get__)),
    (flow.Tensor, "type"): _type,
    (flow.autograd.Function, "apply"): classmethod(_front(entries.FUNCTION_APPLY)),
    (flow.Tensor, "data"): property(_front(entries.GET_DATA), _front(entries.SET_DATA)),
    (flow.Tensor, "requires_grad"): property(
        flow.Tensor.requires_grad.__get__, _front(entries.SET_REQUIRES_GRAD)
    ),
}


@contextmanager
def patched() -> Iterator[None]:
    """Puts a front in the place of each entry, also where a module has imported it by name."""
    with _patching, ExitStack() as undo:
        if vars(flow.Tensor)["type"] is _type:  # An enclosing block has done the slow search.
            yield
            return
        for (owner, name), front in _ATTRIBUTES.items():
            undo.enter_context(replaced(owner, name, front))
        before, changed = dict(sys.modules), list[dict[str, Any]]()
        try:
            for names in _namespaces(before.values()):
                if not FRONTS.keys().isdisjoint(map(id, list(names.values()))):
                    changed.append(names)
                    _exchange(names, FRONTS)
            yield
        finally:
            # A module that was imported meanwhile has got the fronts.
            new = [module for name, module in list(sys.modules.items()) if name not in before]
            for names in (*changed, *_namespaces(new)):
                _exchange(names, _NATIVES)


def _namespaces(modules: Iterable[Any]) -> list[dict[str, Any]]:
    # A lazy module would import itself if it were asked for an attribute.
    real = [module for module in modules if issubclass(type(module), ModuleType)]
    return list(map(vars(ModuleType)["__dict__"].__get__, real))


def _exchange(names: dict[str, Any], others: Mapping[int, Any]) -> None:
    for name, value in list(names.items()):
        if id(value) in others:
            names[name] = others[id(value)]
