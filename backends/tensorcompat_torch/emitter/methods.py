"""The methods of the written module: `__init__`, `train`, and `forward` or one for each mode."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorcompat.codegen.members import Members
from tensorcompat.codegen.modes import refusals, shared_body
from tensorcompat.codegen.naming import Namespace
from tensorcompat.codegen.parameters import Parameters
from tensorcompat.codegen.requirements import Requirements
from tensorcompat.codegen.statements import BLANK, Assign, Def, Return, Statement, docstring
from tensorcompat.codegen.syntax import (
    Attribute,
    Code,
    Conditional,
    Keyword,
    Name,
    as_code,
    call,
    dotted,
    method,
    names_in,
)
from tensorcompat.porting.emitter import FLOATS, Graph, Program, Weight
from tensorcompat_torch.emitter.body import TorchBody
from tensorcompat_torch.emitter.entries import DEVICE, DTYPE, dtype_code
from tensorcompat_torch.emitter.template import FILE_NAMES

_SELF, _TRAINING = Name("self"), dotted("self.training")


class Methods:
    def __init__(self, program: Program, weights: Mapping[str, Weight], members: Members) -> None:
        self._program, self._members = program, members
        self._names = Namespace([*FILE_NAMES - {"input"}, "forward"])
        self.parameters = Parameters(program.signature, self._names)
        # As in a port, the first float weight or input tells whether the model was converted.
        tensors = [(weights[name].array.dtype.name, x) for name, x in members.tensors.items()]
        dtypes = (slot.dtype for slot in program.signature.slots)
        tensors += zip(dtypes, self.parameters.inputs, strict=True)
        self._gauge = next(((dtype, x) for dtype, x in tensors if dtype in FLOATS), None)

    def definitions(
        self, graphs: Mapping[str, Graph], switches: Sequence[Statement]
    ) -> Iterator[Def]:
        """`switches` set the modes of the layers that do not follow the model's."""
        setup = [method(call("super"), "__init__"), *self._members.statements]
        yield _method("__init__", [], [*setup, *[method(_SELF, "train")] * bool(switches)])
        if switches:
            reason = "As in the source, these layers do not follow the mode of the model."
            start = docstring(reason), method(call("super"), "train", Name("mode"))
            mode = Keyword("mode", as_code(True))
            yield _method("train", [mode], [*start, *switches, Return(_SELF)])
        yield from self._forwards(graphs)

    def _forwards(self, graphs: Mapping[str, Graph]) -> Iterator[Def]:
        requirements, inputs = Requirements(graphs), self.parameters.inputs
        checks = [
            *refusals(self._program.refusals, _TRAINING),
            *self.parameters.checks(dtype_code),
            *requirements.checks(inputs, self._names, _TRAINING),
        ]
        declaration, graphs = self.parameters.declaration(), requirements.rest
        if (shared := shared_body(graphs, self._body)) is not None:
            yield _method("forward", declaration, [*checks, BLANK, *shared])
            return
        choice = Conditional(_TRAINING, dotted("self.forward_train"), dotted("self.forward_eval"))
        checks += call("require_one_mode", _SELF), Assign(Name("forward"), choice)
        yield _method("forward", declaration, [*checks, Return(call("forward", *inputs))])
        for mode, graph in graphs.items():
            yield _method(f"forward_{mode}", inputs, self._body(graph))

    def _body(self, graph: Graph, follows_mode: bool = False) -> list[Statement]:
        inputs, slots = self.parameters.inputs, self._program.signature.slots
        floats, names = self._gauge and self._gauge[0], self._names.copy()
        body = TorchBody(
            graph, self._members, inputs, slots, names, floats=floats, follows_mode=follows_mode
        ).statements()
        used = names_in(body)
        if self._gauge and DTYPE.name in used:
            # In half precision, the tensors that the code makes stay in float32.
            own = Attribute(self._gauge[1], "dtype")
            body.insert(0, Assign(DTYPE, call("torch.promote_types", own, dtype_code("float32"))))
        if DEVICE.name in used:
            body.insert(0, Assign(DEVICE, Attribute(inputs[0], "device")))
        return body


def _method(name: str, parameters: Iterable[Code], body: list[Statement]) -> Def:
    return Def(name, [_SELF, *parameters], body)
