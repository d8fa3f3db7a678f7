"""Moves the rules on the inputs' sizes to the top of `forward`.

A refused call then changes no statistics, and modes that differ only in such rules share a body.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorcompat.codegen.expressions import may_raise, plain_expression
from tensorcompat.codegen.modes import is_in
from tensorcompat.codegen.naming import Namespace
from tensorcompat.codegen.statements import Assign, If, Statement
from tensorcompat.codegen.syntax import WIDEST_INLINED, Code, Name
from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import Graph, Node, Ref, map_refs
from tensorcompat.ir.passes.rewriting import appended, spliced


class Requirements:
    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        # The nodes of all modes that read only the inputs' sizes, each once.
        self._nodes: list[Node] = []
        self._places: dict[str, Ref] = {}
        # By `require` among those: the modes that have it.
        self._modes: dict[Ref, set[str]] = {}
        found = {mode: self._collect(graph, mode) for mode, graph in graphs.items()}
        # By mode: the graph without them.
        self.rest = {mode: self._without_rules(graphs[mode], found[mode]) for mode in graphs}

    def _collect(self, graph: Graph, mode: str) -> dict[int, Ref]:
        """Gives the shared node for each of the graph's that has one."""
        found: dict[int, Ref] = {}
        for index, node in enumerate(graph.nodes):
            is_on_sizes = node.is_size or node.op in ("input", "require")
            if not is_on_sizes or any(read not in found for read in node.reads()):
                continue
            shared = Node(node.op, map_refs(lambda ref: found[ref.node], node.args))
            if repr(shared) not in self._places:
                self._places[repr(shared)] = appended(shared, self._nodes)
            found[index] = self._places[repr(shared)]
            if node.op == "require":
                self._modes.setdefault(found[index], set()).add(mode)
        return found

    def _without_rules(self, graph: Graph, found: Mapping[int, Ref]) -> Graph:
        """The sizes that any mode's rules read come first, so that the modes' orders agree."""
        in_rules = self._needed_by(self._modes)

        def add(index: int, node: Node, nodes: list[Node]) -> Ref:
            is_moved = index in found and found[index].node in in_rules
            return found[index] if is_moved else appended(node, nodes)

        # Nothing reads these zeros, so they are pruned.
        start = [Node("zeros") if node.op == "require" else node for node in self._nodes]
        return spliced(graph, add, start)

    def _needed_by(self, rules: Iterable[Ref]) -> set[int]:
        needed = {rule.node for rule in rules}
        for index in reversed(range(len(self._nodes))):
            needed.update(self._nodes[index].reads() if index in needed else ())
        return needed

    def checks(
        self, inputs: Sequence[Code], names: Namespace, training: Code
    ) -> Iterator[Statement]:
        common = [rule for rule, modes in self._modes.items() if modes == set(self.rest)]
        yield from self._checks(common, inputs, names)
        for mode in self.rest if len(self.rest) > 1 else ():
            if own := [rule for rule, modes in self._modes.items() if modes == {mode}]:
                yield If(is_in(mode, training), list(self._checks(own, inputs, names)))

    def _checks(
        self, rules: list[Ref], inputs: Sequence[Code], names: Namespace
    ) -> Iterator[Statement]:
        known: dict[int, Code] = {}
        for index in sorted(self._needed_by(rules)):
            if (node := self._nodes[index]).op == "input":
                known[index] = inputs[node.args[0]]
                continue
            arguments = map_refs(lambda ref: known[ref.node], arguments_of(node))
            known[index] = code = plain_expression(node.op, arguments)
            if node.op == "require":
                yield code
            elif code.width > WIDEST_INLINED or may_raise(node):
                known[index] = Name(names.claim("value"), number=code.number)
                yield Assign(known[index], code)
