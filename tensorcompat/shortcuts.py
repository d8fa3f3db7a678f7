"""Shortcuts for frameworks that a bad call can kill: each tests its call before it makes it.

They share `plain_shape(x)`, which the adapter writes. It gives the shape of a float32 tensor that
has axes, is not empty, and can go to a native function as it is. For anything else it gives None.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from tensorcompat.core import dtypes
from tensorcompat.core.backend import Function, Shape, Tensor
from tensorcompat.core.checks import MEMORY_LIMIT
from tensorcompat.ops.convolution import checked_geometry
from tensorcompat.ops.movement import resized
from tensorcompat.ops.products import LARGEST_RANK

PlainShape: TypeAlias = Callable[[Any], Shape | None]

_MOST_ELEMENTS = MEMORY_LIMIT // dtypes.item_size("float32")


def unary(plain_shape: PlainShape, native: Function) -> Function:
    return lambda x: native(x) if plain_shape(x) else NotImplemented


def arithmetic(
    plain_shape: PlainShape, of_tensors: Function, with_number: Function, *, broadcasts: bool
) -> Function:
    """For `add`, `sub`, `mul` and `div` without their options.

    With `broadcasts`, `other` may lack leading axes.
    """

    def shortcut(x: Tensor, other: Any) -> Any:
        shape = plain_shape(x)
        if not shape:
            return NotImplemented
        if type(other) is float or type(other) is int:
            # Caches of native functions cannot tell 0.0 from -0.0.
            return with_number(x, float(other)) if other else NotImplemented
        tail = plain_shape(other)
        if tail and (tail == shape or (broadcasts and tail == shape[-len(tail) :])):
            return of_tensors(x, other)
        return NotImplemented

    return shortcut


def reshape(plain_shape: PlainShape, native: Function) -> Function:
    """`native` gets another shape than that of `x`, with no -1 in it."""

    def shortcut(x: Tensor, shape: Any) -> Any:
        if type(shape) is tuple and _are_exact_keys(shape) and (own := plain_shape(x)):
            sizes = _inferred(shape, math.prod(own))
            if sizes is not None:
                return x if sizes == own else native(x, sizes)
        return NotImplemented

    return shortcut


@functools.lru_cache(maxsize=1024)
def _inferred(shape: Shape, count: int) -> Shape | None:
    if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
        shape = resized(shape, shape.index(-1), count // known)
    return shape if math.prod(shape) == count and min(shape, default=1) > 0 else None


def matmul(plain_shape: PlainShape, native: Function) -> Function:
    """The second factor is one matrix, or has the batch axes of the first."""

    def shortcut(x: Tensor, other: Tensor) -> Any:
        if _are_factors(plain_shape(x), plain_shape(other)):
            return native(x, other)
        return NotImplemented

    return shortcut


@functools.lru_cache(maxsize=1024)
def _are_factors(left: Shape | None, right: Shape | None) -> bool:
    if not (left and right and 2 <= len(right) <= len(left) <= LARGEST_RANK):
        return False
    left, right = tuple(left), tuple(right)
    fits = math.prod(left[:-1]) * right[-1] <= _MOST_ELEMENTS
    return fits and left[-1] == right[-2] and right[:-2] in ((), left[:-2])


def linear(plain_shape: PlainShape, native: Function) -> Function:
    """The input has at least two axes, and the weight two."""

    def shortcut(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
        features = plain_shape(weight)
        if not features or len(features) != 2:
            return NotImplemented
        outputs, inputs = features
        if bias is not None and plain_shape(bias) != (outputs,):
            return NotImplemented
        if _are_factors(plain_shape(x), (inputs, outputs)):
            return native(x, weight, bias)
        return NotImplemented

    return shortcut


def convolution(plain_shape: PlainShape, prepare: Function, spatial: int) -> Function:
    """`prepare(stride, padding, dilation, groups)` gives a function of a batch, weight and bias.

    The first three are tuples, and the padding is the same at both ends.
    """

    @functools.lru_cache(maxsize=1024)
    def prepared(shape: Shape | None, filters: Shape, *arguments: Any) -> Any:
        if not shape or len(shape) != spatial + 2:
            return None
        geometry, *shapes = checked_geometry(spatial, tuple(shape), tuple(filters), *arguments)
        before, after = zip(*geometry["pads"], strict=True)
        if before != after or max(map(math.prod, shapes)) > _MOST_ELEMENTS:
            return None
        return prepare(geometry["stride"], before, geometry["dilation"], geometry["groups"])

    def shortcut(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: Any = 1,
    ) -> Any:
        all_ints = type(stride) is type(padding) is type(dilation) is type(groups) is int
        if not (all_ints or _are_exact_keys(stride, padding, dilation, groups)):
            return NotImplemented
        filters = plain_shape(weight)
        if not filters or (bias is not None and plain_shape(bias) != (filters[0],)):
            return NotImplemented
        native = prepared(plain_shape(x), filters, stride, padding, dilation, groups)
        return native(x, weight, bias) if native else NotImplemented

    return shortcut


def _are_exact_keys(*arguments: Any) -> bool:
    """A cache takes True and 1.0 for 1, and the checks refuse them."""
    for argument in arguments:
        if type(argument) is tuple:
            for entry in argument:
                if type(entry) is not int:
                    return False
        elif type(argument) is not int and type(argument) is not str:
            return False
    return True
