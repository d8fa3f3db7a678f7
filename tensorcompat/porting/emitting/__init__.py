"""Writes a model as PyTorch code that needs no tensorcompat."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tensorcompat import trees
from tensorcompat.backend import Array
from tensorcompat.dispatch import find_backend
from tensorcompat.porting.emitting.body import Body
from tensorcompat.porting.emitting.expressions import expression
from tensorcompat.porting.emitting.helpers import HELPERS
from tensorcompat.porting.emitting.layers import COUNTER, RANKED, Matcher
from tensorcompat.porting.emitting.members import Members
from tensorcompat.porting.emitting.modes import graphs_by_mode, without_dropout
from tensorcompat.porting.emitting.naming import FILE_NAMES, Namespace, identifier
from tensorcompat.porting.emitting.ownership import usable_layers
from tensorcompat.porting.emitting.rewriting import joined_permutes, rewritten
from tensorcompat.porting.emitting.syntax import Code, call
from tensorcompat.porting.graph import Graph, Ref, refs
from tensorcompat.porting.model import Model
from tensorcompat.porting.observation import BUFFER, GRADIENT, Observation
from tensorcompat.porting.signature import Signature
from tensorcompat.porting.verification import Verifier

SCRIPT, WEIGHTS = "model.py", "weights.safetensors"

_FILE = '''"""{name}, from {backend}. `load()` gives it with its weights.{caveat}"""

{imports}

class {name}(nn.Module):
    def __init__(self):
        super().__init__()
{members}

{methods}
{helpers}

def load(path=None):
    """The model with its weights, in {mode} mode."""
    model = {name}()
    model.load_state_dict(load_file(path or Path(__file__).with_name("{weights}")))
    return model.{mode}()
'''
# Each line, with the text that needs it.
_IMPORTS = (
    ("import math", r"\bmath\.\w+\("),
    ("from pathlib import Path\n", ""),
    ("import torch", r"\btorch\.\w"),
    ("from safetensors.torch import load_file", ""),
    ("from torch import nn", ""),
    ("from torch.nn import functional as F", r"\bF\.\w+\("),
    ("from torch.utils.checkpoint import checkpoint", r"= checkpoint\("),
)
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|#.*""")


@dataclass
class Emitted:
    code: str
    # How the code is called, and which of its modes stands for each of the source's.
    signature: Signature
    modes: dict[str, str]
    members: Members
    model: Model

    def arrays(self) -> dict[str, Array]:
        return dict(self.members.arrays())

    @property
    def counters(self) -> set[str]:
        """A layer counts its batches even where the source does not."""
        return {laid.name for key, laid in self.members.sources.items() if key.endswith(COUNTER)}

    def as_in_source(self, found: Observation) -> Observation:
        """With the source's names and layouts."""
        renamed = {key: array for key, array in found.items() if key[0] not in (BUFFER, GRADIENT)}
        for key, laid in self.members.sources.items():
            weight = self.model._weights[laid.name]
            kind = BUFFER if weight.is_buffer else GRADIENT
            if (kind, key) in found and not key.endswith(COUNTER):
                part = laid.restored(found[kind, key], weight.array.shape)
                others = renamed.get((kind, laid.name))
                renamed[kind, laid.name] = part if others is None else others + part
        return renamed


def emit(model: Model) -> Emitted:
    graphs, modes = graphs_by_mode(model._blueprint)
    weights = model._weights
    matchers = {m: Matcher(graph, m, weights, _ranks(model, graph)) for m, graph in graphs.items()}
    layers = usable_layers(list(matchers.values()))
    lifted = {
        mode: rewritten(matcher.lifted(set(layers)), joined_permutes)
        for mode, matcher in matchers.items()
    }
    options = matchers["train"].options if "train" in matchers else {}
    constants = {key: x for graph in lifted.values() for key, x in graph.constants.items()}
    members = Members(weights, constants, layers, options)
    signature = _tensors_only(model._blueprint.signature)
    methods = "\n".join(f"    {line}" for line in _methods(lifted, members, signature))
    declarations = "\n".join(f"        {line}" for line in members.lines)
    code = f"{declarations}\n{methods}"
    helpers = "\n".join(
        text for name, text in HELPERS.items() if _uses(code, rf"(?<![\w.]){name}\(")
    )
    code += f"\n{helpers}"
    words = identifier(model._origin["name"].replace("<lambda>", ""), "Net").split("_")
    name = "".join(word[:1].upper() + word[1:] for word in words)
    caveat = f"\n\nIt was verified in {next(iter(graphs))} mode, as the source has no other.\n"
    text = _FILE.format(
        name=Namespace([*FILE_NAMES, *HELPERS, "None", "True", "False"]).claim(name),
        backend=identifier(model._origin["backend"], "backend"),
        caveat=caveat if len(graphs) == 1 and _has_modes(code) else "",
        imports="\n".join(line for line, pattern in _IMPORTS if _uses(code, pattern)),
        members=declarations,
        methods=methods,
        helpers=helpers,
        weights=WEIGHTS,
        mode=modes[model._mode] if _has_modes(code) else model._mode,
    )
    return Emitted(text, signature, modes, members, model)


def _uses(code: str, pattern: str) -> bool:
    return re.search(pattern, _STRING.sub("", code)) is not None


def _has_modes(code: str) -> bool:
    return _uses(code, r"nn\.BatchNorm|self\.training|dropout=")


def _ranks(model: Model, graph: Graph) -> dict[int, int]:
    """Finding them takes a forward pass, so it is done only if a layer depends on one."""
    ranks: dict[int, int] = {}

    def watch(node: int, value: Any) -> None:
        if find_backend(value) is not None:
            ranks[node] = len(value.shape)

    if any(node.op in RANKED for node in graph.nodes):
        trial = next(t for t in model._trials if model._blueprint.graphs[t.mode] is graph)
        Verifier(model._blueprint, model._weights, model._examples, "torch").watch(trial, watch)
    return ranks


def _tensors_only(signature: Signature) -> Signature:
    structure = {name: tree for name, tree in signature.structure.items() if refs(tree)}
    return replace(
        signature, positional=tuple(structure), structure=structure, by_position=len(structure)
    )


def _methods(graphs: Mapping[str, Graph], members: Members, signature: Signature) -> Iterator[str]:
    taken = Namespace([*FILE_NAMES - {"input"}, *HELPERS, "holds"])
    parameters = [taken.claim(identifier(name, "input")) for name in signature.structure]
    inputs = [
        code
        for name, tree in zip(parameters, signature.structure.values(), strict=True)
        for code in _paths(Code(name), tree)
    ]

    def body(graph: Graph, *, training: bool) -> list[str]:
        names = Namespace([*FILE_NAMES, *HELPERS, "holds", *parameters])
        lines = Body(graph, members.code, inputs, signature.slots, names, training=training).lines()
        needs_device = _uses("\n".join(lines), r"device=device\b")
        return [*[f"device = {inputs[0].text}.device"] * needs_device, *lines]

    def method(name: str, lines: list[str]) -> Iterator[str]:
        yield from (f"def {name}(self, {', '.join(parameters)}):", *(f"    {x}" for x in lines), "")

    checks = list(_shape_checks(signature, inputs))
    bodies = {mode: body(graph, training=mode == "train") for mode, graph in graphs.items()}
    if len(graphs) == 1 or body(without_dropout(graphs["train"]), training=False) == bodies["eval"]:
        yield from method("forward", [*checks, *bodies.get("train", bodies.get("eval", []))])
        return
    choice = "forward = self.forward_train if self.training else self.forward_eval"
    yield from method("forward", [*checks, choice, f"return forward({', '.join(parameters)})"])
    for mode, lines in bodies.items():
        yield from method(f"forward_{mode}", lines)


def _paths(code: Code, tree: Any) -> Iterator[Code]:
    """The code that reads each tensor of one argument."""
    if isinstance(tree, Ref):
        yield code
    elif trees.leaves(tree) != [tree]:
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _paths(expression("item", {"results": code, "position": key}), branch)


def _shape_checks(signature: Signature, inputs: list[Code]) -> Iterator[str]:
    known: dict[int | str, Code] = {}
    for slot, x in zip(signature.slots, inputs, strict=True):
        shape = [known.get(size) if isinstance(size, str) else size for size in slot.shape]
        yield call("check_shape", x, slot.name, *shape).text
        for axis, size in enumerate(slot.shape):
            if isinstance(size, str) and size not in known:
                known[size] = expression("size", {"x": x, "dim": axis})
                if (least := signature.minimum.get(size, 1)) > 1:
                    yield f"if {known[size].text} < {least}:"
                    yield f"    raise {call('ValueError', f'{size} must be at least {least}').text}"
