"""The program that runs a case natively. A worker executes the very text that a report prints."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorcompat.core import dtypes, trees
from tensorcompat.core.backend import Array
from tensorcompat_conformance.generate.case import ORDERS, Case
from tensorcompat_conformance.native import arguments, like_torch, nnabla_calls
from tensorcompat_conformance.native.calls import Counterpart, Operand
from tensorcompat_conformance.report.script import Code

IMPORTS = {
    "torch": "import torch",
    "oneflow": "import oneflow as flow",
    "nnabla": "import nnabla as nn\nimport nnabla.functions as F",
}
_MODULES = {"torch": "torch", "oneflow": "flow"}

# Further ways to run a route.
DETACHED, INTERMEDIATE, THIRD_ORDER = "detached", "intermediate", "third derivative"
TRANSPOSED_COTANGENT, GRAPH = "transposed cotangent", "nn.grad"

_LIKE_TORCH = {
    "value": "results = [out.detach().cpu().numpy() for out in outs]",
    "backward": """\
for out, cotangent in zip(outs, cotangents):
    if out.requires_grad:
        out.backward(cotangent, retain_graph=True)
{read}""",
    "backward_of_vjp": """\
loss = sum((c * (out + out * out / 2)).sum() for out, c in zip(outs, cotangents))
for _ in range({steps}):
    if loss.requires_grad:
        gradients = {module}.autograd.grad(loss, inputs, create_graph=True{unused})
        loss = sum((g * t).sum() for g, t in zip(gradients, tangents))
if loss.requires_grad:
    loss.backward()
{read}""",
    "backward_of_recompute": """\
loss = sum((c * out).sum() for out, c in zip(outs, cotangents))
if loss.requires_grad:
    loss.backward()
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
    GRAPH: """\
results = [np.zeros(x.shape, "float32") for x in inputs]
for out, cotangent in zip(outs, cotangents):
    for i, g in enumerate(nn.grad([out], inputs, [cotangent]) if out.need_grad else []):
        if g is not None:
            nn.forward_all([out, g])
            results[i] = results[i] + g.d""",
    "backward_of_vjp": """\
for x in inputs:
    x.grad.zero()
loss = sum(F.sum(c * (out + out * out / 2)) for out, c in zip(outs, cotangents))
for _ in range({steps}):
    if loss.need_grad:
        loss = sum(F.sum(g * t) for g, t in zip(nn.grad([loss], inputs), tangents))
loss.forward()
loss.backward()
results = [np.array(x.g) for x in inputs]""",
    "backward_of_recompute": """\
for x in inputs:
    x.grad.zero()
loss = sum(F.sum(c * (out * 1)) for out, c in zip(outs, cotangents))
loss.forward(clear_no_need_grad=True)
loss.backward(clear_buffer=True)
results = [np.array(x.g) for x in inputs]""",
}
_CHECKPOINTS = {
    "torch": "from torch.utils.checkpoint import checkpoint\n"
    "outs = checkpoint(f, *inputs, use_reentrant=False)",
    "oneflow": "from oneflow.utils.checkpoint import checkpoint\nouts = checkpoint(f, *inputs)",
}


def counterpart(backend: str, op: str) -> Counterpart | None:
    if backend == "nnabla":
        return nnabla_calls.COUNTERPARTS.get(op)
    return like_torch.counterpart(_MODULES[backend], op)


def usual_places(backend: str, op: str) -> list[str]:
    """Where the framework may keep an op that the tables do not know."""
    if backend == "nnabla":
        return [f"F.{op}"]
    folders = ("", ".nn.functional", ".special", ".linalg", ".Tensor", "._C")
    return [f"{_MODULES[backend]}{folder}.{op}" for folder in folders]


def call_of(case: Case, backend: str) -> str | None:
    """None if the framework has no form of this call."""
    found = counterpart(backend, case.op)
    if found is None or found.write is None:
        return None
    operands = [Operand.of(f"x{position}", array) for position, array in enumerate(case.viewed())]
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
    if layout in ORDERS:
        return f".permute({ORDERS[layout](rank)})"
    return {"plain": "", "offset": "[1:]", "gapped": "[..., 1:]"}[layout]


@dataclass(frozen=True)
class Program:
    case: Case
    backend: str
    device: str | None
    # Of each result; empty for an invalid call.
    result_dtypes: Sequence[str]
    cotangents: Sequence[Array]
    tangents: Sequence[Array]

    def text(self, route: str, way: str, literal: Callable[[Array], str]) -> str:
        """Code that leaves a list of arrays in `results`."""
        case, derivative = self.case, route.startswith("backward")
        lines = [
            f"x{position} = {self._tensor(leaf, literal, derivative and position in case.wrt)}"
            for position, leaf in enumerate(case.leaves)
        ]
        if not derivative:
            return "\n".join([*lines, self._call(way), self._reading("value", way)])
        tracked = ", ".join(f"x{position}" for position in case.wrt)
        lines.append(f"inputs = [{tracked}]")
        call = self._call(way)
        floats = [i for i, dtype in enumerate(self.result_dtypes) if dtypes.is_float(dtype)]
        if len(floats) < len(self.result_dtypes):
            call += f"\nouts = [outs[i] for i in {floats}]"
        lines.append(self._recomputed(call, tracked) if route == "backward_of_recompute" else call)

        def cotangent(x: Array) -> str:
            if way != TRANSPOSED_COTANGENT or x.ndim < 2:
                return self._tensor(x, literal)
            return self._tensor(x.T.copy(), literal) + _view("transposed", x.ndim)

        lines.append(f"cotangents = [{', '.join(map(cotangent, self.cotangents))}]")
        if route == "backward_of_vjp":
            tangents = (self._tensor(x, literal) for x in self.tangents)
            lines.append(f"tangents = [{', '.join(tangents)}]")
        return "\n".join([*lines, self._reading(route, way)])

    def _call(self, way: str) -> str:
        """Code that leaves a list of tensors in `outs`. An operand that is used twice is one."""
        case, lines = self.case, []
        for position, (leaf, layout) in enumerate(zip(case.leaves, case.layouts, strict=True)):
            steps = _view(layout, leaf.ndim) + ".detach()" * (way == DETACHED)
            steps += " * 1" * (way == INTERMEDIATE and position in case.wrt)
            lines += [f"x{position} = x{position}{steps}"] * bool(steps)
        # A cache of calls may take -0.0 for 0.0, so the script holds that history itself.
        if any(map(arguments.is_negative_zero, arguments.named(case).values())):
            twin = arguments.edited(case, lambda _, x: 0.0 if arguments.is_negative_zero(x) else x)
            lines.append(str(call_of(twin, self.backend)))
        *before, call = str(call_of(case, self.backend)).splitlines()
        listing = "outs = list(outs) if isinstance(outs, (tuple, list)) else [outs]"
        return "\n".join([*lines, *before, f"outs = {call}", listing])

    def _recomputed(self, call: str, tracked: str) -> str:
        body = textwrap.indent(call, "    ")
        if self.backend == "nnabla":
            return f"with nn.recompute():\n{body}"
        # The call rebinds its operands to their views, and a checkpoint runs it twice.
        others = (i for i in range(len(self.case.leaves)) if i not in self.case.wrt)
        operands = ", ".join([tracked, *(f"x{i}=x{i}" for i in others)])
        return f"def f({operands}):\n{body}\n    return tuple(outs)\n{_CHECKPOINTS[self.backend]}"

    def _tensor(self, array: Array, literal: Callable[[Array], str], tracked: bool = False) -> str:
        if self.backend == "nnabla":
            return f"nn.Variable.from_numpy_array({literal(array)}{', need_grad=True' * tracked})"
        module = _MODULES[self.backend]
        options = f", device={self.device!r}" * bool(self.device) + ", requires_grad=True" * tracked
        return f"{module}.tensor({literal(array)}, dtype={module}.{array.dtype}{options})"

    def _reading(self, route: str, way: str) -> str:
        steps = 2 if way == THIRD_ORDER else 1
        if self.backend != "nnabla":
            module = _MODULES[self.backend]
            unused = ", materialize_grads=True" * (module == "torch")
            read = _READ_GRADIENTS.format(module=module)
            return _LIKE_TORCH[route].format(module=module, read=read, unused=unused, steps=steps)
        if route != "value" or not self.result_dtypes:
            return _NNABLA[GRAPH if way == GRAPH else route].format(steps=steps)
        # That nnabla has float32 alone is no finding.
        cast = f"[x.astype(dtype) for x, dtype in zip(results, {list(self.result_dtypes)})]"
        return f"{_NNABLA[route]}\nresults = {cast}"
