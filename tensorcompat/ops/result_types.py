"""The rules for a result's type that several families share, and the parts of other rules.

A rule takes the op's arguments by name, with a `TensorType` for each tensor. It assumes a valid
call, since the op checks that itself. A size that values decide is None. Sizes are
compared only where no formula serves both outcomes, since each comparison limits the sizes of a
port.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from tensorcompat.core import dtypes
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.sizes.symbolic import always_equal, smaller, variables_in
from tensorcompat.core.tensor_type import TensorType


def like_input(x: TensorType, dtype: Any = None, **_: Any) -> TensorType:
    """Unless the call names another dtype."""
    return x.with_dtype(asked_dtype(dtype, x.dtype))


def float_like_input(x: TensorType, **_: Any) -> TensorType:
    return x.with_dtype(float_dtype(x.dtype))


def broadcast(x: Any, other: Any, **_: Any) -> TensorType:
    return promoted_type(x, other)


def float_broadcast(x: Any, other: Any, **_: Any) -> TensorType:
    return float_like_input(promoted_type(x, other))


def reduction(x: TensorType, dim: Any, keepdim: bool, dtype: Any = None, **_: Any) -> TensorType:
    named = {axis % max(x.ndim, 1) for axis in listed(() if dim is None else dim)}
    reduced = named or range(x.ndim)
    axes = (axis for axis in range(x.ndim) if keepdim or axis not in reduced)
    shape = (1 if axis in reduced else x.shape[axis] for axis in axes)
    return TensorType(asked_dtype(dtype, x.dtype), shape)


def asked_dtype(dtype: Any, default: DTypeName | None) -> DTypeName | None:
    return default if dtype is None else dtypes.parse(dtype)


def float_dtype(dtype: DTypeName | None) -> DTypeName | None:
    return dtype if dtype is None or dtypes.is_float(dtype) else dtypes.DEFAULT_FLOAT


def summed_dtype(dtype: DTypeName | None) -> DTypeName | None:
    return dtype if dtype is None or dtypes.is_float(dtype) else "int64"


def widest_dtype(*tensors: TensorType | None) -> DTypeName | None:
    """Promotion in which a 0-d tensor counts as much as any other."""
    found = [x.dtype for x in tensors if x is not None]
    return None if None in found else dtypes.result_type(filter(None, found))


def promoted_type(*operands: Any) -> TensorType:
    """Of tensors and numbers that broadcast together. None is left out."""
    tensors = [x for x in operands if isinstance(x, TensorType)]
    numbers = [x for x in operands if x is not None and not isinstance(x, TensorType)]
    shape = broadcast_shape(*(x.shape for x in tensors))
    with_axes = widest_dtype(*(x for x in tensors if x.ndim))
    without = widest_dtype(*(x for x in tensors if not x.ndim))
    if with_axes is None or without is None:
        return TensorType(None, shape)
    dtype = dtypes.result_type([with_axes], [without], map(dtypes.of_number, numbers))
    return TensorType(dtype, shape)


def broadcast_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    rank = max(map(len, shapes), default=0)
    columns = zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True)
    return tuple(functools.reduce(_broadcast_size, sizes) for sizes in columns)


def _broadcast_size(a: Any, b: Any) -> Any:
    for fixed, other in ((a, b), (b, a)):
        if not variables_in(fixed):
            return other if fixed == 1 else fixed
    return a if a == b or b == 1 else b if a == 1 else None


def resolved_shape(old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
    """`new`, with the size that its negative one stands for."""
    is_free = [size < 0 for size in new]
    above, below = list(old), []
    for size in (size for size, free in zip(new, is_free, strict=True) if not free):
        twin = next((at for at, other in enumerate(above) if always_equal(size, other)), None)
        if twin is None:
            below.append(size)
        else:
            del above[twin]
    pairs = zip(new, is_free, strict=True)
    return tuple(math.prod(above) // math.prod(below) if free else size for size, free in pairs)


def listed(sizes: Any, count: int = 1) -> tuple[Any, ...]:
    """A lone size counts `count` times."""
    given = tuple(sizes) if isinstance(sizes, (tuple, list)) else (sizes,)
    return given * count if len(given) == 1 else given


def spatial_axes(x: TensorType, rank: int, *settings: Any) -> Iterable[tuple[Any, ...]]:
    """For each of the last `rank` axes: its size, then its entry of each setting."""
    return zip(x.shape[-rank:], *(listed(setting, rank) for setting in settings), strict=True)


def ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def count_windows(
    size: Any, kernel: Any, stride: Any, pad: Any, dilation: Any, ceil: bool = False
) -> Any:
    room = size + 2 * pad - dilation * (kernel - 1) - 1
    if not ceil:
        return room // stride + 1
    # The last window must start before the padding at the end.
    return smaller(ceil_div(room, stride) + 1, ceil_div(size + pad, stride))


def pooled(
    rank: int,
    x: TensorType,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    dilation: Any = 1,
    return_indices: bool = False,
    **_: Any,
) -> TensorType | list[TensorType]:
    stride = kernel_size if stride is None or not listed(stride) else stride
    axes = spatial_axes(x, rank, kernel_size, stride, padding, dilation, ceil_mode)
    out = x.with_shape((*x.shape[:-rank], *(count_windows(*axis) for axis in axes)))
    return [out, out.with_dtype("int64")] if return_indices else out
