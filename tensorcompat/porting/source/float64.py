"""Runs an op in float64 where it would give float32."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensorcompat import ops
from tensorcompat.core import trees
from tensorcompat.core.backend import Function
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import Error
from tensorcompat.ir.builtins import FUNCTIONS, facts_of


def in_float64(op: str, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """For float64 operands. float32 can then come only from a default dtype, or from a draw."""
    result = function(*args, **kwargs)
    if "float32" not in map(_dtype, trees.leaves(result)):
        return result
    if facts_of(op).is_random is None:
        with suppress(Error, TypeError):  # The integers may be indices.
            if "dtype" in inspect.signature(FUNCTIONS[op]).parameters:
                result = function(*args, **{**kwargs, "dtype": "float64"})
            else:
                result = function(*cast(args, ("bool", "int32", "int64"), "float64"), **kwargs)
    return cast(result, ("float32",), "float64")


def cast(tree: Any, dtypes: Sequence[str], to: DTypeName) -> Any:
    """With each tensor of one of `dtypes` converted."""
    return trees.map_leaves(lambda x: ops.astype(x, to) if _dtype(x) in dtypes else x, tree)


def _dtype(x: Any) -> str | None:
    backend = find_backend(x)
    return None if backend is None else backend.dtype_of(x)
