"""Padding and cropping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.movement import narrow, resized
from tensorcompat.ops.operands import dtype_of

__all__ = ["pad"]

PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]

# (before, after) for each of the last axes, in the order of the axes.
Pads: TypeAlias = tuple[tuple[int, int], ...]

_NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _pad_reference(
    x: Array, pad: Sequence[int], mode: PadMode = "constant", value: float | None = None
) -> Array:
    options: dict[str, Any] = {"mode": _NUMPY_MODES[mode]}
    if mode == "constant":
        options["constant_values"] = np.asarray(value or 0).astype(x.dtype)
    for pair, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        x = np.moveaxis(x, -1 - pair, 0)
        kept = slice(max(-before, 0), min(after, 0) or None)
        widths = [(max(before, 0), max(after, 0)), *[(0, 0)] * (x.ndim - 1)]
        if mode in ("constant", "circular"):
            x = np.pad(x[kept], widths, **options)
        else:
            x = np.pad(x, widths, **options)[kept]
        x = np.moveaxis(x, 0, -1 - pair)
    return x


def _pad_type(x: TensorType, pad: Sequence[Any], **_: Any) -> TensorType:
    for at in range(0, len(pad), 2):
        dim = -1 - at // 2
        x = x.resized(dim, x.shape[dim] + pad[at] + pad[at + 1])
    return x


@op(_pad_reference, result=_pad_type, aliases="first", padded_by=["pad"])
def pad(
    x: Tensor, /, pad: Sequence[int], mode: PadMode = "constant", value: float | None = None
) -> Tensor:
    """Extends the last axes. `pad` holds (before, after) pairs, starting from the last axis.

    `mode` is "constant", "reflect", "replicate" or "circular", at any rank. A negative pad crops.

    >>> tc.pad(tc.asarray([1, 2, 3]), (2, -1), mode="reflect")
    array([3, 2, 1, 2])
    """
    dtype = checks.tensor(x)
    widths = checks.integers(pad, "pad")
    mode = checks.choice(mode, "mode", ("constant", "reflect", "replicate", "circular"))
    fill = dtypes.convert_number(0 if value is None else checks.number(value, "value"), dtype)
    if mode != "constant" and value is not None and value != 0:
        raise ArgumentError(f"only the mode 'constant' takes a value; got {value} with {mode!r}")
    shape = tuple(x.shape)
    first = len(shape) - len(widths) // 2
    if len(widths) % 2 or first < 0:
        raise ArgumentError(
            f"pad must hold pairs, for at most the {len(shape)} axes of the input; got {widths}"
        )
    pads = tuple((widths[at - 2], widths[at - 1]) for at in range(len(widths), 0, -2))
    for dim, (before, after) in enumerate(pads, first):
        _check_pads(mode, dim, shape[dim], before, after)
    grown = tuple((_positive(before), _positive(after)) for before, after in pads)
    sizes = [size + sum(pair) for size, pair in zip(shape[first:], grown, strict=True)]
    checks.allocatable((*shape[:first], *sizes), x)
    # As in PyTorch, a reflection or a copy of the edge may come from a part that is cropped.
    crops_first = mode in ("constant", "circular")
    if crops_first:
        x = _cropped(x, pads)
    if any(before > 0 or after > 0 for before, after in grown):
        x = _pad(x, pads=grown, mode=mode, value=fill)
    return x if crops_first else _cropped(x, pads)


def _positive(width: int) -> int:
    return width if width >= 0 else 0


def _check_pads(mode: PadMode, dim: int, size: int, before: int, after: int) -> None:
    left = size - _positive(-before) - _positive(-after)
    if mode == "constant":
        rule, holds = "crop no more than", left >= 0
    elif mode == "circular":
        rule, holds = "wrap at most once round what is left of", 0 <= left >= max(before, after)
    elif size == 0 or size + before + after < 1:
        rule, holds = "keep or copy at least one of", False
    else:
        rule, holds = "be smaller than", mode == "replicate" or (before < size and after < size)
    if not holds:
        raise ArgumentError(
            f"{mode} pads must {rule} the {size} elements of axis {dim}; got {(before, after)}"
        )


def _cropped(x: Tensor, pads: Pads) -> Tensor:
    for dim, (before, after) in enumerate(pads, len(x.shape) - len(pads)):
        if before < 0 or after < 0:
            start = _positive(-before)
            x = narrow(x, dim=dim, start=start, length=x.shape[dim] - start - _positive(-after))
    return x


@composite
def _pad(x: Tensor, *, pads: Pads, mode: PadMode, value: float) -> Tensor:
    """No pad is negative."""
    for dim, (before, after) in enumerate(pads, len(x.shape) - len(pads)):
        head = [_margin(x, dim, before, mode, value, at_end=False)] if before > 0 else []
        tail = [_margin(x, dim, after, mode, value, at_end=True)] if after > 0 else []
        x = ops.cat([*head, x, *tail], dim)
    return x


def _margin(
    x: Tensor, dim: int, width: int, mode: PadMode, value: float, *, at_end: bool
) -> Tensor:
    size, shape = x.shape[dim], resized(x.shape, dim, width)
    if mode == "constant":
        return ops.full(shape, value, dtype=dtype_of(x), like=x)
    if mode == "replicate":
        edge = narrow(x, dim=dim, start=size - 1 if at_end else 0, length=1)
        return ops.broadcast_to(edge, shape)
    if mode == "circular":
        return narrow(x, dim=dim, start=0 if at_end else size - width, length=width)
    inner = narrow(x, dim=dim, start=size - 1 - width if at_end else 1, length=width)
    return ops.flip(inner, (dim,))
