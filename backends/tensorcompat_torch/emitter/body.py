"""Writes a graph as the statements of a `forward` method."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorcompat.codegen.naming import Namespace, identifier
from tensorcompat.codegen.syntax import LONGEST_INLINED, Code, binary, call, literal
from tensorcompat.porting.emitter import (
    GIVEN,
    Graph,
    Node,
    Ref,
    Slot,
    arguments_of,
    is_random,
    map_refs,
)
from tensorcompat_torch.emitter.expressions import expression, float_dtype, may_raise
from tensorcompat_torch.emitter.memory import misled_by_channels_last, norms_beside_a_permute

# No gradient reads the results of these, so a ReLU may overwrite them.
_OVERWRITABLE = ("add", "linear", "conv1d", "conv2d", "batch_norm")
_OVERWRITABLE_LAYERS = ("Conv", "Linear", "Batch")
# These give two results, if they give several. An item that does is an LSTM's state.
_PAIRS = ("item", "layer", "gru", "lstm", "sort", "topk", "running_statistics")
# Their code names an operand twice, or reads better with a name.
_NEED_VARIABLES = ("istft", "setitem", "item", "require", "size")
_LETTERS = "xyzuvwhabcdegkmnpqrst"
_LONGEST_NESTED = 76


class Body:
    """A variable is used again once its value is dead, which also frees the memory.

    The variable `dtype` stands for the dtype `floats`, so that `double()` reaches every step.
    `flag` gives the code that switches dropout in a module of the source; without it, that is on.
    """

    def __init__(
        self,
        graph: Graph,
        members: Mapping[object, Code],
        inputs: Sequence[Code],
        slots: Sequence[Slot],
        names: Namespace,
        *,
        floats: str | None,
        flag: Callable[[str], Code] | None,
    ) -> None:
        self._graph, self._members, self._names = graph, members, names
        self._floats, self._flag, self._places = floats, flag, graph.places()
        self._relaid_results = norms_beside_a_permute(graph)
        self._relaid_inputs = self._relaid_results | misled_by_channels_last(graph)
        self._readers = Counter(
            [*(n for node in graph.nodes for n in node.reads()), *graph.results()]
        )
        self._fixed: dict[int, Code] = {}  # What needs no variable, or has one for good.
        self._live: dict[int, str] = {}
        self._variables: list[str] = []
        self._slots, self._scope = slots, ""
        self._last_use = graph.last_readers()
        self._items: dict[int, dict[int, int]] = {}
        for index, node in enumerate(graph.nodes):
            if node.op == "item":
                self._items.setdefault(node.args[0].node, {})[node.args[1]] = index
            elif node.op in GIVEN:
                key = ("constant", node.args[0]) if node.op == "constant" else node.args[0]
                self._fixed[index] = inputs[node.args[0]] if node.op == "input" else members[key]
        # By node that stands inside its reader's statement: the variables that it reads.
        self._nested: dict[int, list[int]] = {}
        # Those among them that draw or call a layer, whose order must be kept.
        self._ordered: set[int] = set()
        self._stateless = {at for at, node in enumerate(graph.nodes) if node.op in GIVEN[1:]}

    def lines(self) -> list[str]:
        pending = [at for at, node, _ in self._graph.walk() if node.op not in GIVEN]
        lines = [*self._buffers_for_replays(), *self._block(pending, 0)]
        outputs = literal(self._filled(self._graph.outputs))
        if updates := self._filled(self._graph.updates):
            if "self." in outputs:  # They may read the old values.
                lines.append(f"{(result := self._names.claim('result'))} = {outputs}")
                outputs = result
            targets = ", ".join(self._members[name].text for name in updates)
            values = ", ".join(expression("stop_gradient", {"x": x}).text for x in updates.values())
            lines.append(f"{targets} = {values}")
        elif lines and lines[-1].startswith(f"{outputs} = "):
            outputs = lines.pop().partition(" = ")[2]
        elif isinstance(self._graph.outputs, tuple) and len(self._graph.outputs) > 1:
            outputs = outputs[1:-1]
        return [*lines, f"return {outputs}"]

    def _buffers_for_replays(self) -> Iterator[str]:
        """A recompute region runs again after the buffers were replaced, and needs the old ones."""
        if any(place.regions for place in self._places):
            replaced = {self._members[name] for name in self._graph.updates}
            for index, code in list(self._fixed.items()):
                if code in replaced:
                    self._fixed[index] = Code(self._names.claim(code.text.rpartition(".")[2]))
                    yield f"{self._fixed[index].text} = {code.text}"

    def _block(self, indices: Sequence[int], depth: int) -> Iterator[str]:
        nodes, places = self._graph.nodes, self._places
        for region, group in itertools.groupby(indices, lambda at: places[at].regions[depth:][:1]):
            if region:
                yield from self._region(list(group), depth + 1)
            else:
                for index in group:
                    yield from self._statement(index, nodes[index])

    def _region(self, indices: Sequence[int], depth: int) -> Iterator[str]:
        read = {node for at in indices for node in self._graph.nodes[at].reads()}
        given = ", ".join(name for node, name in self._live.items() if node in read)
        before, known = set(self._live), set(self._fixed)
        lines = list(itertools.dropwhile(lambda line: not line, self._block(indices, depth)))
        made = [name for node, name in self._live.items() if node not in before]
        sizes = [self._fixed[node].text for node in self._fixed.keys() - known]
        made += sorted(name for name in sizes if name.isidentifier() and name in self._names)
        if not made:
            yield from lines
            return
        name = self._names.claim("region")
        yield from ("", f"def {name}({given}):")
        yield from (f"    {line}" for line in (*lines, f"return {', '.join(made)}"))
        arguments = ", ".join(filter(None, (name, given, "use_reentrant=False")))
        yield from ("", f"{', '.join(made)} = checkpoint({arguments})")

    def _statement(self, index: int, node: Node) -> Iterator[str]:
        if index in self._live or (node.op == "item" and self._is_unpacked(node.args[0].node)):
            return
        code = self._expression(index)
        if node.op == "require":
            yield code.text
            return
        is_short = self._readers[index] == 1 and len(code.text) <= LONGEST_INLINED
        if is_short and self._is_stateless(node):
            self._fixed[index] = code
            self._stateless.add(index)
            return
        if (
            node.op != "size"
            and node.is_size
            and is_short
            and not (self._places[index].regions or may_raise(node))
        ):
            self._fixed[index] = code
            return
        yield from self._heading(node)
        held = dict.fromkeys(n for read in node.reads() for n in self._nested.get(read, [read]))
        if self._nest(index, code, list(held)):
            return
        freed = [self._live.pop(n) for n in held if self._dies(n, index)]
        if node.is_size:
            self._fixed[index] = Code(self._names.claim(self._size_name(node)), number=code.number)
            yield f"{self._fixed[index].text} = {code.text}"
        elif self._is_unpacked(index):
            yield f"{self._targets(index, freed)} = {code.text}"
        else:
            yield f"{self._assign(index, freed)} = {code.text}"

    def _targets(self, index: int, freed: list[str]) -> str:
        def target(item: int | None) -> str:
            if item is not None and self._is_unpacked(item):
                return f"({self._targets(item, freed)})"
            return "_" if item is None else self._assign(item, freed)

        items, is_pair = self._items[index], self._graph.nodes[index].op in _PAIRS
        targets = [target(items.get(at)) for at in range(2 if is_pair else max(items) + 1)]
        return ", ".join(targets if is_pair else [*targets, "*_"])

    def _nest(self, index: int, code: Code, held: list[int]) -> bool:
        """Leaves a value to the statement of its only reader, if that stays short and in order."""
        nodes, at = self._graph.nodes, self._last_use.get(index, index)
        if self._readers[index] != 1 or at == len(nodes):
            return False
        node, reader = nodes[index], nodes[at]
        is_named = node.is_size and (node.op != "size" or nodes[node.args[0].node].op == "input")
        if is_named or reader.is_size or reader.op in _NEED_VARIABLES:
            return False
        is_ordered = node.op == "layer" or is_random(node) or bool(self._ordered & {*node.reads()})
        is_next = all(between.blocks or between.op in GIVEN for between in nodes[index + 1 : at])
        if self._places[at].regions != self._places[index].regions or (is_ordered and not is_next):
            return False
        if reader.op == "layer" and self._starts_a_line(reader, node, is_ordered=is_ordered):
            return False
        self._fixed[index], self._nested[index] = code, held
        if len(self._expression(at).text) > _LONGEST_NESTED:
            del self._fixed[index], self._nested[index]
            return False
        self._ordered.update([index] * is_ordered)
        self._last_use.update({n: max(self._last_use[n], at) for n in held})
        return True

    def _starts_a_line(self, layer: Node, operand: Node, *, is_ordered: bool) -> bool:
        """People write `relu(norm(conv(x)))`, and give the next convolution a line of its own."""
        follows = operand.op == "layer" and re.search("Norm|PReLU", layer.args[0].kind)
        is_after_step = is_ordered or operand.op == "relu"
        return self._block_of(layer) != self._scope or (is_after_step and not follows)

    def _size_name(self, node: Node) -> str:
        source = self._graph.nodes[node.args[0].node] if node.op == "size" else node
        size = self._slots[source.args[0]].shape[node.args[1]] if source.op == "input" else ""
        return re.sub(
            r".*_(\d+)$", r"size\1", identifier(size if isinstance(size, str) else "", "size")
        )

    def _is_stateless(self, node: Node) -> bool:
        """Whether it only rearranges a weight, so that it can stand where it is used."""
        reads = node.reads()
        is_plain = node.op not in ("layer", "running_statistics") and not is_random(node)
        is_tensor = is_plain and not node.is_size and node.op not in ("split", "chunk", "unbind")
        return is_tensor and len(reads) == 1 and reads[0] in self._stateless

    def _dies(self, node: int, index: int) -> bool:
        return node in self._live and self._last_use[node] == index

    def _is_unpacked(self, index: int) -> bool:
        items = self._items.get(index, {})
        is_whole = len(items) == self._readers[index] and index not in self._fixed
        return bool(items) and is_whole and min(items) >= 0 and max(items) < 8

    def _assign(self, index: int, freed: list[str]) -> str:
        taken = set(self._live.values())
        name = next((name for name in (*freed, *self._variables) if name not in taken), None)
        if name is None:
            letter = next((letter for letter in _LETTERS if letter not in self._names), "x")
            self._variables.append(name := self._names.claim(letter))
        self._live[index] = name
        return name

    def _heading(self, node: Node) -> Iterator[str]:
        """A comment where the source's next block starts."""
        if node.op == "layer" and (scope := self._block_of(node)) != self._scope:
            self._scope = scope
            yield from ("", f"# {scope}") if scope else ("",)

    def _block_of(self, layer: Node) -> str:
        return ".".join(re.findall(r"\w+", self._members[layer.args[0]].text)[1:-1][:2])

    def _expression(self, index: int) -> Code:
        node = self._graph.nodes[index]
        if node.op == "relu" and self._may_overwrite(node.args[0]):
            return call("F.relu", self._filled(node.args[0]), inplace=True)
        if node.op == "layer":
            arguments = dict(zip(("x", "state"), self._filled(node.args[1:]), strict=False))
        else:
            arguments = self._arguments(node, self._places[index].module)
        if index in self._relaid_inputs:
            arguments["x"] = call("row_major", arguments["x"])
        if node.op == "layer":
            code = call(self._members[node.args[0]].text, *arguments.values())
        else:
            code = expression(node.op, arguments)
        return call("row_major", code) if index in self._relaid_results else code

    def _arguments(self, node: Node, module: str) -> dict[str, Any]:
        arguments: dict[str, Any] = self._filled(arguments_of(node))
        if self._floats and float_dtype(node.op, arguments) == self._floats:
            arguments["dtype"] = Code("dtype")
        if self._flag and is_random(node):
            if "training" in arguments:
                arguments["training"] = self._flag(module)
            elif "dropout_p" in arguments:
                arguments["dropout_p"] = binary("mul", arguments["dropout_p"], self._flag(module))
        return arguments

    def _may_overwrite(self, ref: Ref) -> bool:
        node = self._graph.nodes[ref.node]
        is_layer = node.op == "layer" and node.args[0].kind.startswith(_OVERWRITABLE_LAYERS)
        is_own = self._readers[ref.node] == 1 and ref.node not in self._stateless
        has_regions = any(self._places[at].regions for at in (ref.node, self._last_use[ref.node]))
        return is_own and not has_regions and (is_layer or node.op in _OVERWRITABLE)

    def _filled(self, tree: Any) -> Any:
        """`_nest` measures a reader before all of its operands have variables."""
        return map_refs(
            lambda ref: self._fixed.get(ref.node) or Code(self._live.get(ref.node, "_")), tree
        )
