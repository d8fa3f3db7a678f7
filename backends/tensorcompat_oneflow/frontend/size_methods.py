"""The methods through which a model reads a tensor's sizes, for sizes that are symbolic."""

from __future__ import annotations

import math
import operator
from typing import Any

import oneflow as flow

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import symbolic


class Size(symbolic.SymbolicShape):
    """`flow.Size` would hold only integers."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return flow.Size

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Size(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Size:
        return Size((*self, *other))

    def numel(self) -> Any:
        return math.prod(self)


def _size(shape: Size, idx: Any = None, dim: Any = None) -> Any:
    axis = dim if idx is None else idx
    return shape if axis is None else shape[axis]


# Each takes the shape in place of the tensor. NotImplemented leaves the call to OneFlow.
READERS: dict[str, Function] = {
    "shape": lambda shape: shape,
    "size": _size,
    "numel": Size.numel,
    "nelement": Size.numel,
    "__len__": lambda shape: operator.index(shape[0]),
    **dict.fromkeys(("stride", "storage_offset"), lambda *_, **__: NotImplemented),
}
