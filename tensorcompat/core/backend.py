"""What an adapter supplies: tensors, kernels and autodiff."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tensorcompat.core.dtypes import ALL_DTYPES, DTYPES
from tensorcompat.core.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from tensorcompat.core.kernel import Kernel

Tensor: TypeAlias = Any
Array: TypeAlias = "np.ndarray[Any, Any]"
Shape: TypeAlias = tuple[int, ...]
Function: TypeAlias = Callable[..., Any]
FlatFunction: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]
F = TypeVar("F", bound=Function)

KERNELS: dict[str, Kernel] = {}
# A backend may still have these kernels, which no op calls any more.
_RETIRED_KERNELS = ("resize_linear",)


class Table(dict[str, Function]):
    """Functions by name, filled by assignment or with the `register` decorator."""

    def register(self, name: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            self[name] = function
            return function

        return add


class Rule(NamedTuple):
    """A gradient that the user supplies."""

    # `pullback(cotangents, outputs, inputs, needed)` gives a gradient or None for each input.
    # Each cotangent is a tensor, and `needed` says of each input whether its gradient is used.
    pullback: Callable[..., Sequence[Tensor | None]]
    # False if the pullback reads neither outputs nor inputs, which then need not be kept.
    reads_values: bool = True


class Autodiff(ABC):
    """A framework's own reverse mode. A backend without one is differentiated on a tape."""

    # False if the framework differentiates functions only. `backward` is then never called.
    has_backward = True

    @abstractmethod
    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        """Runs `function` on float tensors, and returns its float outputs and their pullback.

        The pullback gives None for an unused primal. `once` promises that it is called once.
        """

    @abstractmethod
    def recompute(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
        """Runs `function`, whose arguments are `tensors`, keeping none of its intermediates."""

    def attach(
        self, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule
    ) -> Sequence[Tensor]:
        """The float `values` as outputs of a step on `inputs`, which `rule` differentiates.

        No gradient passes through `values` themselves. The outputs that the rule is handed are
        attached in turn, so that it can be differentiated. It needs an exact `tracks`.
        """
        raise UnsupportedError("this backend has no custom gradients")

    def tracks(self, x: Tensor) -> bool:
        """False only if it is sure that nobody can ask for a gradient through `x`."""
        return True

    def finished(self, value: Tensor, others: Any, primals: Sequence[Tensor]) -> tuple[Tensor, Any]:
        """Sees what `value_and_grad` is to return, which a lazy backend may compute now."""
        return value, others

    def backward(self, loss: Tensor, leaves: Sequence[Tensor]) -> Sequence[Tensor | None]:
        """The gradients that the framework's own `loss.backward()` leaves on `leaves`."""
        if loss.requires_grad:
            loss.backward()
        return [leaf.grad for leaf in leaves]


class Backend(ABC):
    """One framework. `kernels` must hold every primitive, and may hold any other kernel."""

    name: str
    version: str
    tensor_types: tuple[type, ...]
    kernels: Mapping[str, Function]
    dtypes: tuple[str, ...] = DTYPES
    autodiff: Autodiff | None = None
    # The ways in which the framework can execute. The conformance suite takes turns with them.
    modes: tuple[str, ...] = ("eager",)
    # By tensor type and op: a function, or a dict of them by native dtype, that is tried before
    # the op's checks, with the call's arguments as they were given. It must raise, or return
    # NotImplemented, for every call that the op refuses.
    shortcuts: Mapping[type, Mapping[str, Function | dict[Any, Function]]] = {}
    # By op: the framework's own function for it, which `tensorcompat check --native` runs.
    native_calls: Mapping[str, Function] = {}
    # Whether this backend's tensors stand in for another's, and so take over a mixed call.
    wraps = False
    # Whether its kernels follow `tc.seeded`. If not, draws inside such a block come from NumPy.
    follows_seeded = False
    # False if `from_numpy` has made a copy by the time that it returns.
    _keeps_arrays = True

    @abstractmethod
    def dtype_of(self, x: Tensor) -> str:
        """The name of the dtype, even if tensorcompat does not support it."""

    @abstractmethod
    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        """A tensor that may keep `array`, which is C-contiguous and never written again."""

    @abstractmethod
    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        """The current values of all `tensors`, each in memory of its own."""

    @abstractmethod
    def manual_seed(self, seed: int) -> None: ...

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        """Computes a kernel natively, or else by its decomposition."""
        native = self.kernels.get(kernel.name)
        if native is not None:
            result = native(*operands, **params)
            if result is not NotImplemented:
                return result
        return kernel.decompose(operands, params)

    def call_numpy(
        self, function: Function, tensors: Sequence[Tensor], shapes: Sequence[Shape] | None
    ) -> Sequence[Tensor]:
        """Runs `function`, which maps a list of arrays to another, on the values of `tensors`.

        A lazy backend puts it in its graph. `shapes` are those of the results, if these are known
        to be floats; without them, `function` must have run once before this returns.
        """
        results = function(self.to_numpy(tensors))
        return [self.from_numpy(result, like=tensors[0]) for result in results]

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        """A table that a decomposition computed from shapes, placed beside `like`."""
        return self.from_numpy(np.array(array, dtype=dtype, order="C"), like=like)

    def depending_on(self, x: Tensor, empty: Sequence[Tensor]) -> Tensor:
        """`x`, which was made without tensors that a static graph must check to be still empty."""
        return x

    def autodiff_of(self, tensors: Sequence[Tensor]) -> Autodiff | None:
        """The autodiff that follows these tensors, or None to have them recorded on a tape."""
        return self.autodiff

    def anchor(self, like: Tensor, device: Any) -> Tensor:
        """Any small tensor, for a creation op to place its result beside."""
        return self.from_numpy(np.zeros((), np.float32), like=like, device=device)

    def unwrapped(self, x: Tensor) -> Tensor:
        """The framework's own tensor behind `x`."""
        return x

    def owner(self, x: Tensor) -> Backend:
        """The backend that holds the values of `x`."""
        return self

    def device_of(self, x: Tensor) -> Any:
        return "cpu"

    def parse_device(self, device: Any) -> Any:
        """The framework's form of a device that a user named."""
        if str(device) != "cpu":
            raise ArgumentError(f"the {self.name} backend has only the device cpu; got {device}")
        return None

    def uses_host_memory(self, x: Tensor) -> bool:
        """Whether results beside `x` have to fit in this machine's memory."""
        return True

    def is_compiling(self) -> bool:
        """Whether the framework's compiler is tracing this call, so that values are unknown."""
        return False

    def mixes_precision(self, x: Tensor) -> bool:
        """Whether the framework itself reconciles float dtypes just now, as under autocast."""
        return False

    def mode(self, name: str) -> AbstractContextManager[Tensor]:
        """Enters one of `modes`, and gives the `like` for its tensors, or None."""
        return nullcontext()

    def enter_seeded(self) -> None:  # noqa: B027
        """Called when this thread has entered a `tc.seeded` block."""

    def random_state(self) -> Any:
        """The generator's state. Without it, `recompute` on a tape keeps all intermediates."""
        return None

    def set_random_state(self, state: Any) -> None:  # noqa: B027
        """Restores what `random_state` gave."""


def require_known_names(backend: Backend) -> None:
    """A misspelt kernel would never run, and the suite would pass its decomposition instead."""
    import difflib

    for name in getattr(backend, "kernels", ()):
        if name not in KERNELS and name not in _RETIRED_KERNELS:
            close = difflib.get_close_matches(str(name), KERNELS, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise ArgumentError(f"there is no kernel named {name!r}{hint}")
    for dtype in backend.dtypes:
        if not isinstance(dtype, str) or dtype not in ALL_DTYPES:
            raise ArgumentError(f"dtypes must be among {', '.join(ALL_DTYPES)}; got {dtype!r}")


def has_backward(backend: Backend) -> bool:
    """Whether its tensors remember how they were made, so that a loss leads back to its leaves."""
    return backend.autodiff is not None and backend.autodiff.has_backward
