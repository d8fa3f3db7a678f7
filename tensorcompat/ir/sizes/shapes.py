"""Keeps the symbolic shape of each node of a graph while that is written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.core import trees
from tensorcompat.ir.graph import Node, map_refs
from tensorcompat.ir.sizes.shape_rules import RULES, Dims
from tensorcompat.ir.sizes.symbolic import apply, value_of, variables_in
from tensorcompat.ir.sizes.tracker import SizeTracker

_TESTS = ("eq", "ne", "lt", "le", "gt", "ge", "isinf", "isnan", "all", "any")
# A result of these is no mask, whatever their operands. Some are not even integers.
_NUMERIC = ("argmax", "argmin", "sum", "cumsum", "one_hot", "sub", "remainder", "floor_divide")
# These only choose among the values of other operands.
_SELECTORS = ("condition", "mask", "key")
# The number of their results, or of their result's axes, follows the operand's sizes.
_COUNTING = ("split", "chunk", "unbind", "squeeze")


class Shapes:
    def __init__(self, tracker: SizeTracker) -> None:
        self.tracker = tracker
        # By node: a Dims, a list of them, or a number. None where no rule tells.
        self._results: list[Any] = []
        # By node: the sizes on which its shape or its values may depend.
        self.variables: list[frozenset[str]] = []

    def add(self, node: Node, arguments: Mapping[str, Any]) -> None:
        reads = node.reads()
        self.variables.append(frozenset().union(*(self.variables[read] for read in reads)))
        is_known = all(self._results[read] is not None for read in reads)
        self._results.append(result := self._result(node, arguments) if is_known else None)
        if node.is_size and result is not None:
            self.variables[-1] = variables_in(result)
        if node.op in _COUNTING and result is None:  # No rule has guarded that number.
            self.tracker.specialize(self.variables[-1])

    def declare(self, node: int, shape: Sequence[Any], dtype: str) -> None:
        self._results[node] = Dims(shape, may_be_mask=dtype == "bool")
        self.variables[node] |= variables_in(tuple(shape))

    def shape(self, node: int, actual: Sequence[int]) -> tuple[Any, ...]:
        """`actual` is the shape in this recording. It stands if the rules tell no other."""
        found = self._results[node]
        if isinstance(found, Dims) and value_of(found.shape) == tuple(actual):
            return found.shape
        self.tracker.specialize(self.variables[node])
        return tuple(actual)

    def _result(self, node: Node, arguments: Mapping[str, Any]) -> Any:
        given = map_refs(lambda ref: self._results[ref.node], dict(arguments))
        try:
            if node.op == "size":
                return given["x"].shape[given["dim"]]
            if node.is_size:
                return apply(node.op.removeprefix("size."), *given.values())
            if node.op == "item":
                return given["results"][given["position"]]
            result = RULES[node.op](**given) if node.op in RULES else None
        except (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError):
            return None  # The call is not valid, and the op will say why.
        may_be_mask = _may_be_mask(node.op, given)
        if node.op in ("sort", "topk") and result:
            return [Dims(result[0].shape, may_be_mask=may_be_mask), result[1]]
        return result and trees.map_leaves(lambda x: Dims(x.shape, may_be_mask=may_be_mask), result)


def _may_be_mask(op: str, arguments: Mapping[str, Any]) -> bool:
    """Whether the result may hold bools, which as an index give a shape that depends on values."""
    if (dtype := arguments.get("dtype")) is not None:
        return bool(dtype == "bool")
    if op in _TESTS or op.startswith("logical_") or isinstance(arguments.get("fill_value"), bool):
        return True
    sources = [x for name, x in arguments.items() if name not in _SELECTORS]
    operands = (x for x in trees.leaves(sources) if isinstance(x, Dims))
    return op not in _NUMERIC and any(x.may_be_mask for x in operands)
