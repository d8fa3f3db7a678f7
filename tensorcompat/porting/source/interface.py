"""What a frontend makes of a model: a Source, to record and to run."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tensorcompat.core import plugins
from tensorcompat.core.backend import Array, Function, Tensor, has_backward
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.core.tensors import asarray
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import MODES, Weight, first_names, to_first_names
from tensorcompat.ir.signature import Signature
from tensorcompat.porting.source import test_inputs
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat.porting.source.variables import Reach, Variable

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Call:
    """One call of a model."""

    mode: str
    signature: Signature
    # One for each of the signature's slots. `signature.arrange` makes arguments of their tensors.
    arrays: Sequence[Array]
    draws: Draws = field(default_factory=lambda: Draws(0))
    # The values that some parameters have for this call, by their first names.
    weights: Mapping[str, Array] = field(default_factory=dict)
    # watch(module path, tensor) is shown the source's intermediate results, in order.
    watch: Callable[[str, Array], None] | None = None
    # For a recording: the sizes to follow through the source.
    tracker: SizeTracker = field(default_factory=lambda: SizeTracker({}))
    # Whether float64 is to stand for float32: in `arrays` it does, and in the weights it must.
    in_float64: bool = False
    # If it is a set, the source avoids its framework's known defects, and describes each there.
    defects: set[str] | None = None

    def widened(self, array: Array) -> Array:
        """A weight or constant in the dtype that it has in this call."""
        is_narrow = self.in_float64 and array.dtype == np.float32
        return array.astype(np.float64) if is_narrow else array

    def with_float64(self) -> Call:
        wide = replace(self, in_float64=True)
        return replace(wide, arrays=[*map(wide.widened, self.arrays)])


@dataclass(frozen=True)
class Examples:
    """The example, and the sizes that may vary in it."""

    signature: Signature
    arrays: Sequence[Array]
    # By variable size: other values with which the source runs, where the rest are the example's.
    others: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # Of all the source's weights together. It tells how large a batch can be afforded.
    weight_elements: int = 0

    @property
    def sizes(self) -> dict[str, int]:
        """The value of each variable size in the example."""
        return self.signature.sizes(self.arrays)

    @property
    def sizes_above_one(self) -> dict[str, int]:
        """To record at. A size of 1 broadcasts and is squeezed away, as no other does."""
        return {name: n if n > 1 else self.others[name][0] for name, n in self.sizes.items()}

    def call(self, mode: str, sizes: Sizes | None = None, recipes: Sequence[str] = ()) -> Call:
        """The example, repeated or cut to `sizes`; with `recipes`, other values too."""
        chosen = {**self.sizes, **(sizes or {})}
        arrays = []
        for at, (slot, example) in enumerate(zip(self.signature.slots, self.arrays, strict=True)):
            recipe = recipes[at] if recipes else "tiled"
            arrays.append(test_inputs.made(example, recipe, slot.shape_at(chosen), at))
        return Call(mode, self.signature, arrays, Draws(int(bool(recipes))))


class Subject(NamedTuple):
    """A model that is ready for one call."""

    # Takes the source's own arguments. On a backend with no backward pass of its own, it also
    # takes `parameters=`, as a built `tc.nn` model does.
    forward: Function
    # The parameters and buffers as they are now, by name. A trained one starts with no gradient.
    tensors: Callable[[], Mapping[str, Tensor]]
    # Gives it the weights and draws of another call, and leaves all else as the last one left it.
    switch: Callable[[Call], None] = lambda call: None


class Source(ABC):
    """No method leaves a trace on the model: not in its weights, gradients, buffers or modes."""

    name: str
    # Whose tensors it takes and gives. The port runs on this backend while it is captured.
    backend: str = "numpy"
    # Whether `run` can be differentiated on that backend. If not, no gradients are compared.
    has_gradients: bool = True
    # Whether to try calls that are `in_float64`, where that backend has the dtype. They may fail.
    has_float64: bool = True
    # Where the graph runs in float64 while it is captured.
    reference_backend: str = "numpy"
    # The mode that the model is in. In this one, each of its modules keeps the mode that it has.
    mode: str = "eval"
    modes: tuple[str, ...] = MODES
    # Why it has no such mode, by mode. In any other that `modes` leaves out, it does as in its own.
    lacks: Mapping[str, str] = MappingProxyType({})
    # The names of its positional parameters, as far as they are known.
    positional: tuple[str, ...] = ()
    # Whether the core is to empty what it has cached from its weights, before it is recorded.
    has_caches_emptied = False
    # The user's own object, and the name of the plug-in that reads it. The core sets them.
    model: Any = None
    origin: str
    _own_weights: dict[str, Weight] | None = None

    def holder(self, subject: Subject) -> Any:
        """The object from which a call of `subject` reaches its Python state."""
        return self.model

    def variables(self, holder: Any) -> list[Variable]:
        """Where the source may have cached a tensor."""
        return Reach(holder).variables

    def settle(self, mode: str, examples: Examples) -> None:  # noqa: B027
        """Comes before any other use of a mode. It may raise UntranslatableError."""

    def example(self, inputs: Any) -> Any:
        """The user's `inputs`, for a source that can fill in what they leave out."""
        return inputs

    @abstractmethod
    def weights(self, call: Call) -> dict[str, Weight]:
        """Copies of the parameters and buffers, under each of their names, in the source's order.

        `call` is the example, for a source that finds its parameters only by running.
        """

    @abstractmethod
    def record(self, mode: str, examples: Examples) -> Graph:
        """The graph for all sizes that `examples` lets vary, with a `require` for any limit.

        It need not be right where one of them is 1: that is tried afterwards. Raises
        UntranslatableError for what no size could mend, and otherwise PortError.
        """

    def run(self, mode: str, weights: dict[str, Tensor], /, *args: Any, **kwargs: Any) -> Any:
        """The original's result for its own arguments, as a function of them and of `weights`.

        To update a buffer, it replaces that item of `weights`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define run")

    def prepared(self, call: Call) -> AbstractContextManager[Subject]:
        """The original, in the mode of `call` and with its weights, draws and watcher.

        A model that holds its tensors itself overrides this instead of `run`. The backward pass
        runs inside too.
        """
        if self._own_weights is None:
            self._own_weights = self.weights(call)
        is_tracked = self.has_gradients and has_backward(plugins.load_backend(self.backend))
        first = to_first_names(self._own_weights)
        tensors = {
            name: asarray(
                call.widened(call.weights.get(name, weight.array)),
                self.backend,
                requires_grad=is_tracked and weight.role == "trained",
            )
            for name, weight in first_names(self._own_weights).items()
        }

        def forward(*args: Any, parameters: Mapping[str, Tensor] = {}, **kwargs: Any) -> Any:
            given = {name: parameters.get(own, tensors[own]) for name, own in first.items()}
            result = self.run(call.mode, given, *args, **kwargs)
            tensors.update({name: given[name] for name in tensors if name not in parameters})
            return result

        return nullcontext(Subject(forward, lambda: dict(tensors)))


def positional_names(function: Function) -> tuple[str, ...]:
    """For `Source.positional`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except Exception:  # Also whatever a model's `__getattr__` raises.
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
