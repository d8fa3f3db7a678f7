"""One call of a host: a copy of the description is bound to the host's tensors, and then run.

Binding it all at the start matters to `recompute`. By the time that a region is replayed,
`functional_call` has put the old parameters back, and the mode may have changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorcompat import ops
from tensorcompat.autodiff.transforms import is_replaying, remembered
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Tensor
from tensorcompat.core.dispatch import backend_for, find_backend
from tensorcompat.core.errors import ArgumentError, UnsupportedError
from tensorcompat.nn.module import Module, is_property
from tensorcompat.nn.runtime import attributes, edits
from tensorcompat.nn.runtime.backend_hooks import BackendHooks, Graphs
from tensorcompat.nn.runtime.gradient_hooks import HookChain
from tensorcompat.nn.runtime.plain_module import members


class Place(NamedTuple):
    """Where a host keeps an attribute: under `key`, in the descendant that `path` leads to."""

    path: tuple[str, ...]
    key: str

    def holder(self, host: Any) -> Any:
        for step in self.path:
            host = host._modules[step]
        return host


class Runner:
    """What one node of a host knows of its Module. It holds no tensor of the host's."""

    def __init__(self, kind: type[Module], hosting: BackendHooks, graphs: Graphs | None) -> None:
        self.kind, self.hosting, self.graphs = kind, hosting, graphs
        self.settings: dict[str, Any] = {}
        self.parameters: dict[str, Place] = {}
        self.buffers: dict[str, Place] = {}
        self.children: dict[str, Place] = {}
        self.tied_buffers: tuple[str, ...] = ()
        # The keys of the host's three tables, as it was built.
        self.keys: tuple[str, ...] = ()
        # The modules that stand for parts of dotted names, outermost first, with their paths.
        self.holders: list[tuple[Place, str]] = []
        # Empty, unless the host is such a holder itself.
        self.path = ""
        # The gradient hooks, by the key of their parameter.
        self.hooks: dict[str, HookChain] = {}

    def has(self, name: str) -> bool:
        """For a host's `__getattr__`: whether the description has this setting or method."""
        if name in self.settings:
            return True
        return name not in self.keys and attributes.is_described(self.kind, name)

    def get(self, host: Any, name: str) -> Any:
        return self.settings[name] if name in self.settings else attributes.described(host, name)

    def set(self, host: Any, name: str, value: Any) -> bool:
        """For a host's `__setattr__`. False if the attribute is the host's own to keep."""
        if not edits.is_setting(self, host, name):
            return False
        if is_property(self.kind, name):
            self.run(host, (name, value), {}, method="__setattr__")
        else:
            self.settings[name] = value
        return True

    def run(
        self,
        host: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        substitutes: Mapping[int, Tensor] | None = None,
        method: str = "forward",
    ) -> Any:
        """`substitutes` are what `by_identity` gives."""
        if self.path:
            edits.refuse(self, "be called")
        if self.graphs is None:
            return ModuleCall(self, substitutes).method(host, method)(*args, **kwargs)

        def run(inputs: Any) -> Any:
            call = ModuleCall(self, substitutes)
            outputs = call.method(host, method)(*inputs[0], **inputs[1])
            return call.finish(inputs, outputs)

        own = [member.tensor for member in members(host)]
        state = None if substitutes or method != "forward" else self.kind._pure_state(host)
        return self.graphs.call(run, (args, kwargs, substitutes or None), own, state)

    def run_with(
        self, host: Any, args: Sequence[Any], kwargs: Mapping[str, Any], named: Mapping[str, Tensor]
    ) -> Any:
        return self.run(host, args, kwargs, by_identity(host, named))


def are_alike(weight: Tensor, other: Any) -> bool:
    """Whether they have one backend, shape, dtype and device. It spares most calls their checks."""
    backend = backend_for(weight)
    return (
        find_backend(other) is backend
        and weight.shape == other.shape
        and backend.dtype_of(weight) == backend.dtype_of(other)
        and backend.device_of(weight) == backend.device_of(other)
    )


def by_identity(host: Any, substitutes: Mapping[str, Tensor]) -> dict[int, Tensor]:
    """Each substitute by the `id` of the parameter that it replaces, so that ties hold."""
    if not isinstance(substitutes, Mapping):
        raise ArgumentError(f"parameters must be a dict; got {checks.describe(substitutes)}")
    own = {member.name: member.tensor for member in members(host)}
    found: dict[int, Tensor] = {}
    for name, substitute in substitutes.items():
        if name not in own:
            raise ArgumentError(f"parameters must have the model's names; got {name!r}")
        if not are_alike(own[name], substitute):
            checks.tensor(substitute, name)
            checks.tensors(**{"the model": own[name], name: substitute})
            checks.shape_of(substitute, name, tuple(own[name].shape))
        if found.setdefault(id(own[name]), substitute) is not substitute:
            raise ArgumentError(f"tied parameters must have one substitute; got two for {name!r}")
    return found


def _read(holder: Any, table: Mapping[str, Any], key: str) -> Any:
    # Pruning and parametrizations take a tensor out of its table, and leave an attribute.
    if key in table:
        return table[key]
    if (found := getattr(holder, key, table)) is table:
        edits.refuse(holder._runner, f"do without {key!r}")
    return found


class ModuleCall:
    def __init__(self, runner: Runner, substitutes: Mapping[int, Tensor] | None) -> None:
        self.graphs = runner.graphs
        self.substitutes = substitutes or {}
        self._cells: list[Cell] = []
        self._bound: dict[Any, Module] = {}

    def method(self, host: Any, name: str) -> Any:
        if name == "forward":
            return self.bind(host).forward
        # Bound as a layer is, so that the method's own calls of `forward` run the host's hooks.
        return getattr(self._child(host), name)

    def bind(self, host: Any) -> Module:
        runner: Runner = host._runner
        for place, path in runner.holders:
            edits.holder_in(place.holder(host), place.key, path)
        cells = {name: Cell(host, name, self.substitutes) for name in runner.buffers}
        self._cells += cells.values()
        values = {**runner.settings, "training": remembered(lambda: host.training)}
        values["_binding"] = Binding(host, cells)
        for name, place in runner.parameters.items():
            values[name] = self._parameter(place.holder(host), place.key)
        for name, place in runner.children.items():
            holder = place.holder(host)
            values[name] = self._child(_read(holder, holder._modules, place.key))
        module = object.__new__(runner.kind)
        module.__dict__.update(values)
        if edits.keys_of(host) != runner.keys:
            for name, member in edits.added(runner, host).items():
                module._take(name, self._child(member))
        return module

    def _parameter(self, holder: Any, key: str) -> Tensor:
        own = tensor = _read(holder, holder._parameters, key)
        if self.substitutes:
            tensor = self.substitutes.get(id(own), own)
        chain = holder._runner.hooks.get(key)
        if chain is None or not chain.hooks:
            return tensor
        if self.graphs is not None and tensor is own:
            return self.graphs.gate_of(own)
        if holder._runner.hosting.add_hook is not None and tensor is own:
            return own
        return chain.attach(tensor)

    def _child(self, host: Any) -> Any:
        if not hasattr(host, "_runner"):  # The user has put a native module in its place.
            return host
        if host not in self._bound:
            self._bound[host] = module = self.bind(host)
            if host._has_hooks():
                module.__dict__["forward"] = host
        return self._bound[host]

    def finish(self, inputs: Any, outputs: Any) -> Any:
        """Makes a graph write the buffers that `forward` assigned to, whenever it runs."""
        assigned = [cell for cell in self._cells if cell.latest is not None]
        if self.graphs is None or not assigned:
            return outputs
        # The inputs come first, since they may be the results of an earlier call of this model.
        first = [x for x in trees.leaves(inputs) if find_backend(x) is not None]
        first += [cell.initial() for cell in assigned]
        writes = [(cell.stored, cell.latest) for cell in assigned]
        return self.graphs.write(writes, first, outputs)


class Binding:
    """Links the copy that `forward` sees to its host."""

    def __init__(self, host: Any, cells: dict[str, Cell]) -> None:
        self.host, self.cells = host, cells
        self.runner: Runner = host._runner

    def is_member(self, name: str) -> bool:
        return name in self.runner.parameters or name in self.runner.children

    def remember(self, name: str, value: Any) -> None:
        if not is_replaying():
            self.runner.settings[name] = value

    def track(self, values: Mapping[str, Tensor], first: Sequence[Tensor], carrier: Tensor) -> Any:
        """Writes statistics in place. No result of this pass may depend on those buffers.

        Use the result in place of `carrier`: a graph writes whenever it evaluates that, and only
        after `first`.
        """
        graphs = self.runner.graphs
        if graphs is not None:
            writes = [(self.cells[name].stored, value) for name, value in values.items()]
            return graphs.write(writes, first, carrier)
        for name, value in values.items():
            self.cells[name].overwrite(value)
        return carrier


class Cell:
    """A buffer during one call."""

    def __init__(self, host: Any, name: str, substitutes: Mapping[int, Tensor]) -> None:
        self._runner: Runner = host._runner
        self._name = name
        place = self._runner.buffers[name]
        self._holder, self._key = place.holder(host), place.key
        self.stored = _read(self._holder, self._holder._buffers, place.key)
        if substitutes:
            self.stored = substitutes.get(id(self.stored), self.stored)
        self.latest: Tensor = None
        self._snapshot: Tensor = None

    def initial(self) -> Tensor:
        if self._runner.graphs is None:
            return self.stored
        if self._snapshot is None:
            self._snapshot = self._runner.graphs.snapshot(self.stored)
        return self._snapshot

    def read(self) -> Tensor:
        return remembered(lambda: self.initial() if self.latest is None else self.latest)

    def assign(self, value: Tensor, twins: Sequence[Cell] = ()) -> None:
        """Replaces the tensor, since the backward pass may still need its old values.

        `twins` are the cells of its other names.
        """
        if is_replaying():
            return
        label = f"the new value of {self._label()}"
        checks.tensor(value, label)
        dtype, given = checks.tensors(**{"the buffer": self.stored, label: value})
        if dtypes.is_float(given) and not dtypes.is_float(dtype):
            raise ArgumentError(
                f"{label} must fit its dtype {dtype}; got {given}. "
                "Start the Buffer with floats, or cast the value"
            )
        checks.shape_of(value, label, tuple(self.stored.shape))
        if self._name in self._runner.tied_buffers and not twins:
            raise UnsupportedError(f"cannot assign to {self._label()}, which has several names")
        # The product is a tensor of its own, where `value` may share the caller's memory.
        own = ops.mul(ops.stop_gradient(value), True)
        self.latest = ops.astype(own, dtype)
        for cell in (self, *twins) if self._runner.graphs is None else ():
            self._runner.hosting.set_buffer(cell._holder, cell._key, self.latest)

    def overwrite(self, value: Tensor) -> None:
        written = self._runner.hosting.overwrite(self.stored, value)
        if written is not self.stored:
            self.stored = self._holder._buffers[self._key] = written

    def _label(self) -> str:
        return f"{self._runner.kind.__name__}.{self._name}"
