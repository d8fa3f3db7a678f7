"""Matrix products."""

from __future__ import annotations

import numpy as np

from tensorcompat import checks, ops
from tensorcompat.backend import Shape, Tensor
from tensorcompat.dispatch import backend_for, op
from tensorcompat.errors import ArgumentError
from tensorcompat.kernel import primitive
from tensorcompat.ops.operands import refuse_bool

__all__ = ["matmul"]


@op(lambda x, other: np.matmul(x, other))
def matmul(x: Tensor, /, other: Tensor) -> Tensor:
    """The matrix product. Leading axes broadcast, and a vector counts as a row or a column.

    >>> tc.matmul(tc.asarray([[1, 2], [3, 4]]), tc.asarray([1, 1]))
    array([3, 7])
    """
    checks.tensor(other, "other")
    first, second = checks.tensors(input=x, other=other)
    refuse_bool(first)
    if first != second and not backend_for(x).mixes_precision(x):
        raise ArgumentError(f"input and other must have the same dtype; got {first} and {second}")
    left, right = tuple(x.shape), tuple(other.shape)
    if not left or not right or left[-1] != right[max(len(right) - 2, 0)]:
        raise ArgumentError(f"the inner sizes must agree; got the shapes {left} and {right}")
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else ()
    shape = (*checks.broadcast(left[:-2], right[:-2]), *rows, *columns)
    checks.allocatable(shape, x)
    a = x if rows else ops.unsqueeze(x, 0)
    b = other if columns else ops.unsqueeze(other, 1)
    return _matmul(a, b) if rows and columns else ops.reshape(_matmul(a, b), shape)


def _product_shape(a: Tensor, b: Tensor) -> Shape:
    left, right = tuple(a.shape), tuple(b.shape)
    return (*checks.broadcast(left[:-2], right[:-2]), left[-2], right[-1])


# matmul(a, b): both have at least two axes, and the leading ones broadcast.
_matmul = primitive(
    "matmul",
    lambda g, out, a, b: _matmul(g, ops.transpose(b, -1, -2)),
    lambda g, out, a, b: _matmul(ops.transpose(a, -1, -2), g),
    shape=_product_shape,
)
