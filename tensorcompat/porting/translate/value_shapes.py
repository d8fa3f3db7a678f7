"""Shapes that values decide, for a frontend that records at one shape.

A graph must not keep such a size of its recording, so the source and the translations get an
UnknownSize in its place.
"""

from __future__ import annotations

from typing import Any

from tensorcompat.core.sizes.unknown import UnknownSize, UnknownSizeError
from tensorcompat.core.trees import values
from tensorcompat.ir.builder import Builder, Value
from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import refs

# The number of their results follows the size of an axis.
_CUTTING = ("split", "chunk", "unbind")
_SELECTING = ("nonzero", "bincount", "unique", "unique_consecutive", "nms")


def has_unknown_size(tree: Any) -> bool:
    return any(type(x) is UnknownSize for x in values(tree))


def unknown_shape(rank: int) -> tuple[Any, ...]:
    return tuple(UnknownSize() for _ in range(rank))


def stated_shape(x: Value) -> tuple[Any, ...]:
    """That of its type, with an UnknownSize for each size that the type leaves open."""
    return tuple(UnknownSize() if size is None else size for size in x.builder.type_of(x).shape)


def require_known_counts(g: Builder, start: int) -> None:
    """Of the results of the nodes from `start` on."""
    for node in g.nodes[start:]:
        if node.op in _CUTTING:
            arguments = arguments_of(node)
            if g.type_of(Value(g, arguments["x"].node)).shape[arguments["dim"]] is None:
                raise UnknownSizeError


def is_shaped_by_values(g: Builder, index: int) -> bool:
    """Whether the values of this node's operands decide a size of its result."""
    node = g.nodes[index]
    if node.op not in ("getitem", "repeat_interleave"):
        return node.op in _SELECTING
    arguments = arguments_of(node)
    given = refs(arguments["key" if node.op == "getitem" else "repeats"])
    tensors = [Value(g, ref.node) for ref in given if not g.nodes[ref.node].is_size]
    if node.op == "getitem":
        return any(x.dtype == "bool" for x in tensors)
    return arguments["output_size"] is None and (bool(tensors) or arguments["repeats"] is None)
