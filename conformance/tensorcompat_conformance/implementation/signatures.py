"""Which of an op's arguments a function takes, and how they are passed to it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from tensorcompat.core.backend import Function
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.errors import ArgumentError
from tensorcompat_conformance.generate.draw import Arguments

# Kernels often work on the last axis alone, and so lack these.
LAST_AXIS = ("dim", "normalized_shape")
# They tell a creation op where its result belongs, which a function for one backend knows.
_PLACEMENT = ("backend", "like", "device")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


class Slot(NamedTuple):
    """Where one of the op's arguments goes."""

    argument: str
    # The function's name for it, or None if it is passed by position.
    keyword: str | None
    # If so, it gets the op's default where a call leaves the argument out.
    is_required: bool


def _of_op(op: str) -> inspect.Signature:
    return inspect.signature(OPS[op].function)


def is_autograd_function(function: object) -> bool:
    methods = ("apply", "forward", "backward")
    return inspect.isclass(function) and all(hasattr(function, name) for name in methods)


def _parameters(function: Function) -> list[Parameter]:
    owner = function if inspect.isclass(function) else getattr(function, "__self__", None)
    forward = getattr(owner if is_autograd_function(owner) else function, "forward", function)
    try:
        found = list(inspect.signature(forward).parameters.values())
    except (TypeError, ValueError):  # Compiled functions have none.
        return list(_ANYTHING.parameters.values())
    if not is_autograd_function(owner):
        return found
    # `forward` takes a context first, unless the class has a `setup_context` of its own.
    definers = [x for x in getattr(owner, "__mro__", ()) if "setup_context" in vars(x)]
    if found and len(definers) < 2 and found[0].kind in _POSITIONAL:
        del found[0]
    # `apply` takes no keywords.
    kept = [x for x in found if x.kind <= Parameter.VAR_POSITIONAL]
    return [x.replace(kind=Parameter.POSITIONAL_ONLY) if x.kind in _POSITIONAL else x for x in kept]


def slots_of(function: Function, op: str) -> list[Slot]:
    """Arguments are matched by name. A required one may have another name, in the same place."""
    own, theirs = _of_op(op).parameters, _parameters(function)
    order = [x for x in own.values() if x.kind <= Parameter.VAR_POSITIONAL]
    named = {x.name for x in theirs if x.name in own and own[x.name].kind != x.POSITIONAL_ONLY}
    kinds = {x.kind for x in theirs}
    slots: dict[str, Slot] = {}
    has_gap = False
    for position, x in enumerate(theirs):
        if x.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            continue
        is_required = x.default is x.empty
        match = own[x.name] if x.name in named else None
        if match is None and x.kind in _POSITIONAL:
            if any(own[name].kind == Parameter.VAR_POSITIONAL for name in slots):
                continue
            match = next((p for p in order[position : position + 1] if p.name not in named), None)
            match = match if match and (is_required or match.default is match.empty) else None
        if match is None and is_required:
            raise ArgumentError(f"the function needs {x.name!r}, but {op} takes {', '.join(own)}")
        by_position = x.kind == Parameter.POSITIONAL_ONLY or (is_required and x.kind in _POSITIONAL)
        has_gap |= match is None
        if match is not None and not (by_position and has_gap):
            slots[match.name] = Slot(match.name, None if by_position else x.name, is_required)
    for x in (x for name, x in own.items() if name not in slots):
        is_optional = x.default is not x.empty
        by_keyword = Parameter.VAR_KEYWORD in kinds and x.kind != Parameter.VAR_POSITIONAL
        if Parameter.VAR_POSITIONAL in kinds and x in order and not (is_optional and by_keyword):
            slots[x.name] = Slot(x.name, None, not is_optional)
        elif by_keyword and x.name not in _PLACEMENT:
            slots[x.name] = Slot(x.name, x.name, not is_optional)
        elif not is_optional and x.name not in LAST_AXIS:
            raise ArgumentError(f"{op} needs {x.name!r}, which the function does not take")
    return list(slots.values())


def left_out(op: str, slots: Sequence[Slot]) -> list[str]:
    """The op's arguments that the function does not take."""
    taken = {*_PLACEMENT, *(slot.argument for slot in slots)}
    return [name for name in _of_op(op).parameters if name not in taken]


def is_required(op: str, argument: str) -> bool:
    return _of_op(op).parameters[argument].default is Parameter.empty


def without(op: str, drawn: Arguments, names: Sequence[str]) -> Arguments:
    """The call, with these arguments left to their defaults, or else to the last axis."""
    bound = _of_op(op).bind(*drawn.args, **drawn.kwargs)
    for name in names:
        if not is_required(op, name):
            bound.arguments.pop(name, None)
        elif name == "dim":
            bound.arguments[name] = -1
    return Arguments(bound.args, bound.kwargs)


def by_name(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return dict(_of_op(op).bind(*args, **kwargs).arguments)


def rearranged(
    op: str, slots: Sequence[Slot], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The function's arguments, for a call of the op."""
    own, given = _of_op(op).parameters, by_name(op, args, kwargs)
    wanted = [slot for slot in slots if slot.is_required or slot.argument in given]
    positional = [slot for slot in slots if slot.keyword is None]
    while positional and positional[-1] not in wanted:
        positional.pop()
    values: list[Any] = []
    for name in (slot.argument for slot in positional):
        is_spread = own[name].kind == Parameter.VAR_POSITIONAL
        values += given.get(name, ()) if is_spread else [given.get(name, own[name].default)]
    return values, {
        slot.keyword: given.get(slot.argument, own[slot.argument].default)
        for slot in wanted
        if slot.keyword is not None
    }
