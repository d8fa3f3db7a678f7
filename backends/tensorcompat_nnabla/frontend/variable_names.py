"""Finds the names of a source's Variables and scopes, wherever it keeps them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections import OrderedDict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import nnabla as nn
from nnabla.experimental.parametric_function_class.module import Module as ClassModule

from tensorcompat.extend import Tensor

# How far the search follows attributes, items and closures from the source.
_DEPTH = 8
_MODULE_TABLES = ("_submodules", "_parameter_scope", "_parent")
_LIBRARIES = ("builtins", "nnabla", "numpy", "tensorcompat", "tensorcompat_nnabla")


def is_module(model: Any) -> bool:
    return isinstance(model, ClassModule) or _has_scope(model)


def _has_scope(model: Any) -> bool:
    """An `nn.Module`, or one of the copies of that class that Sony's examples carry."""
    members = ("parameter_scope", "submodules", "get_parameters")
    return all(hasattr(type(model), name) for name in members)


def modules_of(module: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The module and all within it, each with the prefix of its parameters' names."""
    if isinstance(module, ClassModule):
        yield from module.get_modules()
        return
    yield path, module
    for name, child in module.submodules.items():
        yield from modules_of(child, _joined(path, f"@{name}"))


def parameters_of(module: Any) -> dict[str, Tensor]:
    return {name.lstrip("/"): x for name, x in module.get_parameters(grad_only=False).items()}


class Names:
    """A parameter has the name that `get_parameters` gives it in the scope or Module that holds
    it. Any other Variable is named for the attribute or Python variable that holds it."""

    def __init__(
        self,
        model: Any,
        wanted: Container[Tensor] | None = None,
        scopes: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        """A Variable that is not `wanted` takes no name away from one that is.

        `scopes` are those that the source was seen to enter, which the search may miss.
        """
        self._wanted = wanted
        self.variables: dict[Tensor, str] = {}
        self._scopes: dict[int, tuple[str, Mapping[str, Any]]] = {}
        self._taken: set[str] = set()
        if is_module(model):
            self._add_module(model, "")
        self._add_scope(nn.get_current_parameter_scope(), "")
        self._add_scope(nn.parameter.root_scope, "root")
        loose = list(self._search(model))
        for scope in scopes:
            self._add_scope(scope, "scope")
        # Those in a scope or a Module.
        self.parameters = dict(self.variables)
        for path, x in loose:
            self.add(x, path)

    def add(self, x: Tensor, proposal: str) -> None:
        if self._is_new(x):
            name, number = proposal, 1
            while name in self._taken:
                name, number = f"{proposal}_{number}", number + 1
            self.variables[x] = name
            self._taken.add(name)

    def _is_new(self, x: Tensor) -> bool:
        return x not in self.variables and (self._wanted is None or x in self._wanted)

    def forget(self, parameters: Container[Tensor]) -> None:
        """Takes them out of their scopes."""
        for _, scope in self._scopes.values():
            for name, x in list(scope.items()):
                if isinstance(x, nn.Variable) and x in parameters:
                    del scope[name]  # type: ignore[attr-defined]

    def path_of(self, scope: Mapping[str, Any] | None) -> str:
        return self._scopes.get(id(scope), ("", None))[0]

    def _search(self, model: Any) -> Iterator[tuple[str, Tensor]]:
        """Adds the scopes and Modules that it meets, and yields the Variables outside them."""
        for path, value in reachable(model):
            if isinstance(value, nn.Variable):
                if value.parent is None:
                    yield path, value
            elif is_module(value) or is_host(value):
                self._add_module(value, path)
            elif _is_scope(value):
                self._add_scope(value, path)

    def _add_module(self, module: Any, path: str) -> None:
        prefix = self._add_all(parameters_of(module), path)
        for name, member in modules_of(module) if _has_scope(module) else ():
            self._add_paths(member.parameter_scope, _joined(prefix, name))

    def _add_scope(self, scope: Mapping[str, Any], path: str) -> None:
        self._add_paths(scope, self._add_all(dict(_flattened(scope, "")), path))

    def _add_all(self, parameters: Mapping[str, Tensor], path: str) -> str:
        """Under their own names, or under `path` if that is needed to tell them from others."""
        new = {name: x for name, x in parameters.items() if self._is_new(x)}
        prefix = path if self._taken & new.keys() else ""
        for name, x in new.items():
            self.add(x, _joined(prefix, name))
        return prefix

    def _add_paths(self, scope: Mapping[str, Any], path: str) -> None:
        self._scopes.setdefault(id(scope), (path, scope))
        for name, inner in scope.items():
            if isinstance(inner, dict):
                self._add_paths(inner, _joined(path, name))


def reachable(model: Any) -> Iterator[tuple[str, Any]]:
    """It and all that it holds, the nearest first, each with a path."""
    pending, seen = deque([("", model, 0)]), {}
    while pending:
        path, value, depth = pending.popleft()
        if id(value) not in seen and depth <= _DEPTH:
            seen[id(value)] = value
            yield path, value
            pending += [(name, held, depth + 1) for name, held in _held_by(value, path)]


def attributes_of(value: Any) -> Mapping[str, Any]:
    """Without a call of its `__getattr__`, which may raise anything."""
    try:
        found: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return types.MappingProxyType({})
    return found


def is_host(value: Any) -> bool:
    return hasattr(type(value), "get_parameters") and "_runner" in attributes_of(value)


def _joined(path: str, name: Any) -> str:
    return f"{path}/{name}".strip("/")


def _is_scope(value: Any, depth: int = 0) -> bool:
    """nnabla makes its inner scopes OrderedDicts, and takes any dict for the outermost."""
    if not isinstance(value, OrderedDict if depth else dict) or depth > 4 * _DEPTH:
        return False
    return all(
        isinstance(name, str) and (isinstance(item, nn.Variable) or _is_scope(item, depth + 1))
        for name, item in value.items()
    )


def _flattened(scope: Mapping[str, Any], path: str) -> Iterator[tuple[str, Tensor]]:
    for name, item in scope.items():
        if isinstance(item, dict):
            yield from _flattened(item, _joined(path, name))
        else:
            yield _joined(path, name), item


def _held_by(value: Any, path: str) -> list[tuple[str, Any]]:
    if isinstance(value, types.MethodType):
        return [(path, value.__self__), (path, value.__func__)]
    if isinstance(value, types.FunctionType):
        return [] if is_from_library(value) else list(seen_by(value).items())
    if isinstance(value, functools.partial):
        arguments = [(f"argument_{at}", item) for at, item in enumerate(value.args)]
        return [(path, value.func), *arguments, *value.keywords.items()]
    if isinstance(value, (list, tuple)):
        items: Any = enumerate(value)
    elif isinstance(value, dict):
        items = value.items()
    elif _has_scope(value):
        public = [item for item in vars(value).items() if item[0] not in _MODULE_TABLES]
        items = [*public, *((f"@{name}", child) for name, child in value.submodules.items())]
    elif isinstance(value, type) or (is_from_library(type(value)) and not is_module(value)):
        items = vars(value).items() if isinstance(value, types.SimpleNamespace) else ()
    else:
        items = attributes_of(value).items()
    return [
        (_joined(path, key), item) for key, item in items if not isinstance(item, (int, float, str))
    ]


def is_from_library(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] in _LIBRARIES


def seen_by(function: types.FunctionType) -> dict[str, Any]:
    """The globals that it names, its closure, and its defaults."""
    found, codes = {}, [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        found.update(
            {n: function.__globals__[n] for n in code.co_names if n in function.__globals__}
        )
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has not been assigned yet.
            found[name] = cell.cell_contents
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return found | {name: parameter.default for name, parameter in parameters.items()}
