"""Functions that are often given a tensor's size, where torch's parser would fix its value."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from tensorcompat.extend import Function, trees
from tensorcompat_torch.frontend import schemas

aten = torch.ops.aten

# Each takes the arguments of its op, under the same names but for the first.
_OPS: dict[Function, Any] = {
    torch.istft: aten.istft.default,
    torch.Tensor.istft: aten.istft.default,
    F.adaptive_avg_pool1d: aten.adaptive_avg_pool1d.default,
    **{
        getattr(package, name): getattr(aten, name).default
        for package in (torch, F)
        for name in (f"{kind}_pool{spatial}d" for kind in ("max", "avg") for spatial in (1, 2, 3))
        if hasattr(package, name)
    },
}


def sized_call(function: Function, args: Any, kwargs: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """The op and all its arguments, if this is such a call and one of them varies."""
    if function not in _OPS:
        return None
    if not any(isinstance(leaf, torch.SymInt) for leaf in trees.leaves((args, kwargs))):
        return None
    op = _OPS[function]
    return op, tuple(schemas.bound(op, args, {"self": kwargs.get("input"), **kwargs}).values())
