"""Argument checks. Each returns the argument in its normal form, or raises ArgumentError."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from tensorcompat.core import dtypes
from tensorcompat.core.backend import Backend, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, find_backend
from tensorcompat.core.dtypes import DTypeName, is_integer as is_integer, is_symbolic as is_symbolic
from tensorcompat.core.errors import ArgumentError, Error, UnsupportedError, blame

Choice = TypeVar("Choice")

_LARGEST_INTEGER = 2**63 - 1
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def _memory_limit() -> int:
    try:
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 2**47
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            with open(path, "rb") as file:
                limit = min(limit, int(file.read()))
        except (OSError, ValueError):
            continue
    return limit


MEMORY_LIMIT = _memory_limit()


@contextmanager
def checks_of(name: str) -> Iterator[None]:
    """Names `name` in errors. The user's function runs outside, so its ops keep their names."""
    try:
        yield
    except Error as error:
        raise blame(name, error)  # noqa: B904


def tensor(x: Tensor, name: str = "input") -> DTypeName:
    """Checks that `x` is a tensor of a supported dtype, and returns that dtype."""
    backend = backend_for(x, name)
    dtype = backend.dtype_of(x)
    if dtype not in dtypes.DTYPES and dtype not in backend.owner(x).dtypes:
        raise ArgumentError(
            f"{name} must have one of the dtypes {', '.join(dtypes.DTYPES)}; got {dtype}"
        )
    return dtype  # type: ignore[return-value]


def tensors(**named: Tensor) -> list[DTypeName]:
    """Checks tensors that work together, and returns their dtypes. None is left out, unless first.

    Pass a required tensor to `tensor` as well, if it does not come first.
    """
    found: list[DTypeName] = []
    for name, x in named.items():
        if not found:
            first_name, first = name, x
            found.append(tensor(x, name))
        elif x is not None:
            found.append(tensor(x, name))
            _side_by_side(first_name, first, name, x)
    return found


def floats(**named: Tensor) -> DTypeName:
    """Like `tensors`, for those that must share one floating-point dtype, which is returned."""
    found = tensors(**named)
    if are_one_float(found):
        return found[0]
    first = next(iter(named.values()))
    names = [name for name, x in named.items() if x is not None]
    for name, dtype in zip(names, found, strict=True):
        if not dtypes.is_float(dtype):
            raise ArgumentError(f"{name} must have a floating-point dtype; got {dtype}")
        if dtype != found[0] and not backend_for(first).mixes_precision(first):
            raise ArgumentError(
                f"{names[0]} and {name} must have the same dtype; got {found[0]} and {dtype}"
            )
    return found[0]


def are_one_float(found: list[DTypeName]) -> bool:
    """Whether all of these dtypes are the same float, as they nearly always are."""
    return dtypes.is_float(found[0]) and found == found[:1] * len(found)


def _side_by_side(first_name: str, first: Tensor, second_name: str, second: Tensor) -> None:
    one, other = backend_for(first), backend_for(second)
    if (one is not other or one.wraps) and one.owner(first) is not other.owner(second):
        raise ArgumentError(
            f"{first_name} and {second_name} must be of one framework; got "
            f"{one.owner(first).name} and {other.owner(second).name}. Convert one with tc.asarray"
        )
    here, there = one.device_of(first), other.device_of(second)
    # As in PyTorch, a 0-d tensor may sit on another device.
    if here != there and len(first.shape) > 0 and len(second.shape) > 0:
        raise ArgumentError(
            f"{first_name} and {second_name} must be on one device; got {here} and {there}"
        )


def dtype_on(backend: Backend, dtype: object) -> DTypeName:
    """The name of a dtype that the user asked this backend for."""
    name = dtypes.parse(dtype)
    if name not in backend.dtypes:
        raise UnsupportedError(f"{backend.name} has no dtype {name}")
    return name


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) or is_symbolic(value)


def describe(value: object) -> str:
    """A value for a message, in words that do not depend on the backend."""
    if find_backend(value) is not None and not is_number(value):
        return "a tensor"
    if isinstance(value, (tuple, list)):
        return f"({', '.join(describe(item) for item in value)}{',' * (len(value) == 1)})"
    return str(value) if is_number(value) else repr(value)


def integer(value: Any, name: str, minimum: int | None = None) -> int:
    if type(value) is not int:
        if not is_integer(value):
            raise ArgumentError(f"{name} must be an integer; got {describe(value)}")
        value = int(value) if isinstance(value, np.integer) else value
    checked: int = value
    if minimum is not None and checked < minimum:
        raise ArgumentError(f"{name} must be at least {minimum}; got {checked}")
    if not is_symbolic(checked) and abs(checked) > _LARGEST_INTEGER:
        raise ArgumentError(f"{name} must fit in int64; got {checked}")
    return checked


def integers(values: Any, name: str, minimum: int | None = None) -> Shape:
    """A sequence of integers. A lone integer counts as a sequence of one."""
    if not isinstance(values, (tuple, list, range)):
        return (integer(values, name, minimum),)
    entry = f"each entry of {name}"
    return tuple([integer(value, entry, minimum) for value in values])


def per_axis(values: Any, name: str, count: int, minimum: int) -> Shape:
    """One integer for each of `count` axes. A lone integer serves them all."""
    checked = integers(values, name, minimum)
    if len(checked) not in (1, count):
        raise ArgumentError(f"{name} must be one integer, or {count} of them; got {checked}")
    # OneFlow and nnabla hold strides, pads and the like in 32 bits.
    for value in checked:
        if not is_symbolic(value) and value >= 2**31:
            raise ArgumentError(f"{name} must fit in int32; got {checked}")
    return checked * count if len(checked) == 1 else checked


def number(value: Any, name: str, minimum: float | None = None) -> float:
    if not is_number(value):
        raise ArgumentError(f"{name} must be a number; got {describe(value)}")
    checked: float = value.item() if isinstance(value, np.generic) else value
    if type(checked) is int and abs(checked) > sys.float_info.max:
        raise ArgumentError(f"{name} must fit in float64; got an integer that does not")
    if minimum is not None and not checked >= minimum:
        raise ArgumentError(f"{name} must be at least {minimum}; got {checked}")
    return checked


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ArgumentError(f"{name} must be True or False; got {describe(value)}")
    return bool(value)


def choice(value: Any, name: str, options: Sequence[Choice]) -> Choice:
    if not (value is None or isinstance(value, str)) or value not in options:
        listed = ", ".join(repr(option) for option in options)
        raise ArgumentError(f"{name} must be one of {listed}; got {describe(value)}")
    return options[options.index(value)]


def require_callable(fn: object, name: str = "fn") -> None:
    if not callable(fn):
        raise ArgumentError(f"{name} must be callable; got {describe(fn)}")


def axis(dim: Any, rank: int, name: str = "dim") -> int:
    """A non-negative axis. As in PyTorch, a 0-d tensor accepts 0 and -1."""
    checked = integer(dim, name)
    count = max(rank, 1)
    if not -count <= checked < count:
        raise ArgumentError(f"{name} must be from {-count} to {count - 1}; got {checked}")
    return checked % count


def axes(dims: Any, rank: int, name: str = "dim") -> Shape:
    """Distinct non-negative axes, in the order given."""
    given = integers(dims, name)
    checked = tuple([axis(dim, rank, name) for dim in given])
    if len(set(checked)) != len(checked):
        raise ArgumentError(f"{name} must not repeat an axis; got {given}")
    return checked


def shape_of(x: Tensor, name: str, expected: Shape) -> None:
    """Checks the shape of an optional tensor."""
    if x is not None and tuple(x.shape) != expected:
        raise ArgumentError(f"{name} must have shape {expected}; got {tuple(x.shape)}")


def broadcast(*shapes: Sequence[int]) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result = [1] * max([len(shape) for shape in shapes])
    for shape in shapes:
        for position, size in enumerate(shape, len(result) - len(shape)):
            if result[position] == 1:
                result[position] = size
            elif size != 1 and size != result[position]:
                listed = " and ".join(str(tuple(shape)) for shape in shapes)
                raise ArgumentError(f"shapes {listed} do not broadcast")
    return tuple(result)


def allocatable(shape: Sequence[int], like: Tensor, dtype: str | None = None) -> None:
    """Refuses a result that cannot fit in memory: OneFlow and nnabla would end the process."""
    backend = backend_for(like)
    if backend.uses_host_memory(like):
        # An empty result counts too, since the frameworks' strides would overflow.
        count = math.prod([size or 1 for size in shape])
        needed = count * dtypes.item_size(dtype or backend.dtype_of(like))
        if needed > (_LARGEST_INTEGER if 0 in shape else MEMORY_LIMIT):
            raise ArgumentError(
                f"a result of shape {tuple(shape)} is too large to allocate: it needs "
                f"{needed:,} bytes, and this machine has {MEMORY_LIMIT:,}"
            )
