"""Time on torch at realistic sizes, as a multiple of the native call. One thread, forward only."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from measuring import keep_freed_memory, print_table, time_ratio

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS

# The page names each op that is slower than this.
LISTED_ABOVE = 1.05
# These only describe a view, in microseconds whatever the size, so the checks outweigh them.
VIEWS = [
    "as_strided",
    "broadcast_to",
    "chunk",
    "diagonal",
    "flatten",
    "getitem",
    "permute",
    "reshape",
    "split",
    "squeeze",
    "stop_gradient",
    "transpose",
    "unbind",
    "unfold",
    "unsqueeze",
]

torch.manual_seed(0)
r = torch.randn
X, Y = r(64, 128, 256), r(64, 128, 256)
POSITIVE, UNIT, MASK = X.abs() + 0.1, X.tanh() * 0.9, X > 0
IMAGES, AUDIO, WINDOW = r(8, 32, 56, 56), r(16, 64000), torch.hann_window(1024)
SPECTRUM = torch.stft(AUDIO, 1024, 256, window=WINDOW, return_complex=True)
INDEX, TOKENS = torch.randint(256, X.shape), torch.randint(1000, (64, 128))
HEADS, GAIN, STATISTIC = r(8, 8, 256, 64), r(256), r(32).abs()
BOXES = torch.tensor([[0, 2.0, 3.0, 40.0, 50.0]]).repeat(64, 1)
GRU, LSTM = torch.nn.GRU(256, 128), torch.nn.LSTM(256, 128)

ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "add sub mul div floor_divide remainder atan2 maximum minimum eq ne lt le gt ge": (X, Y),
    "mse_loss l1_loss": (X, Y),
    "binary_cross_entropy_with_logits": (X, Y.sigmoid()),
    "log log2 log10 log1p sqrt rsqrt": (POSITIVE,),
    "asin acos": (UNIT,),
    "pow": (POSITIVE, Y),
    "clamp": (X, -1.0, 1.0),
    "logical_and logical_or": (MASK, Y > 0),
    "logical_not": (MASK,),
    "any all": (MASK, -1),
    "where": (MASK, X, Y),
    "masked_fill": (X, MASK, 0.0),
    "sum mean prod amax amin argmax argmin var std logsumexp cumsum sort softmax": (X, -1),
    "log_softmax unsqueeze unbind": (X, -1),
    "vector_norm": (X, 2, -1),
    "topk": (X, 8),
    "zeros ones": (X.shape,),
    "full": (X.shape, 2.0),
    "full_like": (X, 2.0),
    "arange hann_window": (2**21,),
    "linspace": (0, 1, 2**21),
    "eye": (2048,),
    "astype": (X, torch.float64),
    "reshape": (X, (64, -1)),
    "permute": (X, (0, 2, 1)),
    "transpose": (X, 1, 2),
    "broadcast_to": (GAIN, X.shape),
    "tile": (X, (1, 2, 1)),
    "cat stack": ([X, Y], 1),
    "split chunk": (X, 8),
    "flip": (X, (1,)),
    "roll": (X, 3, 1),
    "pad": (X, (2, 2)),
    "as_strided": (X, (1000, 64), (32, 1)),
    "unfold": (AUDIO, 1, 1024, 160),
    "overlap_add": (AUDIO.unfold(1, 1024, 256).contiguous(), 1, 256),
    "getitem": (X, (slice(None), slice(1, 100))),
    "setitem": (X, (slice(None), slice(1, 100)), 0.0),
    "gather": (X, 2, INDEX),
    "scatter_add": (X, 2, INDEX, Y),
    "index_select": (X, 1, INDEX[0, 0] // 2),
    "embedding": (TOKENS, r(1000, 256)),
    "one_hot": (TOKENS // 4, 250),
    "matmul linear": (X, r(256, 256)),
    "einsum": ("bij,bkj->bik", X, Y),
    "conv1d conv_transpose1d": (X, r(128, 128, 3)),
    "conv2d conv_transpose2d": (IMAGES, r(32, 32, 3, 3)),
    "max_pool1d avg_pool1d adaptive_avg_pool1d": (X, 4),
    "max_pool2d avg_pool2d adaptive_avg_pool2d": (IMAGES, 2),
    "interpolate": (IMAGES, (112, 112), None, "bilinear"),
    "roi_align": (IMAGES, BOXES, 7),
    "grid_sample": (IMAGES, r(8, 56, 56, 2).tanh(), "bilinear", "zeros", False),
    "sample_pixels": (IMAGES, torch.rand(8, 56, 56, 2) * 55),
    "affine_grid": (r(8, 2, 3), (8, 3, 224, 224), False),
    "interpolate_at": (X, 2, torch.rand(512) * 254),
    "deform_conv2d": (IMAGES, r(8, 18, 54, 54), r(32, 32, 3, 3)),
    "nms nms_mask": ((torch.rand(1000, 2, 2) * 100).cumsum(1).flatten(1), r(1000), 0.5),
    "layer_norm rms_norm": (X, (256,), GAIN),
    "batch_norm": (IMAGES, r(32), STATISTIC, r(32), r(32)),
    "group_norm": (IMAGES, 8, r(32), r(32)),
    "instance_norm": (IMAGES,),
    "scaled_dot_product_attention": (HEADS, HEADS, HEADS),
    "gru": (X[:, :16], None, list(GRU.parameters())),
    "lstm": (X[:, :16], None, list(LSTM.parameters())),
    "cross_entropy": (X.flatten(0, 1), TOKENS.flatten() // 4),
    "stft": (AUDIO, 1024, 256, 1024, WINDOW),
    "istft": (torch.view_as_real(SPECTRUM), 1024, 256, 1024, WINDOW),
}


def set_item(x: Any, key: Any, value: Any) -> Any:
    x = x.clone()
    x[key] = value
    return x


def overlap_add(frames: Any, dim: int, step: int) -> Any:
    batch, count, size = frames.shape
    shape = (batch, (count - 1) * step + size)
    return torch.ops.aten.unfold_backward(frames, shape, dim, size, step)


NATIVE: dict[str, Callable[..., Any]] = {
    "astype": torch.Tensor.to,
    "getitem": torch.Tensor.__getitem__,
    "setitem": set_item,
    "stop_gradient": torch.Tensor.detach,
    "unfold": torch.Tensor.unfold,
    "overlap_add": overlap_add,
    "vector_norm": torch.linalg.vector_norm,
    "sort": lambda x, dim: torch.sort(x, dim=dim, stable=True),
    "roi_align": torchvision.ops.roi_align,
    "deform_conv2d": torchvision.ops.deform_conv2d,
    "nms": torchvision.ops.nms,
    "nms_mask": lambda *args: torch.isin(torch.arange(1000), torchvision.ops.nms(*args)),
    "sample_pixels": lambda x, grid: F.grid_sample(x, grid / 27.5 - 1, align_corners=True),
    "interpolate_at": lambda x, _, at: x[..., at.long()].lerp(x[..., at.long() + 1], at.frac()),
    "gru": lambda x, *_: GRU(x),
    "lstm": lambda x, *_: LSTM(x),
    "stft": lambda *args: torch.view_as_real(torch.stft(*args, return_complex=True)),
    "istft": lambda x, *args: torch.istft(torch.view_as_complex(x), *args),
}


@torch.no_grad()
def ratios(ops: list[str]) -> Iterator[tuple[str, float]]:
    torch.set_num_threads(1)
    keep_freed_memory()
    given = {op: args for names, args in ARGUMENTS.items() for op in names.split()}
    for op in ops:
        args = given.get(op, (X,))
        place = {} if any(map(torch.is_tensor, trees.leaves(args))) else {"backend": "torch"}
        ours = functools.partial(getattr(tc, op), *args, **place)
        native = functools.partial(
            NATIVE.get(op) or getattr(F, op, None) or getattr(torch, op), *args
        )
        results = []
        for function in (ours, native):
            torch.manual_seed(0)
            results.append([x.double() for x in trees.leaves(function())])
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True, msg=op)
        yield op, time_ratio(ours, native, seconds=0.15 if op in VIEWS else 1)


def rows() -> Iterator[tuple[str, float]]:
    found = dict(ratios(sorted(OPS)))
    views = [found.pop(op) for op in VIEWS]
    above = {op: ratio for op, ratio in found.items() if round(ratio, 2) > LISTED_ABOVE}
    yield f"The median of {len(found)} ops that compute", median(found.values())
    yield from ((f"`{op}`", above[op]) for op in sorted(above, key=above.get))
    for op in ("sinh", "cosh"):
        ours, native = functools.partial(getattr(tc, op), X), getattr(torch, op)
        ratio = time_ratio(ours, lambda native=native: native(X.double()).float(), seconds=1)
        yield f"`{op}`, over torch's in float64, which is right on every float32", ratio
    yield f"The median of the {len(views)} views", median(views)
    yield "The slowest view", max(views)


if __name__ == "__main__":
    print_table(("Op", "Time over native"), ratios(sys.argv[1:] or sorted(OPS)))
