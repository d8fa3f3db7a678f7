"""The tensors of any kind of host, and the kind that derives from no framework's class."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorcompat.core import checks
from tensorcompat.core.backend import Tensor
from tensorcompat.nn.module import Module
from tensorcompat.nn.runtime.attributes import Indexable
from tensorcompat.nn.runtime.edits import EditError, refuse
from tensorcompat.nn.state import State

if TYPE_CHECKING:
    from tensorcompat.nn.runtime.gradient_hooks import HookChain
    from tensorcompat.nn.runtime.runner import Runner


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
    def is_buffer(self) -> bool:
        return self.table is self.holder._buffers

    @property
    def is_saved(self) -> bool:
        return self.key not in self.holder._non_persistent_buffers_set

    @property
    def is_trained(self) -> bool:
        if self.is_buffer:
            return False
        if not isinstance(self.holder, PlainModule):
            return bool(self.tensor.requires_grad)
        graphs = self.holder._runner.graphs
        if graphs is None:
            return self.key not in self.holder._frozen
        return graphs.is_trained(self.tensor)

    @property
    def hooks(self) -> HookChain | None:
        """Its gradient hooks, if it has any. The holder may be a native module."""
        runner = vars(self.holder).get("_runner")
        chain: HookChain | None = None if runner is None else runner.hooks.get(self.key)
        return chain if chain is not None and chain.hooks else None


def members(host: Any, prefix: str = "") -> Iterator[Member]:
    """In PyTorch's order. Every kind of host has `_parameters`, `_buffers` and `_modules`."""
    for table in (host._parameters, host._buffers):
        for key, tensor in table.items():
            if tensor is not None:
                yield Member(prefix + key, host, table, key)
    for key, child in host._modules.items():
        if child is not None:
            yield from members(child, f"{prefix}{key}.")


def distinct(chosen: Iterable[Member]) -> dict[str, Tensor]:
    """Each tensor once, under its first name."""
    first_names: dict[int, tuple[str, Tensor]] = {}
    for member in chosen:
        first_names.setdefault(id(member.tensor), (member.name, member.tensor))
    return dict(first_names.values())


class PlainModule(Indexable):
    """A built model, for a framework that has no module class to derive from."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._parameters: dict[str, Tensor] = {}
        self._buffers: dict[str, Tensor] = {}
        self._modules: dict[str, PlainModule] = {}
        self._frozen: set[str] = set()
        self._non_persistent_buffers_set: set[str] = set()
        self.training = True

    def __call__(
        self, *args: Any, parameters: Mapping[str, Tensor] | None = None, **kwargs: Any
    ) -> Any:
        """Runs the model. `parameters` stand in for those of the same names, for this call."""
        if parameters is None:
            return self._runner.run(self, args, kwargs)
        return self._runner.run_with(self, args, kwargs, parameters)

    def get_parameters(self, grad_only: bool = True) -> dict[str, Tensor]:
        """The module's own tensors, each once. Without `grad_only`, also those not trained."""
        found = distinct(member for member in members(self) if member.is_trained or not grad_only)
        graphs = self._runner.graphs
        return found if grad_only or graphs is None else {**found, **graphs.constants()}

    def train(self, mode: bool = True) -> PlainModule:
        self.training = checks.flag(mode, "mode")
        for child in self._modules.values():
            child.train(mode)
        return self

    def eval(self) -> PlainModule:
        return self.train(False)

    def __getattr__(self, name: str) -> Any:
        for table in ("_parameters", "_buffers", "_modules"):
            if name in vars(self).get(table, ()):
                return vars(self)[table][name]
        if "_runner" in vars(self) and self._runner.has(name):
            return self._runner.get(self, name)
        raise AttributeError(f"the module has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "training" or name.startswith("_"):
            object.__setattr__(self, name, value)
        elif name in self._parameters or name in self._buffers:
            raise EditError(f"cannot assign to {name!r}; use tc.nn.load_state_dict")
        elif (
            name == "forward"
            or isinstance(value, (PlainModule, Module, State))
            or not self._runner.set(self, name, value)
        ):
            refuse(self._runner, f"take another {name!r}")

    def __delattr__(self, name: str) -> None:
        refuse(self._runner, f"do without {name!r}")

    def _has_hooks(self) -> bool:
        """Whether a call of the host does more than its description's `forward`."""
        return False

    def __repr__(self) -> str:
        return f"<{self._runner.kind.__name__} on {self._runner.hosting.backend}>"
