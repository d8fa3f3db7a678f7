"""Kernels: the units of work that a backend runs, with arguments already checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat.core.backend import KERNELS as KERNELS, Function, Shape, Tensor
from tensorcompat.core.dispatch import find_backend, leading_backend
from tensorcompat.core.errors import UnsupportedError

Rules = tuple[Function | None, ...] | Function


class Kernel:
    """Called as `kernel(*operands, **params)`: tensors by position, all else by keyword.

    An optional operand may be None, and one operand of a binary kernel may be a Python number.
    """

    # No dataclass, since those would add a sixth to the import of tensorcompat.
    def __init__(
        self,
        name: str,
        decomposition: Function | None = None,
        vjp: Rules | None = None,
        shape: Callable[..., Sequence[int]] | None = None,
        dtype: str | None = None,
        rounds: bool = True,
        reads_operands: bool = True,
    ) -> None:
        if KERNELS.setdefault(name, self) is not self:
            raise ValueError(f"there are two kernels named {name}")
        self.name = name
        # Written in ops. A kernel without one is a primitive, which every backend must supply.
        self.decomposition = decomposition
        # For each operand, `rule(cotangent, out, *operands, **params)` or None, written in ops.
        # With any number of operands, it is one function that takes the operand's position first.
        self.vjp = vjp
        # The result's shape from `(*operands, **params)`; None for an elementwise kernel.
        self.shape = shape
        # The result's dtype, unless it is the `dtype` parameter or that of the first tensor.
        self.dtype = dtype
        # False if the kernel only moves or picks values, and so adds no rounding error.
        self.rounds = rounds
        # False if its operand only says where the result belongs.
        self.reads_operands = reads_operands
        # Whether autodiff treats it as one step, and does not look into a decomposition.
        self.is_atomic = decomposition is None or vjp is not None

    def __call__(self, *operands: Any, **params: Any) -> Any:
        return leading_backend(operands).run(self, operands, params)

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})"

    def decompose(self, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        if self.decomposition is None:
            backend = leading_backend(operands).name
            raise UnsupportedError(f"the {backend} backend lacks the primitive {self.name}")
        return self.decomposition(*operands, **params)

    def has_gradient(self, position: int) -> bool:
        return self.vjp is not None and (callable(self.vjp) or self.vjp[position] is not None)

    def gradient(
        self,
        position: int,
        cotangent: Tensor,
        out: Tensor,
        operands: Sequence[Any],
        params: Mapping[str, Any],
    ) -> Tensor:
        """The gradient of one operand, summed over any axes that it was broadcast along."""
        assert self.vjp is not None
        if callable(self.vjp):
            return self.vjp(position, cotangent, out, *operands, **params)
        rule = self.vjp[position]
        assert rule is not None
        gradient = rule(cotangent, out, *operands, **params)
        shape = tuple(operands[position].shape)
        if tuple(gradient.shape) == shape:
            return gradient
        return KERNELS["sum_to"](gradient, shape=shape)

    def result_dtype(self, operands: Sequence[Any], params: Mapping[str, Any]) -> str:
        declared: str | None = self.dtype or params.get("dtype")
        if declared is not None:
            return declared
        for operand in operands:
            if (backend := find_backend(operand)) is not None:
                return backend.dtype_of(operand)
        raise ValueError(f"the kernel {self.name} got no tensor")

    def vacuous_shape(self, operands: Sequence[Any], params: Mapping[str, Any]) -> Shape | None:
        """For a primitive whose result is empty, or all zeros as it reads nothing: that shape.

        It spares the kernels of a backend that cannot take empty tensors.
        """
        shapes = [operand.shape for operand in operands if hasattr(operand, "shape")]
        reads_nothing = self.reads_operands and not all(map(all, shapes))
        if self.shape is None:
            return np.broadcast_shapes(*map(tuple, shapes)) if reads_nothing else None
        shape = tuple(self.shape(*operands, **params))
        return shape if reads_nothing or 0 in shape else None


def primitive(
    name: str,
    *rules: Function | None,
    shape: Callable[..., Sequence[int]] | None = None,
    dtype: str | None = None,
    rounds: bool = True,
) -> Kernel:
    """A kernel that every backend supplies. Without rules, no gradient passes through it."""
    return Kernel(name, None, rules or None, shape, dtype, rounds)


def composite(decomposition: Function) -> Kernel:
    """A kernel that is defined in ops. A backend may supply a faster one that is right."""
    return Kernel(decomposition.__name__.lstrip("_"), decomposition)


def composite_with(*rules: Function | None) -> Callable[[Function], Kernel]:
    """A composite with gradient rules of its own, where those of its parts would be wrong."""
    return lambda decomposition: Kernel(decomposition.__name__.lstrip("_"), decomposition, rules)
