"""Keeps the symbolic shape of each node of a graph while that is written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.sizes.symbolic import value_of, variables_in
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.core.sizes.unknown import UnknownSizeError
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builtins import facts_of, result_type
from tensorcompat.ir.graph import Node, map_refs


class Shapes:
    def __init__(self, tracker: SizeTracker) -> None:
        self.tracker = tracker
        # By node: a TensorType, a list of them, or a number. None where no rule tells.
        self._results: list[Any] = []
        # By node: the sizes on which its shape or its values may depend.
        self.variables: list[frozenset[str]] = []

    def add(self, node: Node, arguments: Mapping[str, Any]) -> None:
        reads = node.reads()
        self.variables.append(frozenset().union(*(self.variables[read] for read in reads)))
        is_known = all(self._results[read] is not None for read in reads)
        given = map_refs(lambda ref: self._results[ref.node], dict(arguments))
        try:
            result = result_type(node.op, given) if is_known else None
        except UnknownSizeError:
            result = None
        if isinstance(result, TensorType) and any(size is None for size in result.shape):
            result = None  # No guard can speak of a size that values decide.
        self._results.append(result)
        if node.is_size and result is not None:
            self.variables[-1] = variables_in(result)
        # No rule has then guarded the number of its results or axes.
        if result is None and facts_of(node.op).structure_follows_sizes:
            self.tracker.specialize(self.variables[-1])

    def declare(self, node: int, shape: Sequence[Any], dtype: DTypeName) -> None:
        self._results[node] = TensorType(dtype, shape)
        self.variables[node] |= variables_in(tuple(shape))

    def type_of(self, node: int) -> TensorType | None:
        return found if isinstance(found := self._results[node], TensorType) else None

    def shape(self, node: int, actual: Sequence[int]) -> tuple[Any, ...]:
        """`actual` is the shape in this recording. It stands if the rules tell no other."""
        found = self._results[node]
        if isinstance(found, TensorType) and value_of(found.shape) == tuple(actual):
            return found.shape
        self.tracker.specialize(self.variables[node])
        return tuple(actual)
