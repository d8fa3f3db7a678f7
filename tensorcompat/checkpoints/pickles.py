"""Reading a pickle as data.

Python's unpickler is not used, even with `find_class` overridden: a damaged memo index makes it
allocate gigabytes, a deeply nested key overflows the C stack, and BUILD can alter any object
that is allowed. Here `pickletools` parses, each known name maps to a stand-in of ours and any other
to a placeholder, so nothing that a file names is imported or called.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable, Mapping
from typing import IO, Any

from tensorcompat.checkpoints.placeholders import Named, Placeholder, makes_tensor
from tensorcompat.checkpoints.reading import add
from tensorcompat.core.errors import FormatError

# What is called in place of each known name. None marks one that no sound pickle calls.
StandIns = Mapping[str, Callable[..., Any] | None]

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_SAME_MODULES = {"__builtin__": "builtins", "pathlib._local": "pathlib"}
_LONGEST_KEY = 16
_NOT_CALLABLE = "its pickle is damaged: it calls something that is not a function"


class Restorable:
    """A stand-in that is given its state after it is made."""

    def restore(self, state: Any) -> None:
        raise NotImplementedError


def unpickle(
    stream: IO[bytes], stand_ins: StandIns, persistent: Callable[[Any], Any] | None = None
) -> Any:
    """The next pickle in `stream`. Every mapping becomes a dict, and every set a list."""
    machine = _Machine(stand_ins, persistent)
    for opcode, argument, _ in pickletools.genops(stream):
        machine.step(opcode.name, argument)
    return machine.stack.pop()


def fill(table: Any, keys_and_values: list[Any]) -> None:
    if isinstance(table, Placeholder):
        table = table.entries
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
    def __init__(self, stand_ins: StandIns, persistent: Callable[[Any], Any] | None) -> None:
        self.stand_ins = stand_ins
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
                target = self.stack[-1]
                list.extend(target.parts if isinstance(target, Placeholder) else target, items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if code == "SETITEM" else None)
                fill(self.stack[-1], items)
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Restorable):
                    stack[-1].restore(state)
                elif isinstance(stack[-1], Placeholder):
                    stack[-1].parts.append(state)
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
            case "NEWOBJ_EX":
                maker, *arguments = self._take(3)
                return self._placeholder(maker, arguments)
            case "OBJ":
                maker, *arguments = self._take(None)
                return self._call(maker, arguments)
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
        return Named(f"{_SAME_MODULES.get(module[:200], module[:200])}.{attribute[:200]}")

    def _call(self, maker: Any, arguments: Any) -> Any:
        if not isinstance(maker, Named) or maker.name not in self.stand_ins:
            return self._placeholder(maker, arguments)
        if (stand_in := self.stand_ins[maker.name]) is None:
            raise FormatError(_NOT_CALLABLE)
        return stand_in(*arguments)

    def _placeholder(self, maker: Any, arguments: Any) -> Placeholder:
        if isinstance(maker, Placeholder):  # Such as a method, which `getattr` stands for.
            return Placeholder(maker.maker, [maker, arguments])
        if not isinstance(maker, Named):
            raise FormatError(_NOT_CALLABLE)
        return Placeholder(maker, [arguments], is_tensor=makes_tensor(maker))
