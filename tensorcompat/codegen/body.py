"""Writes a graph as the statements of a function: which values get variables, and their names."""

from __future__ import annotations

import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tensorcompat.codegen.expressions import may_raise
from tensorcompat.codegen.layers import LAYER
from tensorcompat.codegen.members import Members
from tensorcompat.codegen.naming import Namespace, identifier
from tensorcompat.codegen.statements import BLANK, Assign, Comment, Def, Return, Statement
from tensorcompat.codegen.syntax import (
    WIDEST_INLINED,
    Attribute,
    Code,
    Items,
    Name,
    Prefixed,
    as_code,
    bare,
)
from tensorcompat.ir.builtins import is_random
from tensorcompat.ir.graph import GIVEN, RECOMPUTE, Block, Graph, Node, map_refs
from tensorcompat.ir.signature import Slot

# The layers that people write on the line of the step before. That for `where` is a PReLU.
_FOLLOWERS = ("batch_norm", "group_norm", "instance_norm", "layer_norm", "prelu", "where")
_LETTERS = "xyzuvwhabcdegkmnpqrst"
_WIDEST_NESTED = 76
_UNUSED = Name("_")


class Body(ABC):
    """A variable is used again once its value is dead, which also frees the memory."""

    # The ops whose code gives two results, if it gives several. Others are unpacked with `*_`.
    PAIRS: Collection[str] = ()
    # The ops whose code names an operand twice, or reads better with a name.
    NEED_VARIABLES: Collection[str] = ()

    def __init__(
        self,
        graph: Graph,
        members: Members,
        inputs: Sequence[Code],
        slots: Sequence[Slot],
        names: Namespace,
    ) -> None:
        self.graph, self.members, self.places = graph, members, graph.places()
        # By node: how often it is read, and the statement that last reads it.
        self.readers = Counter(
            [*(n for node in graph.nodes for n in node.reads()), *graph.results()]
        )
        self.last_use = graph.last_readers()
        # The weights and constants, and what only rearranges one.
        self.stateless = {at for at, node in enumerate(graph.nodes) if node.op in GIVEN[1:]}
        self._names, self._slots = names, slots
        self._fixed: dict[int, Code] = {}  # What needs no variable, or has one for good.
        self._live: dict[int, Name] = {}
        self._variables: list[Name] = []
        self._size_variables: list[Name] = []
        self._heading = ""
        # By node with several results: the `item` for each position that follows no size.
        self._items: dict[int, dict[int, int]] = {}
        given: dict[str, Any] = {
            "input": inputs,
            "weight": members.weights,
            "constant": members.constants,
        }
        for index, node in enumerate(graph.nodes):
            if node.op == "item" and isinstance(node.args[1], int):
                self._items.setdefault(node.args[0].node, {})[node.args[1]] = index
            elif node.op in GIVEN:
                self._fixed[index] = given[node.op][node.args[0]]
        # By node that stands inside its reader's statement: the variables that it reads.
        self._nested: dict[int, list[int]] = {}
        # Those among them that draw or call a layer, whose order must be kept.
        self._ordered: set[int] = set()

    @abstractmethod
    def expression(self, index: int) -> Code:
        """For one node. `filled` gives the code for its operands."""

    @abstractmethod
    def recomputed(self, function: Name, arguments: Sequence[Code]) -> Code:
        """A call of `function` that the backward pass repeats."""

    @abstractmethod
    def detached(self, x: Code) -> Code:
        """The value that a buffer gets from `x`."""

    def filled(self, tree: Any) -> Any:
        """With code for each Ref. `_nest` measures a reader before all of them have variables."""
        return map_refs(
            lambda ref: self._fixed.get(ref.node) or self._live.get(ref.node, _UNUSED), tree
        )

    def statements(self) -> list[Statement]:
        body = [*self._buffers_for_replays(), *self._block(None)]
        outputs = self.filled(self.graph.outputs)
        result = bare(map(as_code, outputs)) if _is_several(outputs) else as_code(outputs)
        if updates := self.filled(self.graph.updates):
            if "self" in result.names():  # It may read the old values.
                body.append(Assign(kept := Name(self._names.claim("result")), result))
                result = kept
            targets = bare(self.members.weights[name] for name in updates)
            body.append(Assign(targets, bare(map(self.detached, updates.values()))))
        elif body and isinstance(last := body[-1], Assign) and last.target == as_code(outputs):
            body, result = body[:-1], last.value
        return [*body, Return(result)]

    def _buffers_for_replays(self) -> Iterator[Statement]:
        """A recompute region runs again after the buffers were replaced, and needs the old ones."""
        if any(node.op == RECOMPUTE for node in self.graph.nodes):
            replaced = {self.members.weights[name] for name in self.graph.updates}
            for index, code in list(self._fixed.items()):
                if isinstance(code, Attribute) and code in replaced:
                    self._fixed[index] = Name(self._names.claim(code.name))
                    yield Assign(self._fixed[index], code)

    def _block(self, block: Block | None) -> Iterator[Statement]:
        for index in self.graph.steps(block):
            node = self.graph.nodes[index]
            if node.blocks:
                yield from (self._region if node.op == RECOMPUTE else self._block)(*node.blocks)
            elif node.op not in GIVEN:
                yield from self._statement(index, node)

    def _region(self, block: Block) -> Iterator[Statement]:
        read = self.graph.inputs_of(block)
        given: list[Code] = [name for node, name in self._live.items() if node in read]
        before, known_sizes = set(self._live), len(self._size_variables)
        body = list(itertools.dropwhile(lambda x: x == BLANK, self._block(block)))
        made = [name for node, name in self._live.items() if node not in before]
        made += self._size_variables[known_sizes:]
        if not made:
            yield from body
            return
        function = Name(self._names.claim("region"))
        yield from (BLANK, Def(function.name, given, [*body, Return(bare(made))]))
        yield from (BLANK, Assign(bare(made), self.recomputed(function, given)))

    def _statement(self, index: int, node: Node) -> Iterator[Statement]:
        if index in self._live or (node.op == "item" and self._is_unpacked(node.args[0].node)):
            return
        code = self.expression(index)
        if node.op == "require":
            yield code
            return
        is_short = self.readers[index] == 1 and code.width <= WIDEST_INLINED
        if is_short and self._is_stateless(index, node):
            self._fixed[index] = code
            self.stateless.add(index)
            return
        is_arithmetic = node.is_size and node.op != "size"
        if is_arithmetic and is_short and not (self.places[index].regions or may_raise(node)):
            self._fixed[index] = code
            return
        if node.op == LAYER and (heading := self._heading_of(node)) != self._heading:
            self._heading = heading
            yield from (BLANK, Comment(heading)) if heading else (BLANK,)
        held = dict.fromkeys(n for read in node.reads() for n in self._nested.get(read, [read]))
        if self._nest(index, code, list(held)):
            return
        freed = [self._live.pop(n) for n in held if self._dies(n, index)]
        if node.is_size:
            self._fixed[index] = name = Name(self._claim_for_size(node), number=code.number)
            self._size_variables.append(name)
            yield Assign(name, code)
        elif self._is_unpacked(index):
            yield Assign(Items(self._targets(index, freed)), code)
        else:
            yield Assign(self._assign(index, freed), code)

    def _targets(self, index: int, freed: list[Name]) -> tuple[Code, ...]:
        def target(item: int | None) -> Code:
            if item is not None and self._is_unpacked(item):
                return Items(self._targets(item, freed), "()")
            return _UNUSED if item is None else self._assign(item, freed)

        items, is_pair = self._items[index], self.graph.nodes[index].op in self.PAIRS
        targets = tuple(target(items.get(at)) for at in range(2 if is_pair else max(items) + 1))
        return targets if is_pair else (*targets, Prefixed("*", _UNUSED))

    def _nest(self, index: int, code: Code, held: list[int]) -> bool:
        """Leaves a value to the statement of its only reader, if that stays short and in order."""
        nodes, at = self.graph.nodes, self.last_use.get(index, index)
        if self.readers[index] != 1 or at == len(nodes):
            return False
        node, reader = nodes[index], nodes[at]
        is_named = node.is_size and (node.op != "size" or nodes[node.args[0].node].op == "input")
        if is_named or reader.is_size or reader.op in ("item", "require", *self.NEED_VARIABLES):
            return False
        is_ordered = node.op == LAYER or is_random(node) or bool(self._ordered & {*node.reads()})
        is_next = all(between.blocks or between.op in GIVEN for between in nodes[index + 1 : at])
        if self.places[at].regions != self.places[index].regions or (is_ordered and not is_next):
            return False
        if reader.op == LAYER and self._starts_a_line(reader, node, is_ordered=is_ordered):
            return False
        self._fixed[index], self._nested[index] = code, held
        if self.expression(at).width > _WIDEST_NESTED:
            del self._fixed[index], self._nested[index]
            return False
        self._ordered.update([index] * is_ordered)
        self.last_use.update({n: max(self.last_use[n], at) for n in held})
        return True

    def _starts_a_line(self, layer: Node, operand: Node, *, is_ordered: bool) -> bool:
        """People write `relu(norm(conv(x)))`, and give the next convolution a line of its own."""
        follows = operand.op == LAYER and layer.args[0].op in _FOLLOWERS
        is_after_step = is_ordered or operand.op == "relu"
        return self._heading_of(layer) != self._heading or (is_after_step and not follows)

    def _heading_of(self, layer: Node) -> str:
        """The source's block that it lies in, for a comment where the next one starts."""
        return ".".join(self.members.layers[layer.args[0]].path[:-1][:2])

    def _claim_for_size(self, node: Node) -> str:
        source = self.graph.nodes[node.args[0].node] if node.op == "size" else node
        size = self._slots[source.args[0]].shape[node.args[1]] if source.op == "input" else ""
        name = identifier(size if isinstance(size, str) else "", "size")
        return self._names.claim(re.sub(r".*_(\d+)$", r"size\1", name))

    def _is_stateless(self, index: int, node: Node) -> bool:
        """Whether it only rearranges a weight, so that it can stand where it is used."""
        reads = node.reads()
        is_plain = node.op != LAYER and not is_random(node)
        is_tensor = is_plain and not node.is_size and index not in self._items
        return is_tensor and len(reads) == 1 and reads[0] in self.stateless

    def _dies(self, node: int, index: int) -> bool:
        return node in self._live and self.last_use[node] == index

    def _is_unpacked(self, index: int) -> bool:
        items = self._items.get(index, {})
        is_whole = len(items) == self.readers[index] and index not in self._fixed
        return bool(items) and is_whole and min(items) >= 0 and max(items) < 8

    def _assign(self, index: int, freed: list[Name]) -> Name:
        taken = set(self._live.values())
        name = next((name for name in (*freed, *self._variables) if name not in taken), None)
        if name is None:
            letter = next((letter for letter in _LETTERS if letter not in self._names), "x")
            self._variables.append(name := Name(self._names.claim(letter)))
        self._live[index] = name
        return name


def _is_several(outputs: Any) -> bool:
    return isinstance(outputs, tuple) and len(outputs) > 1
