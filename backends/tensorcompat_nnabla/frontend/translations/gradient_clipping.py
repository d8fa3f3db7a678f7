"""Functions that change only the gradient."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates


@translates("ClipGradByValue", takes=[Kind.FLOAT, Kind.FIXED])
def _by_value(g: Writer, x: Operand, low: Operand, high: Operand) -> Value:
    return g.clip_gradient(x, low, high) if x.is_tracked else x


@translates("ClipGradByNorm")
def _by_norm(g: Writer, x: Operand, *, clip_norm: float, axes: Sequence[int]) -> Value:
    return g.normalize_gradient(x, clip_norm, tuple(axes)) if x.is_tracked else x
