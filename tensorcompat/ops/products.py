"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel, composite, primitive
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import refuse_bool
from tensorcompat.ops.result_types import broadcast_shape

__all__ = ["linear", "matmul"]

# Beyond this, OneFlow and nnabla cannot broadcast a product, so its batch axes are merged.
LARGEST_RANK = 5


def _check_factors(x: Tensor, **others: Tensor) -> None:
    first, *rest = checks.tensors(input=x, **others)
    refuse_bool(first)
    names = [name for name, other in others.items() if other is not None]
    for name, dtype in zip(names, rest, strict=True):
        autocast = dtypes.is_float(first) and dtypes.is_float(dtype)
        if dtype != first and not (autocast and backend_for(x).mixes_precision(x)):
            raise ArgumentError(
                f"input and {name} must have the same dtype; got {first} and {dtype}"
            )


def _matmul_type(x: TensorType, other: TensorType) -> TensorType:
    batch = broadcast_shape(x.shape[:-2], other.shape[:-2])
    columns = other.shape[-1:] if other.ndim > 1 else ()
    return x.with_shape((*batch, *x.shape[-2:-1], *columns))


@op(lambda x, other: np.matmul(x, other), result=_matmul_type, aliases="none")
def matmul(x: Tensor, /, other: Tensor) -> Tensor:
    """The matrix product. Leading axes broadcast, and a vector counts as a row or a column.

    >>> tc.matmul(tc.asarray([[1, 2], [3, 4]]), tc.asarray([1, 1]))
    array([3, 7])
    """
    checks.tensor(other, "other")
    _check_factors(x, other=other)
    left, right = tuple(x.shape), tuple(other.shape)
    if not left or not right or left[-1] != right[max(len(right) - 2, 0)]:
        raise ArgumentError(f"the inner sizes must agree; got the shapes {left} and {right}")
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    shape = (*checks.broadcast(left[:-2], right[:-2]), *rows, *columns)
    checks.allocatable(shape, x)
    a = x if rows else ops.unsqueeze(x, 0)
    b = other if columns else ops.unsqueeze(other, 1)
    if len(shape) > LARGEST_RANK:
        batch = checks.broadcast(left[:-2], right[:-2])
        a, b = (ops.flatten(ops.broadcast_to(x, (*batch, -1, -1)), 0, -3) for x in (a, b))
    elif rows and columns:
        return _matmul(a, b)
    return ops.reshape(_matmul(a, b), shape)


def _swapped(x: Tensor) -> Tensor:
    return ops.transpose(x, -1, -2)


def _product_shape(a: Tensor, b: Tensor) -> Shape:
    left, right = tuple(a.shape), tuple(b.shape)
    return (*checks.broadcast(left[:-2], right[:-2]), left[-2], right[-1])


# matmul(a, b): both have at least two axes, and the leading ones broadcast.
_matmul: Kernel = primitive(
    "matmul",
    lambda g, out, a, b: _matmul(g, _swapped(b)),
    lambda g, out, a, b: _matmul(_swapped(a), g),
    shape=_product_shape,
)


def _linear_reference(x: Array, weight: Array, bias: Array | None = None) -> Array:
    return np.asarray(np.matmul(x, weight.T) + (0 if bias is None else bias))


def _linear_type(x: TensorType, weight: TensorType, **_: Any) -> TensorType:
    return x.resized(-1, *weight.shape[:-1])


@op(_linear_reference, result=_linear_type, aliases="none")
def linear(x: Tensor, /, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, for `x` of shape (..., in) and `weight` of (out, in) or (in,).

    >>> tc.linear(tc.asarray([1, 2]), tc.asarray([[1, 1], [0, 3]]), tc.asarray([10, 20]))
    array([13, 26])
    """
    checks.tensor(weight, "weight")
    _check_factors(x, weight=weight, bias=bias)
    shape, features = tuple(x.shape), tuple(weight.shape)
    if len(features) not in (1, 2):
        raise ArgumentError(f"weight must have one or two axes; got shape {features}")
    if not shape or shape[-1] != features[-1]:
        raise ArgumentError(
            f"the last axes of input and weight must agree; got the shapes {shape} and {features}"
        )
    outputs = features[:-1]
    if bias is not None:
        if len(bias.shape) > len(outputs) or (len(bias.shape) == 1 and bias.shape[0] != 1):
            checks.shape_of(bias, "bias", outputs)
        bias = ops.broadcast_to(bias, outputs or (1,))
    checks.allocatable((*shape[:-1], *outputs), x)
    if outputs:
        return _linear(x, weight, bias)
    return ops.reshape(_linear(x, ops.unsqueeze(weight, 0), bias), shape[:-1])


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`weight` has the shape (out, in), and `bias` (out,)."""
    out = matmul(x, ops.transpose(weight, 0, 1))
    return out if bias is None else ops.add(out, bias)
