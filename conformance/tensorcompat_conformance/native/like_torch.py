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
    adaptive_avg_pool1d adaptive_avg_pool2d linear interpolate hardtanh prelu selu mish conv3d
    conv_transpose3d embedding_bag nll_loss ctc_loss grid_sample affine_grid deform_conv2d normalize
    cosine_similarity smooth_l1_loss huber_loss binary_cross_entropy kl_div max_pool3d avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d adaptive_avg_pool3d max_unpool1d
    max_unpool2d max_unpool3d pixel_shuffle pixel_unshuffle
"""
_PATHS = {
    **{op: f"nn.functional.{op}" for op in _FUNCTIONAL.split()},
    **{op: f"linalg.{op}" for op in ("vector_norm", "inv", "solve", "solve_triangular")},
    **{op: f"linalg.{op}" for op in ("matrix_power", "det", "slogdet", "cholesky")},
    **{op: f"special.{op}" for op in ("erfcx", "log_ndtr", "ndtri")},
    **{op: f"fft.{op}" for op in ("fft", "ifft", "rfft", "irfft")},
    "im2col": "nn.functional.unfold",
    "col2im": "nn.functional.fold",
    "unfold": "Tensor.unfold",
    "astype": "Tensor.to",
    "stop_gradient": "Tensor.detach",
    "getitem": "Tensor.__getitem__",
    "setitem": "Tensor.__setitem__",
}
_ONEFLOW_PATHS = {
    **{op: f"_C.{op}" for op in ("gru", "lstm", "nll_loss")},
    "remainder": "Tensor.__mod__",
    "pixel_shuffle": "nn.PixelShuffle",
    "ctc_loss": "nn.CTCLoss",
}
# OneFlow has these only as layers with weights of their own.
_ONEFLOW_LAYERS = {
    "group_norm": "GroupNorm",
    "instance_norm": "InstanceNorm2d",
    "rms_norm": "RMSNorm",
}
# The keywords that only tensorcompat has.
_OWN_KEYWORDS = ("backend", "like", "torch_gradient")


def counterpart(module: str, op: str) -> Counterpart:
    if module == "flow" and op in _ONEFLOW_LAYERS:
        return Counterpart(f"flow.nn.{_ONEFLOW_LAYERS[op]}", None)
    path = (_PATHS | _ONEFLOW_PATHS if module == "flow" else _PATHS).get(op, op)

    def write(path: str, /, *args: Any, **kwargs: Any) -> str | None:
        def dtype(value: Any) -> Any:
            named = isinstance(value, Code) and value.strip("'") in DTYPES
            return Code(f"{module}.{value[1:-1]}") if named else value

        kwargs = {name: dtype(x) for name, x in kwargs.items() if name not in _OWN_KEYWORDS}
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
    if options.get("padding") == "'same'" and {*per_axis(options.get("stride", 1), 1)} != {1}:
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


def _fourier(path: str, x: Any, *args: Any, **kwargs: Any) -> str:
    signal = x if path.endswith(".rfft") else Code(f"torch.complex({x}[..., 0], {x}[..., 1])")
    call = passed_on(path, signal, *args, **kwargs)
    return call if path.endswith(".irfft") else f"torch.view_as_real({call})"


def _pixel_shuffle(path: str, x: Any, factor: Any) -> str | None:
    down, across = per_axis(factor, 2)
    if path.startswith("flow"):
        return f"{passed_on(path, None, down, across)}({x})" if x.ndim == 4 else None
    return passed_on(path, x, down) if down == across else None


def _ctc_loss(path: str, x: Any, *operands: Any, **options: Any) -> str | None:
    if path.startswith("torch"):
        alike = is_tensor(operands[1]) == is_tensor(operands[2])
        return passed_on(path, x, *operands, **options) if alike else None
    batched = x.ndim == 3 and is_tensor(*operands)
    return passed_on(passed_on(path, **options), x, *operands) if batched else None


def _nll_loss(
    path: str,
    x: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> str:
    options = {"weight": weight, "ignore_index": ignore_index, "reduction": reduction}
    return passed_on(path, x, target, **options)


def _deform_conv2d(path: str, x: Any, offset: Any, weight: Any, *args: Any, **options: Any) -> str:
    geometry = [per_axis(value, 2) for value in args[1:4]]
    return passed_on(path, x, offset, weight, *args[:1], *geometry, *args[4:], **options)


def _extreme(path: str, x: Any, dim: Any = None, keepdim: bool = False) -> str | None:
    if type(dim) is int:
        return passed_on(path, x, dim, keepdim)
    return None if keepdim else passed_on(path, x, *[dim] * (dim is not None))


def _unpool(path: str, x: Any, indices: Any, kernel_size: Any, **options: Any) -> str:
    """The frameworks need the kernel's size even beside the result's."""
    return passed_on(path, x, indices, kernel_size, **options)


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


_TENSORS_ONLY = ("maximum", "minimum", "atan2", "logical_and", "logical_or", "logical_xor")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_WRITERS: dict[str, Callable[..., str | None]] = {
    **dict.fromkeys(_TENSORS_ONLY, on_tensors),
    "logaddexp": on_tensors,
    "fmod": _tensor_first,
    **dict.fromkeys(("fft", "ifft", "rfft", "irfft"), _fourier),
    **dict.fromkeys(("pixel_shuffle", "pixel_unshuffle"), _pixel_shuffle),
    **dict.fromkeys(("max_unpool1d", "max_unpool2d", "max_unpool3d"), _unpool),
    **dict.fromkeys(_COMPARISONS, _tensor_first),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _convolution),
    **dict.fromkeys(("gru", "lstm"), _recurrent),
    **dict.fromkeys(("mse_loss", "l1_loss"), _by_keyword("reduction", "weight")),
    **dict.fromkeys(("layer_norm", "rms_norm"), _normalization),
    **dict.fromkeys(("var", "std"), _spread),
    "cross_entropy": _by_keyword("weight", "ignore_index", "reduction", "label_smoothing"),
    "binary_cross_entropy_with_logits": _by_keyword("weight", "reduction", "pos_weight"),
    "binary_cross_entropy": _by_keyword("weight", "reduction"),
    "smooth_l1_loss": lambda path, x, target, reduction="mean", beta=1.0: passed_on(
        path, x, target, reduction=reduction, beta=beta
    ),
    "deform_conv2d": _deform_conv2d,
    **dict.fromkeys(("max", "min"), _extreme),
    "kl_div": _by_keyword("reduction", "log_target"),
    "nll_loss": _nll_loss,
    "ctc_loss": _ctc_loss,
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
