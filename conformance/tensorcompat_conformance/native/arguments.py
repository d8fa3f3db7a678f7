"""A case's arguments by name, whether they were passed by position or by keyword."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tensorcompat.core.dispatch import OPS
from tensorcompat_conformance.generate.case import Case


@functools.cache
def parameters_of(op: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(OPS[op].function).parameters)


def _positional_names(case: Case) -> list[str]:
    names = list(parameters_of(case.op))
    return [names[i] if i < len(names) else str(i) for i in range(len(case.args))]


def named(case: Case) -> dict[str, Any]:
    return dict(zip(_positional_names(case), case.args, strict=True)) | case.kwargs


def edited(case: Case, edit: Callable[[str, Any], Any]) -> Case:
    """`edit` gets each argument's name and value."""
    args = [edit(*pair) for pair in zip(_positional_names(case), case.args, strict=True)]
    return replace(case, args=args, kwargs={k: edit(k, v) for k, v in case.kwargs.items()})


def is_negative_zero(value: Any) -> bool:
    return isinstance(value, float) and repr(value) == "-0.0"
