"""Finds the nodes that a framework's own layer can stand for, and which may own their weights."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorcompat.codegen.layouts import Laid, reorders
from tensorcompat.codegen.syntax import FunctionCall
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import Graph, Node, Ref
from tensorcompat.ir.program import Weight, to_first_names
from tensorcompat.ir.types import Type

# Only an emitter's graphs have the node `layer(Layer, *inputs)`.
LAYER = "layer"


@dataclass(frozen=True)
class Layer:
    # The name of its class, and the op that it stands for.
    kind: str
    op: str
    constructor: FunctionCall
    # Each attribute, with the weight of the source that it holds.
    members: tuple[tuple[str, Laid], ...]
    # A convolution's.
    stride: Any = None

    @property
    def weight_names(self) -> set[str]:
        return {laid.name for _, laid in self.members}

    @property
    def lends_its_weight(self) -> bool:
        """An embedding's table is often the output layer's weight too."""
        return self.op == "embedding" and not self.members[0][1].steps


def op_of(node: Node) -> str:
    """For a layer, the op that it stands for."""
    op: str = node.args[0].op if node.op == LAYER else node.op
    return op


class Misfit(Exception):
    """No layer does what the node does."""


class Matcher(ABC):
    """For one mode's graph. `types` has the type of each node."""

    # The attributes that a layer updates by itself.
    MOVED_BY_LAYERS: Sequence[str] = ()

    def __init__(self, graph: Graph, weights: Mapping[str, Weight], types: Sequence[Type]) -> None:
        self.graph, self.weights, self._types = graph, weights, types
        self._first = to_first_names(weights)
        self._recomputed = {id(node) for _, node, place in graph.walk() if place.regions}
        self.found: dict[int, Layer] = {}
        # By layer that has modes: its momentum or dropout if it trains here, and otherwise None.
        self.training: dict[Layer, dict[str, Any] | None] = {}
        table = self.table()
        for index, node in enumerate(graph.nodes):
            if node.op in table:
                try:
                    self.found[index] = table[node.op](node, **arguments_of(node))
                except Misfit:
                    continue

    @abstractmethod
    def table(self) -> Mapping[str, Callable[..., Layer]]:
        """By op: a function of a node and its arguments, which may raise Misfit."""

    @abstractmethod
    def inputs(self, node: Node) -> list[Any]:
        """What the layer for this node is called with."""

    def lifted(self, layers: set[Layer]) -> Graph:
        """With a `layer` node for each use of one of `layers`."""
        nodes, updates = list(self.graph.nodes), dict(self.graph.updates)
        for index, layer in self.found.items():
            if layer in layers:
                nodes[index] = Node(LAYER, (layer, *self.inputs(nodes[index])))
                for attribute, laid in layer.members:
                    if attribute in self.MOVED_BY_LAYERS:
                        updates.pop(laid.name, None)
        return replace(self.graph, nodes=nodes, updates=updates).pruned()

    def weights_read(self, graph: Graph) -> set[str]:
        names = [*(node.args[0] for node in graph.nodes if node.op == "weight"), *graph.updates]
        return {self._first[name] for name in names}

    def rank(self, ref: Ref) -> int:
        if not isinstance(found := self._types[ref.node], TensorType):
            raise Misfit
        return found.ndim

    def is_recomputed(self, node: Node) -> bool:
        return id(node) in self._recomputed

    def is_zeros(self, ref: Ref) -> bool:
        node = self.graph.nodes[ref.node]
        if reorders(node):
            return self.is_zeros(node.args[0])
        return node.op == "zeros" or (node.op == "full" and arguments_of(node)["fill_value"] == 0)

    def laid(
        self, ref: Any, *, buffer: bool = False, allows: Callable[[Node], bool] = reorders
    ) -> Laid:
        """The float32 weight from which `ref` is made, by steps that `allows` accepts."""
        steps: list[Node] = []
        while isinstance(ref, Ref) and (node := self.graph.nodes[ref.node]).op != "weight":
            if allows(node):
                steps.insert(0, node)
            elif not (node.op == "stop_gradient" and buffer):
                raise Misfit
            ref = node.args[0]
        if not isinstance(ref, Ref):
            raise Misfit
        weight = self.weights[node.args[0]]
        fits = weight.role != "trained" if buffer else not weight.is_buffer
        if not fits or weight.array.dtype != np.float32:
            raise Misfit
        laid = functools.reduce(Laid.then, steps, Laid(self._first[node.args[0]], ()))
        return replace(laid, shape=laid.arranged(weight.array).shape)

    def in_mode(self, layer: Layer, options: dict[str, Any] | None) -> Layer:
        """`options` is None unless it trains. All uses of a layer in one call must agree."""
        if self.training.setdefault(layer, options) != options:
            raise Misfit
        return layer


def usable_layers(matchers: Sequence[Matcher], excluded: set[Layer]) -> list[Layer]:
    """Those whose weights nothing else reads, in any mode, and those that lend theirs."""
    found = (layer for matcher in matchers for layer in matcher.found.values())
    layers = dict.fromkeys(layer for layer in found if layer not in excluded)
    lenders = {name: x for x in layers if x.lends_its_weight for name in x.weight_names}
    owners = Counter(name for layer in layers for name in layer.weight_names)
    taken = {name for name, count in owners.items() if count > 1}
    while True:
        free = [x for x in layers if x in lenders.values() or taken.isdisjoint(x.weight_names)]
        read = {name for m in matchers for name in m.weights_read(m.lifted(set(free)))}
        if read <= taken:
            return free
        taken |= read
