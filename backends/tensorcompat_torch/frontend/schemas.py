"""What an op's schema says: its translation, its arguments, and which of them it writes."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch._decomp import decomposition_table

from tensorcompat.extend import Function, Tensor
from tensorcompat_torch.frontend.aten.table import COMPLEX, REAL, UntranslatableError
from tensorcompat_torch.kinks import CONVENTIONS, KINKS

aten = torch.ops.aten
VALUE_READS = (aten.item, aten._local_scalar_dense, aten.is_nonzero, aten.equal, aten.allclose)
_IGNORED = ("layout", "device", "pin_memory", "memory_format", "generator")
_UNKNOWN_AT_KINKS = {
    op for name, kink in KINKS.items() if CONVENTIONS[name] is None for op in kink.aten.split()
}


def name_of(op: Any) -> str:
    name: str = op.overloadpacket.__name__
    return name if op.namespace == "aten" else f"{op.namespace}::{name}"


def translation_of(op: Any, *, is_complex: bool = False) -> Function | None:
    table = COMPLEX if is_complex else REAL
    for candidate in (op, functional(op)):
        if candidate is not None:
            name = name_of(candidate)
            found = table.get(f"{name}.{candidate._overloadname}", table.get(name))
            if found is not None and (candidate is not op or not _has_out(op)):
                return found
    return None


def require_known_kinks(op: Any) -> None:
    if name_of(op).removesuffix("_") in _UNKNOWN_AT_KINKS:
        raise UntranslatableError(
            f"torch {torch.__version__} gives it a gradient at its kink that no tested version does"
        )


def decomposition_of(op: Any) -> Any:
    """torch's own, or None."""
    if op._can_decompose():
        return op.decompose
    if (twin := functional(op)) is None or len(written(op)) != 1:
        return decomposition_table.get(op)

    def through_copy(*args: Any, **kwargs: Any) -> Tensor:
        (name,) = written(op)
        target = bound(op, args, kwargs)[name]
        kwargs.pop(name, None)
        return target.copy_(twin(*args, **kwargs))

    return through_copy


@functools.cache
def functional(op: Any) -> Any:
    """For an in-place or `out=` op, the one with the same arguments that returns its result."""
    if not op._schema.is_mutable:
        return None
    name = op.overloadpacket.__name__
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    overloads = [] if packet is None else [getattr(packet, each) for each in packet.overloads()]
    alike = (other for other in overloads if _argument_types(other) == _argument_types(op))
    return next((other for other in alike if not other._schema.is_mutable), None)


def bound(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Every argument by name, in the schema's order."""
    return {
        argument.name: args[at] if at < len(args) else kwargs.get(argument.name, default)
        for at, (argument, default) in enumerate(_defaults(op))
    }


def for_translation(op: Any, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    wanted = [argument for argument, _ in _defaults(op) if not argument.is_out]
    return [arguments[a.name] for a in wanted if not a.kwarg_only], {
        a.name: arguments[a.name] for a in wanted if a.kwarg_only and a.name not in _IGNORED
    }


@functools.cache
def written(op: Any) -> list[str]:
    """The names of the arguments that the op writes."""
    return [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]


@functools.cache
def _defaults(op: Any) -> list[tuple[Any, Any]]:
    # A schema gives a default dtype as a number. The results tell it anyway.
    return [
        (argument, None if "ScalarType" in str(argument.real_type) else argument.default_value)
        for argument in op._schema.arguments
    ]


def _has_out(op: Any) -> bool:
    return any(argument.is_out for argument, _ in _defaults(op))


def _argument_types(op: Any) -> list[str]:
    inputs = [argument for argument in op._schema.arguments if not argument.is_out]
    return [str(a.type) for a in inputs if not (a.kwarg_only and a.name in (*_IGNORED, "dtype"))]
