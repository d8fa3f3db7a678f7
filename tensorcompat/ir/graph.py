"""A model as a graph: nodes that each call one function, and nodes that hold blocks of others.

All nodes are numbered in one list, in the order in which they run. A block is a range of those
numbers, and the node that holds it comes right after it:

    0  input(0)
    1  weight("fc.weight")
    2  linear(Ref(0), Ref(1))
    3  module("fc", "Linear")    blocks: range(1, 3)
    4  relu(Ref(2))
    5  recompute()               blocks: range(1, 5)

A node may read any earlier value, so a block declares no inputs or results; they are derived.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import FLOATS
from tensorcompat.core.trees import map_values, values

# These compute nothing: each stands for a tensor that exists before the call.
GIVEN = ("input", "weight", "constant")
# Each holds one block and has no value. `module(path, class_name)` is one call of a module of the
# source; the class's name may be "". `recompute()` runs its block again in the backward pass.
MODULE, RECOMPUTE = "module", "recompute"

Block = range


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
    blocks: tuple[Block, ...] = ()

    def reads(self) -> list[int]:
        return [ref.node for ref in refs((self.args, self.kwargs))]

    @property
    def is_size(self) -> bool:
        return self.op == "size" or self.op.startswith("size.")


class NodePlace(NamedTuple):
    """Where a node lies."""

    # The path of the innermost module.
    module: str = ""
    # The `recompute` nodes around it, outermost first.
    regions: tuple[int, ...] = ()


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

    def steps(self, block: Block | None = None) -> list[int]:
        """The nodes of a block, or of the whole graph, without those in blocks further in."""
        block = range(len(self.nodes)) if block is None else block
        steps, index = [], block.stop - 1
        while index >= block.start:
            steps.append(index)
            blocks = self.nodes[index].blocks
            index = (blocks[0].start if blocks else index) - 1
        return steps[::-1]

    def places(self) -> list[NodePlace]:
        """The place of each node."""
        places = [NodePlace()] * len(self.nodes)
        for index, node in reversed(list(enumerate(self.nodes))):
            inside = places[index]
            if node.op == MODULE:
                inside = inside._replace(module=node.args[0])
            elif node.op == RECOMPUTE:
                inside = inside._replace(regions=(*inside.regions, index))
            for block in node.blocks:
                for step in self.steps(block):
                    places[step] = inside
        return places

    def walk(self) -> Iterator[tuple[int, Node, NodePlace]]:
        """The nodes that hold no block, in the order in which they run."""
        for index, (node, place) in enumerate(zip(self.nodes, self.places(), strict=True)):
            if not node.blocks:
                yield index, node, place

    def inputs_of(self, block: Block) -> list[int]:
        """The values that it reads and does not compute. A weight is one, wherever its node is."""
        reads = {read for index in block for read in self.nodes[index].reads()}
        return sorted(read for read in reads if read not in block or self.nodes[read].op in GIVEN)

    def results_of(self, block: Block, last_readers: Mapping[int, int]) -> list[int]:
        """The values that it computes for the nodes after it, given the graph's `last_readers`."""
        read_later = (index for index in block if last_readers.get(index, 0) >= block.stop)
        return [index for index in read_later if self.nodes[index].op not in GIVEN]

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
            if not (node.blocks or node.op in GIVEN or node.is_size or node.op == "require")
        ]

    def with_floats(self, dtype: str | None) -> Graph:
        """With `dtype` for each float dtype that a node names or a constant has, if it is given."""
        if dtype is None:
            return self

        def convert(tree: Any) -> Any:
            return map_values(lambda value: dtype if value in FLOATS else value, tree)

        nodes = [
            node
            if node.op in (*GIVEN, MODULE)
            else replace(node, args=convert(node.args), kwargs=convert(node.kwargs))
            for node in self.nodes
        ]
        constants = {
            name: array.astype(dtype, copy=False) if array.dtype.kind == "f" else array
            for name, array in self.constants.items()
        }
        return replace(self, nodes=nodes, constants=constants)

    def pruned(self) -> Graph:
        """Without the nodes that no result and no requirement needs, and without empty blocks."""
        needed = set(self.results())
        for index in reversed(range(len(self.nodes))):
            if index in needed or self.nodes[index].op == "require":
                needed.update([index, *self.nodes[index].reads()])
        kept: list[int] = []

        def new_number(old: int) -> int:
            return bisect.bisect_left(kept, old)

        def move(tree: Any) -> Any:
            return map_refs(lambda ref: Ref(new_number(ref.node)), tree)

        nodes = []
        for index, node in enumerate(self.nodes):
            blocks = tuple(range(new_number(b.start), new_number(b.stop)) for b in node.blocks)
            if index in needed or any(blocks):
                nodes.append(Node(node.op, move(node.args), move(node.kwargs), blocks))
                kept.append(index)
        constants = {n.args[0]: self.constants[n.args[0]] for n in nodes if n.op == "constant"}
        return Graph(nodes, move(self.outputs), move(self.updates), constants, self.notes)


def map_refs(function: Callable[[Ref], Any], tree: Any) -> Any:
    return map_values(lambda leaf: function(leaf) if isinstance(leaf, Ref) else leaf, tree)


def refs(tree: Any) -> Sequence[Ref]:
    return [value for value in values(tree) if isinstance(value, Ref)]
