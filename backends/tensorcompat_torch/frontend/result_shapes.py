"""The results of ops whose own shape rules would fix a size, or limit it for no reason.

Each rule takes the op's arguments, with fake tensors, and makes an empty result.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import per_axis

aten = torch.ops.aten


def _pooled(spatial: int, x: Tensor, window: Sequence[Any], ceil_mode: bool) -> Tensor:
    kernel, stride, *others = window
    geometry = [per_axis(values, spatial) for values in (kernel, stride or kernel, *others)]
    sizes = []
    for length, taps, step, margin, gap in zip(x.shape[-spatial:], *geometry, strict=True):
        reach = length + 2 * margin - gap * (taps - 1) - 1
        last = (reach + step - 1 if ceil_mode else reach) // step
        # No window starts in the padding at the end.
        sizes.append(
            1 + (torch.sym_min(last, (length + margin - 1) // step) if ceil_mode else last)
        )
    return x.new_empty((*x.shape[:-spatial], *sizes))


def _pooling(op: Any, spatial: int) -> Function:
    def rule(*args: Any, **kwargs: Any) -> Any:
        # torch's rule also knows when the channels come last in memory.
        if spatial > 1 and not any(isinstance(n, torch.SymInt) for n in trees.leaves(args)):
            return op(*args, **kwargs)
        named = dict(zip((a.name for a in op._schema.arguments), args, strict=False))
        window = [named["kernel_size"], named.get("stride")]
        window += [named.get("padding", 0), named.get("dilation", 1)]
        out = _pooled(spatial, args[0], window, named.get("ceil_mode", False))
        return (out, out.long()) if len(op._schema.returns) == 2 else out

    return rule


def _with_nones(options: Sequence[Any], count: int) -> list[Any]:
    """The dispatcher leaves out the last arguments where they have their defaults."""
    return [*options, *[None] * count][:count]


def _stft(x: Tensor, n_fft: int, *options: Any) -> Tensor:
    hop, _, window, _, onesided, return_complex = _with_nones(options, 6)
    dtype = x.dtype if window is None else torch.result_type(x, window)
    bins = n_fft if dtype.is_complex or onesided is False else n_fft // 2 + 1
    frames = (x.shape[-1] - n_fft) // (hop or n_fft // 4) + 1
    spectrum = x.new_empty((*x.shape[:-1], frames, bins), dtype=dtype.to_complex()).mT
    return spectrum if return_complex or dtype.is_complex else torch.view_as_real(spectrum)


def _istft(spectrum: Tensor, n_fft: int, *options: Any) -> Tensor:
    hop, _, _, center, _, _, length, return_complex = _with_nones(options, 8)
    if length is None:
        margins = 0 if center is False else n_fft // 2 * 2
        length = n_fft + (hop or n_fft // 4) * (spectrum.shape[-1] - 1) - margins
    dtype = spectrum.dtype if return_complex else spectrum.dtype.to_real()
    return spectrum.new_empty((*spectrum.shape[:-2], length), dtype=dtype)


def _cdist(x: Tensor, other: Tensor, *_: Any) -> Tensor:
    batch = torch.broadcast_shapes(x.shape[:-2], other.shape[:-2])
    return x.new_empty((*batch, x.shape[-2], other.shape[-2]))


def _take_along_dim(x: Tensor, index: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return x.new_empty(index.numel())
    return x.new_empty(torch.broadcast_shapes(x.sum(dim, keepdim=True).shape, index.shape))


def _one_hot(x: Tensor, classes: Any = -1) -> Tensor:
    if classes == -1:
        classes = x.fake_mode.shape_env.create_unbacked_symint()
        torch._check(classes >= 1)
    return x.new_empty((*x.shape, classes))


def _select(x: Tensor, dim: int, index: Any) -> Tensor:
    """torch 2.8 needs the value of an index that was read from a tensor."""
    if not isinstance(index, torch.SymInt) or index.node.has_hint():
        return x.select(dim, index)
    offset = x.fake_mode.shape_env.create_unbacked_symint()
    torch._check(offset >= 0)
    first = x.select(dim, 0)
    return first.as_strided(first.shape, first.stride(), offset)


def _ctc_loss(scores: Tensor, *options: Any) -> Tensor:
    is_reduced = len(options) < 5 or options[4] != 0
    return scores.new_empty(() if is_reduced else scores.shape[1:-1])


_POOLS = {
    f"{name}.default": _pooling(getattr(aten, name).default, spatial)
    for spatial in (1, 2, 3)
    for name in (f"max_pool{spatial}d", f"max_pool{spatial}d_with_indices", f"avg_pool{spatial}d")
}

RULES: dict[str, Function] = {
    **_POOLS,
    "adaptive_avg_pool1d.default": lambda x, size: x.new_empty((*x.shape[:-1], *per_axis(size, 1))),
    "stft.default": _stft,
    "istft.default": _istft,
    "one_hot.default": _one_hot,
    **({"select.int": _select} if torch.__version__ < (2, 9) else {}),
    "grid_sampler.default": lambda x, grid, *_: x.new_empty((*x.shape[:2], *grid.shape[1:-1])),
    "affine_grid_generator.default": lambda theta, size, _: theta.new_empty(
        (theta.shape[0], *size[2:], len(size) - 2)
    ),
    "cdist.default": _cdist,
    "take_along_dim.default": _take_along_dim,
    "linalg_multi_dot.default": lambda factors: functools.reduce(torch.matmul, factors),
    "mean.dim": aten.sum.dim_IntList,
    **dict.fromkeys(("ctc_loss.Tensor", "ctc_loss.IntList"), _ctc_loss),
}

# What the rules of these ask about sizes only chooses a layout.
UNGUARDED = (
    *(f"fft_{name}{axes}" for name in ("fft", "rfft", "hfft") for axes in ("", "2", "n")),
    *(f"fft_i{name}{axes}" for name in ("fft", "rfft", "hfft") for axes in ("", "2", "n")),
    *("max_unpool2d", "max_unpool3d"),
)
