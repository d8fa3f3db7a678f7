"""Versions of Python's built-ins that keep a number symbolic, for the source's own code.

`int`, `len` and `math.sqrt` must return plain numbers, and `type` would tell that a number is none.
So while a source is recorded, each module whose code runs gets globals of these names.
"""

from __future__ import annotations

import builtins
import functools
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import CodeType, FrameType, MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np

from tensorcompat.core.backend import Function
from tensorcompat.core.frames import is_library
from tensorcompat.core.sizes.symbolic import SymbolicNumber, apply, is_number, value_of
from tensorcompat.core.sizes.tracker import SizeTracker

# By built-in: what to call instead. That may return NotImplemented, to leave the call to it.
StandIns = Mapping[Any, Function]
# By a framework's class: what makes its instances instead.
Constructors = Mapping[type, Function]
_NONE: Constructors = MappingProxyType({})


class _Class(type):
    """Stands for a class such as `int` or `type`, also as a dtype or in `isinstance`."""

    real: type
    call: Function
    # By the id of a framework's class: its stand-in, which `type` must give too.
    classes: Mapping[int, type] = MappingProxyType({})

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        result = cls.call(*args, **kwargs)
        if result is int or result is float:  # `type(size) is int` compares with the caller's.
            return sys._getframe(1).f_globals.get(result.__name__, result)
        return cls.classes.get(id(result), result)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, cls.real)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        return np.dtype(cls.real) if name == "dtype" else getattr(cls.real, name)


def _stand_in(real: Any, function: Function, classes: Mapping[int, type]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args) if args and not kwargs else NotImplemented
        return real(*args, **kwargs) if result is NotImplemented else result

    if not isinstance(real, type):
        return call
    return _Class(real.__name__, (), {"real": real, "call": staticmethod(call), "classes": classes})


@contextmanager
def standing_in(
    stand_ins: StandIns, libraries: tuple[str, ...] = (), constructors: Constructors = _NONE
) -> Iterator[None]:
    """The modules of `libraries` are left as they are."""
    classes = {
        id(real): _Class(real.__name__, (), {"real": real, "call": staticmethod(function)})
        for real, function in constructors.items()
    }
    made = {id(real): _stand_in(real, function, classes) for real, function in stand_ins.items()}
    made |= classes
    packages = (sys.modules[real.__module__.partition(".")[0]] for real in constructors)
    for module in (math, *packages):
        own = {name: made.get(id(value), value) for name, value in vars(module).items()}
        made[id(module)] = SimpleNamespace(**own)
    seen: set[tuple[CodeType, int]] = set()
    debugger = sys.gettrace()

    def on_call(frame: FrameType, event: Any, argument: Any) -> Any:
        names = frame.f_globals
        if (frame.f_code, id(names)) not in seen:
            seen.add((frame.f_code, id(names)))
            for name in () if is_library(frame, libraries) else frame.f_code.co_names:
                if id(real := names.get(name, vars(builtins).get(name))) in made:
                    if name in names:
                        undo.callback(names.__setitem__, name, real)
                    else:
                        undo.callback(names.pop, name, None)
                    names[name] = made[id(real)]
        return debugger and debugger(frame, event, argument)

    vars(on_call)["debugger"] = debugger
    with ExitStack() as undo:
        try:
            sys.settrace(on_call)
            yield
        finally:
            sys.settrace(debugger)


@contextmanager
def only_libraries() -> Iterator[None]:
    """For code that needs no stand-ins. Watching sympy's many calls would double its time."""
    watcher = sys.gettrace()
    try:
        sys.settrace(getattr(watcher, "debugger", watcher))
        yield
    finally:
        sys.settrace(watcher)


def keeping_numbers_symbolic(
    tracker: SizeTracker, constructors: Constructors = _NONE
) -> AbstractContextManager[None]:
    return (
        standing_in(_FOR_SYMBOLIC_NUMBERS, (), constructors) if tracker.followed else nullcontext()
    )


def _on_symbolic(function: Function) -> Function:
    def call(x: Any, *others: Any) -> Any:
        return function(x) if type(x) is SymbolicNumber and not others else NotImplemented

    return call


def _extreme(function: str, *args: Any) -> Any:
    numbers = args[0] if len(args) == 1 else args
    if not isinstance(numbers, (tuple, list)) or SymbolicNumber not in map(type, numbers):
        return NotImplemented
    # Between an int and a float, the comparison also decides the result's type.
    if not all(map(is_number, numbers)) or len({isinstance(x, float) for x in numbers}) > 1:
        return NotImplemented
    return functools.reduce(functools.partial(apply, function), numbers)


def _length(x: Any) -> Any:
    """A tensor's, which is that of its first axis."""
    shape = getattr(x, "shape", None) if hasattr(type(x), "__len__") else None
    is_symbolic = isinstance(shape, tuple) and shape and type(shape[0]) is SymbolicNumber
    return shape[0] if is_symbolic and shape else NotImplemented


def _power(*operands: Any) -> Any:
    is_symbolic = SymbolicNumber in map(type, operands) and all(map(is_number, operands))
    return apply("pow", *operands) if is_symbolic else NotImplemented


_FOR_SYMBOLIC_NUMBERS: StandIns = {
    int: _on_symbolic(functools.partial(apply, "int")),
    float: _on_symbolic(functools.partial(apply, "float")),
    type: _on_symbolic(lambda x: type(x.value)),
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    len: _length,
    print: lambda *args: print(*value_of(args)),
    math.sqrt: _on_symbolic(lambda x: apply("pow", x, 0.5)),
    math.log: _on_symbolic(functools.partial(apply, "log")),
    math.log2: _on_symbolic(functools.partial(apply, "log2")),
    math.pow: _power,
}
