"""What a backend's `host` module may define. Whatever it leaves out has a generic default."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import importlib.util
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tensorcompat import checks
from tensorcompat.backend import Backend, Function, Tensor

if TYPE_CHECKING:
    from tensorcompat.nn.running import Runner

Remover = Callable[[], None]


class Member(NamedTuple):
    """A parameter or buffer under one of its names."""

    name: str
    holder: Any
    table: dict[str, Tensor]
    key: str

    @property
    def tensor(self) -> Tensor:
        return self.table[self.key]

    @property
    def is_saved(self) -> bool:
        return self.key not in self.holder._non_persistent_buffers_set

    @property
    def is_trained(self) -> bool:
        if self.table is self.holder._buffers:
            return False
        if not isinstance(self.holder, PlainHost):
            return bool(self.tensor.requires_grad)
        graphs = self.holder._runner.graphs
        if graphs is None:
            return self.key not in self.holder._frozen
        return graphs.is_trained(self.tensor)


def members(host: Any, prefix: str = "") -> Iterator[Member]:
    """In PyTorch's order. Every kind of host has `_parameters`, `_buffers` and `_modules`."""
    for table in (host._parameters, host._buffers):
        for key, tensor in table.items():
            if tensor is not None:
                yield Member(prefix + key, host, table, key)
    for key, child in host._modules.items():
        if child is not None:
            yield from members(child, f"{prefix}{key}.")


class PlainHost:
    """A built model, for a framework that has no module class to derive from."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._parameters: dict[str, Tensor] = {}
        self._buffers: dict[str, Tensor] = {}
        self._modules: dict[str, PlainHost] = {}
        self._frozen: set[str] = set()
        self._non_persistent_buffers_set: set[str] = set()
        self.training = True

    def __call__(
        self, *args: Any, parameters: Mapping[str, Tensor] | None = None, **kwargs: Any
    ) -> Any:
        """Runs the model. `parameters` stand in for those of the same names, for this call."""
        return self._runner.run(self, args, kwargs, parameters)

    def get_parameters(self, grad_only: bool = True) -> dict[str, Tensor]:
        """The host's own tensors, each once. Without `grad_only`, also those not trained."""
        first_names: dict[int, tuple[str, Tensor]] = {}
        for member in members(self):
            if member.is_trained or not grad_only:
                first_names.setdefault(id(member.tensor), (member.name, member.tensor))
        found, graphs = dict(first_names.values()), self._runner.graphs
        return found if grad_only or graphs is None else {**found, **graphs.constants()}

    def train(self, mode: bool = True) -> PlainHost:
        self.training = checks.flag(mode, "mode")
        for child in self._modules.values():
            child.train(mode)
        return self

    def eval(self) -> PlainHost:
        return self.train(False)

    def __getattr__(self, name: str) -> Any:
        for table in ("_parameters", "_buffers", "_modules"):
            if name in vars(self).get(table, ()):
                return vars(self)[table][name]
        raise AttributeError(f"the host has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "training" and not name.startswith("_"):
            raise AttributeError(f"cannot assign to {name!r}; use tc.nn.load_state_dict")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<{self._runner.kind.__name__} on {self._runner.hosting.backend}>"


class Graphs(Protocol):
    """For a framework that builds a graph now and runs it later. Each built model has one."""

    def call(self, run: Function, inputs: Any, own: Sequence[Tensor], state: Hashable) -> Any:
        """`run(inputs)`, for a model whose tensors are `own`.

        Unless `state` is None, equal states and like inputs make `run` build the same graph.
        """

    def constants(self) -> dict[str, Tensor]:
        """The tables that the graphs read, which must be saved with the parameters."""

    def is_trained(self, tensor: Tensor) -> bool: ...

    def snapshot(self, buffer: Tensor) -> Tensor:
        """The values that `buffer` has before this pass writes to it."""

    def write(
        self, writes: Sequence[tuple[Tensor, Tensor]], first: Sequence[Tensor], carriers: Any
    ) -> Any:
        """`carriers`, whose evaluation now computes `first`, then writes each (buffer, value)."""

    def add_gate(self, parameter: Tensor, hook: Function) -> None:
        """Makes the gradient of `parameter` pass `hook`, in the graphs that exist."""

    def gate_of(self, parameter: Tensor) -> Tensor:
        """What a new graph must use in place of `parameter`, to pass the same hook."""


def _as_it_is(tensor: Tensor, trained: bool) -> Tensor:
    return tensor


def _replace(old: Tensor, new: Tensor) -> Tensor:
    return new


def _set_in_table(host: Any, key: str, value: Tensor) -> None:
    host._buffers[key] = value


def _no_faster_way(x: Tensor) -> None:
    return None


def _always(tensor: Tensor) -> bool:
    return True


def _backward(loss: Tensor) -> None:
    if loss.requires_grad:
        loss.backward()


@dataclasses.dataclass(frozen=True)
class Hosting:
    """It holds only importable names, so that a host can be pickled."""

    backend: str
    # Takes a Runner. Calling the result must call `runner.run(host, args, kwargs)`.
    Host: Callable[[Runner], Any] = PlainHost
    # parameter(tensor, trained): the framework's kind of parameter.
    parameter: Callable[[Tensor, bool], Tensor] = _as_it_is
    # overwrite(old, new): the tensor that then holds the values of `new`; `old`, if it can.
    overwrite: Callable[[Tensor, Tensor], Tensor] = _replace
    # set_buffer(host, key, value): puts another tensor in a buffer's place.
    set_buffer: Callable[[Any, str, Tensor], None] = _set_in_table
    # moments(x): the mean and biased variance over all axes but 1, or None to leave them to ops.
    moments: Callable[[Tensor], tuple[Tensor, Tensor] | None] = _no_faster_way
    # Stands in for `running_statistics`, so that a tracer sees it as one step.
    statistics: Function | None = None
    # add_hook(parameter, fn), where parameters have hooks of their own. `fn` returns a gradient.
    add_hook: Callable[[Tensor, Function], Remover] | None = None
    # can_keep(tensor): whether a constant that was made for this call may serve later ones.
    can_keep: Callable[[Tensor], bool] = _always
    # backward(loss): the framework's own backward pass, once `to_numpy` has read the loss.
    backward: Callable[[Tensor], None] = _backward
    Graphs: Callable[[], Graphs] | None = None


@functools.cache
def hosting_for(backend: Backend) -> Hosting:
    """Reads the module `host` of the package that defines the backend's class."""
    package = importlib.import_module(type(backend).__module__).__package__
    if not package or importlib.util.find_spec(f"{package}.host") is None:
        return Hosting(backend.name)
    defined = vars(importlib.import_module(f"{package}.host"))
    names = [field.name for field in dataclasses.fields(Hosting)[1:]]
    return Hosting(backend.name, **{name: defined[name] for name in names if name in defined})
