"""Notes on what a port does not copy, above all OneFlow's defects. They explain a failed proof."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import is_random
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, RecordedTensor, Writer
from tensorcompat_oneflow.frontend.tensors import overlap

_DROPPING_NAN = "amax amin max min maximum minimum argmax argmin sort topk softmax log_softmax"
# From this ratio of mean to spread, float32 keeps fewer than three digits of the variance.
_CANCELLING = 100


def note_call(g: Writer, entry: Entry, operands: Sequence[Operand], result: Tensor) -> None:
    if not operands or 0 in operands[0].traced.tensor.shape:
        return
    x = operands[0]
    if entry.name in _DROPPING_NAN.split() and np.isnan(x.example()).any():
        g.note(f"OneFlow's {entry.label} can drop a NaN. The port passes it on.")
    if entry.name == "reduce_nansum" and x.traced.differentiable:
        g.note("OneFlow's nansum passes a gradient to a NaN that it leaves out. The port does not.")
    if entry.name == "diagonal" and x.ndim > 2 and x.traced.differentiable:
        g.note("Over more than two axes, OneFlow's diagonal can have a wrong gradient.")
    if entry.name == "deform_conv2d" and result.shape[1] > 1:
        g.note(
            "With several output channels, OneFlow's deform_conv2d has wrong gradients for its "
            "input, offset and mask. The port has the right ones."
        )
    if entry.name in ("negative", "sign", "square") and result.is_floating_point() > x.is_float:
        g.note(f"OneFlow's {entry.label} makes float32 of integers, and so does the port.")


def note_cancellation(g: Writer, x: Operand) -> None:
    """For a batch norm that trains."""
    channels = np.moveaxis(x.example(), 1, 0).reshape(x.traced.tensor.shape[1], -1)
    if (np.abs(channels.mean(1)) > _CANCELLING * np.sqrt(channels.var(1) + 1e-5)).any():
        g.note(
            f"In {g.module or 'the model'}, the mean is much larger than the spread, and "
            "OneFlow's batch norm loses the variance's digits. The port keeps them."
        )


def note_write(g: Writer, entry: Entry, target: RecordedTensor) -> None:
    place = target.memory.written_at[1]
    if savers := [name for name, kept in target.memory.saved if overlap(target.tensor, kept)]:
        target.memory.saved.clear()
        g.note(
            f"At {place}, the source writes to a tensor that the backward pass of "
            f"{savers[0]} may read, which spoils OneFlow's gradient. If the "
            "gradients differ, make a new tensor there."
        )
    if entry.name == "fill" and target.tensor.requires_grad:
        g.note(f"At {place}, the backward pass of OneFlow's fill_ can zero other gradients too.")


def note_checkpoint(g: Writer, first_node: int) -> None:
    if any(is_random(node) or node.op == "running_statistics" for node in g.nodes[first_node:]):
        g.note(
            "In the backward pass, OneFlow's checkpoint draws new masks and moves batch norm's "
            "statistics again. The port replays the masks, and moves the statistics once."
        )
