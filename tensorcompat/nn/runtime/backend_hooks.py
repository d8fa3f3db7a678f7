"""What a backend's `module.py` may define. Whatever it leaves out has a generic default."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import importlib.util
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

from tensorcompat import ops
from tensorcompat.core.backend import Backend, Function, Tensor
from tensorcompat.nn.runtime.plain_module import PlainModule

if TYPE_CHECKING:
    from tensorcompat.nn.runtime.runner import Runner

Remover = Callable[[], None]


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


def _without_gradient(tensor: Tensor) -> Tensor:
    return ops.stop_gradient(tensor)


def _without_gradients(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [ops.stop_gradient(tensor) for tensor in tensors]


def _set_in_table(host: Any, key: str, value: Tensor) -> None:
    host._buffers[key] = value


def _no_faster_way(x: Tensor) -> None:
    return None


def _always(tensor: Tensor) -> bool:
    return True


@dataclasses.dataclass(frozen=True)
class BackendHooks:
    """It holds only importable names, so that a host can be pickled."""

    backend: str
    # Takes a Runner. Calling the result must call `runner.run(host, args, kwargs)`.
    Host: Callable[[Runner], Any] = PlainModule
    # parameter(tensor, trained): the framework's kind of parameter.
    parameter: Callable[[Tensor, bool], Tensor] = _as_it_is
    # overwrite(old, new): the tensor that then holds the values of `new`; `old`, if it can.
    overwrite: Callable[[Tensor, Tensor], Tensor] = _replace
    # detached(parameter): a tensor in the same memory, with no gradient history.
    detached: Callable[[Tensor], Tensor] = _without_gradient
    # computed(tensors): their present values with no history, in a kind that ops compute at once.
    computed: Callable[[Sequence[Tensor]], list[Tensor]] = _without_gradients
    # Stands in for the optimisers' `Arithmetic`, where the framework can compute in place.
    Arithmetic: Any = None
    # What `Host` does around `runner.run`, for `tc.nn.call` to do too.
    around_call: Callable[[], AbstractContextManager[Any]] = nullcontext
    # set_buffer(host, key, value): puts another tensor in a buffer's place.
    set_buffer: Callable[[Any, str, Tensor], None] = _set_in_table
    # moments(x): the mean and biased variance over all axes but 1, or None to leave them to ops.
    # They have no gradient, though `x` is the very tensor that batch norm gets next.
    moments: Callable[[Tensor], tuple[Tensor, Tensor] | None] = _no_faster_way
    # Stands in for `running_statistics`, so that a tracer sees it as one step.
    statistics: Function | None = None
    # add_hook(parameter, fn), where parameters have hooks of their own. `fn` returns a gradient.
    add_hook: Callable[[Tensor, Function], Remover] | None = None
    # can_keep(tensor): whether a constant that was made for this call may serve later ones.
    can_keep: Callable[[Tensor], bool] = _always
    # backward(loss, leaves): stands in for `Autodiff.backward`, once `to_numpy` has read the loss.
    backward: Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor | None]] | None = None
    Graphs: Callable[[], Graphs] | None = None


@functools.cache
def hooks_for(backend: Backend) -> BackendHooks:
    """Reads the file `module.py` of the package that defines the backend's class."""
    package = importlib.import_module(type(backend).__module__).__package__
    if not package or importlib.util.find_spec(f"{package}.module") is None:
        return BackendHooks(backend.name)
    defined = vars(importlib.import_module(f"{package}.module"))
    names = [field.name for field in dataclasses.fields(BackendHooks)[1:]]
    return BackendHooks(backend.name, **{name: defined[name] for name in names if name in defined})
