"""Finds the Python variables that a source can reach: attributes, items, closures and globals."""

from __future__ import annotations

import argparse
import functools
import itertools
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from tensorcompat.core import plugins
from tensorcompat.core.dispatch import find_backend
from tensorcompat.porting.source.module_state import CONTAINERS, joined

ABSENT = object()
PLAIN = (bool, int, float, complex, str, bytes, type(None))
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
# A port follows what these hold by other means.
_WEIGHTS = ("_parameters", "_buffers")
# A longer container is data, such as a vocabulary, and is not searched.
_LONGEST = 10_000


class Variable(NamedTuple):
    """`value` is what it held when it was found. To set it to ABSENT deletes it from a dict."""

    name: str
    value: Any
    get: Callable[[], Any]
    set: Callable[[Any], None]


class Reach:
    """Runs none of the source's code, so a lazy module stays unloaded.

    Without `code`, it finds only what `root` holds, and enters no function or class.
    """

    def __init__(self, root: Any, *, code: bool = True, stop: tuple[type, ...] = ()) -> None:
        # Objects of these types are found, but not entered.
        self._stop = stop if code else (*stop, type, types.FunctionType)
        self.variables: list[Variable] = []
        # Everything that was found but plain values, each once, by id: its name and itself.
        self.objects: dict[int, tuple[str, Any]] = {}
        self._globals: set[tuple[int, str]] = set()
        self._pending: deque[tuple[str, Any]] = deque()
        self._add("", root)
        while self._pending:
            self._search(*self._pending.popleft())

    def _add(self, name: str, value: Any) -> None:
        if type(value) not in PLAIN and id(value) not in self.objects:
            self.objects[id(value)] = name, value
            if not issubclass(type(value), self._stop):
                self._pending.append((name, value))

    def _variable(self, name: str, get: Callable[[], Any], set_: Callable[[Any], None]) -> None:
        def value_now() -> Any:
            try:
                return get()
            except (LookupError, AttributeError, ValueError):  # It is deleted, or not yet set.
                return ABSENT

        self.variables.append(Variable(name, value := value_now(), value_now, set_))
        self._add(name, value)

    def _item(self, name: str, kind: Any, container: Any, key: Any) -> None:
        def set_(value: Any) -> None:
            # An OrderedDict keeps its order apart from the dict that it derives from.
            owner = OrderedDict if isinstance(container, OrderedDict) else kind
            if value is ABSENT and kind is dict:
                owner.pop(container, key, None)
            else:
                owner.__setitem__(container, key, value)

        self._variable(name, functools.partial(kind.__getitem__, container, key), set_)

    def _search(self, name: str, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, (*CONTAINERS, tuple)):
            self._search_container(name, value)
        if kind is types.FunctionType:
            self._search_function(name, value)
        elif issubclass(kind, type):
            self._search_class(value)
        elif kind in (types.MethodType, types.BuiltinMethodType):
            self._add(name, value.__self__)
            self._add(name, getattr(value, "__func__", None))
        elif kind in (staticmethod, classmethod):
            self._add(name, value.__func__)
        elif is_memoized(value):
            self._add(name, value.__wrapped__)
        elif kind is functools.cached_property:
            self._add(name, value.func)
        elif kind is property:
            self._add(name, value.fget)
        elif kind is functools.partial:
            self._add(name, (value.func, value.args, value.keywords))
        elif (runner := _attributes(value).get("_runner")) and _is_own(type(runner)):
            self._add(name, runner.kind)
            self._search_attributes(name, runner.settings)
            self._search_attributes(name, value._modules)
        elif _holds_state(value):
            self._add(name, kind)
            self._search_attributes(name, _attributes(value))
            self._search_slots(name, value)

    def _search_container(self, name: str, container: Any) -> None:
        kind: Any = next(k for k in (*CONTAINERS, tuple) if issubclass(type(container), k))
        if kind.__len__(container) > _LONGEST:
            return
        for at, item in enumerate(list(kind.__iter__(container))):
            if kind in (set, tuple):
                self._add(f"{name}[{at}]", item)
            else:
                key = item if kind is dict else at
                self._item(f"{name}[{key if type(key) in PLAIN else at!r}]", kind, container, key)

    def _search_attributes(self, name: str, attributes: dict[str, Any]) -> None:
        if id(attributes) in self.objects:
            return
        self.objects[id(attributes)] = name, attributes
        for key, value in list(attributes.items()):
            if key == "_modules" and isinstance(value, dict):
                self._search_attributes(name, value)
            elif key not in _WEIGHTS:
                self._item(joined(name, str(key)), dict, attributes, key)

    def _search_slots(self, name: str, value: Any) -> None:
        for owner in filter(_is_users, type(value).__mro__):
            for key, slot in vars(owner).items() if "__slots__" in vars(owner) else ():
                if type(slot) is types.MemberDescriptorType:
                    get, set_ = (functools.partial(f, value) for f in (slot.__get__, slot.__set__))
                    self._variable(joined(name, key), get, set_)

    def _search_class(self, kind: type) -> None:
        if not _is_users(kind):
            return
        self._add(kind.__name__, kind.__bases__)
        own = vars(kind)
        for key in list(own):
            get, set_ = (
                functools.partial(own.__getitem__, key),
                functools.partial(setattr, kind, key),
            )
            self._variable(f"{kind.__name__}.{key}", get, set_)

    def _search_function(self, name: str, function: types.FunctionType) -> None:
        for key, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            get, set_ = (functools.partial(f, cell, "cell_contents") for f in (getattr, setattr))
            self._variable(key, get, set_)
        if _is_users_package(function.__globals__.get("__name__")):
            self._add(f"{function.__name__}'s defaults", function.__defaults__)
            self._add(f"{function.__name__}'s defaults", function.__kwdefaults__)
            self._search_attributes(name or function.__name__, vars(function))
            self._search_globals("", function.__globals__, names_in(function.__code__))

    def _search_globals(self, prefix: str, scope: dict[str, Any], names: Iterable[str]) -> None:
        """Only those that the code names, also as attributes of a module that it names."""
        scopes, seen = [(prefix, scope)], {id(scope)}
        for prefix, scope in scopes:
            for key in filter(scope.__contains__, names):
                if issubclass(type(scope[key]), types.ModuleType):
                    inner = _attributes(scope[key])
                    if id(inner) not in seen and _is_worth_searching(inner, scope):
                        seen.add(id(inner))
                        scopes.append((joined(prefix, key), inner))
                elif (id(scope), key) not in self._globals and not _is_borrowed(scope[key], scope):
                    self._globals.add((id(scope), key))
                    self._item(joined(prefix, key), dict, scope, key)


def names_in(code: types.CodeType) -> list[str]:
    """The globals and attributes that `code` names, or a function inside it."""
    inner = (names_in(part) for part in code.co_consts if isinstance(part, types.CodeType))
    # pytest rewrites an `assert` to use globals such as `@pytest_ar`, which lead to all its tests.
    return list(filter(str.isidentifier, dict.fromkeys(itertools.chain(code.co_names, *inner))))


def is_memoized(value: Any) -> bool:
    return type(value) is functools._lru_cache_wrapper


def is_tensor(value: Any) -> bool:
    """Dispatch remembers each type that it is asked about, and torch.compile chokes on some."""
    return hasattr(type(value), "shape") and find_backend(value) is not None


def _is_borrowed(value: Any, scope: dict[str, Any]) -> bool:
    """A function or class of another installed package, which would lead through all of that."""
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is not types.FunctionType and not issubclass(type(value), type):
        return False
    return _is_other_library(_attributes(sys.modules.get(value.__module__)), scope)


def _is_worth_searching(module: dict[str, Any], scope: dict[str, Any]) -> bool:
    """A library's own dependencies are not: from a model, they would lead to its HTTP client."""
    is_dependency = _is_installed(scope) and _is_other_library(module, scope)
    return _is_users_package(module.get("__name__")) and not is_dependency


def _is_other_library(module: dict[str, Any], scope: dict[str, Any]) -> bool:
    is_same = _package(module.get("__name__")) == _package(scope.get("__name__"))
    return _is_installed(module) and not is_same


def _is_installed(module: dict[str, Any]) -> bool:
    return "-packages" in str(module.get("__file__"))


def _attributes(value: Any) -> dict[str, Any]:
    with suppress(AttributeError, TypeError):
        if isinstance(found := object.__getattribute__(value, "__dict__"), dict):
            return found
    return {}


def _holds_state(value: Any) -> bool:
    """The insides of a logger, a file or a tensor are none of the source's."""
    kind = type(value)
    if issubclass(kind, types.ModuleType) or _is_own(kind) or is_tensor(value):
        return False
    return kind in _NAMESPACES or _package(kind.__module__) not in sys.stdlib_module_names


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_own(kind: type) -> bool:
    return _package(kind.__module__).startswith("tensorcompat")


def _is_users(kind: type) -> bool:
    return _is_users_package(kind.__module__)


def _is_users_package(module: Any) -> bool:
    package = _package(module)
    is_library = package in sys.stdlib_module_names or package in plugins.framework_packages()
    return not is_library and not package.startswith("tensorcompat")
