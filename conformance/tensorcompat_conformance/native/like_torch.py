"""The calls of PyTorch, and of OneFlow, which copies its interface."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorcompat.core.dtypes import DTYPES
from tensorcompat_conformance.native.calls import (
    Counterpart,
    is_tensor,
    on_tensors,
    passed_on,
    per_axis,
)
from tensorcompat_conformance.report.script import Code

_FUNCTIONAL = """
    relu relu6 leaky_relu elu gelu silu hardsigmoid hardswish softplus glu softmax log_softmax
    dropout scaled_dot_product_attention conv1d conv2d conv_transpose1d conv_transpose2d embedding
    one_hot mse_loss l1_loss cross_entropy binary_cross_entropy_with_logits layer_norm rms_norm
    batch_norm group_norm instance_norm pad max_pool1d max_pool2d avg_pool1d avg_pool2d
    adaptive_avg_pool1d adaptive_avg_pool2d linear interpolate
"""
_PATHS = {
    **{op: f"nn.functional.{op}" for op in _FUNCTIONAL.split()},
    "vector_norm": "linalg.vector_norm",
    "unfold": "Tensor.unfold",
    "astype": "Tensor.to",
    "stop_gradient": "Tensor.detach",
    "getitem": "Tensor.__getitem__",
    "setitem": "Tensor.__setitem__",
}
_ONEFLOW_PATHS = {"gru": "_C.gru", "lstm": "_C.lstm", "remainder": "Tensor.__mod__"}


def counterpart(module: str, op: str) -> Counterpart:
    path = (_PATHS | _ONEFLOW_PATHS if module == "flow" else _PATHS).get(op, op)

    def write(path: str, /, *args: Any, **kwargs: Any) -> str | None:
        def dtype(value: Any) -> Any:
            named = isinstance(value, Code) and value.strip("'") in DTYPES
            return Code(f"{module}.{value[1:-1]}") if named else value

        kwargs = {name: dtype(x) for name, x in kwargs.items() if name not in ("backend", "like")}
        writer: Callable[..., str | None] = _WRITERS.get(op) or passed_on
        return writer(path, *map(dtype, args), **kwargs)

    return Counterpart(f"{module}.{path}", write)


def _tensor_first(path: str, x: Any, *args: Any, **kwargs: Any) -> str | None:
    return passed_on(path, x, *args, **kwargs) if is_tensor(x) else None


def _as_strided(path: str, x: Any, size: Any, stride: Any, storage_offset: int = 0) -> str:
    given = storage_offset or path.startswith("flow")
    return passed_on(path, x, size, stride, *[storage_offset] * bool(given))


def _unfold(path: str, x: Any, dim: int, size: int, step: int, dilation: int = 1) -> str | None:
    return passed_on(f"{x}.unfold", dim, size, step) if dilation == 1 else None


def _convolution(path: str, x: Any, weight: Any, bias: Any = None, **options: Any) -> str | None:
    if options.get("padding") == "'same'" and per_axis(options.get("stride", 1), 2) != (1, 1):
        return None
    if path.startswith("torch") or not isinstance(options.get("padding"), str):
        return passed_on(path, x, weight, bias, **options)
    # Only OneFlow's modules take padding by name.
    sizes = (weight.shape[1] * options.get("groups", 1), weight.shape[0], weight.shape[2:])
    layer = passed_on(f"flow.nn.Conv{path[-2:]}", *sizes, **options)
    return f"layer = {layer}\nvars(layer).update(weight={weight}, bias={bias})\nlayer({x})"


def _setitem(path: str, x: Any, key: Any, value: Any) -> str:
    return f"y = {x}.clone()\ny[{key!r}] = {value!r}\ny"


def _batch_norm(path: str, x: Any, mean: Any, var: Any, *args: Any, **options: Any) -> str:
    # The frameworks update the running statistics in place.
    statistics = [Code(f"{s}.clone()") if is_tensor(s) else s for s in (mean, var)]
    return passed_on(path, x, *statistics, *args, **options)


def _recurrent(
    path: str,
    x: Any,
    hx: Any,
    weights: Any,
    num_layers: int = 1,
    dropout: float = 0.0,
    training: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> str | None:
    if hx is None or x.ndim != 3:  # Only the modules fill these in.
        return None
    biased = any(weight.ndim == 1 for weight in weights)
    options = (biased, num_layers, float(dropout), training, bidirectional, batch_first)
    return passed_on(path, x, hx, list(weights), *options)


def _stft(path: str, *args: Any, **kwargs: Any) -> str:
    if path.startswith("flow"):
        return passed_on(path, *args, **kwargs, return_complex=False)
    return f"torch.view_as_real({passed_on(path, *args, **kwargs, return_complex=True)})"


def _istft(path: str, x: Any, *args: Any, **kwargs: Any) -> str:
    spectrum = Code(f"torch.complex({x}[..., 0], {x}[..., 1])")
    return passed_on(path, spectrum, *args, **kwargs)


def _roi_align(
    path: str,
    x: Any,
    boxes: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> str | None:
    options = (spatial_scale, *per_axis(output_size, 2), sampling_ratio, aligned)
    return passed_on(path, x, boxes, *options) if is_tensor(boxes) else None


def _by_keyword(*names: str) -> Any:
    """For an op whose later arguments have other positions in the frameworks."""

    def write(path: str, x: Any, target: Any, *args: Any, **kwargs: Any) -> str:
        return passed_on(path, x, target, **dict(zip(names, args, strict=False)), **kwargs)

    return write


def _normalization(path: str, x: Any, normalized_shape: Any, *args: Any, **options: Any) -> str:
    return passed_on(path, x, per_axis(normalized_shape, 1), *args, **options)


def _remainder(path: str, x: Any, other: Any) -> str | None:
    if path.startswith("torch"):
        return passed_on(path, x, other)
    return f"{x} % {other!r}" if is_tensor(x) else None


def _spread(path: str, x: Any, *args: Any, **options: Any) -> str:
    if path.startswith("flow") and options.get("correction") in (0, 1):
        options["unbiased"] = bool(options.pop("correction"))
    return passed_on(path, x, *args, **options)


def _divide(path: str, x: Any, other: Any, rounding_mode: Any = None) -> str:
    return passed_on(path, x, other, **({"rounding_mode": rounding_mode} if rounding_mode else {}))


def _eye(path: str, n: int, m: int | None = None, **options: Any) -> str:
    return passed_on(path, n, *[m] * (m is not None), **options)


def _squeeze(path: str, x: Any, dim: Any = None) -> str:
    return passed_on(path, x, *[dim] * (dim is not None))


_TENSORS_ONLY = ("maximum", "minimum", "atan2", "logical_and", "logical_or")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_WRITERS: dict[str, Callable[..., str | None]] = {
    **dict.fromkeys(_TENSORS_ONLY, on_tensors),
    **dict.fromkeys(_COMPARISONS, _tensor_first),
    **dict.fromkeys(("conv1d", "conv2d"), _convolution),
    **dict.fromkeys(("gru", "lstm"), _recurrent),
    **dict.fromkeys(("mse_loss", "l1_loss"), _by_keyword("reduction", "weight")),
    **dict.fromkeys(("layer_norm", "rms_norm"), _normalization),
    **dict.fromkeys(("var", "std"), _spread),
    "cross_entropy": _by_keyword("weight", "ignore_index", "reduction", "label_smoothing"),
    "binary_cross_entropy_with_logits": _by_keyword("weight", "reduction", "pos_weight"),
    "as_strided": _as_strided,
    "unfold": _unfold,
    "astype": lambda path, x, dtype: f"{x}.to({dtype})",
    "stop_gradient": lambda path, x: f"{x}.detach()",
    "getitem": lambda path, x, key: f"{x}[{key!r}]",
    "setitem": _setitem,
    "batch_norm": _batch_norm,
    "stft": _stft,
    "istft": _istft,
    "roi_align": _roi_align,
    "remainder": _remainder,
    "div": _divide,
    "eye": _eye,
    "squeeze": _squeeze,
}
