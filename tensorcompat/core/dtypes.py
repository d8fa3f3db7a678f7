"""Dtype names, and PyTorch's rules of type promotion."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Final, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from tensorcompat.core.errors import ArgumentError


class FrameworkDType(Protocol):
    """Such as `torch.float32` or `oneflow.int64`."""

    @property
    def is_floating_point(self) -> bool: ...


DTypeName: TypeAlias = Literal[
    "bool", "int32", "int64", "float16", "bfloat16", "float32", "float64"
]
# What a user may give as a dtype. A `type` is such as `np.float32` or `float`.
DType: TypeAlias = "DTypeName | np.dtype[Any] | type | FrameworkDType"

DTYPES: Final = ("bool", "int32", "int64", "float32", "float64")
INTEGERS = ("int32", "int64")
FLOATS = ("float32", "float64")
HALVES = ("float16", "bfloat16")
DEFAULT_FLOAT: Final = "float32"
# Those that a backend may have.
ALL_DTYPES = (*DTYPES, *HALVES)
_ALL_FLOATS = (*FLOATS, *HALVES)

# Each dtype's kind (bool < integer < float) and its size in bytes.
_KIND_AND_SIZE = {
    "bool": (0, 1),
    "int32": (1, 4),
    "int64": (1, 8),
    "float16": (2, 2),
    "bfloat16": (2, 2),
    "float32": (2, 4),
    "float64": (2, 8),
}


def is_float(dtype: str) -> bool:
    return dtype in _ALL_FLOATS


def item_size(dtype: str) -> int:
    return _KIND_AND_SIZE[dtype][1]


class Limits(NamedTuple):
    eps: float
    # The smallest normal number.
    tiny: float
    max: float


@functools.cache
def limits(dtype: str) -> Limits:
    if dtype == "bfloat16":
        return Limits(2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127)
    info = np.finfo(dtype)
    return Limits(float(info.eps), float(info.tiny), float(info.max))


def parse(dtype: object) -> DTypeName:
    """The name of a dtype that is given by name, or as any framework's dtype object."""
    if isinstance(dtype, str):
        name = dtype
    elif dtype is float:
        name = DEFAULT_FLOAT
    elif dtype is int:
        name = "int64"
    elif isinstance(dtype, (np.dtype, type)):
        name = np.dtype(dtype).name
    else:
        name = str(dtype).rpartition(".")[2]
    if name not in _KIND_AND_SIZE:
        raise ArgumentError(f"dtype must be one of {', '.join(DTYPES)}; got {name}")
    return name  # type: ignore[return-value]


def is_symbolic(value: object) -> bool:
    """Whether this is a size that torch.export or a port is tracing."""
    return type(value).__name__ in ("SymInt", "SymFloat", "SymbolicNumber")


def is_integer(value: object) -> bool:
    if isinstance(value, (int, np.integer)):
        return not isinstance(value, bool)
    return type(value).__name__ == "SymInt"


def of_number(number: float) -> DTypeName:
    if isinstance(number, bool):
        return "bool"
    return "int64" if is_integer(number) else DEFAULT_FLOAT


def promote(first: DTypeName, second: DTypeName) -> DTypeName:
    if first != second and first in HALVES and second in HALVES:
        return "float32"
    return first if _KIND_AND_SIZE[first] >= _KIND_AND_SIZE[second] else second


def result_type(*tiers: Iterable[DTypeName]) -> DTypeName:
    """Promotes the dtypes of tensors with axes, of 0-d tensors and of numbers, in that order.

    A later tier counts only if it is of a higher kind than all earlier ones.
    """
    result: DTypeName = "bool"
    for tier in tiers:
        widest: DTypeName = "bool"
        for dtype in tier:
            widest = promote(widest, dtype)
        if _KIND_AND_SIZE[widest][0] > _KIND_AND_SIZE[result][0]:
            result = widest
    return result


def convert_number(number: float, dtype: str) -> float:
    """`number` as the Python type that matches `dtype`. A float keeps all of its digits.

    A traced size stays symbolic.
    """
    if is_symbolic(number):
        return number * 1.0 if is_float(dtype) else number
    if dtype == "bool":
        return bool(number)
    if is_float(dtype):
        return float(number)
    limit = 2 ** (8 * item_size(dtype) - 1)
    if not -limit <= number < limit:
        raise ArgumentError(f"{number} does not fit in {dtype}")
    return int(number)
