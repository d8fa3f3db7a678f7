"""Writes a model as PyTorch code that needs no tensorcompat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tensorcompat.codegen.naming import FILE_NAMES, Namespace, identifier
from tensorcompat.codegen.syntax import uses
from tensorcompat.extend import Array
from tensorcompat.porting.emitter import (
    BUFFER,
    GRADIENT,
    Captured,
    Graph,
    Observation,
    Signature,
    Verifier,
    find_backend,
    with_permutes_joined,
)
from tensorcompat_torch.emitter.helpers import HELPERS
from tensorcompat_torch.emitter.layers import COUNTER, RANKED, Matcher
from tensorcompat_torch.emitter.members import Members
from tensorcompat_torch.emitter.memory import with_results_of_their_own
from tensorcompat_torch.emitter.methods import Methods
from tensorcompat_torch.emitter.modes import LayerModes
from tensorcompat_torch.emitter.ownership import usable_layers

SCRIPT, WEIGHTS = "model.py", "weights.safetensors"

_FILE = '''"""{name}, from {backend}. `load()` gives it with its weights."""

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


@dataclass
class Emitted:
    code: str
    # How the code is called.
    signature: Signature
    members: Members
    model: Captured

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


def emit(model: Captured) -> Emitted:
    program, weights = model._program, model._weights
    distinct = {id(g): Matcher(g, weights, _ranks(model, g)) for g in program.distinct_graphs()}
    matchers = {mode: distinct[id(graph)] for mode, graph in program.graphs.items()}
    modes = LayerModes(matchers)
    layers = usable_layers(list(distinct.values()), modes.conflicts)
    graphs = {
        mode: with_results_of_their_own(with_permutes_joined(matcher.lifted(set(layers))))
        for mode, matcher in matchers.items()
    }
    constants = {key: x for graph in graphs.values() for key, x in graph.constants.items()}
    members = Members(weights, constants, layers, modes.options)
    switches = list(modes.switches(layers, members.code))
    writer = Methods(program, weights, members)
    methods = "\n".join(f"    {line}" for line in writer.lines(graphs, switches))
    setup = [*members.lines, *["self.train()"] * bool(switches)]
    declarations = "\n".join(f"        {line}" for line in setup)
    helpers = _helpers_for(f"{declarations}\n{methods}")
    code = "\n".join([declarations, methods, *helpers.values()])
    words = identifier(model._origin["name"].replace("<lambda>", ""), "Net").split("_")
    name = "".join(word[:1].upper() + word[1:] for word in words)
    text = _FILE.format(
        name=Namespace([*FILE_NAMES, *helpers, "None", "True", "False"]).claim(name),
        backend=identifier(model._origin["backend"], "backend"),
        imports="\n".join(line for line, pattern in _IMPORTS if uses(code, pattern)),
        members=declarations,
        methods=methods,
        helpers="\n".join(helpers.values()),
        weights=WEIGHTS,
        mode=model._mode,
    )
    return Emitted(text, writer.parameters.signature, members, model)


def _helpers_for(code: str) -> dict[str, str]:
    """Those that `code` calls, and those that they call."""
    found: dict[str, str] = {}
    while True:
        text = "\n".join([code, *found.values()])
        called = {name: x for name, x in HELPERS.items() if uses(text, rf"(?<![\w.]){name}\(")}
        if called == found:
            return found
        found = called


def _ranks(model: Captured, graph: Graph) -> dict[int, int]:
    """Finding them takes a forward pass, so it is done only if a layer depends on one."""
    ranks: dict[int, int] = {}

    def watch(node: int, value: Any) -> None:
        if find_backend(value) is not None:
            ranks[node] = len(value.shape)

    if any(node.op in RANKED for node in graph.nodes):
        trial = next(t for t in model._trials if model._program.graphs[t.mode] is graph)
        Verifier(model._program, model._weights, model._examples, "torch").watch(trial, watch)
    return ranks
