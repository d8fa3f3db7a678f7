"""`nnabla.functions`, in float32 and under this thread's `settings`."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any

import nnabla as nn
from nnabla import function_bases

from tensorcompat.extend import Function, Shape, Tensor
from tensorcompat_nnabla.settings import context, is_eager, own

# nnabla's definitions take no argument for auto_forward; each looks up this one name.
_SCOPE = {**vars(function_bases), "get_auto_forward": is_eager}
_CPU = nn.Context(["cpu:float"], "CpuCachedArray", "0")


def _function(name: str, context: Function = context) -> Function:
    base = getattr(function_bases, name).__function_api_base__
    call = FunctionType(base.__code__, _SCOPE, name, base.__defaults__)
    return lambda *args, **kwargs: settled(call(context(), *args, **kwargs))


def __getattr__(name: str) -> Function:
    return globals().setdefault(name, _function(name))  # type: ignore[no-any-return]


def settled(out: Tensor) -> Tensor:
    """A function's result, with the flags that this thread's settings ask for."""
    if type(out) is not nn.Variable:
        return out
    if not own.gradients:
        if own.eager:
            return out.get_unlinked_variable(need_grad=False)
        out.need_grad = False
    if own.region is not None:
        own.region.append(out.apply(recompute=True))
    return out


_sum, _scatter_nd = _function("sum"), _function("scatter_nd")
# Only on the CPU does the first check its bounds, and the second write in order. On another device,
# nnabla moves their values there and back.
checked_gather_nd = _function("gather_nd", lambda: _CPU)
ordered_scatter_nd = _function("scatter_nd", lambda: _CPU)


def sum(x: Tensor, axis: int | Sequence[int], keepdims: bool = False) -> Tensor:
    return _sum(x, [axis] if isinstance(axis, int) else axis, keepdims)


def scatter_nd(data: Tensor, indices: Tensor, shape: Shape, **options: Any) -> Tensor:
    return _scatter_nd(data, indices, None, shape, **options)
