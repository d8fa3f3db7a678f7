"""Finds the flags that put a source in train or eval mode. nnabla has no one convention."""

from __future__ import annotations

import dis
import functools
import inspect
import types
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from tensorcompat_nnabla.frontend.variable_names import (
    attributes_of,
    is_from_library,
    is_host,
    is_module,
    modules_of,
    reachable,
    seen_by,
)

# The value that each has in train mode.
_FLAGS = {
    f"{underscore}{verb}{name}": name.startswith("train")
    for name in ("training", "train", "test", "testing", "eval", "inference")
    for verb in ("", "is_")
    for underscore in ("", "_")
}
_PHASES = ("train", "training", "test", "eval", "valid", "validation", "inference")


class Flag(NamedTuple):
    name: str
    value: Any
    assign: Callable[[Any], object]
    restore: Callable[[], object]

    @property
    def mode(self) -> str:
        return _mode(self.name, self.value)


def _mode(name: str, value: Any) -> str:
    return "train" if bool(value) == _FLAGS[name.lower()] else "eval"


class Switches:
    """The flags of a model and of all that it holds, and those among its keyword arguments."""

    def __init__(self, model: Any, given: Collection[str]) -> None:
        """`given` has the names of the arguments that the example fixes."""
        self._model, entry = model, entry_of(model)
        parameters = _parameters_of(entry)
        self._keywords = {
            name: parameter.default
            for name, parameter in parameters.items()
            if name not in given
            and parameter.kind is not parameter.POSITIONAL_ONLY
            and _is_flag(name, parameter.default)
        }
        found = [value for root in (model, entry) for _, value in reachable(root)]
        holders = {id(part): part for value in found for part in _parts(value)}
        self._holders = [holder for holder in holders.values() if any(_flags_of(holder))]
        self._owner = entry.__self__ if inspect.ismethod(entry) else model
        own = [flag.mode for flag in _flags_of(self._owner)]
        named = [_mode(name, value) for name, value in self._keywords.items()]
        others = [flag.mode for holder in self._holders for flag in _flags_of(holder)]
        # As the nearest flag has it, or None.
        self.mode = next(iter([*named, *own, *others]), None)
        # Whether that is the model's own attribute, which holds whatever its parts are set to.
        self.is_own = bool(own) and not named and not inspect.isfunction(self._owner)
        # Each names what holds a mode and cannot be set: for certain, and unless a flag does it.
        self.unset = _set_by_methods(self._owner)
        self.fixed = next(
            (f"its argument {name!r}" for name in given if name.lower() in _FLAGS), ""
        ) or ("" if named or self.is_own else _out_of_reach(self._owner, found))

    @contextmanager
    def set_to(self, mode: str) -> Iterator[dict[str, bool]]:
        """Gives the keywords to call the model with."""
        is_training = mode == "train"
        flags = [flag for holder in self._holders for flag in _flags_of(holder)]
        try:
            for flag in flags:
                flag.assign(_FLAGS[flag.name.lower()] == is_training)
            yield {name: _FLAGS[name.lower()] == is_training for name in self._keywords}
        finally:
            # A module passes its flag on to its parts, so these come after it.
            for flag in flags:
                flag.restore()


def entry_of(model: Any) -> Any:
    """What takes a model's arguments. A module's `__call__` only passes them on to its `call`."""
    if not inspect.isfunction(inspect.getattr_static(type(model), "__call__", None)):
        return model
    passes_on = any(p.kind is p.VAR_POSITIONAL for p in _parameters_of(model.__call__).values())
    return model.call if passes_on and hasattr(type(model), "call") else model.__call__


def _parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except Exception:  # Also whatever a model's `__getattr__` raises.
        return {}


def _is_flag(name: Any, value: Any) -> bool:
    if not isinstance(name, str) or name.lower() not in _FLAGS:
        return False
    # Under a name such as "test", a number is more likely a count or a label.
    is_bit = type(value) is int and value in (0, 1) and name.endswith("ing")
    return is_bit or isinstance(value, (bool, np.bool_))


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if is_module(value):
        yield from (module for _, module in modules_of(value))
    for child in value._modules.values() if is_host(value) else ():
        yield from _parts(child)


def _flags_of(holder: Any) -> Iterator[Flag]:
    kind = type(holder)
    if kind is types.FunctionType:
        yield from () if is_from_library(holder) else _variables_of(holder)
    elif issubclass(kind, dict):
        yield from _items_of(holder, dict.keys(holder))
    elif kind is types.SimpleNamespace or not is_from_library(kind) or is_module(holder):
        yield from _attributes_of(holder)
    elif is_host(holder):
        yield from _items_of(vars(holder), ["training"])


def _flag(name: str, value: Any, assign: Callable[[Any], object]) -> Flag:
    return Flag(name, value, assign, functools.partial(assign, value))


def _items_of(table: dict[Any, Any], names: Collection[Any]) -> Iterator[Flag]:
    for name in names:
        if _is_flag(name, value := dict.get(table, name)):
            yield _flag(name, value, functools.partial(table.__setitem__, name))


def _variables_of(function: types.FunctionType) -> Iterator[Flag]:
    code, seen = function.__code__, seen_by(function)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if _is_flag(name, seen.get(name)):
            yield _flag(name, seen[name], functools.partial(setattr, cell, "cell_contents"))
    local = {*code.co_freevars, *code.co_varnames}
    yield from _items_of(function.__globals__, [name for name in seen if name not in local])


def _attributes_of(holder: Any) -> Iterator[Flag]:
    """Looked up past any `__getattr__`, which may raise anything or make up a value."""
    for name in _FLAGS:
        found = inspect.getattr_static(holder, name, None)
        is_computed = isinstance(found, (property, types.MemberDescriptorType))
        if is_computed and getattr(found, "fset", True):
            with suppress(Exception):
                found = getattr(holder, name)
        if not _is_flag(name, found):
            continue
        if is_computed:
            yield _flag(name, found, functools.partial(setattr, holder, name))
        elif isinstance(own := attributes_of(holder), dict):
            assign = functools.partial(own.__setitem__, name)
            forget = functools.partial(own.pop, name, None)
            yield _flag(name, found, assign) if name in own else Flag(name, found, assign, forget)


def _set_by_methods(owner: Any) -> str:
    """They are not called: a method named `train` may as well run for a week."""
    methods = [inspect.getattr_static(owner, name, None) for name in ("train", "eval")]
    if not all(inspect.isfunction(method) and not is_from_library(method) for method in methods):
        return ""
    stored = [
        instruction.argval
        for method in methods
        for instruction in dis.get_instructions(inspect.unwrap(method))
        if instruction.opname == "STORE_ATTR" and instruction.argval not in _FLAGS
    ]
    return f"the attribute {stored[0]!r} that its train() or eval() sets" if stored else ""


def _out_of_reach(owner: Any, found: Collection[Any]) -> str:
    """A mode that is a word, or that is fixed in a call of one of the source's own functions."""
    for name, value in attributes_of(owner).items():
        if _is_phase(name, value):
            return f"its attribute {name!r}"
    for function in _functions_among(found):
        for name, parameter in _parameters_of(function).items():
            if name.lower() in _FLAGS or _is_phase(name, parameter.default):
                return f"the argument {name!r} of {function.__qualname__}"
    return ""


def _is_phase(name: Any, value: Any) -> bool:
    return str(name).lstrip("_") in ("mode", "phase") and type(value) is str and value in _PHASES


def _functions_among(found: Collection[Any]) -> Iterator[types.FunctionType]:
    """Also those that are called as `models.resnet(x)`, or by calling an object."""
    called = []
    for value in found:
        called += [value, *(getattr(type(value), name, None) for name in ("__call__", "call"))]
        if type(value) is types.FunctionType and not is_from_library(value):
            modules = [x for x in seen_by(value).values() if type(x) is types.ModuleType]
            called += [vars(x).get(name) for x in modules for name in value.__code__.co_names]
    return (x for x in called if type(x) is types.FunctionType and not is_from_library(x))
