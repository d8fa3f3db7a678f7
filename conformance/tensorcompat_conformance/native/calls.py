"""How a framework's own call is written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorcompat.core.backend import Array
from tensorcompat_conformance.report.script import Code


class Operand(Code):
    """The code of a tensor, which knows what the tensor is like."""

    shape: tuple[int, ...]
    ndim: int

    @classmethod
    def of(cls, code: str, array: Array) -> Operand:
        operand = cls(code)
        operand.shape, operand.ndim = array.shape, array.ndim
        return operand


class Counterpart(NamedTuple):
    # Where the framework keeps it. If nothing is there, the op is reported as missing.
    path: str
    # Takes `path` and the op's arguments, in which text is already quoted. Gives code whose last
    # line is the result, or None if the framework does not claim to take such a call.
    # Without it, the op is reported as unsupported.
    write: Callable[..., str | None] | None


def passed_on(path: str, /, *args: Any, **kwargs: Any) -> str:
    listed = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    return f"{path}({', '.join(listed)})"


def is_tensor(*values: Any) -> bool:
    return all(isinstance(value, Operand) for value in values)


def on_tensors(path: str, /, x: Any, other: Any) -> str | None:
    return passed_on(path, x, other) if is_tensor(x, other) else None


def per_axis(value: Any, count: int) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    return values * count if len(values) == 1 else values
