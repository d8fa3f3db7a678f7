"""What a port is on any backend: its weights, and a graph for each mode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tensorcompat.core.backend import Array
from tensorcompat.core.errors import UnsupportedError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.signature import Signature

# "unsaved" is a buffer that the source leaves out of its state dict.
Role = Literal["trained", "frozen", "buffer", "unsaved"]
MODES = ("eval", "train")


@dataclass(eq=False)
class Weight:
    """A parameter or buffer. Tied names share one Weight."""

    array: Array
    role: Role

    @property
    def is_buffer(self) -> bool:
        return self.role in ("buffer", "unsaved")


def to_first_names(weights: Mapping[str, Weight]) -> dict[str, str]:
    """For each name, the first that its Weight has."""
    first: dict[Weight, str] = {}
    return {name: first.setdefault(weight, name) for name, weight in weights.items()}


def first_names(weights: Mapping[str, Weight]) -> dict[str, Weight]:
    """Each Weight once, under the first of its names."""
    return {name: weights[name] for name in to_first_names(weights).values()}


@dataclass
class Program:
    """What a port computes. A mode has either a graph, or the reason why it has none."""

    signature: Signature
    graphs: dict[str, Graph]
    refusals: dict[str, str] = field(default_factory=dict)

    def graph(self, mode: str) -> Graph:
        if mode not in self.graphs:
            raise UnsupportedError(f"this port has no {mode} mode, because {self.refusals[mode]}")
        return self.graphs[mode]

    def distinct_graphs(self) -> list[Graph]:
        """Both modes may share one."""
        return list({id(graph): graph for graph in self.graphs.values()}.values())
