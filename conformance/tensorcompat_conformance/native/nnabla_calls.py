"""The nearest call that nnabla has for each op, as one who ports a model would write it."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorcompat_conformance.native.calls import (
    Counterpart,
    is_tensor,
    on_tensors,
    passed_on,
    per_axis,
)
from tensorcompat_conformance.report.script import Code

COUNTERPARTS: dict[str, Counterpart] = {}


def _add(write: Any, ops: str = "", **renamed: str) -> None:
    """A call with an argument that `write` does not take is one that nnabla has no form of."""
    for op, name in ({op: op for op in ops.split()} | renamed).items():
        COUNTERPARTS[op] = Counterpart(f"F.{name}", write)


def _operator(symbol: str) -> Any:
    return lambda f, x, other: f"({x!r}) {symbol} ({other!r})"


def _of_rank(x: Any, rank: int) -> Any:
    """nnabla broadcasts only between tensors of one rank."""
    return _shaped(x, (1,) * (rank - x.ndim) + x.shape) if is_tensor(x) and x.ndim < rank else x


def _divide(f: str, x: Any, other: Any, rounding_mode: Any = None) -> str | None:
    rank = max(operand.ndim for operand in (x, other) if is_tensor(operand))
    quotient = f"({_of_rank(x, rank)!r}) / ({_of_rank(other, rank)!r})"
    return {None: quotient, "'floor'": f"F.floor({quotient})"}.get(rounding_mode)


def _atan2(f: str, *operands: Any) -> str:
    shape = [x.shape for x in operands if is_tensor(x)].pop()
    filled = (x if is_tensor(x) else Code(passed_on("F.constant", x, shape)) for x in operands)
    return passed_on(f, *filled)


def _compare(f: str, x: Any, other: Any) -> str | None:
    if not is_tensor(x):
        return None
    return passed_on(f if is_tensor(other) else f"{f.removesuffix('2')}_scalar", x, other)


def _axes(dim: Any) -> Any:
    return None if dim in ((), []) else dim


def _reduce(f: str, x: Any, dim: Any = None, keepdim: bool = False) -> str:
    return passed_on(f, x, axis=_axes(dim), keepdims=keepdim)


def _position(f: str, x: Any, dim: Any = None, keepdim: bool = False) -> str:
    return passed_on(f, x, axis=dim, keepdims=keepdim, only_index=True)


def _extreme(f: str, x: Any, dim: Any = None, keepdim: bool = False) -> str | None:
    return None if is_tensor(dim) else passed_on(f, x, dim, keepdim, dim is not None)


def _convolution(
    f: str,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    **more: Any,
) -> str | None:
    if isinstance(padding, str):
        return None
    count = weight.ndim - 2
    options = {"pad": padding, "stride": stride, "dilation": dilation, **more}
    spread = {name: per_axis(value, count) for name, value in options.items()}
    return passed_on(f, x, weight, bias, base_axis=x.ndim - count - 1, group=groups, **spread)


def _pool(
    count: int, f: str, x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, **more: Any
) -> str | None:
    unusual = more.get("return_indices") or more.get("divisor_override")
    if unusual or max(per_axis(more.get("dilation", 1), 1)) > 1:
        return None
    counted = {"including_pad": more.get("count_include_pad", True)} if "average" in f else {}
    sizes = [per_axis(value, count) for value in (kernel_size, stride or kernel_size)]
    return passed_on(f, x, *sizes, not more.get("ceil_mode"), per_axis(padding, count), **counted)


def _shaped(x: Any, shape: Any) -> Any:
    return x and Code(f"F.reshape({x}, {tuple(shape)}, inplace=False)")


def _per_channel(x: Any, *parameters: Any) -> list[Any]:
    return [_shaped(p, (1, x.shape[1], *[1] * (x.ndim - 2))) for p in parameters]


def _layer_norm(
    f: str, x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    tail = per_axis(normalized_shape, 1)
    batch = x.ndim - len(tail)
    affine = [_shaped(p, (*[1] * batch, *tail)) for p in (bias, weight)]
    return passed_on(f, x, *affine, batch_axis=list(range(batch)), eps=eps)


def _batch_norm(
    f: str,
    x: Any,
    mean: Any,
    var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    eps: float = 1e-5,
) -> str:
    statistics = (None, None) if training else (mean, var)
    operands = _per_channel(x, bias, weight, *statistics)
    return passed_on(f, x, *operands, eps=eps, batch_stat=training)


def _group_norm(
    f: str, x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    return passed_on(f, x, *_per_channel(x, bias, weight), num_groups, eps=eps)


def _instance_norm(
    f: str,
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str | None:
    return passed_on(f, x, *_per_channel(x, bias, weight), eps=eps) if use_input_stats else None


def _pad(f: str, x: Any, pad: Any, mode: str = "'constant'", value: Any = None) -> str | None:
    modes = {"'constant'": "constant", "'reflect'": "reflect", "'replicate'": "repeat"}
    if mode not in modes or min(pad) < 0:
        return None
    return passed_on(f, x, pad, modes[mode], value or 0)


def _interpolate(
    f: str,
    x: Any,
    size: Any = None,
    mode: str = "'nearest'",
    align_corners: Any = None,
    **more: Any,
) -> str | None:
    if size is None or any(more.values()):
        return None
    linear = "linear" in mode
    corners = {"align_corners": bool(align_corners), "half_pixel": linear and not align_corners}
    return passed_on(
        f,
        x,
        output_size=per_axis(size, x.ndim - 2),
        mode="linear" if linear else "nearest",
        **({} if linear and align_corners is None else corners),
    )


def _recurrent(f: str, x: Any, hx: Any, weights: Any, **options: Any) -> str | None:
    if len(weights) != 4 or weights[2].ndim != 1 or x.ndim != 3 or hx is None:
        return None
    if options.get("batch_first"):
        return None
    inner, recurrent, a, b = weights
    size, gru = recurrent.shape[1], f == "F.gru"
    joined = (1, 3 if gru else 4, size, inner.shape[1] + size)
    weight = _shaped(f"F.concatenate({inner}, {recurrent}, axis=1)", joined)
    cut = 2 * size
    biases = (
        f"F.concatenate(({a} + {b})[:{cut}], {a}[{cut}:], {b}[{cut}:])" if gru else f"{a} + {b}"
    )
    # nnabla's states have one axis for layers and another for directions.
    shape = (1, x.shape[1], size)
    states = [_shaped(state, (1, *shape)) for state in ([hx] if gru else hx)]
    call = passed_on(f, x, *states, weight, bias=_shaped(biases, (1, 1, 4, size)))
    return f"y, *states = {call}\n[y, *({_shaped('state', shape)} for state in states)]"


def _spectral(
    f: str,
    x: Any,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    **more: Any,
) -> str | None:
    mode = more.pop("pad_mode", "reflect")
    if window is not None or any(value not in (None, False) for value in more.values()):
        return None
    if mode in ("'replicate'", "'circular'"):
        return None
    if more.get("onesided") is False or x.ndim != (2 if f == "F.stft" else 4):
        return None
    options = (win_length or n_fft, hop_length or n_fft // 4, n_fft, "rectangular", center)
    if f == "F.stft":
        return f"F.stack(*{passed_on(f, x, *options, mode)}, axis=3)"
    return passed_on(f, Code(f"*F.split({x}, axis=3)"), *options, "constant")


def _roi_align(
    f: str,
    x: Any,
    boxes: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> str | None:
    options = (per_axis(output_size, 2), per_axis(spatial_scale, 2), sampling_ratio)
    return passed_on(f, x, boxes, *options) if aligned and is_tensor(boxes) else None


def _loss(f: str, x: Any, target: Any, reduction: str = "'mean'", **more: Any) -> str | None:
    if any(value is not None for value in more.values()):
        return None
    losses = passed_on(f, x, target)
    reducer = {"'mean'": "F.mean", "'sum'": "F.sum", "'none'": ""}[reduction]
    return f"{reducer}({losses})" if reducer else losses


def _cross_entropy(
    f: str, x: Any, target: Any, reduction: str = "'mean'", **more: Any
) -> str | None:
    plain = (("weight", None), ("ignore_index", -100), ("label_smoothing", 0))
    if x.ndim != 2 or target.ndim != 1 or any(item not in plain for item in more.items()):
        return None
    losses = _loss(f, x, _shaped(target, (*target.shape, 1)), reduction)
    return str(_shaped(losses, target.shape)) if reduction == "'none'" else losses


def _creating(write: Any) -> Any:
    def create(*args: Any, backend: Any = None, like: Any = None, dtype: Any = None) -> Any:
        return write(*args) if dtype in (None, "'float32'") else None

    return create


def _filled(value: int) -> Any:
    return _creating(lambda f, *size: passed_on(f, value, per_axis(size[0], 1) + size[1:]))


def _of_matrices(f: str, x: Any, **options: Any) -> str | None:
    return passed_on(f, x, **options) if x.ndim == 3 else None


def _fourier(f: str, x: Any, n: Any = None, dim: int = -1, norm: Any = None) -> str | None:
    if n is not None or dim not in (-1, x.ndim - 2) or norm == "'forward'":
        return None
    return passed_on(f, x, 1, norm == "'ortho'")


def _argsort(f: str, x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> str:
    return passed_on(f, x, dim, descending, only_index=True)


def _grid_sample(
    f: str,
    x: Any,
    grid: Any,
    mode: str = "'bilinear'",
    padding_mode: str = "'zeros'",
    align_corners: Any = None,
) -> str:
    modes = {"'bilinear'": "linear", "'nearest'": "nearest"}
    paddings = {"'zeros'": "zero", "'border'": "repeat", "'reflection'": "reflect"}
    return passed_on(f, x, grid, modes[mode], paddings[padding_mode], bool(align_corners))


def _transpose(f: str, x: Any, dim0: int, dim1: int) -> str:
    axes = list(range(x.ndim))
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return passed_on(f, x, axes)


_add(
    lambda f, x: passed_on(f, x),
    "relu relu6 sigmoid floor ceil abs sign sin cos exp log tan asin acos atan sinh cosh "
    "tanh erf logical_not isnan isinf selu mish sinc asinh acosh atanh",
    silu="swish",
    hardsigmoid="hard_sigmoid",
)
_add(lambda f, x, decimals=0: None if decimals else passed_on(f, x), "round")
_add(lambda f, x, approximate=None: passed_on(f, x), "gelu")
_add(lambda f, x, negative_slope=0.01: passed_on(f, x, negative_slope), "leaky_relu")
_add(lambda f, x, alpha=1.0: passed_on(f, x, alpha), "elu")
_add(lambda f, x, beta=1.0: passed_on(f, x, beta), "softplus")
_add(_operator("+"), add="add2")
_add(_operator("-"), sub="sub2")
_add(_operator("*"), mul="mul2")
_add(_divide, div="div2")
_add(lambda f, x, exponent: f"({x!r}) ** ({exponent!r})", pow="pow2")
_add(lambda f, x: f"-{x}", neg="mul_scalar")
_add(lambda f, x: f"{x} ** 2", square="pow_scalar")
_add(lambda f, x: f"{x} ** 0.5", sqrt="pow_scalar")
_add(lambda f, x: f"{x} ** -0.5", rsqrt="pow_scalar")
_add(lambda f, x: f"1 / {x}", reciprocal="r_div_scalar")
_add(_atan2, "atan2")
_add(on_tensors, remainder="mod2")
_add(lambda f, x, other: passed_on(f, x, other, True) if is_tensor(x, other) else None, fmod="mod2")
_add(lambda f, x, weight: passed_on(f, x, weight) if x.ndim > 1 else None, "prelu")
_add(lambda f, x, *bounds: None if bounds else passed_on(f, x), hardtanh="hard_tanh")
_add(_compare, "logical_xor")
_add(_compare, "logical_and logical_or", maximum="maximum2", minimum="minimum2", eq="equal")
_add(_compare, ne="not_equal", lt="less", le="less_equal", gt="greater", ge="greater_equal")
_add(lambda f, x, min=None, max=None: passed_on(f, x, min, max), clamp="clip_by_value")
_add(lambda f, *operands: passed_on(f, *operands) if is_tensor(*operands) else None, "where")
_add(lambda f, x: f"{f}({x}).apply(need_grad=False)", stop_gradient="identity")
_add(lambda f, x, p=0.5, training=True: passed_on(f, x, p) if training else None, "dropout")
_add(_reduce, "sum mean prod", amax="max", amin="min")
_add(_position, argmax="max", argmin="min")
_add(_extreme, "max min")
_add(
    lambda f, x, p=2.0, dim=1, eps=1e-12: passed_on(f, x, p, dim, eps),
    normalize="norm_normalization",
)
_add(lambda f, x, input, right=False: passed_on(f, x, input, right), "searchsorted")
_add(lambda f, x: f"F.transpose({f}({x}), (1, 0))", "nonzero")
_add(lambda f, x, mask, value: passed_on(f, x, mask, value), masked_fill="bool_fill")
_add(_of_matrices, inv="batch_inv", det="batch_det", cholesky="batch_cholesky")
_add(_fourier, "fft ifft")
_add(_argsort, argsort="sort")
_add(lambda f, x, dim: passed_on(f, x, dim), "softmax log_softmax cumsum cumprod")
_add(
    lambda f, x, ord=2, dim=None, keepdim=False: passed_on(f, x, ord, _axes(dim), keepdim),
    vector_norm="norm",
)
_add(
    lambda f, x, dim=-1, descending=False, stable=False: passed_on(
        f, x, dim, descending, with_index=True
    ),
    "sort",
)
_add(
    lambda f, x, k, dim=-1, largest=True, sorted=True: (
        passed_on(f, x, k, base_axis=x.ndim - 1, largest=largest, with_index=True)
        if dim in (-1, x.ndim - 1)
        else None
    ),
    topk="top_k_data",
)
_add(lambda f, x, shape: passed_on(f, x, shape, inplace=False), "reshape")
_add(lambda f, x, dims: passed_on(f, x, dims), "tile flip", permute="transpose")
_add(_transpose, "transpose")
_add(lambda f, x, size: passed_on(f, _of_rank(x, len(size)), size), broadcast_to="broadcast")
_add(lambda f, tensors, dim=0: passed_on(f, *tensors, axis=dim), "stack", cat="concatenate")
_add(lambda f, x, dim=0: passed_on(f, x, dim), unbind="split")
_add(lambda f, x, diagonal=0: passed_on(f, x, diagonal, upper=False), tril="trilu")
_add(lambda f, x, diagonal=0: passed_on(f, x, diagonal, upper=True), triu="trilu")
_add(_pad, "pad")
_add(lambda f, x, key: f"{x}[{key!r}]", getitem="slice")
_add(lambda f, x, dim, index: passed_on(f, x, index, dim), index_select="gather")
_add(lambda f, x, dim, index, src: passed_on(f, x, index, src, dim), "scatter_add")
_add(lambda f, x, weight: passed_on(f, x, weight), embedding="embed")
_add(
    lambda f, x, num_classes: (
        passed_on(f, _shaped(x, (*x.shape, 1)), (num_classes,)) if num_classes >= 0 else None
    ),
    "one_hot",
)
_add(on_tensors, matmul="batch_matmul")
_add(
    lambda f, x, weight, bias=None: passed_on(
        f, x, Code(f"F.transpose({weight}, (1, 0))"), bias, base_axis=x.ndim - 1
    ),
    linear="affine",
)
_add(lambda f, equation, *operands: passed_on(f, *operands, equation=equation), "einsum")
_add(_convolution, conv1d="convolution", conv2d="convolution", conv3d="convolution")
_add(_convolution, conv_transpose1d="deconvolution", conv_transpose2d="deconvolution")
_add(_convolution, conv_transpose3d="deconvolution")
_add(partial(_pool, 1), max_pool1d="max_pooling", avg_pool1d="average_pooling")
_add(partial(_pool, 2), max_pool2d="max_pooling", avg_pool2d="average_pooling")
_add(partial(_pool, 3), max_pool3d="max_pooling", avg_pool3d="average_pooling")
_add(_grid_sample, grid_sample="warp_by_grid")
_add(
    lambda f, x, size, align_corners=None: passed_on(f, x, size[2:], bool(align_corners)),
    "affine_grid",
)
_add(_interpolate, "interpolate")
_add(_layer_norm, layer_norm="layer_normalization")
_add(_batch_norm, batch_norm="batch_normalization")
_add(_group_norm, group_norm="group_normalization")
_add(_instance_norm, instance_norm="instance_normalization")
_add(_recurrent, "gru lstm")
_add(_spectral, "stft istft")
_add(_roi_align, "roi_align")
_add(_loss, mse_loss="squared_error", l1_loss="absolute_error")
_add(_loss, binary_cross_entropy_with_logits="sigmoid_cross_entropy")
_add(_loss, "binary_cross_entropy")
_add(_cross_entropy, cross_entropy="softmax_cross_entropy")
_add(_filled(0), zeros="constant")
_add(_filled(1), ones="constant")
_add(_creating(lambda f, size, value: passed_on(f, value, size)), full="constant")
_add(_creating(lambda f, x: passed_on(f, 0, x.shape)), zeros_like="constant")
_add(_creating(lambda f, x: passed_on(f, 1, x.shape)), ones_like="constant")
_add(_creating(lambda f, x, value: passed_on(f, value, x.shape)), full_like="constant")
_add(_creating(lambda f, start, end, *step: passed_on(f, start, end, *step)), "arange")
_add(_creating(passed_on), "linspace")
_add(_creating(lambda f, *size: passed_on(f, shape=per_axis(size[0], 1) + size[1:])), "rand randn")
# These do the op's job by other conventions, so no call of them stands for it.
_add(None, "randint unique huber_loss", smooth_l1_loss="huber_loss", kl_div="kl_multinomial")
_add(
    None,
    multinomial="random_choice",
    randperm="random_choice",
    rand_like="rand",
    randn_like="randn",
)
_add(
    None,
    gather="gather_nd",
    scatter="scatter_nd",
    setitem="scatter_nd",
    masked_scatter="bool_scatter",
)
_add(None, flatten="reshape", squeeze="reshape", unsqueeze="reshape", split="slice", chunk="slice")
_add(None, bitwise_left_shift="bit_shift", bitwise_right_shift="bit_shift", nan_to_num="reset_nan")
_add(None, eye="eye_like", diagonal="matrix_diag_part", slogdet="batch_logdet")
_add(None, deform_conv2d="deformable_convolution", nms="onnx_non_max_suppression")
_add(None, nll_loss="categorical_cross_entropy")
