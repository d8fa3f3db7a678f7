"""Reading and replacing the part of a tensor that a key picks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite, composite_with
from tensorcompat.core.sizes.symbolic import larger, smaller
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops import keys
from tensorcompat.ops.bounds import checked_index
from tensorcompat.ops.movement import (
    move_axis,
    narrow,
    put,
    ravel,
    slice_axis,
    take,
    take_at,
    take_table,
)
from tensorcompat.ops.operands import Operand, cast
from tensorcompat.ops.result_types import broadcast_shape, ceil_div, like_input

__all__ = ["getitem", "setitem"]


def _slice_length(size: Any, key: slice) -> Any:
    step = 1 if key.step is None else key.step
    first, last = (0, size) if step > 0 else (size - 1, -1)
    low, high = (first, last) if step > 0 else (last, first)

    def place(bound: Any, default: Any, is_lower: bool) -> Any:
        """Only the side on which a bound cuts needs a limit; the other gives an empty slice."""
        if bound is None:
            return default
        bound = bound + size if bound < 0 else bound
        return larger(bound, low) if is_lower else smaller(bound, high)

    span = place(key.stop, last, step < 0) - place(key.start, first, step > 0)
    return larger(ceil_div(span, step) if step > 0 else ceil_div(-span, -step), 0)


def _index_type(part: Any) -> Any:
    """A bool or a list in a key stands for a tensor."""
    if not isinstance(part, (bool, list, tuple, range)):
        return part
    shape = []
    while isinstance(part, (list, tuple, range)):
        shape.append(len(part))
        part = part[0] if part else 0
    return TensorType("bool" if isinstance(part, bool) else "int64", shape)


def _is_mask(part: Any) -> bool:
    return isinstance(part, TensorType) and part.dtype == "bool"


def _axes_taken(part: Any) -> int:
    return part.ndim if _is_mask(part) else 1


def _getitem_type(x: TensorType, key: Any) -> TensorType | None:
    parts = [*map(_index_type, key if isinstance(key, tuple) else (key,))]
    indices = [part for part in parts if isinstance(part, TensorType)]
    if any(index.dtype is None for index in indices):
        return None
    taken = sum(_axes_taken(part) for part in parts if part is not None and part is not ...)
    sizes, kept = iter(x.shape), list[Any]()
    # Each index's place in the key, and among the axes that are kept.
    places: list[tuple[int, int]] = []
    for at, part in enumerate(parts):
        if part is ...:
            kept += [next(sizes) for _ in range(x.ndim - taken)]
        elif part is None or isinstance(part, slice):
            kept.append(1 if part is None else _slice_length(next(sizes), part))
        else:
            for _ in range(_axes_taken(part)):
                next(sizes)
            places.append((at, len(kept)))
    are_together = places and places[-1][0] - places[0][0] < len(places)
    position = places[0][1] if are_together else 0
    if any(map(_is_mask, indices)):
        picked = (None,) * max(1 if _is_mask(index) else index.ndim for index in indices)
    else:
        picked = broadcast_shape(*(index.shape for index in indices))
    return x.with_shape((*kept[:position], *picked, *kept[position:], *sizes))


@op(lambda x, key: x[key], result=_getitem_type, aliases="first", moves="picks")
def getitem(x: Tensor, /, key: Any) -> Tensor:
    """`x[key]` by NumPy's rules: integers, slices of any step, None, Ellipsis, indices and masks.

    A mask fixes the shape of the result, so a static nnabla graph evaluates it during the call.

    >>> tc.getitem(tc.asarray([[1, 2, 3], [4, 5, 6]]), ([1, 0], slice(None, None, -2)))
    array([[6, 4],
           [3, 1]])
    """
    checks.tensor(x)
    found = keys.select(x, keys.parts_of(x, key))
    region = _regions(x, found)[-1]
    shape = _picked_shape(region, found)
    if not found.indexed:
        return ops.reshape(region, shape)
    checks.allocatable(shape, x)
    kept, first = found.kept(), found.indexed[0]
    if len(found.indexed) == 1 and found.position == len([axis for axis in kept if axis < first]):
        return ops.reshape(take(region, found.indices[0], dim=first), shape)
    picked = take_at(ops.permute(region, found.indexed + kept + found.dropped), *found.indices)
    return ops.reshape(move_axis(picked, 0, found.position), shape)


def _regions(x: Tensor, found: keys.Selection) -> list[Tensor]:
    """`x` before the slices, and after each."""
    regions = [ops.reshape(x, found.shape)]
    for dim, start, stop, step in found.slices:
        regions.append(slice_axis(regions[-1], dim=dim, start=start, stop=stop, step=step))
    return regions


def _picked_shape(region: Tensor, found: keys.Selection) -> Shape:
    sizes = [region.shape[axis] for axis in found.kept()]
    return (*sizes[: found.position], *found.index_shape, *sizes[found.position :])


def _setitem_reference(x: Array, key: Any, value: Any) -> Array:
    out, places = x.copy(), np.arange(x.size).reshape(x.shape)[key]
    value = np.asarray(value).astype(x.dtype)
    value = value.reshape(value.shape[max(value.ndim - places.ndim, 0) :])
    for place, entry in np.broadcast(places, value):
        out.flat[place] = entry
    return out


@op(_setitem_reference, result=like_input, aliases="any")
def setitem(x: Tensor, /, key: Any, value: Operand) -> Tensor:
    """A copy of `x` after `x[key] = value`. `value` is cast to the dtype of `x`, and broadcast.

    Where the key names a place twice, the last value stays, and it alone gets the gradient.

    >>> tc.setitem(tc.asarray([1, 2, 3]), slice(None, None, -2), tc.asarray([7, 8]))
    array([8, 2, 7])
    """
    dtype = checks.tensor(x)
    if checks.is_number(value):
        number = dtypes.convert_number(checks.number(value, "value"), dtype)
        value = ops.full((), number, dtype=dtype, like=x)
    checks.tensor(value, "value")
    checks.tensors(input=x, value=value)
    value, parts, shape = cast(value, dtype), keys.parts_of(x, key), tuple(x.shape)
    if len(parts) == 1 and keys.is_mask(parts[0]) and len(value.shape) == 0:
        # No shape depends on the mask here, so this form can be compiled, and fed any mask.
        rank = len(parts[0].shape)
        keys.require_mask_shape(parts[0], shape[:rank])
        mask = ops.reshape(parts[0], (*shape[:rank], *[1] * (len(shape) - rank)))
        return ops.where(mask, value, x)
    found = keys.select(x, parts)
    *outer, region = _regions(x, found)
    value = _spread(value, _picked_shape(region, found))
    if found.indexed:
        region = _with_entries(region, found, value)
    else:
        region = ops.reshape(value, tuple(region.shape))
    for dim, start, stop, step in found.slices[::-1]:
        region = _replace_slice(outer.pop(), region, dim=dim, start=start, stop=stop, step=step)
    return ops.reshape(region, shape)


def _spread(value: Tensor, shape: Shape) -> Tensor:
    own = tuple(value.shape)
    extra = max(len(own) - len(shape), 0)
    padded = (1,) * extra + shape
    if any(old != 1 and old != new for old, new in zip(own[::-1], padded[::-1], strict=False)):
        raise ArgumentError(f"value must broadcast to the {shape} that key picks; got shape {own}")
    return ops.broadcast_to(ops.reshape(value, own[extra:]), shape)


def _with_entries(region: Tensor, found: keys.Selection, value: Tensor) -> Tensor:
    kept, count = found.kept(), found.indices[0].shape[0]
    order = found.indexed + kept + found.dropped
    sizes = [region.shape[axis] for axis in found.indexed]
    rest = [region.shape[axis] for axis in kept]
    length, width = math.prod(sizes), math.prod(rest)
    entries = ops.reshape(value, (*rest[: found.position], count, *rest[found.position :]))
    entries = ops.reshape(move_axis(entries, found.position, 0), (count, width))
    # The check refuses a length whose positions the backend's integers cannot hold.
    index = checked_index(ravel(found.indices, sizes), length)
    writer = _last_writer(index, length=length)
    choices = ops.cat([ops.zeros(1, width, dtype=checks.tensor(value), like=value), entries])
    moved = ops.permute(region, order)
    rows = ops.where(
        ops.unsqueeze(ops.gt(writer, 0), 1),
        take(choices, writer, dim=0),
        ops.reshape(moved, (length, width)),
    )
    restored = [order.index(axis) for axis in range(len(order))]
    return ops.permute(ops.reshape(rows, tuple(moved.shape)), restored)


@composite_with(None)
def _last_writer(index: Tensor, *, length: int) -> Tensor:
    """For each place, 1 + the last position in `index` that names it, or 0 if none does."""
    if index.shape[0] == 0:
        return ops.zeros(length, dtype="int64", like=index)
    places, writers = ops.sort(index, stable=True)
    is_last = ops.ne(places, ops.pad(places, (-1, 1), value=-1))
    return put(ops.where(is_last, ops.add(writers, 1), 0), places, dim=0, length=length)


@composite
def _replace_slice(
    x: Tensor, part: Tensor, *, dim: int, start: int | None, stop: int | None, step: int
) -> Tensor:
    length = x.shape[dim]
    picked = range(length)[start:stop:step]
    if step == 1 or len(picked) < 2:
        first = picked.start if picked else 0
        end = first + len(picked)
        head = narrow(x, dim=dim, start=0, length=first)
        return ops.cat([head, part, narrow(x, dim=dim, start=end, length=length - end)], dim)
    sources = np.arange(length)
    sources[start:stop:step] = length + np.arange(len(picked))
    return take_table(ops.cat([x, part], dim), sources, dim)
