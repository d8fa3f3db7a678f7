"""Arithmetic, logic, activations and special functions."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import OPERATORS, as_passed, binary
from tensorcompat.codegen.syntax import Code, Prefixed, call, method, number_type
from tensorcompat_torch.emitter.entries import (
    Entry,
    as_method,
    dtype_code,
    each,
    given,
    in_module,
    passed_to,
)


def _as_tensors(x: Any, other: Any) -> tuple[Any, ...]:
    has_number = number_type(x) or number_type(other)
    return (Prefixed("*", call("as_tensors", x, other)),) if has_number else (x, other)


def _of_tensors(op: str, x: Any, other: Any) -> Code:
    return call(f"torch.{op}", *_as_tensors(x, other))


def _operator(op: str, **arguments: Any) -> Code:
    args, kwargs = as_passed(op, arguments)
    return call(f"torch.{op}", *args, **kwargs) if kwargs else binary(op, *args)


def _mul(op: str, x: Any, other: Any) -> Code:
    return method(x, "clone") if other is True else binary(op, x, other)


def _div(op: str, x: Any, other: Any, rounding_mode: Any) -> Code:
    # `number / tensor` multiplies by the reciprocal, so 41 / 41 is less than 1.
    if number_type(x) or rounding_mode:
        return call("torch.div", x, other, **given(rounding_mode=rounding_mode))
    return binary(op, x, other)


def _remainder(op: str, x: Any, other: Any) -> Code:
    # With a number first, torch has no gradient.
    return _of_tensors(op, x, other) if number_type(x) else binary(op, x, other)


def _fmod(op: str, x: Any, other: Any) -> Code:
    if number_type(other):
        return call("torch.fmod", x, other)
    return call("stable_fmod", *_as_tensors(x, other))


def _softplus(op: str, x: Code, beta: Any, threshold: Any) -> Code:
    # Its exponential overflows from 88. By then the result is x in any dtype.
    limit = threshold if isinstance(threshold, Code) else min(threshold, 80)
    return in_module("F")(op, x=x, beta=beta, threshold=limit)


def _astype(op: str, x: Code, dtype: Code) -> Code:
    names = {
        dtype_code("int64"): "long",
        dtype_code("float32"): "float",
        dtype_code("bool"): "bool",
    }
    return method(x, names[dtype]) if dtype in names else method(x, "to", dtype)


ENTRIES: dict[str, Entry] = {
    **dict.fromkeys(OPERATORS, _operator),
    **each(
        in_module("torch"),
        """abs acos acosh asin asinh atan atanh bitwise_and bitwise_left_shift bitwise_not
        bitwise_or bitwise_right_shift bitwise_xor ceil cos cosh digamma erf erfc erfinv exp expm1
        floor isfinite isinf isnan lgamma log log10 log1p log2 logical_not nan_to_num reciprocal
        round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc""",
    ),
    **each(
        in_module("F"),
        "elu gelu glu hardsigmoid hardswish hardtanh leaky_relu mish prelu relu relu6 selu silu",
    ),
    **each(_of_tensors, "atan2 logaddexp logical_and logical_or logical_xor maximum minimum"),
    "astype": _astype,
    "clamp": passed_to("clamp"),
    "clip_gradient": passed_to("clip_gradient"),
    "div": _div,
    "erfcx": passed_to("stable_erfcx"),
    # `//` has no gradient.
    "floor_divide": passed_to("torch.div", rounding_mode="floor"),
    "fmod": _fmod,
    "log_ndtr": passed_to("stable_log_ndtr"),
    "masked_fill": as_method,
    "mul": _mul,
    "ndtri": in_module("torch.special"),
    "neg": lambda _, x: Prefixed("-", x),
    "normalize_gradient": passed_to("normalize_gradient"),
    "polygamma": lambda _, n, x: call("trigamma", x) if n == 1 else call("torch.polygamma", n, x),
    "remainder": _remainder,
    "sinc": passed_to("stable_sinc"),
    "softplus": _softplus,
    "stop_gradient": lambda _, x: method(x, "detach"),
    "where": lambda _, condition, input, other: call("torch.where", condition, input, other),
}


HELPERS = {
    "as_tensors": '''
def as_tensors(first, second):
    """A tensor and a number, as tensors of their common dtype."""
    dtype = torch.result_type(first, second)
    device = (first if torch.is_tensor(first) else second).device
    return [torch.as_tensor(x, dtype=dtype, device=device) for x in (first, second)]
''',
    "clamp": '''
def clamp(x, min=None, max=None):
    """An element on a bound keeps its gradient, which torch.clamp drops from torch 2.14."""
    if torch.is_tensor(min) and max is not None:
        min = torch.where(min < max, min, min.detach())
    if min is not None:
        x = torch.where((x < min) | (min != min), min, x)
    return x if max is None else torch.where((x > max) | (max != max), max, x)
''',
    "stable_fmod": '''
def stable_fmod(x, other):
    """torch.fmod, whose gradient for the divisor would be off by one in calls like fmod(1, 0.1)."""
    if not other.requires_grad:
        return torch.fmod(x, other)
    rest = torch.where(x < 0, -x, x) % other.abs()
    return torch.where(x < 0, -rest, rest)
''',
    "stable_erfcx": '''
def stable_erfcx(x):
    """torch.special.erfcx, whose gradient would cancel for a large x. There a series is exact."""
    is_far, wide = x > 100, x.double()
    inverse = 1 / wide.where(is_far, 1)
    series = inverse - inverse**3 / 2 + inverse**5 * 3 / 4 - inverse**7 * 15 / 8
    near = torch.special.erfcx(wide.masked_fill(is_far, 0))
    return torch.where(is_far, series / math.sqrt(math.pi), near).to(torch.result_type(x, 1.0))
''',
    "stable_log_ndtr": '''
def stable_log_ndtr(x):
    """torch.special.log_ndtr, whose gradient would cancel far in the left tail."""
    is_left = x < -1
    size = x.where(is_left, -1) * -math.sqrt(0.5)
    left = torch.log(torch.special.erfcx(size) / 2) - size * size
    return torch.where(is_left, left, torch.special.log_ndtr(x.masked_fill(is_left, 0)))
''',
    "stable_sinc": '''
def stable_sinc(x):
    """torch.sinc, which would lose the phase of a large x, and the gradient of a small one."""
    wide = x.double()
    is_small = wide.abs() < 1e-5
    near = 1 - (math.pi * wide.where(is_small, 0)) ** 2 / 6
    far = wide.masked_fill(is_small, 1).sinc()
    return torch.where(is_small, near, far).to(torch.result_type(x, 1.0))
''',
    "trigamma": '''
def trigamma(x):
    """torch.polygamma(1, x), which would miss the poles at the negative integers."""
    wide = x.double()
    y = wide.polygamma(1).masked_fill((wide <= 0) & (wide == wide.floor()), torch.inf)
    return y.to(torch.result_type(x, 1.0))
''',
    "clip_gradient": '''
def clip_gradient(x, low, high):
    """A copy of x, whose gradient is held between these bounds."""
    x, low, high = x.clone(), low.detach(), high.detach()
    if x.requires_grad:
        x.register_hook(lambda g: torch.where(g > high, high, torch.where(g < low, low, g)))
    return x
''',
    "normalize_gradient": '''
def normalize_gradient(x, norm, dims):
    """A copy of x, whose gradient is scaled to this Euclidean norm over dims, unless it is 0."""

    def scaled(g):
        size = g.abs() if dims in ((), []) else torch.linalg.vector_norm(g, 2, dims, keepdim=True)
        return g / size.where(size != 0, 1) * norm

    x = x.clone()
    if x.requires_grad:
        x.register_hook(scaled)
    return x
''',
}
