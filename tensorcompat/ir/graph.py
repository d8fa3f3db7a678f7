"""The neutral graph: a list of nodes, each of which calls one function of the vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat.core.trees import map_values, values

# These compute nothing: each stands for a tensor that exists before the call.
GIVEN = ("input", "weight", "constant")


@dataclass(frozen=True, slots=True)
class Ref:
    """The result of an earlier node."""

    node: int


@dataclass(frozen=True, slots=True)
class Node:
    """The arguments hold Refs, numbers, strings and None, also in tuples, lists and slices."""

    op: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # The path of the source's module that it comes from.
    module: str = ""
    # The recompute regions that it lies in, outermost first. A region's nodes are consecutive.
    regions: tuple[int, ...] = ()

    def reads(self) -> list[int]:
        return [ref.node for ref in refs((self.args, self.kwargs))]

    @property
    def is_size(self) -> bool:
        return self.op == "size" or self.op.startswith("size.")


@dataclass
class Graph:
    """One mode of a model."""

    nodes: list[Node]
    # The source's result, with a Ref for each tensor.
    outputs: Any
    # By buffer: the value that it has after the call.
    updates: dict[str, Ref] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict, compare=False)
    # What a reader of the report should know, such as a defect of the source that the model meets.
    notes: list[str] = field(default_factory=list, compare=False)

    def results(self) -> list[int]:
        return [ref.node for ref in refs((self.outputs, self.updates))]

    def last_readers(self) -> dict[int, int]:
        """By node that is read: the last that reads it. For a result it lies past the end."""
        readers = {read: index for index, node in enumerate(self.nodes) for read in node.reads()}
        return readers | dict.fromkeys(self.results(), len(self.nodes))

    def computed(self) -> list[int]:
        """The nodes that make tensors."""
        return [
            index
            for index, node in enumerate(self.nodes)
            if not (node.op in GIVEN or node.is_size or node.op == "require")
        ]

    def with_floats(self, dtype: str | None) -> Graph:
        """With `dtype` for each float dtype that a node names or a constant has, if it is given."""
        if dtype is None:
            return self

        def convert(tree: Any) -> Any:
            return map_values(lambda value: dtype if value in FLOATS else value, tree)

        nodes = [
            node
            if node.op in GIVEN
            else replace(node, args=convert(node.args), kwargs=convert(node.kwargs))
            for node in self.nodes
        ]
        constants = {
            name: array.astype(dtype, copy=False) if array.dtype.kind == "f" else array
            for name, array in self.constants.items()
        }
        return replace(self, nodes=nodes, constants=constants)

    def pruned(self) -> Graph:
        """Without the nodes that no result and no requirement needs."""
        needed = set(self.results())
        for index in reversed(range(len(self.nodes))):
            if index in needed or self.nodes[index].op == "require":
                needed.update([index, *self.nodes[index].reads()])
        moved = {old: Ref(new) for new, old in enumerate(sorted(needed))}

        def move(tree: Any) -> Any:
            return map_refs(lambda ref: moved[ref.node], tree)

        nodes = [self.nodes[old] for old in moved]
        nodes = [replace(node, args=move(node.args), kwargs=move(node.kwargs)) for node in nodes]
        constants = {n.args[0]: self.constants[n.args[0]] for n in nodes if n.op == "constant"}
        return Graph(nodes, move(self.outputs), move(self.updates), constants, self.notes)


def map_refs(function: Callable[[Ref], Any], tree: Any) -> Any:
    return map_values(lambda leaf: function(leaf) if isinstance(leaf, Ref) else leaf, tree)


def refs(tree: Any) -> Sequence[Ref]:
    return [value for value in values(tree) if isinstance(value, Ref)]
