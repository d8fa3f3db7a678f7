"""Moves the rules on the inputs' sizes to the top of `forward`.

A refused call then changes no statistics, and modes that differ only in such rules share a body.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tensorcompat.codegen.naming import Namespace
from tensorcompat.codegen.syntax import LONGEST_INLINED, Code
from tensorcompat.porting.emitter import Graph, Node, Ref, arguments_of, map_refs
from tensorcompat_torch.emitter.expressions import expression, may_raise
from tensorcompat_torch.emitter.modes import IS_IN


class Requirements:
    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        # The nodes of all modes that read only the inputs' sizes, each once.
        self._nodes: list[Node] = []
        self._places: dict[str, Ref] = {}
        # By `require` among those: the modes that have it.
        self._modes: dict[Ref, set[str]] = {}
        # By mode: the graph without them.
        self.rest = {mode: self._take(graph, mode) for mode, graph in graphs.items()}

    def _take(self, graph: Graph, mode: str) -> Graph:
        nodes = list(graph.nodes)
        moved: dict[int, Ref] = {}
        for index, node in enumerate(graph.nodes):
            is_on_sizes = node.is_size or node.op in ("input", "require")
            if not is_on_sizes or any(read not in moved for read in node.reads()):
                continue
            shared = Node(node.op, map_refs(lambda ref: moved[ref.node], node.args))
            if repr(shared) not in self._places:
                self._places[repr(shared)] = Ref(len(self._nodes))
                self._nodes.append(shared)
            moved[index] = self._places[repr(shared)]
            if node.op == "require":
                self._modes.setdefault(moved[index], set()).add(mode)
                nodes[index] = Node("zeros")  # Nothing reads it, so it is pruned.
        return replace(graph, nodes=nodes).pruned()

    def lines(self, inputs: Sequence[Code], names: Namespace) -> Iterator[str]:
        common = [rule for rule, modes in self._modes.items() if modes == set(self.rest)]
        yield from self._checks(common, inputs, names)
        for mode in self.rest if len(self.rest) > 1 else ():
            if own := [rule for rule, modes in self._modes.items() if modes == {mode}]:
                yield f"if {IS_IN[mode]}:"
                yield from (f"    {line}" for line in self._checks(own, inputs, names))

    def _checks(self, rules: list[Ref], inputs: Sequence[Code], names: Namespace) -> Iterator[str]:
        needed = {rule.node for rule in rules}
        for index in reversed(range(len(self._nodes))):
            needed.update(self._nodes[index].reads() if index in needed else ())
        known: dict[int, Code] = {}
        for index in sorted(needed):
            if (node := self._nodes[index]).op == "input":
                known[index] = inputs[node.args[0]]
                continue
            code = expression(node.op, map_refs(lambda ref: known[ref.node], arguments_of(node)))
            known[index] = code
            if node.op == "require":
                yield code.text
            elif len(code.text) > LONGEST_INLINED or may_raise(node):
                known[index] = Code(names.claim("value"), number=code.number)
                yield f"{known[index].text} = {code.text}"
