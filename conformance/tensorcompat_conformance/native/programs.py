"""The program that runs a case natively. A worker executes the very text that a report prints."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorcompat import dtypes, trees
from tensorcompat.backend import Array, Backend
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.native import like_torch, nnabla_calls
from tensorcompat_conformance.native.calls import Counterpart, Operand
from tensorcompat_conformance.script import Code

IMPORTS = {
    "torch": "import torch",
    "oneflow": "import oneflow as flow",
    "nnabla": "import nnabla as nn\nimport nnabla.functions as F",
}
_MODULES = {"torch": "torch", "oneflow": "flow"}

_LIKE_TORCH = {
    "value": "results = [out.detach().cpu().numpy() for out in outs]",
    "backward": """\
for out, cotangent in zip(outs, cotangents):
    if out.requires_grad:
        out.backward(cotangent, retain_graph=True)
{read}""",
    "backward_of_vjp": """\
loss = sum((c * (out + out * out / 2)).sum() for out, c in zip(outs, cotangents))
if loss.requires_grad:
    gradients = {module}.autograd.grad(loss, inputs, create_graph=True{unused})
    slope = sum((g * t).sum() for g, t in zip(gradients, tangents))
    if slope.requires_grad:
        slope.backward()
{read}""",
}
_READ_GRADIENTS = """\
results = [{module}.zeros_like(x) if x.grad is None else x.grad for x in inputs]
results = [x.detach().cpu().numpy() for x in results]"""
_NNABLA = {
    "value": "nn.forward_all(outs)\nresults = [np.array(out.d) for out in outs]",
    "backward": """\
for x in inputs:
    x.grad.zero()
for out, cotangent in zip(outs, cotangents):
    out.forward()
    if out.need_grad:
        out.backward(cotangent.d)
results = [np.array(x.g) for x in inputs]""",
    "backward_of_vjp": """\
for x in inputs:
    x.grad.zero()
loss = sum(F.sum(c * (out + out * out / 2)) for out, c in zip(outs, cotangents))
if loss.need_grad:
    slope = sum(F.sum(g * t) for g, t in zip(nn.grad([loss], inputs), tangents))
    slope.forward()
    slope.backward()
results = [np.array(x.g) for x in inputs]""",
}


def counterpart(backend: str, op: str) -> Counterpart | None:
    if backend == "nnabla":
        return nnabla_calls.COUNTERPARTS.get(op)
    return like_torch.counterpart(_MODULES[backend], op)


def call_of(case: Case, backend: str) -> str | None:
    """None if the framework has no form of this call."""
    found = counterpart(backend, case.op)
    if found is None:
        return None
    operands = [
        Operand.of(f"x{position}{_view(layout, array.ndim)}", array, layout)
        for position, (array, layout) in enumerate(zip(case.viewed(), case.layouts, strict=True))
    ]
    quoted = replace(case, args=_quoted(case.args), kwargs=_quoted(case.kwargs))
    args, kwargs = quoted.arguments(operands, None)
    try:
        return found.write(found.path, *args, **kwargs)
    except (TypeError, AttributeError, LookupError, ValueError):
        return None


def _quoted(arguments: Any) -> Any:
    """Text in a case, which may come from a file, can then enter a program only as a literal."""
    return trees.map_leaves(lambda x: Code(repr(x)) if isinstance(x, str) else x, arguments)


def _view(layout: str, rank: int) -> str:
    transposed = f".permute({tuple(reversed(range(rank)))})"
    return {"plain": "", "offset": "[1:]", "gapped": "[..., 1:]", "transposed": transposed}[layout]


@dataclass(frozen=True)
class Program:
    case: Case
    backend: str
    device: str | None
    # Of each result; empty for an invalid call.
    result_dtypes: Sequence[str]
    cotangents: Sequence[Array]
    tangents: Sequence[Array]

    def text(self, route: str, literal: Callable[[Array], str]) -> str:
        """Code that leaves a list of arrays in `results`."""
        case, derivative = self.case, route.startswith("backward")
        *steps, call = str(call_of(case, self.backend)).splitlines()
        lines = [
            f"x{position} = {self._tensor(leaf, literal, derivative and position in case.wrt)}"
            for position, leaf in enumerate(case.leaves)
        ]
        lines += [*steps, f"outs = {call}"]
        lines.append("outs = list(outs) if isinstance(outs, (tuple, list)) else [outs]")
        if not derivative:
            return "\n".join([*lines, self._reading("value")])
        floats = [i for i, dtype in enumerate(self.result_dtypes) if dtypes.is_float(dtype)]
        if len(floats) < len(self.result_dtypes):
            lines.append(f"outs = [outs[i] for i in {floats}]")
        lines.append(f"inputs = [{', '.join(f'x{position}' for position in case.wrt)}]")
        named = {"cotangents": self.cotangents, "tangents": self.tangents}
        for name in list(named)[: 1 if route == "backward" else 2]:
            lines.append(f"{name} = [{', '.join(self._tensor(x, literal) for x in named[name])}]")
        return "\n".join([*lines, self._reading(route)])

    def _tensor(self, array: Array, literal: Callable[[Array], str], tracked: bool = False) -> str:
        if self.backend == "nnabla":
            return f"nn.Variable.from_numpy_array({literal(array)}{', need_grad=True' * tracked})"
        module = _MODULES[self.backend]
        options = f", device={self.device!r}" * bool(self.device) + ", requires_grad=True" * tracked
        return f"{module}.tensor({literal(array)}, dtype={module}.{array.dtype}{options})"

    def _reading(self, route: str) -> str:
        if self.backend != "nnabla":
            module = _MODULES[self.backend]
            unused = ", materialize_grads=True" * (module == "torch")
            read = _READ_GRADIENTS.format(module=module)
            return _LIKE_TORCH[route].format(module=module, read=read, unused=unused)
        if route != "value" or not self.result_dtypes:
            return _NNABLA[route]
        # That nnabla has float32 alone is no finding.
        cast = f"[x.astype(dtype) for x, dtype in zip(results, {list(self.result_dtypes)})]"
        return f"{_NNABLA[route]}\nresults = {cast}"


def execute(backend: Backend, requests: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The worker's part."""
    for request in requests:
        yield _outcome(f"{IMPORTS[backend.name]}\n{request['text']}", request["arrays"])


def _outcome(text: str, arrays: Sequence[Array]) -> dict[str, Any]:
    scope: dict[str, Any] = {"np": np, "inf": np.inf, "nan": np.nan, "arrays": arrays}
    try:
        exec(text, scope)
        return {"arrays": [np.array(x) for x in scope["results"]], "complaint": None}
    except Exception as error:
        return {"error": type(error).__name__, "message": str(error)}
