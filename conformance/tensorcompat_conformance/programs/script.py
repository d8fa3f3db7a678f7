"""Writes a failing program as a script that reproduces it."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterator, Sequence

from tensorcompat.core.tolerance import Expectation
from tensorcompat_conformance.programs import training
from tensorcompat_conformance.programs.program import Leaf, Node, Program, draw_arguments, walk
from tensorcompat_conformance.report.script import Code, comparison, used_imports

_RUN = """\
weights = [{weights}]
batches = [
{batches}]
backend = load_backend("{backend}")
with backend.mode("{mode}") as like:
    make = functools.partial(tc.asarray, backend=backend.name, like=like, device={device!r})
    results = train(model, weights, batches, make, {backward}, feeds={feeds})
"""


def reproducer(
    program: Program, expected: Sequence[Expectation], *, route: str, **setting: object
) -> str:
    """`setting` has the `backend`, its `mode` and `device`, and whether it `feeds` one graph."""

    def drawn(leaves: Sequence[Leaf], step: int) -> str:
        return ", ".join(f"draw{draw_arguments(leaf, program.seed, step)}" for leaf in leaves)

    regions = dict.fromkeys(node.op for node in walk(program.nodes) if node.body)
    helpers = (getattr(training, x) for x in (*regions, "draw", "loss_of", "adds_up", "train"))
    parameters = [leaf.name for leaf in (*program.inputs, *program.weights)]
    run = _RUN.format(
        weights=drawn(program.weights, 0),
        batches="".join(f"    [{drawn(program.inputs, i)}],\n" for i in range(program.steps)),
        backward="backend.autodiff.backward" if route == "backward" else None,
        **setting,
    )
    parts = [
        _function("model", parameters, program.nodes, f"[{', '.join(program.outputs)}]") + "\n",
        *(re.sub(r": Any| -> Any", "", inspect.getsource(helper)) for helper in helpers),
        run + comparison(expected),
    ]
    code = "\n".join(parts)
    return f"{used_imports(code)}\n\n{code}\n"


def _function(name: str, parameters: Sequence[str], nodes: Sequence[Node], result: str) -> str:
    body = "\n".join([*_statements(nodes), f"return {result}"])
    return f"def {name}({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}"


def _statements(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        if node.body:
            name, x = f"f{node.name[1:]}", node.operands[0]
            yield _function(name, [x], node.body, node.body[-1].name)
            yield f"{node.name} = {node.op}({name}, {x})"
        else:
            args, kwargs = node.arguments(Code)
            listed = [*map(repr, args), *(f"{name}={x!r}" for name, x in kwargs.items())]
            item = "" if node.item is None else f"[{node.item}]"
            yield f"{node.name} = tc.{node.op}({', '.join(listed)}){item}"
