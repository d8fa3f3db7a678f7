"""Bringing the operands of an op to one dtype, and making constants beside them."""

from __future__ import annotations

from typing import Any, TypeAlias

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import primitive

# A tensor or a Python number.
Operand: TypeAlias = Any


def dtype_of(x: Tensor) -> DTypeName:
    """Of a tensor that has been checked."""
    return backend_for(x).dtype_of(x)  # type: ignore[return-value]


def is_tensor(x: Operand) -> bool:
    """Tells a checked operand from a number."""
    # torch.compile cannot trace `hasattr` on a symbolic size, whose type it gives as int.
    return type(x) not in (bool, int, float) and hasattr(x, "shape")


def as_tensors(*operands: Operand) -> list[Tensor]:
    """Promoted operands, with each number as a 0-d tensor."""
    like = next(x for x in operands if is_tensor(x))
    return [
        x if is_tensor(x) else ops.full((), x, dtype=dtype_of(like), like=like) for x in operands
    ]


def cast(x: Tensor, dtype: DTypeName) -> Tensor:
    return x if dtype_of(x) == dtype else _astype(x, dtype=dtype)


_astype = primitive("astype", lambda g, out, x, dtype: cast(g, dtype_of(x)), rounds=False)


def as_float(x: Tensor, name: str = "input") -> Tensor:
    """Checks a tensor, and makes it float32 unless it is a float already."""
    return x if dtypes.is_float(checks.tensor(x, name)) else cast(x, dtypes.DEFAULT_FLOAT)


def promoted(*, to_float: bool = False, **named: Operand) -> tuple[list[Operand], DTypeName]:
    """Checks operands that broadcast together, and gives them in the dtype that they promote to.

    Numbers stay numbers, and are not rounded. At least one operand must be a tensor.
    """
    tensors = {name: x for name, x in named.items() if not checks.is_number(x)}
    if not tensors:
        tensors = _numpy_scalars(named)
    for name, x in tensors.items():
        if x is None:
            checks.tensor(x, name)
    found = checks.tensors(**tensors)
    shapes = [x.shape for x in tensors.values()]
    needs_cast = not checks.are_one_float(found)
    dtype = found[0]
    if needs_cast:
        numbers = [checks.number(x, name) for name, x in named.items() if name not in tensors]
        dtype = _result_type(found, shapes, numbers)
        if to_float and not dtypes.is_float(dtype):
            dtype = dtypes.DEFAULT_FLOAT
    for shape in shapes[1:]:
        if len(shape) != len(shapes[0]) or tuple(shape) != tuple(shapes[0]):
            checks.allocatable(checks.broadcast(*shapes), next(iter(tensors.values())), dtype)
            break
    operands = []
    for name, x in named.items():
        if name not in tensors:
            operands.append(dtypes.convert_number(checks.number(x, name), dtype))
        else:
            operands.append(cast(x, dtype) if needs_cast else x)
    return operands, dtype


def _result_type(found: list[DTypeName], shapes: list[Shape], numbers: list[float]) -> DTypeName:
    tensors = list(zip(found, shapes, strict=True))
    return dtypes.result_type(
        [dtype for dtype, shape in tensors if len(shape) > 0],
        [dtype for dtype, shape in tensors if len(shape) == 0],
        [dtypes.of_number(number) for number in numbers],
    )


def _numpy_scalars(named: dict[str, Operand]) -> dict[str, Tensor]:
    """NumPy's own reductions return scalars. With no other tensor in the call, they are 0-d."""
    scalars = {name: x for name, x in named.items() if hasattr(x, "dtype")}
    if not scalars:
        raise ArgumentError(f"{' or '.join(named)} must be a tensor; got only numbers")
    return scalars


def refuse_bool(dtype: DTypeName) -> None:
    if dtype == "bool":
        raise ArgumentError("the dtype must be a number type; got bool")


def constant(array: Array, like: Tensor, dtype: DTypeName | None = None) -> Tensor:
    """A table computed from shapes alone, as a tensor beside `like`, by default of its dtype."""
    return backend_for(like).constant(array, dtype or dtype_of(like), like)
