"""The methods of the written module: `forward`, one for each mode if they differ, and `train`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorcompat.codegen.naming import FILE_NAMES, Namespace
from tensorcompat.codegen.syntax import uses
from tensorcompat.porting.emitter import FLOATS, Graph, Program, Weight
from tensorcompat_torch.emitter.body import Body
from tensorcompat_torch.emitter.helpers import HELPERS
from tensorcompat_torch.emitter.members import Members
from tensorcompat_torch.emitter.modes import refusals, without_dropout
from tensorcompat_torch.emitter.parameters import Parameters
from tensorcompat_torch.emitter.requirements import Requirements


class Methods:
    def __init__(self, program: Program, weights: Mapping[str, Weight], members: Members) -> None:
        self._program, self._members = program, members
        self._names = Namespace([*FILE_NAMES - {"input"}, *HELPERS, "forward"])
        self.parameters = Parameters(program.signature, self._names)
        # As in a port, the first float weight or input tells whether the model was converted.
        tensors = [(weights[name].array.dtype.name, x) for name, x in members.tensors.items()]
        dtypes = (slot.dtype for slot in program.signature.slots)
        tensors += zip(dtypes, self.parameters.inputs, strict=True)
        self._gauge = next(((dtype, x) for dtype, x in tensors if dtype in FLOATS), None)

    def lines(self, graphs: Mapping[str, Graph], switches: Sequence[str]) -> Iterator[str]:
        """`switches` set the modes of the layers that do not follow the model's."""
        if switches:
            reason = '"""As in the source, these layers do not follow the mode of the model."""'
            lines = [reason, "super().train(mode)", *switches, "return self"]
            yield from _method("train", "mode=True", lines)
        requirements = Requirements(graphs)
        checks = [
            *refusals(self._program.refusals),
            *self.parameters.checks(),
            *requirements.lines(self.parameters.inputs, self._names),
        ]
        declaration, graphs = self.parameters.declaration(), requirements.rest
        if (shared := self._shared_body(graphs)) is not None:
            yield from _method("forward", declaration, [*checks, "", *shared])
            return
        inputs = ", ".join(x.text for x in self.parameters.inputs)
        choice = "forward = self.forward_train if self.training else self.forward_eval"
        checks.append("require_one_mode(self)")
        yield from _method("forward", declaration, [*checks, choice, f"return forward({inputs})"])
        for mode, graph in graphs.items():
            yield from _method(f"forward_{mode}", inputs, self._body(graph))

    def _shared_body(self, graphs: Mapping[str, Graph]) -> list[str] | None:
        """One that serves each mode, if they differ in nothing but dropout and their layers."""
        bodies = {mode: self._body(graph) for mode, graph in graphs.items()}
        first, *others = bodies.values()
        if others in ([], [first]):
            return first
        if self._body(without_dropout(graphs["train"])) == bodies["eval"]:
            return self._body(graphs["train"], follows_mode=True)
        return None

    def _body(self, graph: Graph, *, follows_mode: bool = False) -> list[str]:
        inputs, slots = self.parameters.inputs, self._program.signature.slots
        floats, names = self._gauge and self._gauge[0], self._names.copy()
        code, flag = self._members.code, self._members.training_flag if follows_mode else None
        body = Body(graph, code, inputs, slots, names, floats=floats, flag=flag)
        lines = body.lines()
        text = "\n".join(lines)
        if self._gauge and uses(text, r"[(=]dtype[,)]"):
            # In half precision, the tensors that the code makes stay in float32.
            lines.insert(
                0, f"dtype = torch.promote_types({self._gauge[1].text}.dtype, torch.float32)"
            )
        if uses(text, r"[ =]device[,)]"):
            lines.insert(0, f"device = {inputs[0].text}.device")
        return lines


def _method(name: str, parameters: str, lines: Iterable[str]) -> Iterator[str]:
    yield from (f"def {name}(self, {parameters}):", *(f"    {line}" for line in lines), "")
