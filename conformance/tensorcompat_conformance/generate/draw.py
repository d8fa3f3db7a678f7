"""What a case generator draws from. Hypothesis makes each choice, so that failures shrink."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tensorcompat.core import dtypes, tolerance
from tensorcompat.core.backend import Array, Shape
from tensorcompat_conformance.generate import values

Option = TypeVar("Option")

_LAYOUTS = ("plain", "plain", "plain", "transposed", "offset", "gapped")
_IMAGE_LAYOUTS = ("plain", "plain", "channels last", "transposed", "offset", "gapped")
_SIZES = (1, 2, 3, 2, 3, 4, 5, 1, 2, 3, 4, 2, 3, 4, 5, 0)
# Beyond the vector widths and block sizes of the frameworks' kernels, and no multiple of them.
LONG_AXES = (67, 130, 257, 600)
_NUMBERS = (2, 0, 1, -1, 3, -3, 0.5, 0.0, 1.0, -1.0, 2.0, -2.5, 0.1, 1e-3, 6.0, True)


@dataclass(frozen=True, eq=False)
class Leaf:
    """A tensor argument. Passing one Leaf twice passes one tensor twice."""

    array: Array
    layout: str = "plain"
    differentiable: bool = True

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return int(self.array.ndim)


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def call(*args: Any, **kwargs: Any) -> Arguments:
    return Arguments(args, kwargs)


class Draw:
    """Each choice uses up one byte, and shrinks towards its first option as that byte does.

    A case in a half dtype is drawn as one in float32, whose values are rounded to `half`.
    With `long`, one of the case's sizes may be among `LONG_AXES`.
    """

    def __init__(
        self, choices: bytes, op: str, accepted: Sequence[str], *, long: bool = False
    ) -> None:
        self._choices = iter(choices)
        self.op = op
        self.labels: set[str] = set()
        # Floats have gradients to check, and only float32 runs on every backend.
        weights = {"float32": 6, "float64": 2}
        ranked = sorted(accepted, key=lambda dtype: -weights.get(dtype, 1))
        self.accepted = tuple(dict.fromkeys(map(tolerance.stored_as, ranked)))
        dtype = self.choice(*(name for name in ranked for _ in range(weights.get(name, 1))))
        self.dtype = tolerance.stored_as(dtype)
        self.half = dtype if dtype in dtypes.HALVES else None
        self.regime = self.choice(*values.REGIME_MIX)
        self.seed = 256 * self.integer(0, 255) + self.integer(0, 255)
        self._tensors = 0
        self._sizes_until_long = self.choice(1, 1, 2, 2, 3, 4, 5, 6, 7) if long else 0

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, inclusive. Of more than 256 values, it reaches only some."""
        assert low <= high
        return low if low == high else low + next(self._choices, 0) * (high - low + 1) // 256

    def choice(self, *options: Option) -> Option:
        return options[self.integer(0, len(options) - 1)]

    def flag(self) -> bool:
        return self.choice(False, True)

    def one_in(self, count: int) -> bool:
        return self.integer(1, count) == count

    def options(self, **candidates: Any) -> dict[str, Any]:
        """Keywords, each left to its default a third of the time."""
        return {name: value for name, value in candidates.items() if self.integer(0, 2)}

    def size(self, minimum: int = 0, most: int = max(_SIZES)) -> int:
        """`most` does not hold for a long axis."""
        return self.or_long(min(max(self.choice(*_SIZES), minimum), most))

    def or_long(self, size: int) -> int:
        """`size`, for an axis that may as well be long."""
        self._sizes_until_long -= 1
        return size if self._sizes_until_long else self.choice(size, *LONG_AXES)

    def shape(self, min_rank: int = 0, max_rank: int = 4, min_size: int = 0) -> Shape:
        ranks = [rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6) if min_rank <= rank <= max_rank]
        return tuple(self.size(min_size) for _ in range(self.choice(*ranks)))

    def long_size(self) -> int:
        """Long enough for a plain running sum in float32 to lose digits."""
        self.labels.add("long reduction")
        return 300 if self.half else self.choice(1000, 4099, 50000)

    def broadcastable(self, shape: Sequence[int]) -> Shape:
        """A shape that broadcasts to `shape`."""
        if not self.integer(0, 2):
            return tuple(shape)
        tail = shape[self.integer(0, len(shape)) :]
        return tuple(1 if self.one_in(3) else size for size in tail)

    def axis(self, rank: int) -> int:
        return self.signed(self.integer(0, max(rank, 1) - 1), rank)

    def signed(self, axis: int, rank: int) -> int:
        """A given axis, counted from either end."""
        if not self.flag():
            return axis
        self.labels.add("negative axis")
        return axis - max(rank, 1)

    def axes(self, rank: int, count: int | None = None) -> Shape:
        """Distinct axes in any order; by default at least one, if there is any."""
        remaining = list(range(rank))
        count = self.integer(min(rank, 1), rank) if count is None else count
        picked = [remaining.pop(self.integer(0, len(remaining) - 1)) for _ in range(count)]
        return tuple(self.signed(axis, rank) for axis in picked)

    def number(self, *, integral: bool = False, boolean: bool = True) -> float:
        self.labels.add("Python scalar")
        allowed = (int, *[float] * (not integral), *[bool] * boolean)
        number = self.choice(*(number for number in _NUMBERS if type(number) in allowed))
        if self.half and type(number) is float:
            return float(self.rounded(np.array(number, "float32")))
        return number

    def rounded(self, array: Array) -> Array:
        """The values that a tensor of this case can hold."""
        if self.half and array.dtype == "float32":
            return tolerance.rounded(array, self.half)
        return array

    def any_dtype(self) -> str:
        """Mostly the case's own dtype, and at times another that the op accepts."""
        return self.choice(*self.accepted) if self.one_in(3) else self.dtype

    def tensor(
        self,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        *,
        regime: str | None = None,
        transform: Callable[[Array], Any] | None = None,
        differentiable: bool = True,
    ) -> Leaf:
        """A tensor of the case's dtype and regime. `transform` moves values into an op's domain."""
        shape = self.shape() if shape is None else tuple(shape)
        dtype = dtype or self.dtype
        if regime is None:
            # Later tensors are often ordinary, so that one awkward operand is seen alone.
            regime = "ordinary" if self._tensors and self.flag() else self.regime
        self._tensors += 1
        array = values.fill(self.rng, shape, dtype, regime, self.half)
        if array.size and (dtypes.is_float(dtype) or (regime == "large" and dtype != "bool")):
            self.labels.add(regime)
        if transform is not None:
            with np.errstate(all="ignore"):
                array = transform(array)
        return self.given(array, dtype, differentiable=differentiable)

    def given(self, data: Any, dtype: str | None = None, *, differentiable: bool = True) -> Leaf:
        """A tensor of these very values, in any memory layout."""
        array = self.rounded(np.array(data, dtype or self.dtype))
        layouts = _IMAGE_LAYOUTS if array.ndim > 2 else _LAYOUTS
        return Leaf(array, self.choice(*layouts) if array.ndim else "plain", differentiable)

    def indices(self, shape: Sequence[int], low: int, high: int, dtype: str = "int64") -> Leaf:
        """Integers from `low` up to, but not including, `high`."""
        return self.given(self.rng.integers(low, max(high, low + 1), tuple(shape)), dtype)

    def optional(self, shape: Sequence[int], **options: Any) -> Leaf | None:
        return self.tensor(shape, **options) if self.flag() else None

    def operands(self, *, numbers: bool = True, boolean: bool = True) -> tuple[Any, Any]:
        """Two operands that broadcast: tensors of any dtypes, one tensor twice, or a number."""
        shape = self.shape()
        kind = self.choice("pair", "pair", "pair", "pair", "twice", *["number"] * 2 * numbers)
        first = self.tensor(self.broadcastable(shape) if self.one_in(3) else shape)
        if kind == "twice":
            return first, first
        second: Any = (
            self.number(boolean=boolean)
            if kind == "number"
            else self.tensor(self.broadcastable(shape), self.any_dtype())
        )
        return (second, first) if self.one_in(3) else (first, second)
