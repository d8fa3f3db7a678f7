"""Runs a graph on any backend's tensors, and lets go of each value after its last use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorcompat.autodiff.transforms import recompute
from tensorcompat.core.backend import Function, Tensor
from tensorcompat.core.errors import ArgumentError, Error
from tensorcompat.ir.builtins import CREATING, FUNCTIONS, SizeRefusedError
from tensorcompat.ir.graph import GIVEN, MODULE, RECOMPUTE, Block, Graph, Node, Ref, map_refs, refs

Values = dict[int, Any]


@dataclass
class Context:
    """What one run needs beside the graph."""

    # given(op, name): the tensor that an `input`, `weight` or `constant` node stands for.
    given: Callable[[str, Any], Tensor]
    like: Tensor
    substitutes: Mapping[str, Function] = field(default_factory=dict)
    # watch(node, value) sees each result.
    watch: Callable[[int, Any], None] | None = None


class _Call:
    """One node, with its arguments sorted beforehand into the fixed and those to look up."""

    def __init__(self, index: int, node: Node, module: str) -> None:
        self.node, self.function, self.module = node, FUNCTIONS[node.op], module
        self.reads, self.writes = node.reads(), [index]
        self.last_reads: list[int] = []
        self.args, self.kwargs = list(node.args), dict(node.kwargs)
        self.direct = [(at, arg.node) for at, arg in enumerate(self.args) if isinstance(arg, Ref)]
        self.nested = [
            at for at, arg in enumerate(self.args) if not isinstance(arg, Ref) and refs(arg)
        ]
        self.has_fixed_kwargs = not refs(self.kwargs) and node.op not in CREATING

    def run(self, values: Values, context: Context) -> None:
        args, kwargs = self.args.copy(), self.kwargs
        for position, node in self.direct:
            args[position] = values[node]
        for position in self.nested:
            args[position] = _filled(args[position], values)
        if not self.has_fixed_kwargs:
            kwargs = _filled(kwargs, values)
            if self.node.op in CREATING:
                kwargs["like"] = context.like
        try:
            result = context.substitutes.get(self.node.op, self.function)(*args, **kwargs)
        except SizeRefusedError:
            raise
        except (
            Error,
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            kind = type(error) if isinstance(error, Error) else ArgumentError
            raise kind(f"in {self.module or 'the model'}, {error}") from error
        values[self.writes[0]] = result
        if context.watch is not None:
            context.watch(self.writes[0], result)


class _Region:
    def __init__(self, steps: list[_Call | _Region], reads: list[int], writes: list[int]) -> None:
        self.steps, self.reads, self.writes = steps, reads, writes
        self.last_reads: list[int] = []
        _plan_releases(steps, set(self.writes))

    def run(self, values: Values, context: Context) -> None:
        def region(*arguments: Any) -> tuple[Any, ...]:
            inner = dict(zip(self.reads, arguments, strict=True))
            _run(self.steps, inner, context)
            return tuple(inner[node] for node in self.writes)

        results = recompute(region, *(values[node] for node in self.reads))
        values.update(zip(self.writes, results, strict=True))


class Interpreter:
    """Without `regions`, nothing is recomputed."""

    def __init__(self, graph: Graph, *, regions: bool = True) -> None:
        self.graph = graph
        self._given = [
            (at, node.op, node.args[0]) for at, node in enumerate(graph.nodes) if node.op in GIVEN
        ]
        last_readers = graph.last_readers()

        def steps_of(block: Block | None, module: str) -> Iterator[_Call | _Region]:
            """A module's steps join those around it, so that its block costs a call nothing."""
            for index in graph.steps(block):
                node = graph.nodes[index]
                if node.op == MODULE:
                    yield from steps_of(node.blocks[0], node.args[0])
                elif node.op == RECOMPUTE:
                    (inner,) = node.blocks
                    steps = list(steps_of(inner, module))
                    if regions and steps:
                        writes = graph.results_of(inner, last_readers)
                        yield _Region(steps, graph.inputs_of(inner), writes)
                    else:
                        yield from steps
                elif node.op not in GIVEN:
                    yield _Call(index, node, module)

        self._steps = list(steps_of(None, ""))
        _plan_releases(self._steps, set(graph.results()))

    def run(self, context: Context) -> tuple[Any, dict[str, Tensor]]:
        """The outputs, and the new values of the buffers that change."""
        values = {index: context.given(op, name) for index, op, name in self._given}
        if context.watch is not None:
            for index, value in values.items():
                context.watch(index, value)
        _run(self._steps, values, context)
        return _filled(self.graph.outputs, values), _filled(self.graph.updates, values)


def _run(steps: Sequence[_Call | _Region], values: Values, context: Context) -> None:
    for step in steps:
        step.run(values, context)
        for node in step.last_reads:
            del values[node]


def _plan_releases(steps: Sequence[_Call | _Region], kept: set[int]) -> None:
    seen = set(kept)
    for step in reversed(steps):
        step.last_reads = list(set(step.reads) - seen)
        seen.update(step.last_reads)


def _filled(tree: Any, values: Values) -> Any:
    return map_refs(lambda ref: values[ref.node], tree)
