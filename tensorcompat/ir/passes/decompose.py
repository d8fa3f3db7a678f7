"""Replaces each op that an emitter cannot write by the ops that its definition calls.

A definition may compare sizes that vary, so it runs once for each way in which that can turn out.
A run that raises becomes a rule on the sizes. The others must all call the same ops.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorcompat.core.errors import ArgumentError, Error, PortError
from tensorcompat.core.sizes.algebra import Formula
from tensorcompat.core.sizes.symbolic import SymbolicNumber
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.trees import map_values
from tensorcompat.ir.builder import Builder, NodeResult, Size
from tensorcompat.ir.definitions import DefinitionRun, NoDecomposition, TypedTensor, stored
from tensorcompat.ir.graph import GIVEN, Graph, Node, Ref
from tensorcompat.ir.program import Program, Weight
from tensorcompat.ir.signature import Signature


def decomposed(program: Program, weights: Mapping[str, Weight], kept: Collection[str]) -> Program:
    """With no ops but those in `kept`, at all sizes. Raises a PortError that names any other."""

    def rebuilt(graph: Graph) -> Graph:
        if all(_is_kept(node, kept) for _, node, _ in graph.walk()):
            return graph
        return _Decomposer(program.signature, weights, graph, kept).finish_with(graph)

    distinct = {id(graph): rebuilt(graph) for graph in program.distinct_graphs()}
    return replace(program, graphs={mode: distinct[id(x)] for mode, x in program.graphs.items()})


def _is_kept(node: Node, kept: Collection[str]) -> bool:
    return node.op in kept or node.op in (*GIVEN, "item", "require") or node.is_size


class _Decomposer(Builder):
    def __init__(
        self,
        signature: Signature,
        weights: Mapping[str, Weight],
        graph: Graph,
        kept: Collection[str],
    ) -> None:
        super().__init__(signature)
        self._kept = kept
        self._arrays = {
            **{("weight", name): weight.array for name, weight in weights.items()},
            **{("constant", key): array for key, array in graph.constants.items()},
        }
        # For the present op: how to get each size that its arguments have.
        self._at_hand: dict[Formula, Any] = {}

    def call(self, op: str, /, *args: Any, **kwargs: Any) -> Any:
        if op == "item" and isinstance(args[0], (tuple, list)):
            return args[0][args[1]]
        if not _is_kept(Node(op), self._kept):
            try:
                return self._decomposed(op, args, kwargs)
            except NoDecomposition as reason:
                place = self.module or "the model itself"
                raise PortError(
                    f"{op} cannot be written (in {place}): the emitter has no code for it, and "
                    f"its definition {reason}. Port to a model file instead"
                ) from None
        value = super().call(op, *args, **kwargs)
        if op in GIVEN and (array := self._arrays.get((op, args[0]))) is not None:
            self.declare(value, array.shape, array.dtype.name)
        return value

    def computed(self, x: Any) -> Any:
        if not isinstance(x, Formula):
            return x
        if x in self._at_hand:
            return self._at_hand[x]()
        if x.function == "variable" and x.operands[0] not in self.variable_sizes:
            raise NoDecomposition("needs a size that is not known")
        return super().computed(x)

    def _decomposed(self, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._at_hand = {}
        map_values(self._note_sizes, (args, kwargs))
        outcomes = self._types.each_outcome(lambda: self._recorded(op, args, kwargs))
        refused = [x for x in outcomes if isinstance(x.result, ArgumentError)]
        served = [x for x in outcomes if not isinstance(x.result, ArgumentError)]
        if not outcomes or any(x.is_in_doubt for x in served):
            raise NoDecomposition("needs the value of a size that varies")
        if not served:
            raise NoDecomposition(f"refuses the call: {refused[0].result}")
        if any(x.result != served[0].result for x in served):
            raise NoDecomposition("calls other ops at some of the sizes that the port takes")
        for outcome in refused:
            self.require(self._any_other(outcome.answers), f"{op} takes its arguments")
        return self._replayed(*served[0].result)

    def _note_sizes(self, value: Any) -> None:
        if isinstance(value, NodeResult):
            found = self._types.symbolic(value.node)
            if type(found) is SymbolicNumber:
                self._at_hand[found.formula] = lambda: value
            for axis, size in enumerate(found.shape if isinstance(found, TensorType) else ()):
                if type(size) is SymbolicNumber:
                    self._at_hand.setdefault(
                        size.formula, functools.partial(self.size, value, axis)
                    )

    def _recorded(self, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The steps and the result, or the error with which the op refuses these sizes."""
        recording = DefinitionRun(self._kept)

        def stand_in(value: Any) -> Any:
            if not isinstance(value, NodeResult):
                return value
            found = self._types.symbolic(value.node)
            if isinstance(value, Size) and found is None:
                raise NoDecomposition("needs a size that is not known")
            return found if isinstance(value, Size) else TypedTensor(recording, value, found)

        try:
            result = recording.run(op, *map_values(stand_in, (args, kwargs)))
        except ArgumentError as error:
            return error
        except Error as error:
            raise NoDecomposition(f"does not run without a tensor's values: {error}") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise NoDecomposition("does not run without a tensor's values") from None
        return recording.steps, stored(result)

    def _any_other(self, answers: Mapping[Formula, bool]) -> Any:
        """The condition that some comparison has another answer."""
        others = [
            self.call("size.not", self.computed(test)) if answer else self.computed(test)
            for test, answer in answers.items()
        ]
        return functools.reduce(functools.partial(self.call, "size.or"), others)

    def _replayed(self, steps: list[Node], result: Any) -> Any:
        values: list[Any] = []

        def filled(tree: Any) -> Any:
            return map_values(
                lambda x: values[x.node] if isinstance(x, Ref) else self.computed(x), tree
            )

        for step in steps:
            if step.op == "constant":
                data, dtype, shape = step.args
                values.append(self.constant(np.frombuffer(data, dtype).reshape(shape)))
            else:
                values.append(self.call(step.op, *filled(step.args), **filled(step.kwargs)))
        return filled(result)
