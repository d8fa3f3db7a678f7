"""Running sums, products and extremes."""

from __future__ import annotations

import functools

from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.ordering import with_indices
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


def _running(op: str, g: Writer, x: Operand, dim: int, *, dtype: str | None) -> Value:
    return g.call(op, x, dim, **({} if dtype is None else {"dtype": dtype}))


same_arguments("logcumsumexp")
for _op in ("cumsum", "cumprod"):
    translates(_op)(functools.partial(_running, _op))
for _op in ("cummax", "cummin"):
    translates(_op)(with_indices(_op))
