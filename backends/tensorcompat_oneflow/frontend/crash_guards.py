"""Checks, before they run, the calls that would end the process or read foreign memory.

A capture tries sizes and inputs that the model's author never did, so it must be able to fail.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import ArgumentError, Table, Tensor
from tensorcompat.porting.frontend import Unknown, per_axis
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.tensors import (
    BACKEND,
    array_of,
    map_tensors,
    tensors_in,
    unpooled_shape,
)

# guard(*arguments) gives True for a call that is safe to make, and may raise for one that is not.
GUARDS = Table()
# Quirk: their backward passes fail unless every operand needs a gradient.
_TRACKING_ALL = ("deconv1d", "deconv2d", "deconv3d", "linalg_cross", "fmod")


def check(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if _lacks_a_tensor(entry, (*args, *kwargs.values())):
        raise ArgumentError(f"OneFlow's {entry.label} would end the process: an operand is missing")
    guard = GUARDS.get(entry.name)
    if guard is None:
        return
    args, kwargs = entry.arguments(args, kwargs)
    try:
        is_safe = guard(*args, **kwargs)
    except ArgumentError:
        raise
    except (TypeError, AttributeError):
        return  # OneFlow refuses arguments of the wrong type by itself, and says more.
    except (ValueError, IndexError):
        is_safe = False
    if not is_safe:
        given = [f"{BACKEND.dtype_of(x)} {tuple(x.shape)}" for x in tensors_in((args, kwargs))]
        raise ArgumentError(
            f"OneFlow's {entry.label} would end the process, or read foreign memory, "
            f"with these arguments; got {', '.join(given)}"
        )


def _lacks_a_tensor(entry: Entry, arguments: Sequence[Any]) -> bool:
    """Quirk: of a list of tensors, only the first is checked. `add` makes such a list."""
    if entry.name in ("add", "reshape_like"):
        lists = [arguments[:2]]
    elif entry.name in ("getitem", "setitem"):
        lists = []
    else:
        lists = [part for part in arguments if isinstance(part, (list, tuple))]
    if entry.name in ("concat", "stack") and not all(lists):
        return True
    return any(
        x is None or isinstance(x, Unknown)
        for items in lists
        if any(isinstance(first, flow.Tensor) for first in items[:1])
        for x in items
    )


def survivable(entry: Entry, arguments: Any) -> Any:
    """The arguments, such that the process survives the call's backward pass."""
    if entry.name not in _TRACKING_ALL or not any(x.requires_grad for x in tensors_in(arguments)):
        return arguments
    return map_tensors(
        lambda x: x if x.requires_grad or not x.is_floating_point() else x.clone().requires_grad_(),
        arguments,
    )


def _within(index: Any, size: int, *, negative: bool = False) -> bool:
    values = array_of(index) if isinstance(index, flow.Tensor) else np.asarray(index)
    return not values.size or bool(-size * negative <= values.min() and values.max() < size)


@GUARDS.register("matmul")
def _matmul(x: Tensor, other: Tensor, *_: Any, **__: Any) -> bool:
    np.broadcast_shapes(tuple(x.shape)[:-2], tuple(other.shape)[:-2])
    return not (x.ndim > 2 and other.ndim == 1)


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    channel_pos: str = "channels_first",
) -> bool:
    if channel_pos != "channels_first":
        return True
    axes = weight.ndim - 2
    return (
        x.dtype is weight.dtype
        and x.shape[1] == weight.shape[1] * groups
        and _windows_fit(
            x, tuple(weight.shape)[2:], per_axis(padding, axes), per_axis(dilation, axes)
        )
    )


def _windows_fit(x: Tensor, *windows: Sequence[int]) -> bool:
    axes = zip(tuple(x.shape)[2:], *windows, strict=True)
    return all(size + 2 * pad > spacing * (kernel - 1) for size, kernel, pad, spacing in axes)


@GUARDS.register("deform_conv2d")
def _deformable(x: Tensor, weight: Tensor, offset: Tensor, *options: Any) -> bool:
    fits = _convolution(x, weight, None, 1, options[4:6], options[6:8], options[8])
    return fits and not np.isnan(array_of(offset)).any()


def _deconvolution(x: Tensor, weight: Tensor, *_: Any, **__: Any) -> bool:
    return bool(x.dtype is weight.dtype and x.ndim == weight.ndim and x.shape[1] == weight.shape[0])


def _pooling(
    axes: int,
    dilates: bool,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
    **options: Any,
) -> bool:
    if options.get("data_format") == "channels_last":
        return True
    # With ceil_mode, a window may reach past the end.
    kernel_size = 1 if options.get("ceil_mode") else kernel_size
    window = (kernel_size, padding, dilation if dilates else 1)
    return _windows_fit(x, *(per_axis(part, axes) for part in window))


@GUARDS.register("normalization")
def _batch_norm(x: Tensor, *args: Any, is_training: bool = False, **_: Any) -> bool:
    if (is_training or any(args[7:])) and x.numel() == x.shape[1]:
        raise ArgumentError(
            "with one value for each channel, batch norm would train its variance to NaN; "
            f"got shape {tuple(x.shape)}"
        )
    return True


def _unpooling(x: Tensor, indices: Tensor, *args: Any, **kwargs: Any) -> bool:
    return _within(indices, math.prod(unpooled_shape(tuple(x.shape), *args, **kwargs)[2:]))


@GUARDS.register("unfold")
def _image_to_columns(
    x: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, *_: Any, **__: Any
) -> bool:
    return _windows_fit(x, *(per_axis(part, 2) for part in (kernel_size, padding, dilation)))


def _has_rank(rank: int, x: Tensor, *_: Any, **__: Any) -> bool:
    return bool(x.ndim == rank and 0 not in x.shape)


for _axes in (1, 2, 3):
    GUARDS[f"conv{_axes}d"], GUARDS[f"deconv{_axes}d"] = _convolution, _deconvolution
    GUARDS[f"max_unpool{_axes}d"] = _unpooling
    for _kind in ("max", "avg"):
        GUARDS[f"{_kind}_pool{_axes}d"] = functools.partial(_pooling, _axes, _kind == "max")
        GUARDS[f"adaptive_{_kind}_pool{_axes}d"] = functools.partial(_has_rank, _axes + 2)

GUARDS["softmax"] = GUARDS["log_softmax"] = lambda x, dim=None: x.ndim > 0
GUARDS["sparse_softmax_cross_entropy"] = lambda x, labels: _within(labels, x.shape[-1])
GUARDS["fused_mlp"] = GUARDS["fused_matmul_bias_add_relu_dropout"] = lambda x, *_, **__: x.ndim > 1
GUARDS["combined_margin_loss"] = lambda x, label, *_, **__: (
    x.ndim == 2 and tuple(label.shape) == (x.shape[0],)
)
GUARDS["gather"] = lambda x, indices, axis: _within(indices, x.shape[axis])
GUARDS["embedding"] = lambda weight, indices, *_, **__: _within(indices, weight.shape[0])
GUARDS["index_select"] = lambda x, dim, index: _within(index, x.shape[dim])
GUARDS["index_add"] = lambda x, dim, index, *_, **__: _within(index, x.shape[dim])
GUARDS["one_hot"] = lambda x, num_classes=-1, *_, **__: num_classes < 0 or _within(x, num_classes)
GUARDS["unfold_tensor"] = lambda x, dimension, size, step: size <= x.shape[dimension] and step > 0


def _along(x: Tensor, dim: int, index: Tensor, *_: Any, **__: Any) -> bool:
    if x.ndim == 0 or index.ndim == 0:
        return True
    others = [axis for axis in range(x.ndim) if axis != dim % x.ndim]
    return all(index.shape[at] <= x.shape[at] for at in others) and _within(index, x.shape[dim])


def _scatters(x: Tensor, dim: int, index: Tensor, src: Any, **_: Any) -> bool:
    sizes = zip(index.shape, getattr(src, "shape", index.shape), strict=True)
    return _along(x, dim, index) and all(used <= size for used, size in sizes)


def _picks_in_batches(x: Tensor, indices: Tensor) -> bool:
    dim = indices.ndim - 1
    return tuple(x.shape)[:dim] == tuple(indices.shape)[:dim] and _within(indices, x.shape[dim])


def _addresses(x: Tensor, indices: Tensor, *_: Any, **__: Any) -> bool:
    columns = enumerate(np.moveaxis(array_of(indices), -1, 0))
    return all(_within(column, x.shape[axis], negative=True) for axis, column in columns)


GUARDS["dim_gather"] = _along
GUARDS["batch_gather"] = _picks_in_batches
GUARDS["bincount"] = lambda x, *_, **__: x.numel() > 0 and _within(x, 2**31)
GUARDS["repeat_interleave"] = lambda x, repeats, *_, **__: _within(repeats, 2**31)
GUARDS["scatter"] = GUARDS["scatter_add"] = _scatters
GUARDS["gather_nd"] = GUARDS["tensor_scatter_nd_update"] = _addresses


def _classes(
    x: Tensor, target: Tensor, weight: Tensor = None, ignore_index: int = -100, *_: Any, **__: Any
) -> bool:
    if weight is not None and tuple(weight.shape) != (x.shape[1],):
        return False
    if target.is_floating_point():
        return True
    labels = array_of(target)
    fits = labels.shape == (*x.shape[:1], *x.shape[2:])
    return fits and _within(labels[labels != ignore_index], x.shape[1])


GUARDS["cross_entropy"] = GUARDS["nll_loss"] = _classes


def _divides(x: Any, other: Any, **_: Any) -> bool:
    parts = [array_of(y) if isinstance(y, flow.Tensor) else np.asarray(y) for y in (x, other)]
    return any(part.dtype.kind == "f" for part in parts) or bool(parts[1].all())


GUARDS.update(dict.fromkeys(("floor_divide", "trunc_divide", "fmod"), _divides))


@GUARDS.register("inv")
def _is_invertible(x: Tensor) -> bool:
    """Whether it is so far from singular that rounding leaves no pivot at 0."""
    matrices = array_of(x)
    inverses = np.linalg.inv(matrices.astype(np.float64))
    # How much a relative error in each entry moves the determinant, whatever the rows' scales.
    sensitivity = np.abs(matrices * inverses.swapaxes(-1, -2)).sum((-2, -1))
    return bool(matrices.size and (sensitivity * np.finfo(matrices.dtype).eps < 0.25).all())


@GUARDS.register("as_strided")
def _as_strided(x: Tensor, size: Any, stride: Any, storage_offset: int = 0) -> bool:
    last = storage_offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    own = sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    return bool(min(storage_offset, *stride) >= 0 and last <= x.storage_offset() + own)


@GUARDS.register("einsum")
def _einsum(equation: str, operands: Sequence[Tensor]) -> bool:
    """NumPy checks the sizes while it plans, and computes nothing."""
    blanks = [np.broadcast_to(0.0, tuple(x.shape)) for x in operands]
    return bool(np.einsum_path(equation, *blanks, optimize=False))


def _selects_some(count: int) -> bool:
    if not count:
        raise ArgumentError(
            "a mask selects nothing, and many of OneFlow's kernels end the process on an empty "
            "tensor; give an example for which it selects something"
        )
    return True


GUARDS["nonzero"] = lambda x, *_, **__: _selects_some(np.count_nonzero(array_of(x)))


def _indexes(x: Tensor, key: Any, value: Any = None) -> bool:
    """NumPy checks the same key, on an array that takes no memory."""
    parts = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(part, (flow.Tensor, list, tuple, np.ndarray)) for part in parts):
        return True
    plain = map_tensors(array_of, parts)
    plain = [p != 0 if isinstance(p, np.ndarray) and p.dtype.itemsize == 1 else p for p in plain]
    picked = np.broadcast_to(False, tuple(x.shape))[tuple(plain)]
    if value is None and any(getattr(part, "dtype", None) is flow.bool for part in parts):
        _selects_some(picked.size)
    return not isinstance(value, flow.Tensor) or picked.size % max(value.numel(), 1) == 0


GUARDS["getitem"] = GUARDS["setitem"] = _indexes
