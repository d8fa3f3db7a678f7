"""Ops that make tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.dtypes import DType, DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel
from tensorcompat.core.sizes.symbolic import larger
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.tensors import placement
from tensorcompat.ops.operands import (
    Operand,
    cast,
    constant,
    dtype_of,
    is_tensor,
    refuse_bool,
)
from tensorcompat.ops.result_types import asked_dtype, like_input, listed

__all__ = [
    "arange",
    "eye",
    "full",
    "full_like",
    "hann_window",
    "linspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

# Beyond it, a multiple of a step may overflow in float32 where the values themselves do not.
_WIDEST_SPAN = 1e38

# full(like, shape=, value=, dtype=). Of `like`, only the kind and the device count.
_full = Kernel("full", shape=lambda like, shape, value, dtype: shape, reads_operands=False)


def anchored(
    dtype: DType | None, backend: str | None, device: Any, like: Tensor
) -> tuple[Tensor, DTypeName]:
    """A tensor that sits where the new one is to be, and the name of the new one's dtype."""
    target, like = placement(backend, like)
    if like is None or device is not None:
        device = None if device is None else target.parse_device(device)
        like = target.anchor(like, device)
    return like, checks.dtype_on(target, dtype)


def _filled(
    size: Any, value: Any, dtype: DType | None, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    shape = checks.integers(size, "size", minimum=0)
    like, dtype = anchored(dtype, backend, device, like)
    value = dtypes.convert_number(checks.number(value, "fill_value"), dtype)
    checks.allocatable(shape, like, dtype)
    return _full(like, shape=shape, value=value, dtype=dtype)


def _filled_like(
    x: Tensor, value: Any, dtype: DType | None, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    own_dtype = checks.tensor(x)
    dtype = own_dtype if dtype is None else dtype
    return _filled(tuple(x.shape), value, dtype, backend, device, x if like is None else like)


def listed_sizes(size: Sequence[Any]) -> Any:
    """Sizes that are given one by one, or as a sequence."""
    return size[0] if len(size) == 1 else size


def _full_reference(size: Any, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    kind = np.dtype(dtype or type(fill_value)).kind
    return np.full(size, fill_value).astype({"b": np.bool_, "i": np.int64, "f": np.float64}[kind])


def _full_like_reference(x: Array, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    return _full_reference(x.shape, fill_value, dtype=dtype or x.dtype)


def _full_type(size: Any, fill_value: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, dtypes.of_number(fill_value)), listed(size))


@op(_full_reference, result=_full_type, aliases="none", creates=True, sized_by=["size"])
def full(
    size: int | Sequence[int],
    fill_value: float,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, whose kind gives the default dtype.

    >>> tc.full((2,), 1.5)
    array([1.5, 1.5], dtype=float32)
    """
    if dtype is None:
        dtype = dtypes.of_number(checks.number(fill_value, "fill_value"))
    return _filled(size, fill_value, dtype, backend, device, like)


def _zeros_type(size: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), trees.leaves(size))


@op(
    lambda *size, **options: _full_reference(listed_sizes(size), 0.0, **options),
    result=_zeros_type,
    aliases="none",
    creates=True,
    sized_by=["size"],
)
def zeros(
    *size: int | Sequence[int],
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of zeros, float32 by default.

    >>> tc.zeros(1, 2)
    array([[0., 0.]], dtype=float32)
    """
    return full(listed_sizes(size), 0.0, dtype=dtype, backend=backend, device=device, like=like)


@op(
    lambda *size, **options: _full_reference(listed_sizes(size), 1.0, **options),
    result=_zeros_type,
    aliases="none",
    creates=True,
    sized_by=["size"],
)
def ones(
    *size: int | Sequence[int],
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of ones, float32 by default.

    >>> tc.ones((2,), dtype="int64")
    array([1, 1])
    """
    return full(listed_sizes(size), 1.0, dtype=dtype, backend=backend, device=device, like=like)


@op(_full_like_reference, result=like_input, aliases="none")
def full_like(
    x: Tensor,
    /,
    fill_value: float,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, with the shape of `x`, and by default its dtype and place.

    >>> tc.full_like(tc.asarray([1, 2]), 7)
    array([7, 7])
    """
    return _filled_like(x, fill_value, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 0, **options), result=like_input, aliases="none")
def zeros_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Zeros with the shape of `x`, and by default its dtype and place.

    >>> tc.zeros_like(tc.asarray([1, 2]))
    array([0, 0])
    """
    return _filled_like(x, 0, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 1, **options), result=like_input, aliases="none")
def ones_like(
    x: Tensor,
    /,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Ones with the shape of `x`, and by default its dtype and place.

    >>> tc.ones_like(tc.asarray([1, 2]))
    array([1, 1])
    """
    return _filled_like(x, 1, dtype, backend, device, like)


def generator(decomposition: Function) -> Kernel:
    """A composite that makes a tensor beside its operand, whose values it does not read."""
    return Kernel(decomposition.__name__.lstrip("_"), decomposition, reads_operands=False)


def _finite(value: Any, name: str) -> float:
    number = checks.number(value, name)
    if isinstance(number, float) and not -math.inf < number < math.inf:
        raise ArgumentError(f"{name} must be finite; got {number}")
    if isinstance(number, bool):
        return int(number)
    return checks.integer(number, name) if checks.is_integer(number) else number


def _arange_reference(
    start: float = 0, end: float | None = None, step: float = 1, *, dtype: Any = None, **_: Any
) -> Array:
    start, end = (0, start) if end is None else (start, end)
    values = np.array([start + step * i for i in range(math.ceil((end - start) / step))])
    whole = all(isinstance(number, int) for number in (start, end, step))
    return values.astype(np.int64 if (dtype.startswith("int") if dtype else whole) else np.float64)


def _arange_type(start: Any, end: Any, step: Any, dtype: Any, **_: Any) -> TensorType:
    start, end = (0, start) if end is None else (0 if start is None else start, end)
    if all(isinstance(number, (int, np.integer)) for number in (start, end, step)):
        return TensorType(asked_dtype(dtype, "int64"), [larger(-((start - end) // step), 0)])
    length = larger(math.ceil((end - start) / step), 0)
    return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), [length])


@op(_arange_reference, result=_arange_type, aliases="none", creates=True, sized_by=["start", "end"])
def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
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
    start, end = (0, start) if end is None else (0 if start is None else start, end)
    start, end, step = _finite(start, "start"), _finite(end, "end"), _finite(step, "step")
    whole = all(dtypes.of_number(number) != "float32" for number in (start, end, step))
    if dtype is None:
        dtype = "int64" if whole else dtypes.DEFAULT_FLOAT
    like, dtype = anchored(dtype, backend, device, like)
    refuse_bool(dtype)
    if step == 0 or (end < start if step > 0 else end > start):
        raise ArgumentError(f"step must lead from {start} to {end}; got {step}")
    if whole:
        length: Any = (end - start + step + (-1 if step > 0 else 1)) // step
    else:
        length = math.ceil(min((end - start) / step, 2.0**63))
    checks.allocatable((length,), like, dtype)
    if not dtypes.is_float(dtype):
        if not whole and (start % 1 or step % 1):
            raise ArgumentError(
                f"start and step must be whole for the dtype {dtype}; got {start} and {step}"
            )
        start, step = dtypes.convert_number(start, dtype), dtypes.convert_number(step, "int64")
        if not checks.is_symbolic(length) and length > 0:
            dtypes.convert_number(start + (length - 1) * step, dtype)
        end = end if whole else start + length * step
    return _arange(like, start=start, end=end, step=step, length=length, dtype=dtype)


@generator
def _arange(
    like: Tensor, *, start: float, end: float, step: float, length: int, dtype: DTypeName
) -> Tensor:
    counts = np.arange(length, dtype=np.int64)
    if not dtypes.is_float(dtype) or abs(step) * length > _WIDEST_SPAN:
        return constant(start + step * counts, like, dtype)
    return ops.add(ops.mul(constant(counts, like, dtype), step), start)


def _linspace_reference(start: Any, end: Any, steps: int, *, dtype: Any = None, **_: Any) -> Array:
    if not (dtype or "float").startswith("int"):
        return np.linspace(float(start), float(end), steps)
    from fractions import Fraction  # It would add a tenth to the import of tensorcompat.

    gap = Fraction(int(end) - int(start), max(steps - 1, 1))
    return np.array([int(int(start) + gap * i) for i in range(steps)], np.int64)


def _linspace_type(steps: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), [steps])


@op(_linspace_reference, result=_linspace_type, aliases="none", creates=True, sized_by=["steps"])
def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end` inclusive, float32 by default.

    Either bound may be a 0-d tensor, which gets no gradient and is the default of `like`. With an
    integer dtype, first the bounds and then the results are cut towards zero.

    >>> tc.linspace(0, 1, 3)
    array([0. , 0.5, 1. ], dtype=float32)
    """
    steps = checks.integer(steps, "steps", minimum=0)
    bounds = {"start": start, "end": end}
    tensors = {name: x for name, x in bounds.items() if not checks.is_number(x)}
    for name, x in tensors.items():
        checks.tensor(x, name)
        checks.shape_of(x, name, ())
        like = x if like is None else like
    like, dtype = anchored(dtypes.DEFAULT_FLOAT if dtype is None else dtype, backend, device, like)
    if tensors:
        checks.tensors(like=like, **tensors)
    refuse_bool(dtype)
    checks.allocatable((steps,), like, dtype)
    wide: DTypeName = (
        "float32" if dtype in dtypes.HALVES else "int64" if dtype == "int32" else dtype
    )
    start, end = (
        cast(ops.stop_gradient(x), wide)
        if name in tensors
        else dtypes.convert_number(_finite(x, name), dtype)
        for name, x in bounds.items()
    )
    if not tensors:
        return _linspace(like, start=start, end=end, steps=steps, dtype=dtype)
    return cast(_spaced(arange(steps, dtype=wide, like=like), start, end), dtype)


def _spaced(counts: Tensor, start: Operand, end: Operand) -> Tensor:
    """Each half is measured from its own end, so that both ends are exact."""
    gaps = counts.shape[0] - 1 if counts.shape[0] > 1 else 1
    if not dtypes.is_float(dtype_of(counts)):
        scaled = ops.add(ops.mul(ops.sub(gaps, counts), start), ops.mul(counts, end))
        return ops.div(scaled, gaps, rounding_mode="trunc")
    numbers = not (is_tensor(start) or is_tensor(end))
    step = (end - start) / gaps if numbers else ops.div(ops.sub(end, start), gaps)
    rising = ops.add(ops.mul(counts, step), start)
    falling = ops.add(ops.mul(ops.sub(counts, gaps), step), end)
    return ops.where(ops.lt(ops.mul(counts, 2), gaps), rising, falling)


def spaced_integers(counts: Any, start: int, end: int) -> Any:
    """An exact integer `linspace`, from the int64 `arange` of NumPy or torch."""
    gaps = counts.shape[0] - 1 if counts.shape[0] > 1 else 1
    carried = counts * ((end - start) % gaps)
    floors = counts * ((end - start) // gaps) + carried // gaps + start
    return floors + ((floors < 0) & (carried % gaps != 0))


@generator
def _linspace(like: Tensor, *, start: float, end: float, steps: int, dtype: DTypeName) -> Tensor:
    if dtypes.is_float(dtype):
        is_known = not any(map(checks.is_symbolic, (start, end, steps)))
        if is_known and max(abs(start), abs(end)) > _WIDEST_SPAN:
            return constant(2 * np.linspace(start / 2, end / 2, steps), like, dtype)
        return _spaced(arange(steps, dtype=dtype, like=like), start, end)
    counts = np.arange(steps, dtype=np.int64)
    return constant(spaced_integers(counts, int(start), int(end)), like, dtype)


def _eye_reference(n: int, m: int | None = None, *, dtype: Any = None, **_: Any) -> Array:
    return np.eye(n, m, dtype=_full_reference((), 0.0, dtype=dtype).dtype)


def _eye_type(n: Any, m: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), (n, n if m is None else m))


@op(_eye_reference, result=_eye_type, aliases="none", creates=True, sized_by=["n", "m"])
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal, square and float32 by default.

    >>> tc.eye(2)
    array([[1., 0.],
           [0., 1.]], dtype=float32)
    """
    rows = checks.integer(n, "n", minimum=0)
    columns = rows if m is None else checks.integer(m, "m", minimum=0)
    like, dtype = anchored(dtypes.DEFAULT_FLOAT if dtype is None else dtype, backend, device, like)
    checks.allocatable((rows, columns), like, dtype)
    return _eye(like, rows=rows, columns=columns, dtype=dtype)


@generator
def _eye(like: Tensor, *, rows: int, columns: int, dtype: DTypeName) -> Tensor:
    if rows == 0 or columns == 0:
        return zeros(rows, columns, dtype=dtype, like=like)
    row = ops.reshape(arange(rows, like=like), (rows, 1))
    return cast(ops.eq(row, arange(columns, like=like)), dtype)


def _hann_reference(window_length: int, periodic: bool = True, **_: Any) -> Array:
    if window_length == 1:
        return np.ones(1)
    return np.hanning(window_length + periodic)[:window_length]


def _hann_window_type(window_length: Any, dtype: Any, **_: Any) -> TensorType:
    return TensorType(asked_dtype(dtype, dtypes.DEFAULT_FLOAT), [window_length])


@op(
    _hann_reference,
    result=_hann_window_type,
    aliases="none",
    creates=True,
    sized_by=["window_length"],
)
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A raised cosine, float32 by default. If periodic, it leaves out the zero that would end it.

    >>> tc.hann_window(2)
    array([0., 1.], dtype=float32)
    """
    length = checks.integer(window_length, "window_length", minimum=0)
    periodic = checks.flag(periodic, "periodic")
    like, dtype = anchored(dtypes.DEFAULT_FLOAT if dtype is None else dtype, backend, device, like)
    if not dtypes.is_float(dtype):
        raise ArgumentError(f"dtype must be a floating-point dtype; got {dtype}")
    checks.allocatable((length,), like, dtype)
    return _hann_window(like, length=length, periodic=periodic, dtype=dtype)


@generator
def _hann_window(like: Tensor, *, length: int, periodic: bool, dtype: DTypeName) -> Tensor:
    if length <= 1:
        return ones(length, dtype=dtype, like=like)
    period = length if periodic else length - 1
    angles = ops.mul(arange(length, dtype=dtype, like=like), 2 * math.pi / period)
    return ops.sub(0.5, ops.mul(ops.cos(angles), 0.5))
