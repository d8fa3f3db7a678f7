"""The common calls on float32 CPU tensors, which go straight to OneFlow."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Shape, Tensor, derivative_order, shortcuts
from tensorcompat_oneflow.kernels import KERNELS
from tensorcompat_oneflow.kernels.convolution import CONVOLUTIONS, LONGEST_BATCH
from tensorcompat_oneflow.kernels.tables import BY_RULES, BY_RULES_FOR_SECOND
from tensorcompat_oneflow.layout import SAFE_RANK

_TYPES = (flow.Tensor, flow.nn.Parameter)
_FLOAT32 = flow.float32
_UNARY = (
    *("abs", "neg", "sign", "square", "floor", "ceil", "sqrt", "rsqrt", "reciprocal"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("relu", "relu6", "sigmoid", "silu", "hardsigmoid"),
)


def _plain_shape(x: Any) -> Shape | None:
    """The shape of a tensor for which `run` would do nothing but call the kernel."""
    if (
        type(x) not in _TYPES
        or x.dtype is not _FLOAT32
        or x.is_cuda
        or x.storage_offset()
        or not x.is_contiguous()
        or (x.requires_grad and derivative_order() > 1)
    ):
        return None
    shape: Shape = x.shape
    return None if 0 in shape or len(shape) > SAFE_RANK else shape


def _untracked_shape(x: Tensor) -> Shape | None:
    return None if x.requires_grad else _plain_shape(x)


def _shape_in_any_layout(x: Any) -> Shape | None:
    """For convolutions, which pack their operands themselves, and whose gradients take no views."""
    if type(x) not in _TYPES or x.dtype is not _FLOAT32 or x.is_cuda:
        return None
    shape: Shape = x.shape
    if 0 in shape or (x.requires_grad and derivative_order() > 1):
        return None
    return None if len(shape) > 2 and shape[0] > LONGEST_BATCH else shape


def _convolution(stride: Shape, padding: Shape, dilation: Shape, groups: int) -> Function:
    native: Function = CONVOLUTIONS[len(stride)]
    if {*stride, *dilation, groups} == {1} and not any(padding):
        return native
    return lambda x, weight, bias: native(x, weight, bias, stride, padding, dilation, groups)


def _unless_second_is_tracked(native: Function) -> Function:
    return lambda a, b: NotImplemented if b.requires_grad else native(a, b)


def _gelu(x: Tensor, approximate: Any = "none") -> Any:
    is_exact = type(approximate) is str and approximate == "none"
    return flow._C.gelu(x) if is_exact and _plain_shape(x) else NotImplemented


SHORTCUTS: dict[str, Function] = {
    "gelu": _gelu,
    "reshape": shortcuts.reshape(_plain_shape, KERNELS["reshape"]),
    "matmul": shortcuts.matmul(_plain_shape, flow._C.matmul),
    "linear": shortcuts.linear(_plain_shape, KERNELS["linear"]),
    "conv1d": shortcuts.convolution(_shape_in_any_layout, _convolution, 1),
    "conv2d": shortcuts.convolution(_shape_in_any_layout, _convolution, 2),
}
for _name in _UNARY:
    _shape_of = _untracked_shape if _name in BY_RULES else _plain_shape
    SHORTCUTS[_name] = shortcuts.unary(_shape_of, KERNELS[_name])
for _name in ("add", "sub", "mul", "div"):
    _native = getattr(flow._C, _name)
    _pair = _unless_second_is_tracked(_native) if _name in BY_RULES_FOR_SECOND else _native
    SHORTCUTS[_name] = shortcuts.arithmetic(_plain_shape, _pair, _native, broadcasts=True)
