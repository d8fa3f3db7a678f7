"""Descriptions of the tensors that a built module will own."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.dtypes import DType, DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensors import asarray


def checks_of(described: object) -> AbstractContextManager[None]:
    """Names the class of `described` in errors."""
    return checks.checks_of(type(described).__name__)


class State:
    """What parameters and buffers have in common."""

    shape: Shape
    _device: Any = None

    def __init__(self, data: Any) -> None:
        with checks_of(self):
            self._array: Array = asarray(data, "numpy")
        self.shape = self._array.shape

    def _initial(self, generator: np.random.Generator) -> Array:
        return self._array

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


class Parameter(State):
    """A tensor that is trained, unless `requires_grad` is False when the model is built.

    `data` holds its initial values. One Parameter under several names is one tensor.

    >>> tc.nn.Parameter([1.0, 2.0])
    Parameter(shape=(2,))
    """

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        super().__init__(data)
        with checks_of(self):
            self.requires_grad = checks.flag(requires_grad, "requires_grad")
            if requires_grad:
                checks.floats(data=self._array)


class Buffer(State):
    """A tensor that is saved with the model, but not trained. `forward` may assign to it.

    >>> tc.nn.Buffer([1, 2])
    Buffer(shape=(2,))
    """

    _is_saved = True


class _Drawn(Parameter):
    """A parameter whose values come from the seed of `build`."""

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeName,
        *,
        scale: float,
        normal: bool,
        zero_row: int | None = None,
    ) -> None:
        self.shape, self.requires_grad = shape, True
        self._dtype, self._scale, self._normal, self._zero_row = dtype, scale, normal, zero_row

    def _initial(self, generator: np.random.Generator) -> Array:
        if self._normal:
            values = generator.normal(0.0, self._scale, self.shape)
        else:
            values = generator.uniform(-self._scale, self._scale, self.shape)
        if self._zero_row is not None:
            values[self._zero_row] = 0
        return values.astype(self._dtype)

    def __repr__(self) -> str:
        return f"Parameter(shape={self.shape})"


class Factory:
    """Makes the state of a layer, with the `device` and `dtype` that its constructor got."""

    def __init__(self, device: Any, dtype: DType | None) -> None:
        self._device = device
        self._dtype = dtypes.DEFAULT_FLOAT if dtype is None else dtypes.parse(dtype)
        if self._dtype not in dtypes.FLOATS:
            raise ArgumentError(f"dtype must be float32 or float64; got {self._dtype}")

    def uniform(self, *shape: int, fan: float) -> Any:
        """Uniform within 1 / sqrt(fan), which is what PyTorch's defaults come to."""
        bound = 1 / math.sqrt(fan) if fan else 0.0
        return self._placed(_Drawn(shape, self._dtype, scale=bound, normal=False))

    def normal(self, *shape: int, std: float, zero_row: int | None = None) -> Any:
        return self._placed(_Drawn(shape, self._dtype, scale=std, normal=True, zero_row=zero_row))

    def full(self, *shape: int, value: float) -> Any:
        return self._placed(Parameter(np.full(shape, value, self._dtype)))

    def buffer(self, *shape: int, value: float, dtype: DTypeName | None = None) -> Any:
        return self._placed(Buffer(np.full(shape, value, dtype or self._dtype)))

    def _placed(self, state: State) -> State:
        state._device = self._device
        return state
