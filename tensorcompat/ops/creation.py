"""Ops that make tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import checks, dtypes
from tensorcompat.backend import Array, Function, Tensor
from tensorcompat.dispatch import op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import Kernel
from tensorcompat.ops.operands import as_number, constant, dtype_of_number, refuse_bool
from tensorcompat.tensors import placement

__all__ = ["arange", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]

# full(like, shape=, value=, dtype=). Of `like`, only the kind and the device count.
_full = Kernel("full", shape=lambda like, shape, value, dtype: shape, reads_operands=False)


def _anchor(dtype: Any, backend: str | None, device: Any, like: Tensor) -> tuple[Tensor, str]:
    """A tensor that sits where the new one is to be, and the name of the new one's dtype."""
    target, like = placement(backend, like)
    if like is None or device is not None:
        device = None if device is None else target.parse_device(device)
        like = target.anchor(like, device)
    return like, checks.dtype_on(target, dtype)


def _filled(
    size: Any, value: Any, dtype: Any, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    shape = checks.integers(size, "size", minimum=0)
    like, dtype = _anchor(dtype, backend, device, like)
    value = as_number(checks.number(value, "fill_value"), dtype)
    checks.allocatable(shape, like, dtype)
    return _full(like, shape=shape, value=value, dtype=dtype)


def _filled_like(
    x: Tensor, value: Any, dtype: Any, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    own_dtype = checks.tensor(x)
    dtype = own_dtype if dtype is None else dtype
    return _filled(tuple(x.shape), value, dtype, backend, device, x if like is None else like)


def _sizes(size: Sequence[Any]) -> Any:
    """Sizes that are given one by one, or as a sequence."""
    return size[0] if len(size) == 1 else size


def _full_reference(size: Any, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    kind = np.dtype(dtype or type(fill_value)).kind
    return np.full(size, fill_value).astype({"b": np.bool_, "i": np.int64, "f": np.float64}[kind])


def _full_like_reference(x: Array, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    return _full_reference(x.shape, fill_value, dtype=dtype or x.dtype)


@op(_full_reference)
def full(
    size: int | Sequence[int],
    fill_value: float,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, whose kind gives the default dtype.

    >>> tc.full((2,), 1.5)
    array([1.5, 1.5], dtype=float32)
    """
    if dtype is None:
        dtype = dtype_of_number(checks.number(fill_value, "fill_value"))
    return _filled(size, fill_value, dtype, backend, device, like)


@op(lambda *size, **options: _full_reference(_sizes(size), 0.0, **options))
def zeros(
    *size: int | Sequence[int],
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of zeros, float32 by default.

    >>> tc.zeros(1, 2)
    array([[0., 0.]], dtype=float32)
    """
    return full(_sizes(size), 0.0, dtype=dtype, backend=backend, device=device, like=like)


@op(lambda *size, **options: _full_reference(_sizes(size), 1.0, **options))
def ones(
    *size: int | Sequence[int],
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of ones, float32 by default.

    >>> tc.ones((2,), dtype="int64")
    array([1, 1])
    """
    return full(_sizes(size), 1.0, dtype=dtype, backend=backend, device=device, like=like)


@op(_full_like_reference)
def full_like(
    x: Tensor,
    /,
    fill_value: float,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, with the shape of `x`, and by default its dtype and place.

    >>> tc.full_like(tc.asarray([1, 2]), 7)
    array([7, 7])
    """
    return _filled_like(x, fill_value, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 0, **options))
def zeros_like(
    x: Tensor,
    /,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Zeros with the shape of `x`, and by default its dtype and place.

    >>> tc.zeros_like(tc.asarray([1, 2]))
    array([0, 0])
    """
    return _filled_like(x, 0, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 1, **options))
def ones_like(
    x: Tensor,
    /,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Ones with the shape of `x`, and by default its dtype and place.

    >>> tc.ones_like(tc.asarray([1, 2]))
    array([1, 1])
    """
    return _filled_like(x, 1, dtype, backend, device, like)


def _generator(decomposition: Function) -> Kernel:
    """A composite that makes a tensor beside its operand, whose values it does not read."""
    return Kernel(decomposition.__name__.lstrip("_"), decomposition, reads_operands=False)


def _finite(value: Any, name: str) -> float:
    number = checks.number(value, name)
    if isinstance(number, float) and not -math.inf < number < math.inf:
        raise ArgumentError(f"{name} must be finite; got {number}")
    return number


def _arange_reference(
    start: float, end: float | None = None, step: float = 1, *, dtype: Any = None, **_: Any
) -> Array:
    start, end = (0, start) if end is None else (start, end)
    values = np.array([start + step * i for i in range(math.ceil((end - start) / step))])
    whole = all(isinstance(number, int) for number in (start, end, step))
    return values.astype(np.int64 if (dtype.startswith("int") if dtype else whole) else np.float64)


@op(_arange_reference)
def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """The numbers from `start` up to, but not including, `end`. One argument alone is `end`.

    The default dtype is int64 if all three are integers, and otherwise float32. With an integer
    dtype, `start` and `step` must be whole.

    >>> tc.arange(1, 7, 2)
    array([1, 3, 5])
    """
    start, end = (0, start) if end is None else (start, end)
    start, end, step = _finite(start, "start"), _finite(end, "end"), _finite(step, "step")
    whole = all(dtype_of_number(number) != "float32" for number in (start, end, step))
    if dtype is None:
        dtype = "int64" if whole else dtypes.DEFAULT_FLOAT
    like, dtype = _anchor(dtype, backend, device, like)
    refuse_bool(dtype)
    if step == 0 or (end < start if step > 0 else end > start):
        raise ArgumentError(f"step must lead from {start} to {end}; got {step}")
    if whole:
        length = (end - start + step + (-1 if step > 0 else 1)) // step
    else:
        length = math.ceil(min((end - start) / step, 2.0**63))
    checks.allocatable((length,), like, dtype)
    if not dtypes.is_float(dtype):
        if not whole and (start % 1 or step % 1):
            raise ArgumentError(
                f"start and step must be whole for the dtype {dtype}; got {start} and {step}"
            )
        start, step = as_number(start, dtype), as_number(step, "int64")
        if not checks.is_symbolic(length) and length > 0:
            as_number(start + (length - 1) * step, dtype)
        end = end if whole else start + length * step
    return _arange(like, start=start, end=end, step=step, length=length, dtype=dtype)


@_generator
def _arange(
    like: Tensor, *, start: float, end: float, step: float, length: int, dtype: str
) -> Tensor:
    counts = np.arange(length, dtype=np.float64 if dtypes.is_float(dtype) else np.int64)
    return constant(start + step * counts, like, dtype)
