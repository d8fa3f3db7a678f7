"""What a node may call: every op, and the few functions below. Model files hold these names."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.core.backend import Function, Shape, Tensor
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.facts import Facts
from tensorcompat.core.sizes.functions import SIZE_FUNCTIONS
from tensorcompat.core.sizes.symbolic import apply
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.tensors import asarray
from tensorcompat.ir.gradient_clipping import clip_gradient, normalize_gradient
from tensorcompat.ir.graph import Node
from tensorcompat.ir.interpolation import interpolate, interpolate_exactly
from tensorcompat.nn.normalization import running_statistics

PLACING = ("backend", "device", "like")


class SizeRefusedError(ArgumentError):
    """The port cannot serve inputs of this size."""


def item(results: Sequence[Any], position: int, /) -> Any:
    """One result of an op that has several."""
    return results[position]


def size(x: Tensor, dim: int, /) -> int:
    length: int = x.shape[dim]
    return length


def require(condition: bool, rule: str, /) -> None:
    if not condition:
        raise SizeRefusedError(f"this port serves only sizes for which {rule}")


def uniform(shape: Shape, /, *, like: Tensor = None) -> Tensor:
    """Fresh float32 draws from [0, 1)."""
    return ops.rand(shape, like=like)


def normal(shape: Shape, /, *, like: Tensor = None) -> Tensor:
    """Fresh float32 draws from the standard normal distribution."""
    return ops.randn(shape, like=like)


def _given(name: int | str, /) -> None:
    """The signature of the nodes that stand for an input, a weight or a constant."""


FUNCTIONS: dict[str, Function] = {
    **{name: op.function for name, op in OPS.items()},
    **{fn.__name__: fn for fn in (item, size, require, uniform, normal, running_statistics)},
    **{fn.__name__: fn for fn in (interpolate, interpolate_exactly)},
    **{fn.__name__: fn for fn in (clip_gradient, normalize_gradient)},
    **{f"size.{name}": function for name, function in SIZE_FUNCTIONS.items()},
    **dict.fromkeys(("input", "weight", "constant"), _given),
}


def _size_facts(name: str) -> Facts:
    return Facts(lambda **operands: apply(name, *operands.values()), aliases="none")


def _sampling_facts(with_draws: Function) -> Facts:
    return Facts(
        lambda shape, **_: TensorType("float32", shape),
        aliases="none",
        creates=True,
        sized_by=["shape"],
        is_random=lambda **_: True,
        with_draws=with_draws,
    )


FACTS: dict[str, Facts] = {
    **{name: op.facts for name, op in OPS.items()},
    **{f"size.{name}": _size_facts(name) for name in SIZE_FUNCTIONS},
    "item": Facts(lambda results, position: results[position], aliases="first", moves="picks"),
    "size": Facts(lambda x, dim: x.shape[dim], aliases="none"),
    "uniform": _sampling_facts(lambda draws, shape, like: asarray(draws.uniform(shape), like=like)),
    "normal": _sampling_facts(lambda draws, shape, like: asarray(draws.normal(shape), like=like)),
    "running_statistics": Facts(lambda mean, variance, **_: [mean, variance], aliases="none"),
    **dict.fromkeys(
        ("clip_gradient", "normalize_gradient"), Facts(lambda x, **_: x, aliases="first")
    ),
    "interpolate_exactly": OPS["interpolate"].facts,
}
_UNDECLARED = Facts()
# These get `like=` when they run, so a node names no backend and no device.
CREATING = frozenset(op for op, facts in FACTS.items() if facts.creates)


def facts_of(op: str) -> Facts:
    return FACTS.get(op, _UNDECLARED)


def result_type(op: str, arguments: Mapping[str, Any]) -> Any:
    """A TensorType, or a nested list of them. For a size it is the number, which may be symbolic.

    `arguments` are as from `arguments_of`, with a TensorType for each tensor. The answer is None
    if no rule tells, and may be anything for a call that is not valid: the op will say why.
    """
    rule = facts_of(op).result
    try:
        return rule and rule(**arguments)
    except (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError):
        return None


@functools.cache
def _signature(op: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[op])


def arguments_of(node: Node) -> dict[str, Any]:
    """By name, with the defaults. A TypeError if they do not fit the function."""
    bound = _signature(node.op).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def is_random(node: Node) -> bool:
    rule = facts_of(node.op).is_random
    return rule is not None and bool(rule(**arguments_of(node)))
