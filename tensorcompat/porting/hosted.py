"""A port as a `tc.nn.Module`, so that it gets the same native hosts as a written model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tensorcompat import nn, registry
from tensorcompat.backend import Array, Backend, Tensor
from tensorcompat.dispatch import backend_for
from tensorcompat.errors import UnsupportedError
from tensorcompat.nn.hosting import hosting_for, members
from tensorcompat.nn.state import State
from tensorcompat.porting.draws import given_draws
from tensorcompat.porting.graph import Graph
from tensorcompat.porting.program import Context, Program
from tensorcompat.porting.signature import Signature
from tensorcompat.tensors import asarray

# "unsaved" is a buffer that the source leaves out of its state dict.
Role = Literal["trained", "frozen", "buffer", "unsaved"]
ROLES = ("trained", "frozen", "buffer", "unsaved")
MODES = ("eval", "train")
RESERVED_NAMES = ("training", "forward", "_binding", "_blueprint")


@dataclass(eq=False)
class Weight:
    """A parameter or buffer. Tied names share one Weight."""

    array: Array
    role: Role

    @property
    def is_buffer(self) -> bool:
        return self.role in ("buffer", "unsaved")


def first_names(weights: Mapping[str, Weight]) -> dict[str, Weight]:
    """Each Weight once, under the first of its names."""
    names: dict[Weight, str] = {}
    for name, weight in weights.items():
        names.setdefault(weight, name)
    return {name: weight for weight, name in names.items()}


@dataclass
class Blueprint:
    """What a port computes. A mode has either a graph, or the reason why it has none."""

    signature: Signature
    graphs: dict[str, Graph]
    refusals: dict[str, str] = field(default_factory=dict)

    def graph(self, mode: str) -> Graph:
        if mode not in self.graphs:
            raise UnsupportedError(f"this port has no {mode} mode, because {self.refusals[mode]}")
        return self.graphs[mode]


class _Prepared:
    """A blueprint's programs and constants on one backend, made on first use."""

    def __init__(self, blueprint: Blueprint, backend: str, ties: Mapping[str, list[str]]) -> None:
        self.blueprint, self.backend, self.ties = blueprint, backend, ties
        narrow = "float64" not in registry.load_backend(backend).dtypes
        self.programs = {mode: Program(g, narrow=narrow) for mode, g in blueprint.graphs.items()}
        self._constants: dict[tuple[str, str], Tensor] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.blueprint, self.backend, self.ties)

    def constant(self, array: Array, name: str, backend: Backend, like: Tensor) -> Tensor:
        key = name, str(backend.device_of(like))
        if key in self._constants:
            return self._constants[key]
        tensor = backend.constant(array, stored_dtype(array, backend), like)
        if not backend.is_compiling() and hosting_for(backend).can_keep(tensor):
            self._constants[key] = tensor
        return tensor


def stored_dtype(array: Array, backend: Backend) -> str:
    return array.dtype.name if array.dtype.name in backend.dtypes else "float32"


class Ported(nn.Module):
    """Its result depends on nothing but its inputs, its weights, its mode and its random draws."""

    _blueprint: _Prepared

    @staticmethod
    def _pure_state(host: Any) -> Hashable:
        _require_one_mode(host)
        return MODES[host.training] if given_draws.get() is None else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        prepared, binding = self._blueprint, self._binding
        assert binding is not None
        _require_one_mode(binding.host)
        mode = MODES[self.training]
        graph, backend = prepared.blueprint.graph(mode), registry.load_backend(prepared.backend)
        inputs = prepared.blueprint.signature.bind(args, kwargs, backend)
        like = backend_for(inputs[0]).unwrapped(inputs[0])
        updated = {name for first in graph.updates for name in prepared.ties.get(first, [first])}

        def given(op: str, name: Any) -> Tensor:
            if op == "input":
                return inputs[name]
            if op == "constant":
                return prepared.constant(graph.constants[name], name, backend, like)
            if name in binding.cells:
                return binding.cells[name].read() if name in updated else binding.cells[name].stored
            return vars(self)[name]

        draws = None if backend.is_compiling() else given_draws.get()
        context = Context(given, like, {} if draws is None else draws.substitutes())
        outputs, updates = prepared.programs[mode].run(context)
        for name, value in updates.items():
            first, *others = (binding.cells[tied] for tied in prepared.ties.get(name, [name]))
            first.assign(value, others)
        return outputs


def _require_one_mode(host: Any) -> None:
    pending = [("", host)]
    while pending:
        path, module = pending.pop()
        if module.training != host.training:
            raise UnsupportedError(
                f"a port has one mode for all of its modules, but {path[1:]} has another. "
                "Set that module's mode on the source, and port it again"
            )
        pending += [(f"{path}.{key}", child) for key, child in module._modules.items()]


class _Parameter(nn.Parameter):
    """Spares the copy that a Parameter makes. `build` makes one anyway."""

    def __init__(self, weight: Weight) -> None:
        self._array, self.shape = weight.array, weight.array.shape
        self.requires_grad = weight.role == "trained"


class _Buffer(nn.Buffer):
    def __init__(self, weight: Weight) -> None:
        self._array, self.shape = weight.array, weight.array.shape
        self._is_saved = weight.role == "buffer"


def build(
    blueprint: Blueprint, weights: Mapping[str, Weight], backend: str, mode: str, device: Any = None
) -> Any:
    states: dict[Weight, State] = {}
    names: dict[Weight, list[str]] = {}
    module = Ported()
    for name, weight in weights.items():
        if weight not in states:
            states[weight] = (_Buffer if weight.is_buffer else _Parameter)(weight)
        names.setdefault(weight, []).append(name)
        vars(module)[name] = states[weight]
    ties = {name: tied for tied in names.values() if len(tied) > 1 for name in tied}
    module._blueprint = _Prepared(blueprint, backend, ties)
    host = nn.build(module, backend, device=device)
    host.train(mode == "train")
    return host


def blueprint_of(host: Any) -> Blueprint | None:
    """None unless `host` is a built port."""
    runner = getattr(host, "_runner", None)
    is_port = runner is not None and runner.kind is Ported
    return runner.settings["_blueprint"].blueprint if is_port else None  # type: ignore[union-attr]


def tensors_of(host: Any) -> dict[str, Tensor]:
    return {member.name: member.tensor for member in members(host)}


def plain_tensor(array: Array, backend: Backend, like: Tensor, *, trained: bool = False) -> Tensor:
    dtype = stored_dtype(array, backend)
    return asarray(array, backend.name, dtype=dtype, like=like, requires_grad=trained)
