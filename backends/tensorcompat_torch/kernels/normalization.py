"""Normalisations."""

from __future__ import annotations

import math
from typing import Any

import torch

from tensorcompat.extend import Shape, Tensor, derivative_order, dtypes
from tensorcompat_torch.kernels.running_sums import (
    GRADIENT_SUMS,
    SINGLE_SUM,
    SUMS_OVER_A_BATCH,
    needs_gradient,
)
from tensorcompat_torch.kernels.tables import (
    FLOATS,
    KERNELS,
    are_ints,
    has_room,
    is_like,
    may_branch_on,
    raising_if,
    shortcut,
)

_ORDINARY = (torch.Tensor, torch.nn.Parameter)
# The ops centre statistics of this many values first, so no shortcut may take them.
_PAIR = 2


@shortcut("layer_norm", FLOATS)
def _layer_norm_shortcut(
    x: Tensor, normalized_shape: Any, weight: Tensor = None, bias: Tensor = None, eps: float = 1e-5
) -> Any:
    tail = normalized_shape
    if type(tail) is int or type(eps) is not float or not eps >= 0 or derivative_order() > 1:
        return NotImplemented
    if (weight is None and bias is not None) or tail[-1] <= _PAIR:
        return NotImplemented
    if needs_gradient(x, weight, bias) and (
        _gradient_drifts(x, math.prod(tail))
        or _has_many_rows(x, x.shape[: -len(tail)], weight, bias)
    ):
        return NotImplemented
    return torch.layer_norm(x, tail, weight, bias, eps)


@KERNELS.register("layer_norm")
def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor, *, tail: Shape, eps: float) -> Any:
    if derivative_order() > 1:  # Quirk: the third derivative takes the statistics for constants.
        return NotImplemented
    # Quirk: of one element, the weight's gradient is rounding noise over the root of eps.
    if math.prod(tail) == 1 or _gradient_drifts(x, math.prod(tail)):
        return NotImplemented
    if _has_many_rows(x, x.shape[: -len(tail)], weight, bias):
        return _affine(torch.layer_norm(x, tail, None, None, eps), weight, bias)
    return torch.layer_norm(x, tail, _scale(weight, bias), bias, eps)


def _has_many_rows(x: Tensor, batch: Shape, *weights: Tensor | None) -> bool:
    """Quirk: the gradients of the weight and bias are running sums over them."""
    return needs_gradient(*weights) and SUMS_OVER_A_BATCH.is_passed(
        x, math.prod(batch), in_gradient=True
    )


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is None or bias is None:
        return x + bias if weight is None else x * weight
    return torch.addcmul(bias, x, weight)


def _gradient_drifts(x: Tensor, terms: int, *weights: Tensor | None) -> bool:
    """Quirk: the gradients keep running sums."""
    return needs_gradient(x, *weights) and GRADIENT_SUMS.is_passed(x, terms, in_gradient=True)


@KERNELS.register("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor | None, *, tail: Shape, eps: float) -> Any:
    if x.numel() == 0:
        return NotImplemented
    if derivative_order() > 1:
        return _rescaled_rms_norm(x, weight, tuple(range(-len(tail), 0)), eps)
    # Quirk: on the CPU it is a chain of ops, and the second derivative of its rsqrt overflows.
    if needs_gradient(x) and x.is_cpu and x.dtype == torch.float32:
        mean_square = x.square().mean(tuple(range(-len(tail), 0)), keepdim=True)
        out = x * (mean_square + eps).sqrt().reciprocal()
        return out if weight is None else out * weight
    return torch.rms_norm(x, tail, weight, eps)


def _rescaled_rms_norm(x: Tensor, weight: Tensor | None, dims: Shape, eps: float) -> Tensor:
    """The same function, of values near 1, so that no term of a high derivative overflows."""
    scale = (x.detach().square().mean(dims, keepdim=True) + eps).rsqrt()
    scale = scale.where((scale > 0) & (scale < 1), 1)
    x = x * scale
    out = x * (x.square().mean(dims, keepdim=True) + eps * scale.square()).rsqrt()
    return out if weight is None else out * weight


@shortcut("rms_norm", dtypes.FLOATS)
def _rms_norm_shortcut(
    x: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Any:
    if (
        not has_room(x)
        or x.requires_grad
        or derivative_order() > 1
        or not are_ints(normalized_shape)
    ):
        return NotImplemented
    if (eps is None or (type(eps) is float and eps >= 0)) and (
        weight is None or is_like(x, weight)
    ):
        return torch.rms_norm(x, normalized_shape, weight, eps)
    return NotImplemented


def _scale(weight: Tensor | None, bias: Tensor | None) -> Tensor | None:
    """Quirk: with a bias, the derivatives need a weight."""
    return torch.ones_like(bias) if weight is None and bias is not None else weight


def _folds_to_nan(*vectors: Tensor | None) -> bool:
    """Quirk: the CPU folds these into a scale and a shift, where an infinity would meet another."""
    readable = [x for x in vectors if x is not None and x.is_cpu and may_branch_on(x)]
    return not all(math.isfinite(x.detach().sum()) for x in readable)


def _finite(x: Tensor | None) -> Tensor | None:
    """A vector that `_folds_to_nan` could not read, such that an infinity in it raises."""
    if x is None or not x.is_cpu or may_branch_on(x):
        return x
    return x + raising_if(x.isinf(), "a compiled norm takes no infinite weight or mean")


def _laid_out(x: Tensor) -> Tensor:
    """Quirk: with an axis of size 1, the backward pass can mistake the memory layout."""
    return x.contiguous() if any(size == 1 for size in x.shape) else x


def _native_batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Any, var: Any, eps: float
) -> Tensor:
    # Quirk: with channels last, as in a matrix, the CPU keeps its running sums in float32.
    has_sums = mean is None or needs_gradient(weight, bias)
    if has_sums and SINGLE_SUM.is_passed(x, x.numel() // x.shape[1], in_gradient=mean is not None):
        if x.shape[0] * x.shape[1] == x.numel():
            rows = x.flatten(1).T.contiguous()[None]
            out = _native_batch_norm(rows, weight, bias, mean, var, eps)
            return out[0].T.contiguous().view(x.shape)
        x = x.contiguous()
    options = (mean is None, 0.0, eps, torch.backends.cudnn.enabled)
    out = torch.batch_norm(_laid_out(x), _scale(weight, bias), bias, mean, var, *options)
    # The layout of the cotangent can be mistaken too. The gradient of these views lays it out.
    if out.requires_grad and any(size == 1 for size in x.shape):
        return out.reshape(-1).view(out.shape)
    return out


@KERNELS.register("batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float) -> Any:
    if derivative_order() > 1 or x.numel() == 0 or _folds_to_nan(weight):
        return NotImplemented
    # Quirk: its running sums are in float64, which is too little for float64 itself.
    if x.dtype == torch.float64 and SINGLE_SUM.is_passed(x, x.numel() // x.shape[1]):
        return NotImplemented
    return _native_batch_norm(x, _finite(weight), bias, None, None, eps)


@KERNELS.register("frozen_batch_norm")
def _frozen_batch_norm(
    x: Tensor, mean: Tensor, var: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float
) -> Any:
    # torch has no gradient for the statistics.
    if needs_gradient(mean, var) or x.numel() == 0 or _folds_to_nan(weight, mean):
        return NotImplemented
    return _native_batch_norm(x, _finite(weight), bias, _finite(mean), var, eps)


@KERNELS.register("group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: float
) -> Any:
    # Quirk: a group of one element comes out as rounding noise over the root of eps, not as 0.
    if x.numel() in (0, x.shape[0] * groups) or _folds_to_nan(weight):
        return NotImplemented
    # Quirk: its second derivative overflows at large values, and any `vjp` may lead to one.
    if derivative_order() > 0:
        return NotImplemented
    if _gradient_drifts(x, x.numel() // x.shape[0] // groups, weight, bias):
        return NotImplemented
    if _has_many_rows(x, x.shape[:1], weight, bias):
        return NotImplemented
    # Quirk: with channels last, the CPU's variance cancels, and its gradient can end the process.
    # `contiguous` would keep the strides of axes of size 1, by which the kernel tells the layout.
    x = x.reshape(-1).contiguous().view(x.shape) if x.is_cpu else _laid_out(x)
    return torch.group_norm(x, groups, _scale(_finite(weight), bias), bias, eps)


def _suit_channels(x: Tensor, eps: Any, *vectors: Any) -> bool:
    """Whether `x` is a batch on the CPU, and each vector is None or fits its channels."""
    if not (has_room(x) and x.is_cpu and type(eps) is float and eps > 0):
        return False
    dtype, shape = x.dtype, (x.size(1),)
    for vector in vectors:
        if vector is not None and not (
            isinstance(vector, torch.Tensor)
            and (vector.dtype is dtype and vector.is_cpu and vector.shape == shape)
        ):
            return False
    return True


def _is_plain_inference(x: Tensor, eps: Any, *vectors: Any) -> bool:
    """Whether nothing traces or differentiates this CPU call, and torch checks all that is left."""
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return False
    is_recording, dtype = torch.is_grad_enabled(), x.dtype
    for vector in vectors:
        if vector is not None and not (
            type(vector) in _ORDINARY
            and (vector.dtype is dtype and vector.is_cpu and vector.ndim == 1)
            and not (is_recording and vector.requires_grad)
        ):
            return False
    return bool(
        (type(eps) is float and eps > 0)
        and (type(x) is torch.Tensor and x.is_cpu and x.is_contiguous() and x.nbytes)
        and not (is_recording and x.requires_grad)
        and not torch._C._are_functorch_transforms_active()
    )


def _are_finite(first: Tensor, second: Tensor | None) -> bool:
    """One product shows a flaw in either vector. An overflow only costs the shortcut."""
    return math.isfinite(first.dot(first if second is None else second).item())


@shortcut("batch_norm", FLOATS)
def _batch_norm_shortcut(
    x: Tensor,
    mean: Tensor,
    var: Tensor,
    weight: Tensor = None,
    bias: Tensor = None,
    *,
    training: Any = False,
    eps: Any = 1e-5,
) -> Any:
    is_frozen = training is False and mean is not None and var is not None
    is_plain = is_frozen and _is_plain_inference(x, eps, mean, var, weight, bias)
    if is_plain and _are_finite(mean, weight):
        return torch.batch_norm(x, weight, bias, mean, var, False, 0.0, eps, False)
    if not _suit_channels(x, eps, mean, var, weight, bias):
        return NotImplemented
    if training is True and x.numel() > _PAIR * x.shape[1]:
        return _batch_norm(x, weight, bias, eps=eps)
    return _frozen_batch_norm(x, mean, var, weight, bias, eps=eps) if is_frozen else NotImplemented


@shortcut("group_norm", FLOATS)
def _group_norm_shortcut(
    x: Tensor, num_groups: Any, weight: Tensor = None, bias: Tensor = None, eps: Any = 1e-5
) -> Any:
    if type(num_groups) is not int or num_groups < 1 or torch.compiler.is_compiling():
        return NotImplemented
    if x.numel() == _PAIR * x.size(0) * num_groups:
        return NotImplemented
    # Without an axis of size 1, a contiguous tensor has one layout, and no group has one element.
    is_plain = _is_plain_inference(x, eps, weight, bias) and x.ndim > 2 and 1 not in x.shape[1:]
    if is_plain and (weight is None or _are_finite(weight, None)):
        return torch.group_norm(x, num_groups, weight, bias, eps)
    if _suit_channels(x, eps, weight, bias):
        return _group_norm(x, weight, bias, groups=num_groups, eps=eps)
    return NotImplemented
