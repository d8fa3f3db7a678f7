"""What the entries of the op table are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat.codegen.expressions import as_passed
from tensorcompat.codegen.syntax import Code, Name, call, dotted, method
from tensorcompat.porting.emitter import PortError

# `entry(op, **arguments)` gets all of the op's parameters by name, and gives the code for the call.
Entry = Callable[..., Code]

# The variables that make new tensors follow the model, after `to()` or `double()`.
DEVICE, DTYPE = Name("device"), Name("dtype")


def dtype_code(name: str) -> Code:
    if name not in ("bool", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        raise PortError(f"there is no dtype {name!r}")
    return dotted(f"torch.{name}")


def each(entry: Entry, ops: str) -> dict[str, Entry]:
    """`ops` holds names with spaces between them."""
    return dict.fromkeys(ops.split(), entry)


def passed_to(function: str, *first: Any, **more: Any) -> Entry:
    """For a function that takes the op's own arguments. A name without a dot is a helper's."""

    def entry(op: str, /, **arguments: Any) -> Code:
        args, kwargs = as_passed(op, arguments)
        return call(function, *first, *args, **kwargs, **more)

    return entry


def in_module(module: str, **more: Any) -> Entry:
    """For a function that has the op's name too."""
    return lambda op, /, **arguments: passed_to(f"{module}.{op}", **more)(op, **arguments)


def as_method(op: str, /, **arguments: Any) -> Code:
    (x, *args), kwargs = as_passed(op, arguments)
    return method(x, op, *args, **kwargs)


def given(**options: Any) -> dict[str, Any]:
    """Those that are neither None nor False."""
    return {name: x for name, x in options.items() if x is not None and x is not False}


def per_axis(value: Any, count: int) -> tuple[Any, ...]:
    """For an argument that has a number for each spatial axis, or one for all."""
    numbers: Sequence[Any] = value if isinstance(value, (tuple, list)) else [value]
    return tuple(numbers) * (count if len(numbers) == 1 else 1)
