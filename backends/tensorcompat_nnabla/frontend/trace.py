"""The functions that lead to a source's outputs, in the order of a forward pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import nnabla as nn

from tensorcompat.extend import Tensor, trees
from tensorcompat.porting.frontend import PortError, UntranslatableError
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.op_calls import OpCall
from tensorcompat_nnabla.frontend.recording import Made, Origin, Recording

# With a third input, these put their result in its memory.
SCATTERS = ("ScatterNd", "BoolScatter")


@dataclass
class TracedStep:
    function: Any
    name: str
    arguments: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Tensor]
    made: Made

    @classmethod
    def of(cls, function: Any, made: Made) -> TracedStep:
        if isinstance(function, OpCall):
            return cls(function, f"tc.{function.name}", {}, function.inputs, function.outputs, made)
        inputs, outputs, name = function.inputs, function.outputs, function.info.type_name
        if function.name == "Callback":  # It may have any name, also one of nnabla's.
            name = f"the PythonFunction {name}"
        arguments = {**function.info.args, **made.symbolic}
        if name == "ScatterNd" and len(inputs) > 2 and (maker := inputs[2].parent) is not None:
            # After `x[key] = y`, the function that made the old `x` reads the new one's gradient.
            arguments = {**arguments, "shares_gradient": outputs[0] in maker.outputs}
        return cls(function, name, arguments, inputs, outputs, made)


class Trace:
    def __init__(self, recording: Recording, result: Any) -> None:
        self.recording, self.result = recording, result
        self.inputs = {x: position for position, x in enumerate(recording.inputs)}
        if any(isinstance(x, nn.NdArray) for x in trees.leaves(result)):
            raise PortError(
                "the source must return Variables, but it returned an NdArray. A function gives "
                "one if any of its inputs is one, and that cuts the graph"
            )
        self.outputs = [x for x in trees.leaves(result) if isinstance(x, nn.Variable)]
        self.steps = list(self._walk())
        read = [*(x for step in self.steps for x in step.inputs), *self.outputs]
        written = [x for step in self.steps for x in step.made.written]
        parentless = [x for x in (*read, *written) if x.parent is None]
        # Unlinked from the result of a function, which a forward pass would not reach.
        self.cuts = [x for x in parentless if x in recording.origins]
        self.leaves = [x for x in parentless if x not in recording.origins and x not in self.inputs]
        self._require_no_shared_target(read)

    def origin(self, x: Tensor) -> Origin | None:
        if x in self.recording.origins:
            return self.recording.origins[x]
        function = x.parent
        return None if function is None else Origin(function, function.outputs.index(x))

    def blank_readers(self) -> Iterator[TracedStep]:
        """The functions that read a Variable that has no values. Batch norm may only write one."""
        blanks = {x for x in self.leaves if x.size and not tensors.has_values(x.data)}
        for step in self.steps:
            if not (step.arguments.get("batch_stat") or blanks.isdisjoint(step.inputs)):
                yield step

    def require_same_when_eager(self) -> None:
        """With auto_forward, a write needs no reader, and shared memory holds values at once."""
        for step in self.blank_readers():
            raise UntranslatableError(
                f"{step.name}, at {step.made.line}, reads a Variable that was not given values"
            )
        reached = {step.function for step in self.steps}
        for function, made in self.recording.made.items():
            if function not in reached and _writes_in_place(step := TracedStep.of(function, made)):
                raise UntranslatableError(
                    f"{step.name}, at {made.line}, writes to a Variable, but no output "
                    "depends on it; return its result too"
                )

    def _walk(self) -> Iterator[TracedStep]:
        """Depth first, without recursion: a graph can be thousands of functions deep."""
        opened: dict[Any, TracedStep] = {}
        closed = set()
        pending: list[Tensor | TracedStep] = list(reversed(self.outputs))
        while pending:
            item = pending.pop()
            if isinstance(item, TracedStep):
                closed.add(item.function)
                yield item
            elif (origin := self.origin(item)) is not None and origin.function not in opened:
                step = TracedStep.of(
                    origin.function, self.recording.made.get(origin.function, Made())
                )
                _require_same_inputs(step)
                opened[step.function] = step
                pending += [step, *reversed(step.inputs)]
            elif origin is not None and origin.function not in closed:
                raise UntranslatableError(f"{opened[origin.function].name} reads its own result")

    def _require_no_shared_target(self, read: Sequence[Tensor]) -> None:
        """What another function reads of an overwritten result depends on which runs first."""
        for step in filter(_writes_in_place, self.steps):
            target = step.inputs[0 if step.name == "Assign" else 2]
            if target not in self.leaves and read.count(target) > 1:
                raise UntranslatableError(
                    f"{step.name}, at {step.made.line}, overwrites a Variable that is read "
                    "elsewhere; give it F.identity of that Variable"
                )


def _writes_in_place(step: TracedStep) -> bool:
    return step.name == "Assign" or (step.name in SCATTERS and len(step.inputs) > 2)


def _require_same_inputs(step: TracedStep) -> None:
    if step.made.read and step.made.read != [hash(x) for x in step.inputs]:
        raise UntranslatableError(
            f"{step.name}, at {step.made.line}, reads a Variable that is assigned to later. A "
            "static graph and auto_forward disagree on its value; assign to F.identity of it"
        )
