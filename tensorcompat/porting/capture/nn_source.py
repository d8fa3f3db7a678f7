"""Captures a model that was written in `tc.nn`, or one that was ported before."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from tensorcompat.core import plugins
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dtypes import FLOATS
from tensorcompat.core.interception import intercepting
from tensorcompat.core.tensors import asarray, to_numpy
from tensorcompat.ir.builder import Builder, UntranslatableError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import MODES, Role, Weight
from tensorcompat.ir.signature import Signature, plain
from tensorcompat.nn.runtime.backend_hooks import BackendHooks
from tensorcompat.nn.runtime.plain_module import Member, PlainModule, members
from tensorcompat.porting import ported_module
from tensorcompat.porting.capture.follow_sizes import record_for_all_sizes
from tensorcompat.porting.capture.history import require_no_history
from tensorcompat.porting.capture.nn_tracer import OpTracer, traced_array
from tensorcompat.porting.source.float64 import cast, in_float64
from tensorcompat.porting.source.interface import Call, Examples, Source, Subject, positional_names
from tensorcompat.porting.source.module_state import CONTAINERS, restorer
from tensorcompat.porting.source.seeded_random import giving
from tensorcompat.porting.source.variables import Reach


class HostSource(Source):
    def __init__(self, host: Any) -> None:
        runner = host._runner
        self.model = host
        self._host, self._program = host, ported_module.program_of(host)
        self.backend, self.name = runner.hosting.backend, runner.kind.__name__
        self.mode = MODES[host.training]
        self.has_caches_emptied = self._program is None
        if self._program is not None:
            self.positional = self._program.signature.positional
        else:
            blank: Any = object.__new__(runner.kind)
            self.positional = positional_names(getattr(blank, "forward", blank))

    def weights(self, call: Call) -> dict[str, Weight]:
        found: dict[int, Weight] = {}
        for member in members(self._host):
            if _is_hooked(member):
                raise UntranslatableError(f"the gradient hook on {member.name} cannot be ported")
            if id(member.tensor) not in found:
                found[id(member.tensor)] = Weight(to_numpy(member.tensor), _role(member))
        return {member.name: found[id(member.tensor)] for member in members(self._host)}

    def holder(self, subject: Subject) -> Any:
        return subject.forward

    def record(self, mode: str, examples: Examples) -> Graph:
        if self._program is None:
            graph = record_for_all_sizes(self._record_at, mode, examples)
            require_no_history(self, mode, examples, graph)
            return graph
        return _rerecorded(self._host, self._program.signature, mode, examples)

    def _record_at(self, call: Call) -> Graph:
        tracer = OpTracer(call)
        g = tracer.builder
        twin = self._twin(
            call.mode,
            BackendHooks(
                "numpy", Host=lambda runner: _Naming(runner, g), statistics=tracer.statistics
            ),
            lambda member: tracer.weight(member.name, to_numpy(member.tensor)),
        )
        before = ported_module.tensors_of(twin)
        inputs = [
            traced_array(array, g.input(position)) for position, array in enumerate(call.arrays)
        ]
        args, kwargs = call.signature.arrange(inputs)
        with self._containers_kept(), tracer.tracing():
            result = plain(twin(*args, **kwargs))
        updates = {
            name: x for name, x in ported_module.tensors_of(twin).items() if x is not before[name]
        }
        return g.finish(tracer.stored(result), tracer.stored(updates))

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        hosting, substitutes = self._host._runner.hosting, call.draws.substitutes()

        def stand_in(member: Member, weights: Mapping[str, Array] = call.weights) -> Tensor:
            tensor = asarray(weights.get(member.name, member.tensor), self.backend)
            if call.in_float64:
                tensor = cast(tensor, ("float32",), "float64")
            return tensor if member.is_buffer else hosting.parameter(tensor, member.is_trained)

        def switch(other: Call) -> None:
            substitutes.update(other.draws.substitutes())
            for own, copied in zip(members(self._host), members(twin), strict=True):
                copied.table[copied.key] = stand_in(own, other.weights)

        def with_draws(op: str, function: Function, args: Any, kwargs: Any) -> Any:
            function = substitutes.get(op, function)
            if not call.in_float64:
                return function(*args, **kwargs)
            return in_float64(op, function, *cast((args, kwargs), ("float32",), "float64"))

        backend = plugins.load_backend(self.backend)
        with self._containers_kept(), backend.mode(backend.modes[0]):
            twin = self._twin(call.mode, hosting, stand_in)
            with intercepting(with_draws) if self._program is None else giving(call.draws):
                yield Subject(twin, lambda: ported_module.tensors_of(twin), switch)

    @contextmanager
    def _containers_kept(self) -> Iterator[None]:
        """A twin has attributes of its own, but shares the lists and dicts that they hold."""
        held = [value for _, value in Reach(self._host, code=False).objects.values()]
        with ExitStack() as undo:
            for container in (value for value in held if isinstance(value, CONTAINERS)):
                undo.callback(restorer(container))
            yield

    def _twin(self, mode: str, hosting: BackendHooks, stand_in: Callable[[Member], Tensor]) -> Any:
        """A host of the same description, which holds other tensors."""
        graphs = None if hosting.Graphs is None else hosting.Graphs()
        twins: dict[int, Any] = {}

        def twin_of(host: Any, path: str) -> Any:
            if id(host) not in twins:
                runner = copy.copy(host._runner)
                runner.hosting, runner.graphs = hosting, graphs
                runner.settings = dict(runner.settings)
                twins[id(host)] = twin = hosting.Host(runner)
                twin.training = host.training if mode == self.mode else mode == "train"
                twin._path = path
                # In the host's order, and with those that have been set to None.
                twin._parameters.update(dict.fromkeys(host._parameters))
                twin._buffers.update(dict.fromkeys(host._buffers))
                for key, child in host._modules.items():
                    twin._modules[key] = twin_of(child, f"{path}.{key}".lstrip("."))
            return twins[id(host)]

        root = twin_of(self._host, "")
        tensors: dict[int, Tensor] = {}
        for member in members(self._host):
            if id(member.tensor) not in tensors:
                tensors[id(member.tensor)] = stand_in(member)
            holder = twins[id(member.holder)]
            table = holder._buffers if member.is_buffer else holder._parameters
            table[member.key] = tensors[id(member.tensor)]
        return root


class _Naming(PlainModule):
    """Tells the builder which module is running."""

    _path: str

    def __init__(self, runner: Any, builder: Builder) -> None:
        super().__init__(runner)
        self._builder = builder

    def _has_hooks(self) -> bool:
        return not self._runner.path  # So that its parent calls it, and not its description.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self._builder.in_module(self._path, self._runner.kind.__name__):
            return super().__call__(*args, **kwargs)


def _rerecorded(host: Any, old: Signature, mode: str, examples: Examples) -> Graph:
    g, new = Builder(), examples.signature
    given = old.leaves(*new.arrange(range(len(new.slots))))
    inputs = []
    for at, slot in zip(given, old.slots, strict=True):
        # A converted host takes other floats.
        pair = {new.slots[at].dtype, slot.dtype}
        fits = len(pair) == 1 or pair == set(FLOATS)
        inputs.append(g.input(at) if fits else g.astype(g.input(at), slot.dtype))
    graph = ported_module.graph_of(host, mode, [examples.arrays[at] for at in given])
    return g.finish(*g.inline(graph, inputs))


def _role(member: Member) -> Role:
    if member.is_buffer:
        return "buffer" if member.is_saved else "unsaved"
    return "trained" if member.is_trained else "frozen"


def _is_hooked(member: Member) -> bool:
    return member.hooks is not None or bool(getattr(member.tensor, "_backward_hooks", None))
