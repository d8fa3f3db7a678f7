"""What is known about a tensor without its values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.sizes.symbolic import always_equal, value_of


class TensorType:
    """`dtype` is None if it is unknown. Each size is an int, a symbolic number, or None.

    Comparing, hashing or printing a type never limits the sizes of a port.
    """

    __slots__ = ("dtype", "shape")

    def __init__(self, dtype: DTypeName | None, shape: Iterable[Any]) -> None:
        self.dtype, self.shape = dtype, tuple(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_dtype(self, dtype: DTypeName | None) -> TensorType:
        return TensorType(dtype, self.shape)

    def with_shape(self, shape: Iterable[Any]) -> TensorType:
        return TensorType(self.dtype, shape)

    def resized(self, dim: int, *sizes: Any) -> TensorType:
        """With `sizes` in the place of one axis. A 0-d tensor stays as it is."""
        if not self.ndim:
            return self
        dim %= self.ndim
        return self.with_shape((*self.shape[:dim], *sizes, *self.shape[dim + 1 :]))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TensorType)
            and self.dtype == other.dtype
            and always_equal(self.shape, other.shape)
        )

    def __hash__(self) -> int:
        return hash((self.dtype, self.ndim))

    def __repr__(self) -> str:
        return f"TensorType({self.dtype!r}, {value_of(self.shape)})"
