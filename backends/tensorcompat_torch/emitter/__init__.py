"""Writes a model as PyTorch code that needs no tensorcompat."""

from __future__ import annotations

from dataclasses import dataclass

from tensorcompat.codegen.layers import usable_layers
from tensorcompat.codegen.members import Members
from tensorcompat.extend import Array
from tensorcompat.porting.emitter import (
    BUFFER,
    GRADIENT,
    Captured,
    Graph,
    Observation,
    Signature,
    decomposed,
    types_of,
    with_permutes_joined,
)
from tensorcompat_torch.emitter.layer_table import COUNTER, TorchMatcher
from tensorcompat_torch.emitter.members import TorchMembers
from tensorcompat_torch.emitter.memory import with_results_of_their_own
from tensorcompat_torch.emitter.methods import Methods
from tensorcompat_torch.emitter.modes import LayerModes
from tensorcompat_torch.emitter.op_table import WRITTEN_OPS
from tensorcompat_torch.emitter.template import WEIGHTS as WEIGHTS, file_text

SCRIPT = "model.py"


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
    weights = model._weights
    program = decomposed(model._program, weights, WRITTEN_OPS)

    def matcher_for(graph: Graph) -> TorchMatcher:
        types = types_of(graph, program.signature, weights, model._examples.sizes)
        return TorchMatcher(graph, weights, types)

    distinct = {id(graph): matcher_for(graph) for graph in program.distinct_graphs()}
    matchers = {mode: distinct[id(graph)] for mode, graph in program.graphs.items()}
    modes = LayerModes(matchers)
    layers = usable_layers(list(distinct.values()), modes.conflicts)
    graphs = {
        mode: with_results_of_their_own(with_permutes_joined(matcher.lifted(set(layers))))
        for mode, matcher in matchers.items()
    }
    constants = {key: x for graph in graphs.values() for key, x in graph.constants.items()}
    members = TorchMembers(weights, constants, layers, modes.options)
    writer = Methods(program, weights, members)
    methods = list(writer.definitions(graphs, list(modes.switches(members.layers))))
    origin = model._origin
    text = file_text(methods, name=origin["name"], source=origin["backend"], mode=model._mode)
    return Emitted(text, writer.parameters.signature, members, model)
