"""Runs a source without the defects of torch that its port does not have. See also `quirks`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from tensorcompat.extend import Function, Tensor, ops

_NORMS = ("batch_norm", "instance_norm")
# Below this, a score swallows digits of the logarithm of a row's length.
_FAR_BELOW = -1e4


def _is_by_fraction(mode: str, scale_factor: Any, antialias: bool, **_: Any) -> bool:
    factors = np.ravel(scale_factor or 1)
    return (mode == "nearest" or antialias) and any(factor % 1 for factor in factors)


def _gives_one_column(x: Tensor, size: Any, scale_factor: Any, antialias: bool, **_: Any) -> bool:
    if not antialias:
        return False
    last = np.ravel(scale_factor if size is None else size)[-1]
    return int(x.shape[-1] * last if size is None else last) == 1


# By function: whether a call may meet a defect, from its op's arguments, and what that is.
_BY_OPS: dict[str, list[tuple[Callable[..., Any], str]]] = {
    "binary_cross_entropy": [
        (
            lambda x, **_: (x * (1 - x) == 0).any(),
            "gives the target an infinite gradient at 0 and 1",
        )
    ],
    "det": [(lambda x, **_: not torch.det(x).all(), "has no gradient at a singular matrix")],
    "interpolate": [
        (_is_by_fraction, "ignores a fractional scale factor in one of its two passes"),
        (_gives_one_column, "repeats the first row when antialias gives one column"),
    ],
    "kl_div": [(lambda target, **_: not target.all(), "has a NaN gradient where a target is 0")],
}


class AvoidingDefects(TorchFunctionMode):  # type: ignore[misc]
    """`met` is told of each defect that a call would have met."""

    def __init__(self, met: set[str]) -> None:
        super().__init__()
        self._met = met

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "").removeprefix("linalg_")
        if name in _NORMS and args:
            result = function(self._packed(name, args[0]), *args[1:], **kwargs)
            if result.requires_grad:
                result.register_hook(lambda gradient: self._packed(name, gradient))
            return result
        if name == "scaled_dot_product_attention":
            mask = kwargs.get("attn_mask", args[3] if len(args) > 3 else None)
            if mask is not None and mask.is_floating_point() and _has_low_row(mask):
                self._tell(name, "has a wrong gradient in a row that a finite mask hides whole")
                with sdpa_kernel(SDPBackend.MATH):
                    return function(*args, **kwargs)
        if name in _BY_OPS and (result := self._by_op(name, args, kwargs)) is not None:
            return result
        return function(*args, **kwargs)

    def _tell(self, name: str, defect: str) -> None:
        self._met.add(f"torch's {name} {defect}")

    def _packed(self, name: str, x: Tensor) -> Tensor:
        packed = x.clone(memory_format=torch.contiguous_format)
        if 1 in x.shape and x.stride() != packed.stride():
            self._tell(name, "has a wrong gradient for a permuted tensor with axes of size 1")
        return packed

    def _by_op(self, name: str, args: Any, kwargs: Any) -> Tensor | None:
        op: Function = getattr(ops, name)
        try:
            given = {key: value for key, value in kwargs.items() if value is not None}
            bound = inspect.signature(op).bind(*args, **given)
        except TypeError:
            return None
        bound.apply_defaults()
        defects = [defect for applies, defect in _BY_OPS[name] if applies(**bound.arguments)]
        for defect in defects:
            self._tell(name, defect)
        return op(*bound.args, **bound.kwargs) if defects else None


def _has_low_row(mask: Tensor) -> bool:
    top = mask.amax(-1)
    return bool(((top < _FAR_BELOW) & top.isfinite()).any())
