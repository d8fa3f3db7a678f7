"""Ops that make tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import checks, dtypes
from tensorcompat.backend import Array, Tensor
from tensorcompat.dispatch import op
from tensorcompat.kernel import Kernel
from tensorcompat.tensors import placement

__all__ = ["full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]

# full(like, shape=, value=, dtype=). Of `like`, only the kind and the device count.
_full = Kernel("full", shape=lambda like, shape, value, dtype: shape, reads_operands=False)


def _anchor(dtype: Any, backend: str | None, device: Any, like: Tensor) -> tuple[Tensor, str]:
    """A tensor that sits where the new one is to be, and the name of the new one's dtype."""
    target, like = placement(backend, like)
    if like is None or device is not None:
        device = None if device is None else target.parse_device(device)
        like = target.anchor(like, device)
    return like, checks.dtype_on(target, dtype)


def _filled(
    size: Any, value: Any, dtype: Any, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    shape = checks.integers(size, "size", minimum=0)
    like, dtype = _anchor(dtype, backend, device, like)
    value = dtypes.convert_number(checks.number(value, "fill_value"), dtype)
    checks.allocatable(shape, like, dtype)
    return _full(like, shape=shape, value=value, dtype=dtype)


def _filled_like(
    x: Tensor, value: Any, dtype: Any, backend: str | None, device: Any, like: Tensor
) -> Tensor:
    own_dtype = checks.tensor(x)
    dtype = own_dtype if dtype is None else dtype
    return _filled(tuple(x.shape), value, dtype, backend, device, x if like is None else like)


def _sizes(size: Sequence[Any]) -> Any:
    """Sizes that are given one by one, or as a sequence."""
    return size[0] if len(size) == 1 else size


def _full_reference(size: Any, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    kind = np.dtype(dtype or type(fill_value)).kind
    return np.full(size, fill_value).astype({"b": np.bool_, "i": np.int64, "f": np.float64}[kind])


def _full_like_reference(x: Array, fill_value: float, *, dtype: Any = None, **_: Any) -> Array:
    return _full_reference(x.shape, fill_value, dtype=dtype or x.dtype)


@op(_full_reference)
def full(
    size: int | Sequence[int],
    fill_value: float,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, whose kind gives the default dtype.

    >>> tc.full((2,), 1.5)
    array([1.5, 1.5], dtype=float32)
    """
    if dtype is None:
        dtype = dtypes.of_number(checks.number(fill_value, "fill_value"))
    return _filled(size, fill_value, dtype, backend, device, like)


@op(lambda *size, **options: _full_reference(_sizes(size), 0.0, **options))
def zeros(
    *size: int | Sequence[int],
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of zeros, float32 by default.

    >>> tc.zeros(1, 2)
    array([[0., 0.]], dtype=float32)
    """
    return full(_sizes(size), 0.0, dtype=dtype, backend=backend, device=device, like=like)


@op(lambda *size, **options: _full_reference(_sizes(size), 1.0, **options))
def ones(
    *size: int | Sequence[int],
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor of ones, float32 by default.

    >>> tc.ones((2,), dtype="int64")
    array([1, 1])
    """
    return full(_sizes(size), 1.0, dtype=dtype, backend=backend, device=device, like=like)


@op(_full_like_reference)
def full_like(
    x: Tensor,
    /,
    fill_value: float,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """A tensor filled with one number, with the shape of `x`, and by default its dtype and place.

    >>> tc.full_like(tc.asarray([1, 2]), 7)
    array([7, 7])
    """
    return _filled_like(x, fill_value, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 0, **options))
def zeros_like(
    x: Tensor,
    /,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Zeros with the shape of `x`, and by default its dtype and place.

    >>> tc.zeros_like(tc.asarray([1, 2]))
    array([0, 0])
    """
    return _filled_like(x, 0, dtype, backend, device, like)


@op(lambda x, **options: _full_like_reference(x, 1, **options))
def ones_like(
    x: Tensor,
    /,
    *,
    dtype: Any = None,
    backend: str | None = None,
    device: Any = None,
    like: Tensor = None,
) -> Tensor:
    """Ones with the shape of `x`, and by default its dtype and place.

    >>> tc.ones_like(tc.asarray([1, 2]))
    array([1, 1])
    """
    return _filled_like(x, 1, dtype, backend, device, like)
