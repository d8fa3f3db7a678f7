"""Stand-ins for Python's draws and counters, which tell whether a source makes use of them."""

from __future__ import annotations

import functools
import numbers
import os
import random
import threading
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import numpy as np

from tensorcompat.core.backend import Function
from tensorcompat.core.frames import source_line
from tensorcompat.core.patching import replaced

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_FROM_ZERO_TO_ONE = ("random", "rand", "random_sample")
# Their effect is not in their result, so a stand-in for it would hide that.
_ACTING = ("seed", "getstate", "setstate", "get_state", "set_state", "shuffle", "bit_generator")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_READERS = "bool int float complex index len iter contains hash eq ne call array"


class Uses:
    """The reason to refuse the source, for each stand-in that was made and each that it used."""

    def __init__(self) -> None:
        self.possible: list[str] = []
        self.found: list[str] = []

    def unknown(self, reason: str, bounds: tuple[float, float] | None = None) -> Unknown:
        self.possible.append(reason)
        return Unknown(self, reason, bounds)

    def draw(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Stands for a method of a generator."""
        bounds = None
        if method.__name__ in _FROM_ZERO_TO_ONE and not args and not kwargs:
            bounds = 0.0, 1.0
        elif method.__name__ == "uniform" and len(args) in (0, 2) and not kwargs:
            ends = args or (0.0, 1.0)
            if all(isinstance(end, numbers.Real) for end in ends):
                bounds = float(min(ends)), float(max(ends))
        if bounds is not None and bounds[0] == bounds[1]:
            return bounds[0]
        return self.unknown(drawing(f"{method.__name__} at {source_line()}"), bounds)


class Unknown:
    """It can be stored, computed with and added to. Whatever would need its value is a use."""

    # NumPy's operators then leave the work to this class.
    __array_ufunc__ = None

    def __init__(self, uses: Uses, reason: str, bounds: tuple[float, float] | None = None) -> None:
        self._uses, self._reason, self._bounds = uses, reason, bounds

    def _use(self, *_: Any, **__: Any) -> NoReturn:
        self._uses.found.append(self._reason)
        raise TypeError(self._reason)

    def _derived(self, *_: Any, **__: Any) -> Unknown:
        return Unknown(self._uses, self._reason)

    def __array_function__(self, function: Any, _: Any, __: Any, kwargs: Any) -> Unknown:
        """Initial weights are often made by linear algebra, which has no effect but its result."""
        if not function.__module__.startswith("numpy.linalg") or "out" in kwargs:
            self._use()
        return self._derived()

    def _store(self, *_: Any) -> None:
        pass

    def __lt__(self, limit: Any) -> bool:
        """A draw from an interval is as good as never at one of its ends."""
        if self._bounds is None or not isinstance(limit, numbers.Real):
            self._use()
        if not (float(limit) <= self._bounds[0] or float(limit) >= self._bounds[1]):
            self._use()
        return float(limit) >= self._bounds[1]

    def __gt__(self, limit: Any) -> bool:
        return not self < limit

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # A library asks whether it follows a protocol.
            raise AttributeError(name)
        self._use()

    __le__, __ge__ = __lt__, __gt__
    __neg__ = __abs__ = __next__ = __getitem__ = astype = _derived
    __setitem__ = append = extend = add = _store
    __str__ = __format__ = _use


for _name in _ARITHMETIC:
    setattr(Unknown, f"__{_name}__", Unknown._derived)
    setattr(Unknown, f"__r{_name}__", Unknown._derived)
for _name in _READERS.split():
    setattr(Unknown, f"__{_name}__", Unknown._use)


class _Generator:
    def __init__(self, uses: Uses, real: Any) -> None:
        self._uses, self._real = uses, real

    def __getattr__(self, name: str) -> Any:
        return stand_in(self._uses, getattr(self._real, name))


def stand_in(uses: Uses, value: Any) -> Any:
    """For a generator, or a method of one, one that draws unknowns. Otherwise `value` itself."""
    if issubclass(type(value), GENERATORS):
        return _Generator(uses, value)
    if _is_draw(value):
        return in_this_thread(functools.partial(uses.draw, value), value)
    return value


def _is_draw(value: Any) -> bool:
    is_method = type(value) in (types.MethodType, types.BuiltinMethodType)
    if not is_method or not issubclass(type(value.__self__), GENERATORS):
        return False
    return value.__name__ not in _ACTING


def in_this_thread(here: Function, elsewhere: Function) -> Function:
    thread = threading.get_ident()
    return lambda *a, **k: (here if threading.get_ident() == thread else elsewhere)(*a, **k)


@contextmanager
def global_draws_unknown(uses: Uses) -> Iterator[None]:
    with ExitStack() as undo:
        for module in (random, np.random):
            for name, function in list(vars(module).items()):
                if _is_draw(function):
                    undo.enter_context(replaced(module, name, stand_in(uses, function)))
        yield


@contextmanager
def unseeded_generators() -> Iterator[list[str]]:
    """A reason to refuse for each that is made inside. These have no state to compare with."""
    reasons: list[str] = []
    urandom, seed, legacy = os.urandom, random.Random.seed, np.random.RandomState

    def reported_urandom(size: int) -> bytes:
        reasons.append(drawing(f"one without a seed, at {source_line()}"))
        return urandom(size)

    def reported_seed(self: Any, a: Any = None, version: int = 2) -> None:
        seed(self, reported_urandom(32) if a is None else a, version)

    class LikeLegacy(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, legacy)

        def __call__(cls, seed: Any = None) -> Any:
            """A RandomState asks for entropy even if it has a seed."""
            count, made = len(reasons), legacy(seed)
            if seed is not None:
                del reasons[count:]
            return made

    with ExitStack() as undo:
        for owner, name, replacement in (
            (os, "urandom", in_this_thread(reported_urandom, urandom)),
            (random, "_urandom", in_this_thread(reported_urandom, urandom)),
            (random.Random, "seed", in_this_thread(reported_seed, seed)),
            (np.random, "RandomState", LikeLegacy("RandomState", (), {})),
        ):
            undo.enter_context(replaced(owner, name, replacement))
        yield reasons


def drawing(what: str) -> str:
    return (
        f"the result may depend on a draw from NumPy's or Python's generator ({what}), which a "
        "port cannot repeat; draw with the framework's own functions, or pass the value as an input"
    )
