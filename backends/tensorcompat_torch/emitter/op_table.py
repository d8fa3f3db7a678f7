"""The op table: the PyTorch expression for each op that the emitter writes as it stands.

A new op needs no entry. It is written as the ops of its definition, until it gets a better one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensorcompat.codegen.expressions import (
    OPERATORS,
    PLAIN_PYTHON,
    Arguments,
    as_one,
    as_passed,
    binary,
    is_float,
    plain_expression,
)
from tensorcompat.codegen.syntax import (
    Code,
    Name,
    Prefixed,
    call,
    dotted,
    method,
    number_type,
    operation,
    subscript,
)
from tensorcompat.extend import trees
from tensorcompat.porting.emitter import CREATING, INTEGERS, PortError

# The variables that make new tensors follow the model, after `to()` or `double()`.
DEVICE, DTYPE = Name("device"), Name("dtype")


def dtype_code(name: str) -> Code:
    if name not in ("bool", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        raise PortError(f"there is no dtype {name!r}")
    return dotted(f"torch.{name}")


_IN_TORCH = """abs acos add all any argmax argmin asin atan atan2 cat ceil cos cosh cumsum diagonal
    div einsum erf exp expm1 eye floor full full_like gather hann_window index_select isinf isnan
    linspace log log10 log1p log2 logical_and logical_not logical_or maximum minimum ones ones_like
    reciprocal round rsqrt sigmoid sign sin sinh sqrt square stack sub tan tanh tril triu zeros
    zeros_like""".split()  # noqa: SIM905
_IN_FUNCTIONAL = """relu relu6 leaky_relu elu gelu silu hardsigmoid hardswish softplus glu softmax
    log_softmax linear embedding interpolate layer_norm group_norm instance_norm rms_norm mse_loss
    l1_loss cross_entropy binary_cross_entropy_with_logits pad""".split()  # noqa: SIM905
# These take a number for each spatial axis, or one for all.
_SPATIAL = """conv1d conv2d conv_transpose1d conv_transpose2d max_pool1d max_pool2d avg_pool1d
    avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d""".split()  # noqa: SIM905
_METHODS = frozenset(
    """reshape flatten squeeze unsqueeze permute transpose broadcast_to tile flip roll split chunk
    unbind sum mean amax amin var std masked_fill""".split()  # noqa: SIM905
)
# Each takes the op's own arguments. A name without a dot is a helper's.
_FUNCTIONS = {
    **{op: f"torch.{op}" for op in _IN_TORCH},
    **{op: f"F.{op}" for op in (*_IN_FUNCTIONAL, *_SPATIAL)},
    **{op: op for op in ("running_statistics", "overlap_add", "clamp", "interpolate_exactly")},
    "vector_norm": "torch.linalg.vector_norm",
    "logsumexp": "stable_logsumexp",
    "prod": "stable_prod",
    "scatter_add": "scatter_added",
    "scaled_dot_product_attention": "stable_attention",
}
_TENSORS_ONLY = ("maximum", "minimum", "atan2", "logical_and", "logical_or")
_AXES_ONLY = {"flip": "dims", "tile": "dims", "permute": "dims", "broadcast_to": "size"}
_AXES_ONLY |= {"reshape": "shape", "layer_norm": "normalized_shape", "rms_norm": "normalized_shape"}
_AXES_ONLY |= {"full": "size"}


def expression(op: str, arguments: Arguments) -> Code:
    """For one of WRITTEN_OPS."""
    if op in PLAIN_PYTHON:
        return plain_expression(op, arguments)
    arguments = dict(arguments)
    if (name := _AXES_ONLY.get(op)) and not isinstance(arguments[name], (tuple, list)):
        arguments[name] = (arguments[name],)
    if op in _SPATIAL:
        arguments = {name: as_one(value) for name, value in arguments.items()}
        if "kernel_size" in arguments and arguments["stride"] == arguments["kernel_size"]:
            arguments["stride"] = None
    if isinstance(arguments.get("dim"), (tuple, list)) and len(arguments["dim"]) == 1:
        (arguments["dim"],) = arguments["dim"]
    if isinstance(arguments.get("dtype"), str):
        arguments["dtype"] = dtype_code(arguments["dtype"])
    if op in _SPECIAL and (special := _SPECIAL[op](**arguments)) is not None:
        return special
    args, kwargs = as_passed(op, arguments)
    if op in ("sum", "mean") and kwargs.get("keepdim"):
        kwargs.setdefault("dim", None)
    if op in OPERATORS and not kwargs:
        return binary(op, *args)
    if op in _TENSORS_ONLY and any(map(number_type, args)):
        args = [_as_tensors(*args)]
    if op in CREATING:
        kwargs["device"] = DEVICE
    if op in ("softmax", "log_softmax"):
        kwargs = {"dim": args.pop(), **kwargs}
    if op in _METHODS:
        spread = op in ("reshape", "permute") and len(args[1]) > 0
        return method(args[0], op, *(args[1] if spread else args[1:]), **kwargs)
    return call(_FUNCTIONS[op], *args, **kwargs)


def float_dtype(op: str, arguments: Arguments) -> str | None:
    """The dtype that a call names, or float32 if it makes a tensor of that by default."""
    if arguments.get("dtype") is not None or op not in CREATING:
        return arguments.get("dtype")
    if op not in ("full", "arange"):
        return "float32"
    numbers = [arguments.get(name) for name in ("fill_value", "start", "end", "step")]
    return "float32" if any(map(is_float, numbers)) else None


def _steps_back(key: Any) -> bool:
    steps = [part.step for part in trees.leaves(key) if isinstance(part, slice)]
    return any(isinstance(step, Code) or (step or 1) < 0 for step in steps)


def _is_array(part: Any) -> bool:
    return isinstance(part, (bool, list, tuple)) or (isinstance(part, Code) and not part.number)


def _has_integer_apart(parts: tuple[Any, ...]) -> bool:
    """NumPy then puts the index arrays' axes first. torch takes no account of integers."""
    places = [at for at, part in enumerate(parts) if _is_array(part) or number_type(part)]
    is_mixed = 0 < sum(map(_is_array, parts)) < len(places)
    return is_mixed and places[-1] - places[0] >= len(places)


def _getitem(x: Code, key: Any) -> Code:
    parts = key if isinstance(key, tuple) else (key,)
    if _steps_back(key) or _has_integer_apart(parts):
        return call("sliced", x, parts)
    return subscript(x, key)


def _setitem(x: Code, key: Any, value: Any) -> Code:
    parts = key if isinstance(key, tuple) else (key,)
    is_plain = not (_steps_back(key) or any(map(_is_array, parts)))
    return call("with_items", x, key, value) if is_plain else call("with_entries", x, parts, value)


def _unfold(x: Code, dim: int, size: Any, step: Any, dilation: Any) -> Code:
    if dilation == 1:
        return method(x, "unfold", dim, size, step)
    span = operation(operation(operation(size, "-", 1), "*", dilation), "+", 1)
    return _getitem(method(x, "unfold", dim, span, step), (..., slice(None, None, dilation)))


def _batch_norm(
    x: Code, mean: Any, var: Any, weight: Any, bias: Any, training: Any, eps: Any
) -> Code:
    statistics = (None, None) if training else (mean, var)
    return call("F.batch_norm", x, *statistics, weight, bias, training=training, eps=eps)


def _instance_norm(
    x: Code, use_input_stats: bool, weight: Any, bias: Any, eps: Any, **_: Any
) -> Code | None:
    # torch would write to the statistics.
    if not use_input_stats:
        return None
    given = {"weight": weight, "bias": bias, "eps": None if eps == 1e-5 else eps}
    return call("F.instance_norm", x, **{k: v for k, v in given.items() if v is not None})


def _full(size: Any, fill_value: Any, dtype: Any, **_: Any) -> Code | None:
    if dtype is None or fill_value not in (0, 1) or repr(fill_value) == "-0.0":
        return None
    function = "torch.ones" if fill_value else "torch.zeros"
    return call(function, *(size or [()]), dtype=dtype, device=DEVICE)


def _astype(x: Code, dtype: Code) -> Code:
    names = {
        dtype_code("int64"): "long",
        dtype_code("float32"): "float",
        dtype_code("bool"): "bool",
    }
    return method(x, names[dtype]) if dtype in names else method(x, "to", dtype)


def _flatten(x: Code, start_dim: int, end_dim: int) -> Code:
    axes = (start_dim, end_dim) if end_dim != -1 else (start_dim,) if start_dim else ()
    return method(x, "flatten", *axes)


def _recurrent(op: str) -> Callable[..., Code]:
    def write(**arguments: Any) -> Code:
        args, kwargs = as_passed(op, arguments)
        return call("recurrent", dotted(f"torch.{op}"), *args, **kwargs)

    return write


def _stft(**arguments: Any) -> Code:
    args, kwargs = as_passed("stft", arguments)
    return call("torch.view_as_real", call("torch.stft", *args, **kwargs, return_complex=True))


def _istft(**arguments: Any) -> Code:
    (x, *args), kwargs = as_passed("istft", arguments)
    return call(
        "torch.istft",
        call("torch.complex", *map(_getitem, (x, x), ((..., 0), (..., 1)))),
        *args,
        **kwargs,
    )


def _arange(start: Any, end: Any, step: Any, dtype: Any, **_: Any) -> Code:
    ends = [n for n in (start, end) if n is not None]
    if dtype in map(dtype_code, INTEGERS) and is_float(ends[-1]):  # torch would cut the end.
        ends[-1] = call(
            "math.floor" if not isinstance(step, Code) and step < 0 else "math.ceil", ends[-1]
        )
    ends = ends if type(step) is int and step == 1 else [*[0] * (2 - len(ends)), *ends, step]
    return call("torch.arange", *ends, **({"dtype": dtype} if dtype else {}), device=DEVICE)


def _linspace(start: Any, end: Any, steps: Any, dtype: Any, **_: Any) -> Code | None:
    if dtype not in map(dtype_code, INTEGERS):
        return None
    return method(call("spaced_integers", start, end, steps, DEVICE), "to", dtype)


def _drawn(function: str) -> Callable[..., Code]:
    def write(shape: Any, like: None, **typed: Code) -> Code:
        return call(function, shape, **typed, device=DEVICE)

    return write


def _as_tensors(first: Any, second: Any) -> Code:
    return Prefixed("*", call("as_tensors", first, second))


def _div(x: Any, other: Any, rounding_mode: Any) -> Code | None:
    # `number / tensor` multiplies by the reciprocal, so 41 / 41 is less than 1.
    return call("torch.div", x, other) if number_type(x) and rounding_mode is None else None


def _remainder(x: Any, other: Any) -> Code | None:
    # With a number first, torch has no gradient.
    return call("torch.remainder", _as_tensors(x, other)) if number_type(x) else None


def _softplus(x: Code, beta: Any, threshold: Any) -> Code | None:
    # Its exponential overflows from 88. By then the result is x in any dtype.
    if isinstance(threshold, Code) or threshold <= 80:
        return None
    return call("F.softplus", x, beta, 80)


def _vector_norm(**arguments: Any) -> Code | None:
    if not isinstance(order := arguments["ord"], Code) and not 2 < abs(order) < math.inf:
        return None
    args, kwargs = as_passed("vector_norm", arguments)
    return call("stable_norm", *args, **kwargs)


def _interpolate(**arguments: Any) -> Code | None:
    args, kwargs = as_passed("interpolate", arguments)
    factors = trees.leaves(kwargs.get("scale_factor", ()))
    if "mode" not in kwargs and any(isinstance(n, Code) or n % 1 for n in factors):
        return call("nearest_resized", *args, **kwargs)
    return call("antialiased", *args, **kwargs) if arguments["antialias"] else None


def _max_pool(op: str) -> Callable[..., Code | None]:
    def write(**arguments: Any) -> Code | None:
        args, kwargs = as_passed(op, arguments)
        may_miss = "dilation" in kwargs and "padding" in kwargs
        return call("dilated_max_pool", dotted(f"F.{op}"), *args, **kwargs) if may_miss else None

    return write


def _needs_torchvision(**_: Any) -> Code:
    raise PortError("roi_align cannot be written with torch alone; port to a model file instead")


# Each gives None where the plain call will do.
_SPECIAL: dict[str, Callable[..., Code | None]] = {
    "arange": _arange,
    "as_strided": lambda x, size, stride, storage_offset: method(
        method(method(x, "flatten"), "clone"), "as_strided", size, stride, storage_offset
    ),
    "astype": _astype,
    "batch_norm": _batch_norm,
    "div": _div,
    "dropout": lambda x, p, training: call("F.dropout", x, p=p, training=training),
    "flatten": _flatten,
    # `//` has no gradient.
    "floor_divide": lambda x, other: call("torch.div", x, other, rounding_mode="floor"),
    "full": _full,
    "getitem": _getitem,
    "gru": _recurrent("gru"),
    "instance_norm": _instance_norm,
    "interpolate": _interpolate,
    "istft": _istft,
    "linspace": _linspace,
    "lstm": _recurrent("lstm"),
    "max_pool1d": _max_pool("max_pool1d"),
    "max_pool2d": _max_pool("max_pool2d"),
    "mul": lambda x, other: method(x, "clone") if other is True else None,
    "neg": lambda x: Prefixed("-", x),
    "normal": _drawn("torch.randn"),
    "one_hot": lambda x, num_classes: call("F.one_hot", method(x, "long"), num_classes),
    "pad": lambda x, pad, mode, value: None if mode == "constant" else call("padded", x, pad, mode),
    "remainder": _remainder,
    "roi_align": _needs_torchvision,
    "setitem": _setitem,
    "softplus": _softplus,
    "sort": lambda x, stable, **options: call("torch.sort", x, **options, stable=True),
    "stft": _stft,
    "stop_gradient": lambda x: method(x, "detach"),
    "topk": lambda x, k, dim, largest, sorted: call("stable_topk", x, k, dim, largest),
    "unfold": _unfold,
    "uniform": _drawn("torch.rand"),
    "vector_norm": _vector_norm,
    "where": lambda condition, input, other: call("torch.where", condition, input, other),
}

WRITTEN_OPS = frozenset([*PLAIN_PYTHON, *OPERATORS, *_METHODS, *_FUNCTIONS, *_SPECIAL])
