"""Reading a pickle as data.

Python's unpickler is not used, even with `find_class` overridden: a damaged memo index makes it
allocate gigabytes, a deeply nested key overflows the C stack, and BUILD can alter any object
that is allowed. Here `pickletools` parses, and each allowed name maps to a stand-in of ours, so
nothing that a file names is imported or called.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any

from tensorcompat.errors import FormatError
from tensorcompat.porting.checkpoints.reading import add

# A name's stand-in, or None for one that is only mentioned, such as a dtype.
AllowList = Mapping[str, Callable[..., Any] | None]

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_SAME_MODULES = {"__builtin__": "builtins", "pathlib._local": "pathlib"}
_LONGEST_KEY = 16


@dataclass(frozen=True)
class Named:
    """A class, function or constant that the pickle names."""

    name: str


class Restorable:
    """A stand-in that is given its state after it is made."""

    def restore(self, state: Any) -> None:
        raise NotImplementedError


def unpickle(
    stream: IO[bytes], allowed: AllowList, persistent: Callable[[Any], Any] | None = None
) -> Any:
    """The next pickle in `stream`. Every mapping becomes a dict, and every set a list."""
    machine = _Machine(allowed, persistent)
    for opcode, argument, _ in pickletools.genops(stream):
        machine.step(opcode.name, argument)
    return machine.stack.pop()


def fill(table: Any, keys_and_values: list[Any]) -> None:
    if not isinstance(table, dict):
        raise FormatError("its pickle is damaged: it gives keys to something that is not a dict")
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        if not _is_shallow(key, depth=2):
            raise FormatError("its pickle has a key that is too long or too deeply nested")
        add(table, key, value)


def _is_shallow(key: Any, depth: int) -> bool:
    if not isinstance(key, (tuple, list, dict)):
        return True
    if depth == 0 or len(key) > _LONGEST_KEY or not isinstance(key, tuple):
        return False
    return all(_is_shallow(part, depth - 1) for part in key)


class _Machine:
    def __init__(self, allowed: AllowList, persistent: Callable[[Any], Any] | None) -> None:
        self.allowed = allowed
        self.persistent = persistent
        self.stack: list[Any] = []
        self.below_marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def step(self, code: str, argument: Any) -> None:
        stack = self.stack
        match code:
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = stack[-1]
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "MARK":
                self.below_marks.append(stack)
                self.stack = []
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._take(1 if code == "APPEND" else None)
                list.extend(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if code == "SETITEM" else None)
                fill(self.stack[-1], items)
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Restorable):
                    stack[-1].restore(state)
            case "POP" | "POP_MARK":
                self._take(1 if code == "POP" else None)
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                value = self._value(code, argument)
                self.stack.append(value)

    def _value(self, code: str, argument: Any) -> Any:
        if code in _LITERALS:
            return argument
        if code in _CONSTANTS:
            return _CONSTANTS[code]
        match code:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":
                # Python 2's str holds either text or data. This decoding can be undone.
                return argument.encode("latin-1").decode("utf-8", "surrogateescape")
            case "TUPLE":
                return tuple(self._take(None))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(code[-1])))
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST":
                return self._take(None)
            case "FROZENSET":
                return tuple(self._take(None))
            case "EMPTY_DICT" | "DICT":
                table: dict[Any, Any] = {}
                fill(table, self._take(None) if code == "DICT" else [])
                return table
            case "GLOBAL" | "INST":
                named = self._find(*argument.split(" ", 1))
                return named if code == "GLOBAL" else self._call(named, self._take(None))
            case "STACK_GLOBAL":
                return self._find(*self._take(2))
            case "REDUCE" | "NEWOBJ":
                return self._call(*self._take(2))
            case "BINPERSID" if self.persistent is not None:
                return self.persistent(self.stack.pop())
        raise FormatError(f"its pickle uses {code}, which no checkpoint needs")

    def _take(self, count: int | None) -> list[Any]:
        """Removes the last `count` values, or those since the last mark."""
        if count is None:
            taken, self.stack = self.stack, self.below_marks.pop()
            return taken
        return [self.stack.pop() for _ in range(count)][::-1]

    def _find(self, module: Any, attribute: Any) -> Named:
        if not (isinstance(module, str) and isinstance(attribute, str)):
            raise FormatError("its pickle is damaged: a name is not text")
        name = f"{_SAME_MODULES.get(module, module)}.{attribute}"
        if name not in self.allowed:
            raise FormatError(
                f"its pickle names {name[:200]!r}, which is not on the allow-list. If you trust "
                "the file, load it in its framework and save only the dense tensors of state_dict()"
            )
        return Named(name)

    def _call(self, named: Any, arguments: Any) -> Any:
        stand_in = self.allowed[named.name] if isinstance(named, Named) else None
        if stand_in is None:
            raise FormatError("its pickle is damaged: it calls something that is not a function")
        return stand_in(*arguments)
