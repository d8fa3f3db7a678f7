"""translation(g, *arguments) takes a call's arguments, with an Operand for each tensor."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import dtypes
from tensorcompat.porting.frontend import TranslationTable, UntranslatableError, symbolic

TABLE = TranslationTable()


def channels_first(layout: str) -> None:
    if layout != "channels_first":
        raise UntranslatableError(f"its layout is {layout}")


def number_as(number: Any, dtype: str) -> Any:
    if dtype == "bool":
        return bool(number)
    return symbolic.apply("float" if dtypes.is_float(dtype) else "int", number)


def single(values: Any) -> Any:
    """A size that is the same along every axis, as one number."""
    if isinstance(values, (tuple, list)):
        return values[0] if len(values) == 1 else tuple(values)
    return values
