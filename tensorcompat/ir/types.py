"""The type of each value of a graph: what holds in every call that the port does not refuse.

An op's rule may compare sizes that vary. Unless the graph's `require` nodes settle the comparison,
the rule runs with each answer, and only what all its results agree on is kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.sizes.algebra import Expression, Formula
from tensorcompat.core.sizes.symbolic import SymbolicNumber, always_equal, symbolic_sizes
from tensorcompat.core.sizes.tracker import SizeTracker, opposite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builtins import arguments_of, result_type
from tensorcompat.ir.graph import Graph, Node, map_refs
from tensorcompat.ir.program import Weight
from tensorcompat.ir.signature import Signature

# A TensorType whose sizes are ints, Formulas of the variable sizes, or None where they are unknown.
# For an op with several results it is a list, as long as in the example, and for a size the number
# itself. It is None for a node that has no value, or of which not even the rank is known.
Type = Any

# A symbolic number needs a value. Where there is no example, any will do.
_SOME_SIZE = 64
_MOST_RUNS = 256


class Outcome(NamedTuple):
    """One run of a function of symbolic numbers."""

    # The answer that each of its comparisons got.
    answers: Mapping[Formula, bool]
    result: Any
    # Whether it has used a size's value, which is only one of many.
    is_in_doubt: bool


def types_of(
    graph: Graph, signature: Signature, weights: Mapping[str, Weight], example: Mapping[str, int]
) -> list[Type]:
    """By node. `example` has values of the variable sizes that the graph accepts."""
    types = Types(graph.nodes, signature, example)
    for index, node in enumerate(graph.nodes):
        if node.op in ("weight", "constant"):
            name = node.args[0]
            array: Array = weights[name].array if node.op == "weight" else graph.constants[name]
            types.declare(index, array.shape, array.dtype.name)
    return [types[index] for index in range(len(graph.nodes))]


class Types:
    """Derives them when they are first asked for, so `nodes` may grow meanwhile.

    The sizes named in `fixed` count as the numbers that they are in `example`.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        signature: Signature | None,
        example: Mapping[str, int],
        fixed: Collection[str] = (),
    ) -> None:
        self._nodes, self._slots = nodes, signature.slots if signature else ()
        names = (size for slot in self._slots for size in slot.shape if isinstance(size, str))
        self._facts = _Facts({name: example.get(name, _SOME_SIZE) for name in names}, fixed)
        self._sizes = symbolic_sizes(self._facts)
        for name, least in signature.minimum.items() if signature else ():
            if name in self._facts.followed:
                self._facts.algebra.restrict(name, least, math.inf)
        # These have symbolic numbers, as the rules take them.
        self._declared: dict[int, TensorType] = {}
        self._derived: list[Any] = []

    def declare(self, index: int, shape: Iterable[Any], dtype: DTypeName) -> None:
        """It counts instead of the node's own rule. A size that is no int is unknown."""
        sizes = (size if type(size) is int else self._facts.unknown() for size in shape)
        self._declared[index] = TensorType(dtype, sizes)

    def __getitem__(self, index: int) -> Type:
        return self._stated(self.symbolic(index))

    def each_outcome(self, function: Callable[[], Any]) -> list[Outcome]:
        """One for each way in which its comparisons can turn out, or none if there are too many."""
        return self._facts.each_outcome(function)

    def symbolic(self, index: int) -> Any:
        """With a symbolic number for each size that varies or is unknown."""
        for node in self._nodes[len(self._derived) : index + 1]:
            self._derived.append(self._derive(node))
        return self._declared.get(index, self._derived[index])

    def _derive(self, node: Node) -> Any:
        if node.op == "input" and self._slots:
            slot = self._slots[node.args[0]]
            return TensorType(slot.dtype, slot.shape_at(self._sizes))
        if node.blocks or any(self.symbolic(read) is None for read in node.reads()):
            return None
        arguments = map_refs(lambda ref: self.symbolic(ref.node), arguments_of(node))
        if node.op == "require":
            self._facts.learn(_expression(arguments["condition"]))
            return None
        outcomes = self._facts.each_outcome(lambda: result_type(node.op, arguments))
        results = [outcome.result for outcome in outcomes] or [None]
        return self._common(results, has_sizes=not any(x.is_in_doubt for x in outcomes))

    def _common(self, results: Sequence[Any], *, has_sizes: bool) -> Any:
        first = results[0]
        if isinstance(first, TensorType):
            if any(not isinstance(x, TensorType) or x.ndim != first.ndim for x in results):
                return None
            columns = zip(*(x.shape for x in results), strict=True)
            shape = (self._common_size(sizes if has_sizes else [None]) for sizes in columns)
            return TensorType(first.dtype if len({x.dtype for x in results}) == 1 else None, shape)
        if isinstance(first, list):
            if any(not isinstance(x, list) or len(x) != len(first) for x in results):
                return None
            return [self._common(item, has_sizes=has_sizes) for item in zip(*results, strict=True)]
        return first if has_sizes and len(results) == 1 else None

    def _common_size(self, sizes: Sequence[Any]) -> Any:
        is_known = sizes[0] is not None and all(always_equal(size, sizes[0]) for size in sizes)
        if not is_known:
            return self._facts.unknown()
        self._facts.learn(self._facts.algebra.apply("le", 0, _expression(sizes[0])))
        return sizes[0]

    def _stated(self, found: Any) -> Type:
        if isinstance(found, TensorType):
            return found.with_shape(map(self._stated, found.shape))
        if isinstance(found, list):
            return [*map(self._stated, found)]
        if type(found) is SymbolicNumber:
            return found.formula if found.formula.variables <= self._facts.followed else None
        return found


def _expression(number: Any) -> Any:
    return number.formula if type(number) is SymbolicNumber else number


class _Facts(SizeTracker):
    """What is certain about the sizes. A rule's comparisons add nothing to it."""

    def __init__(self, sizes: Mapping[str, int], fixed: Collection[str]) -> None:
        super().__init__(sizes, fixed)
        self._true: set[Formula] = set()
        # For the present run of a rule: the answers that it is to get, and those that it got.
        self._planned: list[bool] = []
        self._answers: dict[Formula, bool] = {}
        self._is_in_doubt = False

    def unknown(self) -> SymbolicNumber:
        name = f"?{len(self.algebra.ranges)}"
        self.algebra.ranges[name] = 0, math.inf
        return SymbolicNumber(_SOME_SIZE, self.algebra.variable(name), self)

    def learn(self, condition: Expression) -> None:
        if not isinstance(condition, Formula):
            return
        if condition.function == "and":
            for part in condition.operands:
                self.learn(part)
        elif condition.function in ("eq", "ne", "lt", "le"):
            self._true.add(condition)
            super().assume(condition.function, *condition.operands)

    def each_outcome(self, function: Callable[[], Any]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        pending: list[list[bool]] = [[]]
        while pending:
            if len(outcomes) == _MOST_RUNS:
                return []
            self._planned, self._answers, self._is_in_doubt = pending.pop(), {}, False
            result = function()
            outcomes.append(Outcome(self._answers, result, self._is_in_doubt))
            got = list(self._answers.values())
            pending += [[*got[:at], not got[at]] for at in range(len(self._planned), len(got))]
        return outcomes

    def decide(self, relation: str, a: Expression, b: Expression, *, holds: bool) -> bool:
        if (settled := self._settled(relation, a, b)) is not None:
            return settled
        condition, count = self.algebra.apply(relation, a, b), len(self._answers)
        assert isinstance(condition, Formula)
        return self._answers.setdefault(condition, [*self._planned[count:], holds][0])

    def assume(self, relation: str, a: Expression, b: Expression) -> None:
        self._is_in_doubt |= not self._settled(relation, a, b)

    def specialize(self, names: Iterable[str]) -> None:
        self._is_in_doubt = True

    def _settled(self, relation: str, a: Expression, b: Expression) -> bool | None:
        if not isinstance(condition := self.algebra.apply(relation, a, b), Formula):
            return bool(condition)
        orders = ((a, b), (b, a)) if relation in ("eq", "ne") else ((a, b),)
        for x, y in orders:
            if self.algebra.apply(relation, x, y) in self._true:
                return True
            if self.algebra.apply(*opposite(relation, x, y)) in self._true:
                return False
        return None
