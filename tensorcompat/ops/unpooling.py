"""Putting the maxima of a pooling back in their places."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.bounds import require_integers
from tensorcompat.ops.convolution import PerAxis, check_input_shape
from tensorcompat.ops.result_types import listed, spatial_axes
from tensorcompat.ops.windows import checked_strides

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


def _reference(
    spatial: int,
    x: Array,
    indices: Array,
    kernel_size: Any = None,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
    torch_gradient: bool = False,
) -> Array:
    if output_size is None:
        steps = (np.array(x.shape[-spatial:]) - 1) * (stride or kernel_size)
        output_size = steps + kernel_size - 2 * np.array(padding)
    out = np.zeros((*x.shape[:-spatial], *output_size[-spatial:]), x.dtype)
    for entry in np.ndindex(x.shape):
        out[entry[:-spatial]].flat[indices[entry]] = x[entry]
    return out


def _result_type(
    rank: int,
    x: TensorType,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
    **_: Any,
) -> TensorType:
    if output_size is None:
        stride = kernel_size if stride is None or not listed(stride) else stride
        output_size = [
            _covered(*axis) for axis in spatial_axes(x, rank, kernel_size, stride, padding)
        ]
    return x.with_shape((*x.shape[:-rank], *listed(output_size)[-rank:]))


def _covered(count: int, taps: int, step: int, pad: int) -> int:
    """How many elements so many windows cover."""
    return (count - 1) * step + taps - 2 * pad


@op(
    functools.partial(_reference, 1),
    result=functools.partial(_result_type, 1),
    aliases="none",
    sized_by=["kernel_size", "stride", "output_size"],
)
def max_unpool1d(
    x: Tensor,
    /,
    indices: Tensor,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    *,
    torch_gradient: bool = False,
) -> Tensor:
    """Zeros, with the results of `max_pool1d` at their `indices`.

    `output_size` picks one of the sizes that pool to that of `x`, or without a `kernel_size` any
    size. A place that is named twice is written as by `scatter`, with its `torch_gradient`.

    >>> tc.max_unpool1d(tc.asarray([[3, 5]]), tc.asarray([[1, 2]]), 2)
    array([[0, 3, 5, 0]])
    """
    return _checked(1, x, indices, kernel_size, stride, padding, output_size, torch_gradient)


@op(
    functools.partial(_reference, 2),
    result=functools.partial(_result_type, 2),
    aliases="none",
    sized_by=["kernel_size", "stride", "output_size"],
)
def max_unpool2d(
    x: Tensor,
    /,
    indices: Tensor,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    *,
    torch_gradient: bool = False,
) -> Tensor:
    """`max_unpool1d` for the results of `max_pool2d`.

    >>> tc.max_unpool2d(tc.asarray([[[7]]]), tc.asarray([[[2]]]), 2)
    array([[[0, 0],
            [7, 0]]])
    """
    return _checked(2, x, indices, kernel_size, stride, padding, output_size, torch_gradient)


@op(
    functools.partial(_reference, 3),
    result=functools.partial(_result_type, 3),
    aliases="none",
    sized_by=["kernel_size", "stride", "output_size"],
)
def max_unpool3d(
    x: Tensor,
    /,
    indices: Tensor,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    *,
    torch_gradient: bool = False,
) -> Tensor:
    """`max_unpool1d` for the results of `max_pool3d`.

    >>> tc.max_unpool3d(tc.asarray([[[[7]]]]), tc.asarray([[[[1]]]]), output_size=(1, 1, 3))
    array([[[[0, 7, 0]]]])
    """
    return _checked(3, x, indices, kernel_size, stride, padding, output_size, torch_gradient)


def _checked(
    spatial: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: PerAxis | None,
    stride: PerAxis | None,
    padding: PerAxis,
    output_size: Sequence[int] | None,
    torch_gradient: bool,
) -> Tensor:
    require_integers(indices, "indices")
    dtype, _ = checks.tensors(input=x, indices=indices)
    shape = tuple(x.shape)
    check_input_shape(spatial, shape)
    checks.shape_of(indices, "indices", shape)
    sizes = None if output_size is None else _checked_output_size(spatial, output_size)
    if kernel_size is not None:
        sizes = _fitting_windows(shape[-spatial:], kernel_size, stride, padding, sizes)
    elif sizes is None:
        raise ArgumentError("kernel_size or output_size must be given; got neither")
    leading = shape[:-spatial]
    checks.allocatable((*leading, *sizes), x)
    zeros = ops.zeros((*leading, math.prod(sizes)), dtype=dtype, like=x)
    places, values = ops.flatten(indices, -spatial), ops.flatten(x, -spatial)
    out = ops.scatter(zeros, -1, places, values, torch_gradient=torch_gradient)
    return ops.reshape(out, (*leading, *sizes))


def _checked_output_size(spatial: int, output_size: Sequence[int]) -> Shape:
    sizes = checks.integers(output_size, "output_size", minimum=0)
    if len(sizes) not in (spatial, spatial + 2):
        raise ArgumentError(
            f"output_size must have {spatial} entries, or {spatial + 2} with the batch and the "
            f"channels; got {sizes}"
        )
    return checks.per_axis(sizes[-spatial:], "output_size", spatial, minimum=1)


def _fitting_windows(
    counts: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    asked: Shape | None,
) -> Shape:
    """The size that the windows cover, or else `asked` if that is less than a stride from it."""
    taps = checks.per_axis(kernel_size, "kernel_size", len(counts), minimum=1)
    steps = checked_strides(stride, taps)
    pads = checks.per_axis(padding, "padding", len(counts), minimum=0)
    covered = tuple(map(_covered, counts, taps, steps, pads))
    if asked is None:
        if any(size < 1 for size in covered):
            raise ArgumentError(f"padding must leave at least one output; {pads} leaves {covered}")
        return covered
    for size, usual, step in zip(asked, covered, steps, strict=True):
        if not usual - step < size < usual + step:
            raise ArgumentError(
                f"output_size must differ from {covered} by less than the stride {steps}; "
                f"got {asked}"
            )
    return asked
