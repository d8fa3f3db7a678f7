"""Reading an index key by NumPy's rules."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, primitive
from tensorcompat.ops.bounds import checked_index
from tensorcompat.ops.operands import constant, dtype_of

# nonzero(mask): the positions at which a 1-d bool tensor is true.
true_positions = primitive("nonzero", dtype="int64", rounds=False)


class Selection:
    """What a key picks, in three steps: a reshape, then slices, then index tensors."""

    def __init__(self) -> None:
        # The input's shape, with an axis for each None, and those under one mask merged.
        self.shape: list[int] = []
        # (axis, start, stop, step). An integer is a slice of one entry, whose axis is then dropped.
        self.slices: list[tuple[int, int | None, int | None, int]] = []
        self.dropped: list[int] = []
        # The axes that tensors index, and those tensors: int64, in bounds, and flat.
        self.indexed: list[int] = []
        self.indices: list[Tensor] = []
        # The shape that the index tensors broadcast to, and where its axes go in the result.
        self.index_shape: Shape = ()
        self.position: int = 0

    def kept(self) -> list[int]:
        """The axes that reach the result by themselves."""
        used = self.dropped + self.indexed
        return [axis for axis in range(len(self.shape)) if axis not in used]


def parts_of(x: Tensor, key: Any) -> list[Any]:
    """The entries of a key: None, Ellipsis, slices, integers, and tensors beside `x`."""
    return [_part(x, part) for part in (key if isinstance(key, tuple) else (key,))]


def _part(x: Tensor, part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if checks.is_integer(part):
        return checks.integer(part, "an index")
    if isinstance(part, (bool, np.bool_)):
        return ops.full((), bool(part), like=x)
    if isinstance(part, (list, tuple, range)):
        return _from_list(x, list(part))
    if find_backend(part) is None or checks.is_number(part):
        raise ArgumentError(
            "key must hold integers, slices, None, Ellipsis, and lists or tensors of integers or "
            f"bools; got {checks.describe(part)}"
        )
    dtype, _ = checks.tensors(key=part, input=x)
    if dtypes.is_float(dtype):
        raise ArgumentError(f"a tensor in key must hold integers or bools; got {dtype}")
    return part


def _from_list(x: Tensor, items: list[Any]) -> Tensor:
    shape = [len(items)]
    while any(isinstance(item, (list, tuple)) for item in items):
        if not all(isinstance(row, (list, tuple)) and len(row) == len(items[0]) for row in items):
            raise ArgumentError("a list in key must be rectangular")
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    values = [
        bool(item)
        if isinstance(item, (bool, np.bool_))
        else checks.integer(item, "each entry of a list in key")
        for item in items
    ]
    dtype = "bool" if values and all(isinstance(value, bool) for value in values) else "int64"
    return ops.reshape(_listed(x, values=tuple(values), dtype=dtype), shape)


# listed(like, values=, dtype=): a 1-d tensor. It is a kernel since torch.compile cannot trace the
# making of a table.
_listed = Kernel(
    "listed",
    lambda like, values, dtype: constant(np.array(values, dtype), like, dtype),
    reads_operands=False,
)


def is_mask(part: Any) -> bool:
    return _is_tensor(part) and dtype_of(part) == "bool"


def _is_tensor(part: Any) -> bool:
    return not (
        part is None or part is Ellipsis or isinstance(part, slice) or checks.is_integer(part)
    )


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return len(part.shape) if is_mask(part) else 1


def select(x: Tensor, parts: list[Any]) -> Selection:
    shape = tuple(x.shape)
    taken = sum([_axes_taken(part) for part in parts])
    if taken > len(shape):
        raise ArgumentError(f"key must index at most the {len(shape)} axes of {shape}; got {taken}")
    ellipses = len([part for part in parts if part is Ellipsis])
    if ellipses > 1:
        raise ArgumentError(f"key must hold at most one Ellipsis; got {ellipses}")
    found, source = Selection(), 0
    # Integers count as index tensors when it comes to placing the axes of those.
    advanced: list[int] = []
    for place, part in enumerate(parts if ellipses else [*parts, Ellipsis]):
        count = len(shape) - taken if part is Ellipsis else _axes_taken(part)
        sizes, source = shape[source : source + count], source + count
        if part is Ellipsis or part is None:
            found.shape += (1,) if part is None else sizes
            continue
        if not isinstance(part, slice):
            found.position = found.position if advanced else len(found.kept())
            advanced.append(place)
        _add_part(found, part, sizes)
    if advanced and advanced[-1] - advanced[0] >= len(advanced):
        found.position = 0
    if found.indices:
        _broadcast_indices(found)
    return found


def _add_part(found: Selection, part: Any, sizes: Shape) -> None:
    axis, size = len(found.shape), math.prod(sizes)
    found.shape.append(size)
    if isinstance(part, slice):
        start, stop, step = _bound(part.start), _bound(part.stop), _bound(part.step)
        if step is not None and step == 0:
            raise ArgumentError("the step of a slice must not be 0")
        if start is not None or stop is not None or step is not None:
            found.slices.append((axis, start, stop, 1 if step is None else step))
    elif checks.is_integer(part):
        if not -size <= part < size:
            raise ArgumentError(f"index {part} is out of bounds for an axis of size {size}")
        found.slices.append((axis, part, None if part == -1 else part + 1, 1))
        found.dropped.append(axis)
    else:
        if is_mask(part):
            require_mask_shape(part, sizes)
            part = true_positions(ops.flatten(part))
        found.indexed.append(axis)
        found.indices.append(part)


def require_mask_shape(mask: Tensor, sizes: Shape) -> None:
    if tuple(mask.shape) != sizes:
        raise ArgumentError(
            f"a mask must have the shape {sizes} of the axes that it indexes; "
            f"got {tuple(mask.shape)}"
        )


def _bound(value: Any) -> int | None:
    if value is None or checks.is_symbolic(value):
        return value  # type: ignore[no-any-return]
    if not checks.is_integer(value):
        raise ArgumentError(f"a slice must hold integers or None; got {checks.describe(value)}")
    # Beyond any axis, and small enough that torch can multiply it by a stride.
    return max(-(2**48), min(int(value), 2**48))


def _broadcast_indices(found: Selection) -> None:
    found.index_shape = shape = checks.broadcast(*[tuple(index.shape) for index in found.indices])
    checks.allocatable(shape, found.indices[0], "int64")
    found.indices = [
        checked_index(ops.flatten(ops.broadcast_to(index, shape)), found.shape[axis], negative=True)
        for axis, index in zip(found.indexed, found.indices, strict=True)
    ]
