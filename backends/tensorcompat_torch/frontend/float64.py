"""Runs an ATen op in float64 where it would use float32."""

from __future__ import annotations

import functools
from typing import Any

import torch

from tensorcompat.extend import trees

_WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}


def in_float64(op: Any, args: Any, kwargs: Any) -> Any:
    if op is torch.ops.aten.lift_fresh.default:  # As for `torch.tensor`.
        return _wide(op(*args))
    shares_memory, takes_dtype = _facts(op)
    if shares_memory:
        return op(*args, **kwargs)
    args, kwargs = trees.map_leaves(_wide, (args, kwargs))
    result = op(*args, **kwargs)
    if not torch.is_tensor(result) or result.dtype != torch.float32:
        return result
    if takes_dtype:
        return op(*args, **{**kwargs, "dtype": torch.float64})
    return op(*(x.double() if torch.is_tensor(x) else x for x in args), **kwargs).double()


@functools.cache
def _facts(op: Any) -> tuple[bool, bool]:
    takes_dtype = any(x.name == "dtype" and x.kwarg_only for x in op._schema.arguments)
    return op.is_view or op._schema.is_mutable, takes_dtype


def _wide(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.to(_WIDER[leaf.dtype]) if leaf.dtype in _WIDER else leaf
    return _WIDER.get(leaf, leaf) if isinstance(leaf, torch.dtype) else leaf
