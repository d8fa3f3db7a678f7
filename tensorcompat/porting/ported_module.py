"""A port as a `tc.nn.Module`, so that it is built as each framework's own kind of module."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorcompat import nn, ops
from tensorcompat.core import checks, plugins, trees
from tensorcompat.core.backend import Array, Backend, Shape, Tensor
from tensorcompat.core.dispatch import backend_for, find_backend
from tensorcompat.core.dtypes import FLOATS, HALVES, DTypeName, is_float
from tensorcompat.core.errors import UnsupportedError
from tensorcompat.core.tensors import asarray, to_numpy
from tensorcompat.ir.builtins import SizeRefusedError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.ir.passes.copy_outputs import with_outputs_of_their_own
from tensorcompat.ir.program import MODES, Program, Weight
from tensorcompat.ir.signature import Signature
from tensorcompat.nn.runtime.backend_hooks import hooks_for
from tensorcompat.nn.runtime.built_module import BuiltModule
from tensorcompat.nn.runtime.plain_module import members
from tensorcompat.nn.runtime.runner import Cell
from tensorcompat.nn.state import State
from tensorcompat.ops.operands import dtype_of
from tensorcompat.porting.source.seeded_random import given_draws

RESERVED_NAMES = ("training", "forward", "_binding", "_program")


class Gauge(NamedTuple):
    """A float weight, or else a float input, whose dtype tells that a host has been converted."""

    op: str
    name: str | int
    dtype: str


def _gauge(signature: Signature, weights: Mapping[str, Weight]) -> Gauge | None:
    gauges = [Gauge("weight", name, weight.array.dtype.name) for name, weight in weights.items()]
    gauges += [Gauge("input", at, slot.dtype) for at, slot in enumerate(signature.slots)]
    return next((gauge for gauge in gauges if gauge.dtype in FLOATS), None)


class _Prepared:
    """A program's interpreters and constants on one backend, made on first use."""

    def __init__(
        self,
        program: Program,
        backend: str,
        ties: Mapping[str, list[str]],
        gauge: Gauge | None,
        shapes: Mapping[str, Shape],
    ) -> None:
        self.program, self.backend, self.ties, self.gauge = program, backend, ties, gauge
        self.shapes = shapes
        self._interpreters: dict[tuple[str, str | None], Interpreter] = {}
        self._constants: dict[tuple[str, str, str], Tensor] = {}
        # These are made beforehand, since a compiler could not follow that.
        arrays = {name: x for g in program.graphs.values() for name, x in g.constants.items()}
        self._dtypes = {name: array.dtype.name for name, array in arrays.items()}
        self.updated = {
            mode: {name for first in graph.updates for name in ties.get(first, [first])}
            for mode, graph in program.graphs.items()
        }
        for mode in program.graphs:
            self.interpreter(mode, only_float(plugins.load_backend(backend)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.backend, self.ties, self.gauge, self.shapes)

    def interpreter(self, mode: str, floats: DTypeName | None) -> Interpreter:
        if (mode, floats) not in self._interpreters:
            graph = with_outputs_of_their_own(self.program.graph(mode).with_floats(floats))
            self._interpreters[mode, floats] = Interpreter(graph)
        return self._interpreters[mode, floats]

    def floats(self, backend: Backend, given: Callable[[str, Any], Tensor]) -> DTypeName | None:
        """The dtype that stands for all floats: on nnabla, and after `double()` or the like."""
        if (only := only_float(backend)) or self.gauge is None:
            return only
        x = given(self.gauge.op, self.gauge.name)
        dtype = dtype_of(x)
        return dtype if dtype != self.gauge.dtype and is_float(dtype) else None

    def constant(
        self, array: Array, name: str, floats: DTypeName | None, backend: Backend, like: Tensor
    ) -> Tensor:
        dtype = floats if floats and self._dtypes[name] in FLOATS else self._dtypes[name]
        key = name, dtype, str(backend.device_of(like))
        if key in self._constants:
            return self._constants[key]
        tensor = backend.constant(array, dtype, like)
        if not backend.is_compiling() and hooks_for(backend).can_keep(tensor):
            self._constants[key] = tensor
        return tensor


def only_float(backend: Backend) -> DTypeName | None:
    return None if "float64" in backend.dtypes else "float32"


class Ported(nn.Module):
    """Its result depends on nothing but its inputs, its weights, its mode and its random draws."""

    _program: _Prepared
    _is_fixed = True

    @staticmethod
    def _pure_state(host: Any) -> Hashable:
        _require_one_mode(host)
        return MODES[host.training] if given_draws.get() is None else None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        prepared, binding = self._program, self._binding
        assert binding is not None
        _require_one_mode(binding.host)
        mode = MODES[self.training]
        graph, backend = prepared.program.graph(mode), plugins.load_backend(prepared.backend)
        inputs = prepared.program.signature.bind(args, kwargs, backend)
        like = backend_for(inputs[0]).unwrapped(inputs[0])
        updated = prepared.updated[mode]
        self._require_own_weights(binding.cells, backend)

        def given(op: str, name: Any) -> Tensor:
            if op == "input":
                return inputs[name]
            if op == "constant":
                return prepared.constant(graph.constants[name], name, floats, backend, like)
            if name in binding.cells:
                return binding.cells[name].read() if name in updated else binding.cells[name].stored
            return vars(self)[name]

        def widened(op: str, name: Any) -> Tensor:
            return _with_float(given(op, name), "float32")

        floats = prepared.floats(backend, given)
        # The graph does not tell which steps the source would keep in float32, so all stay so.
        half, floats = (floats, "float32") if floats in HALVES else (None, floats)
        draws = None if backend.is_compiling() else given_draws.get()
        context = Context(
            widened if half else given, like, {} if draws is None else draws.substitutes()
        )
        try:
            outputs, updates = prepared.interpreter(mode, floats).run(context)
        except SizeRefusedError as error:
            sizes = prepared.program.signature.sizes(inputs)
            got = ", ".join(f"{name} = {size}" for name, size in sizes.items())
            raise SizeRefusedError(f"{error}; got {got}" if got else str(error)) from None
        for name, value in updates.items():
            first, *others = (binding.cells[tied] for tied in prepared.ties.get(name, [name]))
            first.assign(value, others)
        return trees.map_leaves(lambda x: _with_float(x, half), outputs) if half else outputs

    def _require_own_weights(self, cells: Mapping[str, Cell], backend: Backend) -> None:
        """The graph holds the weights' sizes as numbers, and reads tied ones by one name."""
        prepared, own = self._program, vars(self)
        for name, shape in prepared.shapes.items():
            x = cells[name].stored if name in cells else own[name]
            if getattr(x, "shape", None) != shape:
                raise UnsupportedError(
                    f"{name} of a port must stay a tensor of shape {shape}; got "
                    f"{checks.describe(x)}. Change the source and port it again"
                )
        for name, (first, *_) in prepared.ties.items():
            x, y = (cells[key].stored if key in cells else own[key] for key in (name, first))
            if x is y or backend.is_compiling():
                continue
            # A conversion gives each name of a buffer a tensor of its own.
            if name not in cells or not np.array_equal(to_numpy(x), to_numpy(y), equal_nan=True):
                raise UnsupportedError(
                    f"{name} and {first} are tied in this port, so both must be given one tensor"
                )


def _with_float(x: Any, dtype: DTypeName) -> Any:
    backend = find_backend(x)
    return ops.astype(x, dtype) if backend is not None and is_float(backend.dtype_of(x)) else x


def _require_one_mode(host: Any) -> None:
    """A module's flag can be set without its host's knowing, so each call has to look."""
    if (path := _in_other_mode(host, host.training)) is not None:
        raise UnsupportedError(
            f"a port has one mode for all of its modules, but {path} has another. "
            "Set that module's mode on the source, and port it again"
        )


def _in_other_mode(module: Any, training: bool) -> str | None:
    for key, child in module._modules.items():
        if key == "parametrizations":  # These are torch's, and have a mode of their own.
            continue
        if child.training != training:
            return str(key)
        if child._modules and (path := _in_other_mode(child, training)) is not None:
            return f"{key}.{path}"
    return None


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
    program: Program, weights: Mapping[str, Weight], backend: str, mode: str, device: Any = None
) -> BuiltModule:
    states: dict[Weight, State] = {}
    names: dict[Weight, list[str]] = {}
    module = Ported()
    for name, weight in weights.items():
        if weight not in states:
            states[weight] = (_Buffer if weight.is_buffer else _Parameter)(weight)
        names.setdefault(weight, []).append(name)
        vars(module)[name] = states[weight]
    ties = {name: tied for tied in names.values() if len(tied) > 1 for name in tied}
    shapes = {name: weight.array.shape for name, weight in weights.items()}
    module._program = _Prepared(program, backend, ties, _gauge(program.signature, weights), shapes)
    host = nn.build(module, backend, device=device)
    host.train(mode == "train")
    return host


def graph_of(host: Any, mode: str, inputs: Sequence[Tensor]) -> Graph:
    """What a built port runs for these inputs, in the dtype that it has been converted to."""
    prepared, weights = host._runner.settings["_program"], tensors_of(host)
    backend = plugins.load_backend(prepared.backend)
    given: dict[str, Any] = {"input": inputs, "weight": weights}
    floats = prepared.floats(backend, lambda op, name: given[op][name])
    graph: Graph = prepared.program.graph(mode)
    return graph.with_floats(floats)


def program_of(host: Any) -> Program | None:
    """None unless `host` is a built port."""
    runner = getattr(host, "_runner", None)
    is_port = runner is not None and runner.kind is Ported
    return runner.settings["_program"].program if is_port else None  # type: ignore[union-attr]


def tensors_of(host: Any) -> dict[str, Tensor]:
    return {member.name: member.tensor for member in members(host)}


def plain_tensor(array: Array, backend: Backend, like: Tensor, *, trained: bool = False) -> Tensor:
    dtype = array.dtype if array.dtype.name in backend.dtypes else np.float32
    return asarray(array, backend.name, dtype=dtype, like=like, requires_grad=trained)
