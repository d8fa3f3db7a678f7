"""What a translation works with. A frontend's subclasses add what is its framework's own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, overload

from tensorcompat.core import dtypes
from tensorcompat.ir.builder import Size, Value
from tensorcompat.porting.translate.arguments import TensorOrNumber, key_along
from tensorcompat.porting.translate.formulas import Formulas


class TensorInfo:
    """The dtype and shape of one of the source's tensors."""

    def __init__(self, dtype: str, shape: Iterable[Any]) -> None:
        self._dtype, self._shape = dtype, tuple(shape)

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def is_float(self) -> bool:
        return dtypes.is_float(self.dtype)

    def axis(self, dim: int) -> int:
        """`dim` counted from the front."""
        return dim % max(self.ndim, 1)


class Operand(TensorInfo, Value):
    """A tensor argument: a Value whose type is the one that the source's own tensor has."""

    def __init__(self, value: Value, dtype: str, shape: Iterable[Any]) -> None:
        Value.__init__(self, value.builder, value.node)
        TensorInfo.__init__(self, dtype, shape)


class Writer(Formulas):
    """A Builder that knows what the call that is being translated gives."""

    results: Sequence[TensorInfo] = ()

    @property
    def result(self) -> TensorInfo:
        return self.results[0]

    @overload
    def cast(self, x: Value, dtype: str | None = None) -> Value: ...
    @overload
    def cast(self, x: TensorOrNumber, dtype: str | None = None) -> TensorOrNumber: ...
    def cast(self, x: TensorOrNumber, dtype: str | None = None) -> TensorOrNumber:
        """`x` in `dtype`, or else in the result's. A number stays as it is."""
        dtype = dtype or self.result.dtype
        has_it = isinstance(x, Operand) and x.dtype == dtype
        return self.astype(x, dtype) if isinstance(x, Value) and not has_it else x

    def sizes(self, x: Value, axes: Iterable[int] | None = None) -> tuple[Size, ...]:
        """As they will be when the port runs. By default, those of all axes."""
        return tuple(self.size(x, axis) for axis in (range(x.ndim) if axes is None else axes))

    def part(self, x: Value, axis: int, key: object) -> Value:
        """`x[:, ..., :, key]`."""
        return self.getitem(x, key_along(axis, key))


def order_after_moving(
    ndim: int, sources: Sequence[int], targets: Sequence[int]
) -> tuple[int, ...]:
    """The permutation that moves each of `sources` to its target, and keeps the rest in order."""
    moved = {new % ndim: old % ndim for old, new in zip(sources, targets, strict=True)}
    rest = (axis for axis in range(ndim) if axis not in moved.values())
    return tuple(moved[at] if at in moved else next(rest) for at in range(ndim))
