"""Normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.ops.reductions import count_along
from tensorcompat.ops.result_types import like_input

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]


def _standardized(x: Tensor, dims: Shape, eps: float) -> Tensor:
    """Centres first: the mean of squares less the squared mean would cancel."""
    centred = ops.sub(x, ops.mean(x, dims, keepdim=True))
    variance = ops.mean(ops.mul(centred, centred), dims, keepdim=True)
    # With rsqrt, the second derivative would overflow sooner.
    return ops.div(centred, ops.sqrt(ops.add(variance, eps)))


def _is_pair(x: Tensor, count: int) -> bool:
    """A symbolic size is not asked, and kernels widen a half dtype of their own accord."""
    return isinstance(count, int) and count == 2 and backend_for(x).dtype_of(x) in dtypes.FLOATS


def _half_difference(pairs: Tensor, dims: Shape) -> Tensor:
    """Centres each pair, in a form whose two gradients cancel exactly too."""
    half = ops.mul(pairs, 0.5)
    return ops.sub(half, ops.flip(half, dims))


def _centred_pairs(x: Tensor, dims: Shape) -> Tensor:
    """A pair's result hardly depends on its values, so the rounding of a large mean would show."""
    return _half_difference(x, dims) if _is_pair(x, count_along(x, dims)) else x


def _centred_group_pairs(x: Tensor, groups: int) -> Tensor:
    if not _is_pair(x, math.prod(tuple(x.shape)[1:]) // groups):
        return x
    return ops.reshape(_half_difference(ops.reshape(x, (-1, 2)), (1,)), tuple(x.shape))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        x = ops.mul(x, weight)
    return x if bias is None else ops.add(x, bias)


def _per_channel(values: Tensor | None, x: Tensor) -> Tensor | None:
    """One value for each channel, shaped to broadcast against `x`."""
    if values is None:
        return None
    return ops.reshape(values, (x.shape[1], *[1] * (len(x.shape) - 2)))


def _checked_eps(eps: float) -> float:
    return float(checks.number(eps, "eps", minimum=0))


def _checked_tail(x: Tensor, normalized_shape: int | Sequence[int]) -> Shape:
    tail = checks.integers(normalized_shape, "normalized_shape", minimum=0)
    if not tail or tuple(x.shape)[-len(tail) :] != tail:
        raise ArgumentError(
            f"normalized_shape must be one or more last axes of {tuple(x.shape)}; got {tail}"
        )
    return tail


def _check_channels(x: Tensor, **per_channel: Tensor | None) -> None:
    checks.floats(input=x, **per_channel)
    if len(x.shape) < 2:
        raise ArgumentError(
            f"input must have the shape (batch, channels, ...); got {tuple(x.shape)}"
        )
    for name, values in per_channel.items():
        checks.shape_of(values, name, (x.shape[1],))


def _numpy_standardized(x: Array, axes: Shape, eps: float) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    # The first mean was rounded.
    centred = centred - centred.mean(axes, keepdims=True)
    return np.asarray(centred / np.sqrt(centred.var(axes, keepdims=True) + eps))


def _numpy_affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    return np.asarray(x * (1 if weight is None else weight) + (0 if bias is None else bias))


def _numpy_channel_affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    return np.moveaxis(_numpy_affine(np.moveaxis(x, 1, -1), weight, bias), -1, 1)


def _layer_norm_reference(
    x: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    axes = tuple(range(-np.size(normalized_shape), 0))
    return _numpy_affine(_numpy_standardized(x, axes, eps), weight, bias)


@op(_layer_norm_reference, result=like_input, aliases="none")
def layer_norm(
    x: Tensor,
    /,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1, then scales and shifts.

    >>> tc.layer_norm(tc.asarray([0.0, 2.0]), (2,), weight=tc.asarray([3.0, 3.0]), eps=0.0)
    array([-3.,  3.], dtype=float32)
    """
    checks.floats(input=x, weight=weight, bias=bias)
    tail = _checked_tail(x, normalized_shape)
    checks.shape_of(weight, "weight", tail)
    checks.shape_of(bias, "bias", tail)
    x = _centred_pairs(x, tuple(range(-len(tail), 0)))
    return _layer_norm(x, weight, bias, tail=tail, eps=_checked_eps(eps))


@composite
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, tail: Shape, eps: float
) -> Tensor:
    return _affine(_standardized(x, tuple(range(-len(tail), 0)), eps), weight, bias)


_EPSILONS = {"float32": 2.0**-23, "float64": 2.0**-52}


def _rms_norm_reference(
    x: Array, normalized_shape: Any, weight: Array | None = None, eps: float | None = None
) -> Array:
    # A reference gets float64 whatever the op got, so its default stands for a float32 call.
    eps = _EPSILONS["float32"] if eps is None else eps
    axes = tuple(range(-np.size(normalized_shape), 0))
    return _numpy_affine(x / np.sqrt(np.mean(x * x, axes, keepdims=True) + eps), weight, None)


@op(_rms_norm_reference, result=like_input, aliases="none")
def rms_norm(
    x: Tensor,
    /,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, a mean square of 1, then scales.

    By default `eps` is the machine epsilon of float64 for float64, and else that of float32.

    >>> tc.rms_norm(tc.asarray([0.0, 0.0, 0.0, 3.0]), (4,), eps=0.0)
    array([0., 0., 0., 2.], dtype=float32)
    """
    dtype = checks.floats(input=x, weight=weight)
    tail = _checked_tail(x, normalized_shape)
    checks.shape_of(weight, "weight", tail)
    eps = _EPSILONS.get(dtype, _EPSILONS["float32"]) if eps is None else _checked_eps(eps)
    return _rms_norm(x, weight, tail=tail, eps=eps)


@composite
def _rms_norm(x: Tensor, weight: Tensor | None, *, tail: Shape, eps: float) -> Tensor:
    mean_square = ops.mean(ops.mul(x, x), tuple(range(-len(tail), 0)), keepdim=True)
    return _affine(ops.mul(x, ops.rsqrt(ops.add(mean_square, eps))), weight, None)


def _batch_norm_reference(
    x: Array,
    mean: Any,
    var: Any,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    eps: float = 1e-5,
) -> Array:
    if training:
        out = _numpy_standardized(x, (0, *range(2, x.ndim)), eps)
    else:
        out = np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(var + eps), -1, 1)
    return _numpy_channel_affine(out, weight, bias)


@op(_batch_norm_reference, result=like_input, aliases="none")
def batch_norm(
    x: Tensor,
    /,
    mean: Tensor | None,
    var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    training: bool = False,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of `x`, of shape (batch, channels, ...), then scales and shifts.

    In training it uses the batch's own statistics, and `mean` and `var` may be None. It never
    updates them.

    >>> tc.batch_norm(tc.asarray([[0.0], [2.0]]), None, None, training=True, eps=1e-12)
    array([[-1.],
           [ 1.]], dtype=float32)
    """
    _check_channels(x, mean=mean, var=var, weight=weight, bias=bias)
    eps = _checked_eps(eps)
    if not checks.flag(training, "training"):
        checks.tensor(mean, "mean")
        checks.tensor(var, "var")
        return _frozen_batch_norm(x, mean, var, weight, bias, eps=eps)
    if eps == 0:
        raise ArgumentError(f"eps must be positive in training; got {eps}")
    if count_along(x, (0, *range(2, len(x.shape)))) == 1:
        raise ArgumentError(
            f"training needs more than one value for each channel; got shape {tuple(x.shape)}"
        )
    return _batch_norm(_centred_pairs(x, (0, *range(2, len(x.shape)))), weight, bias, eps=eps)


@composite
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Tensor:
    """With the statistics of the batch."""
    if 0 not in x.shape:
        x = _standardized(x, (0, *range(2, len(x.shape))), eps)
    return _affine(x, _per_channel(weight, x), _per_channel(bias, x))


@composite
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Tensor:
    scale = _affine(ops.rsqrt(ops.add(var, eps)), weight, None)
    centred = ops.sub(x, _per_channel(mean, x))
    return _affine(centred, _per_channel(scale, x), _per_channel(bias, x))


def _group_norm_reference(
    x: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    out = _numpy_standardized(groups, (2,), eps).reshape(x.shape)
    return _numpy_channel_affine(out, weight, bias)


@op(_group_norm_reference, result=like_input, aliases="none")
def group_norm(
    x: Tensor,
    /,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each group of channels in each sample, then scales and shifts each channel.

    >>> tc.group_norm(tc.asarray([[0.0, 2.0, 9.0, 1.0]]), 2, eps=0.0)
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """
    _check_channels(x, weight=weight, bias=bias)
    groups = checks.integer(num_groups, "num_groups", minimum=1)
    if x.shape[1] % groups:
        raise ArgumentError(f"num_groups must divide the {x.shape[1]} channels; got {groups}")
    x = _centred_group_pairs(x, groups)
    return _group_norm(x, weight, bias, groups=groups, eps=_checked_eps(eps))


@composite
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Tensor:
    if 0 not in x.shape:
        grouped = ops.reshape(x, (x.shape[0], groups, -1))
        x = ops.reshape(_standardized(grouped, (2,), eps), tuple(x.shape))
    return _affine(x, _per_channel(weight, x), _per_channel(bias, x))


def _instance_norm_reference(
    x: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    if not use_input_stats:
        return _batch_norm_reference(x, running_mean, running_var, weight, bias, eps=eps)
    out = _numpy_standardized(x, tuple(range(2, x.ndim)), eps)
    return _numpy_channel_affine(out, weight, bias)


@op(_instance_norm_reference, result=like_input, aliases="none")
def instance_norm(
    x: Tensor,
    /,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each sample, then scales and shifts each channel.

    The running statistics are read if `use_input_stats` is False. They are never updated, so
    `momentum` has no effect.

    >>> tc.instance_norm(tc.asarray([[[0.0, 2.0], [9.0, 1.0]]]), eps=0.0)
    array([[[-1.,  1.],
            [ 1., -1.]]], dtype=float32)
    """
    _check_channels(x, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    checks.number(momentum, "momentum")
    eps = _checked_eps(eps)
    if not checks.flag(use_input_stats, "use_input_stats"):
        checks.tensor(running_mean, "running_mean")
        checks.tensor(running_var, "running_var")
        return _frozen_batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    if count_along(x, tuple(range(2, len(x.shape)))) == 1:
        raise ArgumentError(
            f"each channel of a sample must have more than one value; got shape {tuple(x.shape)}"
        )
    x = _centred_pairs(x, tuple(range(2, len(x.shape))))
    return _group_norm(x, weight, bias, groups=x.shape[1], eps=eps)
