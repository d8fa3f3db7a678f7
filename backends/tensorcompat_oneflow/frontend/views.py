"""Which calls give views. That often depends on strides and sizes, and then the memory is asked."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.extend import Tensor
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.recorded_tensor import Operand
from tensorcompat_oneflow.frontend.tensors import overlap

_ALWAYS = """T t transpose permute swapaxes swapdims movedim unsqueeze expand_dims squeeze expand
    broadcast_to narrow select split chunk unbind unfold_tensor detach"""
_IF_CONTIGUOUS = "reshape view flatten"
_SOMETIMES = """getitem slice reshape_like as_strided diagonal tensor_split hsplit vsplit repeat
    tile repeat_interleave einsum pixel_shuffle meshgrid broadcast_tensors broadcast_like
    atleast_1d atleast_2d atleast_3d stop_gradient"""
_POSSIBLE = frozenset(f"{_ALWAYS} {_IF_CONTIGUOUS} {_SOMETIMES} unfold".split())


def viewed(entry: Entry, result: Tensor, operands: Sequence[Operand]) -> Operand | None:
    """The operand whose memory `result` shares."""
    if not operands or entry.name.removeprefix("tc.") not in _POSSIBLE or 0 in result.shape:
        return None
    if entry.name in _ALWAYS.split():
        return operands[0]
    if entry.name in _IF_CONTIGUOUS.split() and operands[0].traced.tensor.is_contiguous():
        return operands[0]
    return next((x for x in operands if overlap(result, x.traced.tensor)), None)
