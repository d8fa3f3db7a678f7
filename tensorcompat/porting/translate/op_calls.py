"""A source's call of one of tensorcompat's own ops. It is one node, whatever it is lowered to."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.core import dtypes
from tensorcompat.ir.builder import Builder, Value
from tensorcompat.ir.builtins import FUNCTIONS, PLACING
from tensorcompat.ir.interpolation import has_rounded_positions


def without_placement(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A port makes its tensors wherever it runs."""
    return {name: value for name, value in kwargs.items() if name not in PLACING}


def add_op_call(
    g: Builder, op: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: object
) -> list[Value]:
    """A value for each tensor in `result`, which the call gave. The arguments hold Values."""
    signature = inspect.signature(FUNCTIONS[op])
    bound = signature.bind(*args, **without_placement(kwargs))
    given = bound.arguments
    if op == "dropout" and (not given.get("training", True) or given.get("p") == 0):
        return [args[0]]
    if given.get("dtype") is not None:
        given["dtype"] = dtypes.parse(given["dtype"])
    for name in kwargs.keys() & given.keys():
        if given[name] is signature.parameters[name].default:
            del given[name]
    # A graph's `interpolate` rounds its positions as PyTorch does, and the op does not.
    if op == "interpolate" and has_rounded_positions(given):
        op = "interpolate_exactly"
    return _unpacked(g.call(op, *bound.args, **bound.kwargs), result)


def _unpacked(value: Value, result: object) -> list[Value]:
    if not isinstance(result, (tuple, list)):
        return [value]
    pairs = zip(value.builder.items(value, len(result)), result, strict=True)
    return [part for pair in pairs for part in _unpacked(*pair)]
