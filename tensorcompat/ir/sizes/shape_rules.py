"""The shape of each op's result, as formulas of its operands' shapes.

A rule takes the op's arguments by name, with a `Dims` for each tensor. It assumes a valid call,
since the op checks that itself. It gives None where values decide the shape. Sizes are compared
only where no formula serves both outcomes, since each comparison limits the sizes of a port.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorcompat.core import trees
from tensorcompat.core.backend import Function
from tensorcompat.ir.sizes.symbolic import always_equal, guarded, larger, smaller, variables_in

Shape = Sequence[Any]


class Dims:
    """Stands for a tensor."""

    def __init__(self, shape: Iterable[Any], *, may_be_mask: bool = False) -> None:
        self.shape, self.may_be_mask = tuple(shape), may_be_mask
        self.ndim = len(self.shape)

    def resized(self, dim: int, *sizes: Any) -> Dims:
        """With `sizes` in the place of one axis."""
        dim %= max(self.ndim, 1)
        return Dims((*self.shape[:dim], *sizes[: len(sizes) * self.ndim], *self.shape[dim + 1 :]))


RULES: dict[str, Function] = {}


def _rule(ops: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def _listed(sizes: Any, count: int = 1) -> tuple[Any, ...]:
    listed = tuple(sizes) if isinstance(sizes, (tuple, list)) else (sizes,)
    return listed * count if len(listed) == 1 else listed


def broadcast_shape(*shapes: Shape) -> tuple[Any, ...]:
    rank = max(map(len, shapes), default=0)
    columns = zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True)
    return tuple(functools.reduce(_broadcast_size, sizes) for sizes in columns)


def _broadcast_size(a: Any, b: Any) -> Any:
    for fixed, other in ((a, b), (b, a)):
        if not variables_in(fixed):
            return other if fixed == 1 else fixed
    return a if a == b or b == 1 else b if a == 1 else None


def _ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


@_rule("""
    elu gelu hardsigmoid hardswish leaky_relu relu relu6 sigmoid silu softplus abs neg reciprocal
    sign square acos asin atan cos cosh erf exp expm1 log log10 log1p log2 rsqrt sin sinh sqrt tan
    tanh astype isinf isnan logical_not stop_gradient ceil floor round dropout full_like ones_like
    zeros_like scatter_add setitem batch_norm group_norm instance_norm layer_norm rms_norm flip roll
    tril triu cumsum softmax log_softmax
""")
def _unchanged(x: Dims, **_: Any) -> Dims:
    return Dims(x.shape)


@_rule("""
    add sub mul div pow atan2 eq ne ge gt le lt logical_and logical_or masked_fill where clamp
    floor_divide maximum minimum remainder
""")
def _elementwise(**arguments: Any) -> Dims:
    return Dims(broadcast_shape(*(x.shape for x in arguments.values() if isinstance(x, Dims))))


@_rule("amax amin mean prod sum argmax argmin logsumexp std var vector_norm")
def _reduction(x: Dims, dim: Any, keepdim: bool, **_: Any) -> Dims:
    dims = {axis % max(x.ndim, 1) for axis in _listed(() if dim is None else dim)}
    sizes = ((size, axis in dims or not dims) for axis, size in enumerate(x.shape))
    return Dims(1 if is_reduced else size for size, is_reduced in sizes if keepdim >= is_reduced)


@_rule("all any")
def _truth(x: Dims, dim: Any, keepdim: bool) -> Dims:
    return x if dim in ((), []) else _reduction(x, dim, keepdim)


RULES["zeros"] = RULES["ones"] = lambda size, **_: Dims(trees.leaves(size))
RULES["full"] = lambda size, **_: Dims(_listed(size))
RULES["uniform"] = RULES["normal"] = lambda shape, **_: Dims(shape)
RULES["eye"] = lambda n, m, **_: Dims((n, n if m is None else m))
RULES["linspace"] = lambda steps, **_: Dims([steps])
RULES["hann_window"] = lambda window_length, **_: Dims([window_length])
RULES["running_statistics"] = lambda mean, variance, **_: [mean, variance]
RULES["as_strided"] = lambda size, **_: Dims(_listed(size))
RULES["embedding"] = lambda x, weight, **_: Dims((*x.shape, *weight.shape[1:]))
RULES["gather"] = lambda index, **_: Dims(index.shape)
RULES["index_select"] = lambda x, dim, index: x.resized(dim, math.prod(index.shape))
RULES["one_hot"] = lambda x, num_classes: Dims((*x.shape, num_classes)) if num_classes > 0 else None
RULES["sort"] = lambda x, **_: [Dims(x.shape)] * 2
RULES["topk"] = lambda x, k, dim, **_: [x.resized(dim, k)] * 2
RULES["glu"] = lambda x, dim: x.resized(dim, x.shape[dim] // 2)
RULES["unbind"] = lambda x, dim: [x.resized(dim)] * guarded(x.shape[dim])
RULES["permute"] = lambda x, dims: Dims(x.shape[axis] for axis in _listed(dims))
RULES["linear"] = lambda x, weight, **_: Dims((*x.shape[:-1], *weight.shape[:-1]))


@_rule("arange")
def _arange(start: Any, end: Any, step: Any, **_: Any) -> Dims:
    start, end = (0, start) if end is None else (0 if start is None else start, end)
    if all(isinstance(number, int) for number in (start, end, step)):
        return Dims([larger(-((start - end) // step), 0)])
    return Dims([larger(math.ceil((end - start) / step), 0)])


@_rule("mse_loss l1_loss binary_cross_entropy_with_logits")
def _loss(x: Dims, target: Dims, reduction: str, **_: Any) -> Dims:
    return Dims(broadcast_shape(x.shape, target.shape) if reduction == "none" else ())


@_rule("cross_entropy")
def _cross_entropy(x: Dims, reduction: str, **_: Any) -> Dims:
    return x.resized(int(x.ndim > 1)) if reduction == "none" else Dims(())


@_rule("reshape")
def _reshape(x: Dims, shape: Any) -> Dims:
    return Dims(resolved_shape(x.shape, _listed(shape)))


def resolved_shape(old: Shape, new: Shape) -> tuple[Any, ...]:
    """`new`, with the size that its negative one stands for."""
    is_free = [size < 0 for size in new]
    above, below = list(old), []
    for size in (size for size, free in zip(new, is_free, strict=True) if not free):
        twin = next((at for at, other in enumerate(above) if always_equal(size, other)), None)
        if twin is None:
            below.append(size)
        else:
            del above[twin]
    pairs = zip(new, is_free, strict=True)
    return tuple(math.prod(above) // math.prod(below) if free else size for size, free in pairs)


@_rule("broadcast_to")
def _broadcast_to(x: Dims, size: Any) -> Dims:
    sizes = _listed(size)
    return Dims(x.shape[at] if n < 0 else n for at, n in enumerate(sizes, -len(sizes)))


@_rule("flatten")
def _flatten(x: Dims, start_dim: int, end_dim: int) -> Dims:
    start, stop = start_dim % max(x.ndim, 1), end_dim % max(x.ndim, 1) + 1
    return Dims((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@_rule("squeeze")
def _squeeze(x: Dims, dim: Any) -> Dims:
    dims = range(x.ndim) if dim is None else [axis % max(x.ndim, 1) for axis in _listed(dim)]
    return Dims(size for axis, size in enumerate(x.shape) if axis not in dims or size != 1)


@_rule("unsqueeze")
def _unsqueeze(x: Dims, dim: int, size: int = 1) -> Dims:
    dim %= x.ndim + 1
    return Dims((*x.shape[:dim], size, *x.shape[dim:]))


RULES["stack"] = lambda tensors, dim: _unsqueeze(tensors[0], dim, len(tensors))


@_rule("transpose")
def _transpose(x: Dims, dim0: int, dim1: int) -> Dims:
    return x.resized(dim0, x.shape[dim1]).resized(dim1, x.shape[dim0]) if x.ndim else x


@_rule("cat")
def _cat(tensors: Sequence[Dims], dim: int) -> Dims:
    parts = [x for x in tensors if not always_equal(x.shape, (0,))]
    return parts[0].resized(dim, sum(x.shape[dim] for x in parts)) if parts else Dims([0])


@_rule("tile")
def _tile(x: Dims, dims: Any) -> Dims:
    counts = _listed(dims)
    rank = max(x.ndim, len(counts))
    padded = ((*[1] * (rank - len(sizes)), *sizes) for sizes in (x.shape, counts))
    return Dims(map(math.prod, zip(*padded, strict=True)))


@_rule("pad")
def _pad(x: Dims, pad: Sequence[Any], **_: Any) -> Dims:
    for at in range(0, len(pad), 2):
        dim = -1 - at // 2
        x = x.resized(dim, x.shape[dim] + pad[at] + pad[at + 1])
    return Dims(x.shape)


@_rule("split")
def _split(x: Dims, split_size_or_sections: Any, dim: int) -> list[Dims]:
    sizes, length = split_size_or_sections, x.shape[dim]
    if not isinstance(sizes, (tuple, list)):
        whole = guarded(larger(_ceil_div(length, larger(sizes, 1)), 1)) - 1
        sizes = [*[sizes] * whole, length - whole * sizes]
    return [x.resized(dim, size) for size in sizes]


@_rule("chunk")
def _chunk(x: Dims, chunks: Any, dim: int) -> Any:
    if x.shape[dim] == 0:
        return [x] * guarded(chunks)
    return _split(x, _ceil_div(x.shape[dim], chunks), dim)


@_rule("diagonal")
def _diagonal(x: Dims, offset: Any, dim1: int, dim2: int) -> Dims:
    rest = (size for axis, size in enumerate(x.shape) if axis not in (dim1 % x.ndim, dim2 % x.ndim))
    rows, columns = x.shape[dim1] + smaller(offset, 0), x.shape[dim2] - larger(offset, 0)
    return Dims((*rest, larger(smaller(rows, columns), 0)))


@_rule("unfold")
def _unfold(x: Dims, dim: int, size: Any, step: Any, dilation: Any) -> Dims:
    if not x.ndim:
        return Dims([size])
    return Dims((*x.resized(dim, _windows(x.shape[dim], size, step, 0, dilation)).shape, size))


@_rule("overlap_add")
def _overlap_add(x: Dims, dim: int, step: Any, dilation: Any, length: Any) -> Dims:
    frames = Dims(x.shape[:-1])
    if length is None:
        count, span = frames.shape[dim], larger((x.shape[-1] - 1) * dilation + 1, 0)
        length = (count - 1) * step + span if count > 0 else 0
    return frames.resized(dim, length)


def slice_length(size: Any, key: slice) -> Any:
    step = 1 if key.step is None else key.step
    first, last = (0, size) if step > 0 else (size - 1, -1)
    low, high = (first, last) if step > 0 else (last, first)

    def place(bound: Any, default: Any, is_lower: bool) -> Any:
        """Only the side on which a bound cuts needs a limit; the other gives an empty slice."""
        if bound is None:
            return default
        bound = bound + size if bound < 0 else bound
        return larger(bound, low) if is_lower else smaller(bound, high)

    span = place(key.stop, last, step < 0) - place(key.start, first, step > 0)
    return larger(_ceil_div(span, step) if step > 0 else _ceil_div(-span, -step), 0)


@_rule("getitem")
def _getitem(x: Dims, key: Any) -> Dims | None:
    parts = [*map(_as_index, key if isinstance(key, tuple) else (key,))]
    if any(isinstance(part, Dims) and part.may_be_mask for part in parts):
        return None
    taken = sum(part is not None and part is not ... for part in parts)
    sizes, kept = iter(x.shape), list[Any]()
    # Each index's place in the key, and among the axes that are kept.
    places: list[tuple[int, int]] = []
    for at, part in enumerate(parts):
        if part is ...:
            kept += [next(sizes) for _ in range(x.ndim - taken)]
        elif part is None or isinstance(part, slice):
            kept.append(1 if part is None else slice_length(next(sizes), part))
        else:
            next(sizes)
            places.append((at, len(kept)))
    are_together = places and places[-1][0] - places[0][0] < len(places)
    position = places[0][1] if are_together else 0
    picked = broadcast_shape(*(part.shape for part in parts if isinstance(part, Dims)))
    return Dims((*kept[:position], *picked, *kept[position:], *sizes))


def _as_index(part: Any) -> Any:
    if not isinstance(part, (bool, list, tuple, range)):
        return part
    shape = []
    while isinstance(part, (list, tuple, range)):
        shape.append(len(part))
        part = part[0] if part else 0
    return Dims(shape, may_be_mask=isinstance(part, bool))


@_rule("matmul")
def _matmul(x: Dims, other: Dims) -> Dims:
    columns = other.shape[-1:] if other.ndim > 1 else ()
    return Dims((*broadcast_shape(x.shape[:-2], other.shape[:-2]), *x.shape[-2:-1], *columns))


@_rule("einsum")
def _einsum(equation: Any, operands: Any) -> Dims:
    if not isinstance(equation, str):  # Each operand comes before a list of its labels.
        parts = (equation, *operands)
        lists = [part for part in parts if not isinstance(part, Dims)]
        terms = ["".join("." if n is ... else chr(ord("A") + n) for n in part) for part in lists]
        operands = [part for part in parts if isinstance(part, Dims)]
        equation = "->".join([",".join(terms[: len(operands)]), *terms[len(operands) :]])
    given, arrow, wanted = equation.replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, tuple[Any, ...]] = {".": ()}
    for labels, x in zip(given.split(","), trees.leaves(operands), strict=True):
        at = 0
        for label in labels:
            count = x.ndim - len(labels) + 1 if label == "." else 1
            sizes[label] = broadcast_shape(sizes.get(label, ()), x.shape[at : at + count])
            at += count
    if not arrow:
        wanted = "." + "".join(sorted(n for n in sizes if n != "." and given.count(n) == 1))
    return Dims(size for label in wanted for size in sizes[label])


@_rule("scaled_dot_product_attention")
def _attention(query: Dims, key: Dims, value: Dims, enable_gqa: bool, **_: Any) -> Dims:
    others = ((*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (key, value))
    return Dims((*broadcast_shape(query.shape[:-2], *others), query.shape[-2], value.shape[-1]))


def _windows(size: Any, kernel: Any, stride: Any, pad: Any, gap: Any, ceil: bool = False) -> Any:
    room = size + 2 * pad - gap * (kernel - 1) - 1
    if not ceil:
        return room // stride + 1
    # The last window must start before the padding at the end.
    return smaller(_ceil_div(room, stride) + 1, _ceil_div(size + pad, stride))


def _per_axis(x: Dims, rank: int, *settings: Any) -> Iterable[tuple[Any, ...]]:
    return zip(x.shape[-rank:], *(_listed(setting, rank) for setting in settings), strict=True)


@_rule("conv1d conv2d")
def _convolution(x: Dims, weight: Dims, stride: Any, padding: Any, dilation: Any, **_: Any) -> Dims:
    rank = weight.ndim - 2
    pad = 0 if isinstance(padding, str) else padding
    axes = _per_axis(x, rank, weight.shape[2:], stride, pad, dilation)
    sizes = (_ceil_div(axis[0], axis[2]) if padding == "same" else _windows(*axis) for axis in axes)
    return Dims((*x.shape[: -rank - 1], weight.shape[0], *sizes))


@_rule("conv_transpose1d conv_transpose2d")
def _transposed_convolution(x: Dims, weight: Dims, groups: int, **options: Any) -> Dims:
    rank = weight.ndim - 2
    settings = (options[name] for name in ("stride", "padding", "output_padding", "dilation"))
    sizes = (
        (size - 1) * stride - 2 * pad + gap * (kernel - 1) + extra + 1
        for size, kernel, stride, pad, extra, gap in _per_axis(x, rank, weight.shape[2:], *settings)
    )
    return Dims((*x.shape[: -rank - 1], weight.shape[1] * groups, *sizes))


def _pooling(
    rank: int, x: Dims, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, **options: Any
) -> Any:
    stride = kernel_size if stride is None or not _listed(stride) else stride
    axes = _per_axis(x, rank, kernel_size, stride, padding, options.get("dilation", 1), ceil_mode)
    pooled = Dims((*x.shape[:-rank], *(_windows(*axis) for axis in axes)))
    return [pooled, pooled] if options.get("return_indices") else pooled


def _adaptive_pooling(rank: int, x: Dims, output_size: Any) -> Dims:
    sizes = (old if new is None else new for old, new in _per_axis(x, rank, output_size))
    return Dims((*x.shape[:-rank], *sizes))


for _rank in (1, 2):
    _rule(f"max_pool{_rank}d avg_pool{_rank}d")(functools.partial(_pooling, _rank))
    RULES[f"adaptive_avg_pool{_rank}d"] = functools.partial(_adaptive_pooling, _rank)


@_rule("interpolate interpolate_exactly")
def _interpolate(x: Dims, size: Any, scale_factor: Any, **_: Any) -> Dims:
    if size is None:
        size = [math.floor(old * by) for old, by in _per_axis(x, x.ndim - 2, scale_factor)]
    return Dims((*x.shape[:2], *_listed(size, x.ndim - 2)))


@_rule("roi_align")
def _roi_align(x: Dims, boxes: Any, output_size: Any, **_: Any) -> Dims:
    count = sum(part.shape[0] for part in trees.leaves(boxes))
    return Dims((count, x.shape[1], *_listed(output_size, 2)))


def _recurrent(
    gates: int, x: Dims, weights: Any, num_layers: int, bidirectional: bool, **options: Any
) -> Any:
    directions, width = 1 + bidirectional, weights[1].shape[1]
    batch = (x.shape[int(not options["batch_first"])],) if x.ndim == 3 else ()
    h = Dims((num_layers * directions, *batch, width))
    states = h if gates == 3 else [h, h.resized(-1, weights[0].shape[0] // gates)]
    return [x.resized(-1, directions * width), states]


RULES["gru"], RULES["lstm"] = functools.partial(_recurrent, 3), functools.partial(_recurrent, 4)


@_rule("stft")
def _stft(x: Dims, n_fft: Any, hop_length: Any, center: bool, onesided: Any, **_: Any) -> Dims:
    hop = n_fft // 4 if hop_length is None else hop_length
    frames = _windows(x.shape[-1], n_fft, hop, n_fft // 2 if center else 0, 1)
    return x.resized(-1, n_fft if onesided is False else n_fft // 2 + 1, frames, 2)


@_rule("istft")
def _istft(x: Dims, n_fft: Any, hop_length: Any, center: bool, length: Any, **_: Any) -> Dims:
    if length is None:
        hop = n_fft // 4 if hop_length is None else hop_length
        length = n_fft + hop * (x.shape[-2] - 1) - (n_fft // 2 * 2 if center else 0)
    return Dims((*x.shape[:-3], length))
