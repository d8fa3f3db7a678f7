"""What a node may call: every op, and the few functions below. Model files hold these names."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.core.backend import Function, Shape, Tensor
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import KERNELS
from tensorcompat.ir.graph import Node
from tensorcompat.ir.interpolation import interpolate, interpolate_exactly
from tensorcompat.nn.normalization import running_statistics

# These get `like=` when they run, so a node names no backend and no device.
CREATING = frozenset(
    ("zeros", "ones", "full", "arange", "linspace", "eye", "hann_window", "uniform", "normal")
)
PLACING = ("backend", "device", "like")
_LARGEST_SIZE = 2**63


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
    return KERNELS["uniform"](like, shape=tuple(shape))


def normal(shape: Shape, /, *, like: Tensor = None) -> Tensor:
    """Fresh float32 draws from the standard normal distribution."""
    radius = ops.sqrt(ops.mul(ops.log1p(ops.neg(uniform(shape, like=like))), -2.0))
    return ops.mul(radius, ops.cos(ops.mul(uniform(shape, like=like), 2 * math.pi)))


def _multiply(first: Any, second: Any, /) -> Any:
    product = operator.mul(+first, +second)
    if type(product) is int and abs(product) > _LARGEST_SIZE:
        raise OverflowError("a size exceeds 2**63")
    return product


def _given(name: int | str, /) -> None:
    """The signature of the nodes that stand for an input, a weight or a constant."""


# Python's arithmetic, on sizes and the numbers made from them.
SIZE_FUNCTIONS: dict[str, Function] = {
    "add": lambda a, b, /: +a + b,
    "sub": lambda a, b, /: +a - b,
    "mul": _multiply,
    "floordiv": lambda a, b, /: a // b,
    "mod": lambda a, b, /: +a % b,
    "truediv": lambda a, b, /: a / b,
    "pow": lambda a, b, /: math.pow(a, b),
    "min": lambda a, b, /: min(a, b),
    "max": lambda a, b, /: max(a, b),
    "eq": lambda a, b, /: a == b,
    "ne": lambda a, b, /: a != b,
    "lt": lambda a, b, /: a < b,
    "le": lambda a, b, /: a <= b,
    "and": lambda a, b, /: a and b,
    "or": lambda a, b, /: a or b,
    "not": lambda a, /: not a,
    "floor": lambda a, /: math.floor(a),
    "ceil": lambda a, /: math.ceil(a),
    "int": lambda a, /: int(a),
    "float": lambda a, /: float(a),
    "log": lambda a, /: math.log(a),
    "log2": lambda a, /: math.log2(a),
    "round": lambda a, digits, /: round(a, digits),
    "choose": lambda condition, a, b, /: a if condition else b,
}

FUNCTIONS: dict[str, Function] = {
    **{name: op.function for name, op in OPS.items()},
    **{fn.__name__: fn for fn in (item, size, require, uniform, normal, running_statistics)},
    **{fn.__name__: fn for fn in (interpolate, interpolate_exactly)},
    **{f"size.{name}": function for name, function in SIZE_FUNCTIONS.items()},
    **dict.fromkeys(("input", "weight", "constant"), _given),
}


@functools.cache
def _signature(op: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[op])


def arguments_of(node: Node) -> dict[str, Any]:
    """By name, with the defaults. A TypeError if they do not fit the function."""
    bound = _signature(node.op).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def is_random(node: Node) -> bool:
    if node.op in ("dropout", "gru", "lstm", "scaled_dot_product_attention"):
        arguments = arguments_of(node)
        p = next(arguments[name] for name in ("p", "dropout", "dropout_p") if name in arguments)
        return bool(p and arguments.get("training", True))
    return node.op in ("uniform", "normal")
