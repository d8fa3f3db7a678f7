"""The check of index values. It is a kernel, since a static graph has no values until it runs."""

from __future__ import annotations

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Tensor
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import primitive
from tensorcompat.ops.operands import cast, dtype_of

# check_index(index, size=, negative=, complaint=): the int64 `index`, once `require_within` has
# accepted it. With `negative` it may count from the end, and the result counts from the start.
_check_index = primitive("check_index", rounds=False)


def require_within(lowest: int, highest: int, size: int, negative: bool, complaint: str) -> None:
    """For `check_index` kernels, so that every backend words the error alike."""
    low = -size if negative else 0
    if lowest < low or highest >= size:
        stray = lowest if lowest < low else highest
        raise ArgumentError(
            complaint or f"each index must be from {low} to {size - 1}; got {stray}"
        )


def require_integers(index: Tensor, name: str = "index") -> None:
    if (found := checks.tensor(index, name)) not in dtypes.INTEGERS:
        raise ArgumentError(f"{name} must have the dtype int32 or int64; got {found}")


def checked_index(index: Tensor, size: int, *, negative: bool = False) -> Tensor:
    """An integer tensor as int64 positions that are sure to lie within an axis of `size`."""
    index = cast(index, "int64")
    if any(length == 0 for length in index.shape):
        return index
    if size == 0:
        raise ArgumentError(
            f"an axis of size 0 takes only an empty index; got one of shape {tuple(index.shape)}"
        )
    return _check_index(index, size=size, negative=negative, complaint="")


def refused_where(fault: Tensor, x: Tensor, complaint: str) -> Tensor:
    """`x`, as a tensor that cannot be computed while any entry of the bool `fault` is true."""
    zero = _check_index(ops.sum(fault), size=1, negative=False, complaint=complaint)
    return ops.add(x, cast(zero, dtype_of(x)))
