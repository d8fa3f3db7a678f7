"""Finding where values belong in a sorted axis, and where a tensor is not zero."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import require_integers
from tensorcompat.ops.keys import true_positions
from tensorcompat.ops.movement import narrow
from tensorcompat.ops.operands import Operand, as_tensors, cast, dtype_of, promoted, refuse_bool

__all__ = ["nonzero", "searchsorted"]


def _searchsorted_reference(
    x: Array,
    input: Any,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Array:
    x = x if sorter is None else np.take_along_axis(x, sorter, -1)
    values, found = np.asarray(input), np.zeros(np.shape(input), np.int64)
    for row in np.ndindex(x.shape[:-1]):
        found[row] = np.searchsorted(x[row], values[row], side or ("right" if right else "left"))
    return found


def _searchsorted_type(input: Any, out_int32: bool, **_: Any) -> TensorType:
    shape = input.shape if isinstance(input, TensorType) else ()
    return TensorType("int32" if out_int32 else "int64", shape)


@op(_searchsorted_reference, result=_searchsorted_type, aliases="none")
def searchsorted(
    x: Tensor,
    /,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """For each value of `input`, how many in the last axis of `x` come before it.

    With `right`, equal values count too. `x` must be in the order of `sort`, with NaN last, or
    else `sorter` must hold its `argsort`. Any leading axes of `x` must be those of `input`.

    >>> tc.searchsorted(tc.asarray([1, 3, 3, 5]), tc.asarray([3, 6]))
    array([1, 4])
    """
    rows, values = _in_one_dtype(x, input)
    shape = tuple(values.shape)
    if len(x.shape) != 1 and (len(x.shape) == 0 or tuple(x.shape)[:-1] != shape[:-1]):
        raise ArgumentError(
            "the sorted sequence must have one axis, or the shape of input but for its last axis; "
            f"got the shapes {tuple(x.shape)} and {shape}"
        )
    side = checks.choice(side, "side", (None, "left", "right"))
    if checks.flag(right, "right") and side == "left":
        raise ArgumentError("side must not be 'left' if right is True")
    dtype: dtypes.DTypeName = "int32" if checks.flag(out_int32, "out_int32") else "int64"
    if sorter is not None:
        require_integers(sorter, "sorter")
        checks.tensors(sorted_sequence=x, sorter=sorter)
        checks.shape_of(sorter, "sorter", tuple(x.shape))
        rows = ops.gather(rows, -1, sorter)
    if len(x.shape) == 1:
        values = ops.flatten(values)
    found = _searchsorted(rows, values, right=bool(right) or side == "right")
    return cast(ops.reshape(found, shape), dtype)


def _in_one_dtype(x: Tensor, values: Operand) -> list[Tensor]:
    checks.tensor(x, "sorted_sequence")
    if checks.is_number(values) or (checks.tensor(values) and len(values.shape) == 0):
        operands, dtype = promoted(sorted_sequence=x, input=values)
    else:
        operands = [x, values]
        dtype = dtypes.promote(*checks.tensors(sorted_sequence=x, input=values))
    refuse_bool(dtype)
    return [cast(ops.stop_gradient(operand), dtype) for operand in as_tensors(*operands)]


def _binary_search(rows: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """Both have one rank. Each step settles one bit of the result, from the highest down."""
    size, found = rows.shape[-1], ops.zeros_like(values, dtype="int64")
    for bit in reversed(range(int(size).bit_length())):
        further = ops.clamp(ops.add(found, 2**bit), max=size)
        passed = ops.gather(rows, -1, ops.sub(further, 1))
        is_before = ops.le(passed, values) if right else ops.lt(passed, values)
        if dtypes.is_float(dtype_of(rows)):
            is_before = ops.where(ops.isnan(values), right or ops.eq(passed, passed), is_before)
        found = ops.where(is_before, further, found)
    return found


_searchsorted = Kernel("searchsorted", _binary_search, dtype="int64")


def _nonzero_reference(x: Array, as_tuple: bool = False) -> Any:
    return np.nonzero(np.atleast_1d(x)) if as_tuple else np.argwhere(x)


def _nonzero_type(x: TensorType, as_tuple: bool) -> TensorType | list[TensorType]:
    if as_tuple:
        return [TensorType("int64", (None,))] * max(x.ndim, 1)
    return TensorType("int64", (None, x.ndim))


@op(_nonzero_reference, result=_nonzero_type)
def nonzero(x: Tensor, /, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """A row of coordinates for each element that is not zero, or with `as_tuple` the columns.

    Values decide the shape of the result, so a static nnabla graph evaluates them during the call.

    >>> tc.nonzero(tc.asarray([[0, 7], [3, 0]]))
    array([[0, 1],
           [1, 0]])
    """
    checks.tensor(x)
    as_tuple, mask = checks.flag(as_tuple, "as_tuple"), cast(x, "bool")
    found = _coordinates_of(mask if len(x.shape) > 0 else ops.flatten(mask))
    if as_tuple:
        return ops.unbind(found, 1)
    return found if len(x.shape) > 0 else narrow(found, dim=1, start=0, length=0)


def _unravelled(mask: Tensor) -> Tensor:
    rest, columns = true_positions(ops.flatten(mask)), []
    for size in tuple(mask.shape)[:0:-1]:
        columns.append(ops.remainder(rest, size or 1))
        rest = ops.floor_divide(rest, size or 1)
    return ops.stack([rest, *columns[::-1]], 1)


_coordinates_of = Kernel("coordinates_of", _unravelled, dtype="int64")
