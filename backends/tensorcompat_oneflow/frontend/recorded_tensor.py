"""What the recorder knows of each tensor.

OneFlow's views share memory, but its autograd knows nothing of that. After a write, every other
tensor on that memory has the new values, and still passes its gradient on as it did before.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorcompat.extend import Array, Tensor, dtypes, trees
from tensorcompat.porting import frontend
from tensorcompat.porting.frontend import (
    Alias,
    TensorInfo,
    UntranslatableError,
    Value,
    value_shapes,
)
from tensorcompat_oneflow.frontend.tensors import BACKEND, array_of

_UNSEEN_WRITE = (
    "OneFlow's autograd misses some of the model's writes, such as those through a view or by "
    "copy_. The port keeps that: the gradient passes as if nothing had been written."
)


@dataclass
class RecordedMemory:
    # Whether its values depend on inputs, weights or random draws.
    varies: bool
    # Whether a value that could carry a gradient has been put in it.
    differentiable: bool
    written: bool = False
    # The tensors that calls on it have saved for their backward passes, with each call's name.
    saved: list[tuple[str, Tensor]] = field(default_factory=list)
    # The module path and source line of the last write.
    written_at: tuple[str, str] = ("", "")


class RecordedTensor:
    """`differentiable` says whether it could carry a gradient, were every parameter trained."""

    def __init__(self, tensor: Tensor, value: Value, *, varies: bool, differentiable: bool) -> None:
        self.tensor, self.dtype = tensor, BACKEND.dtype_of(tensor)
        self.differentiable = differentiable and dtypes.is_float(self.dtype)
        self.memory = RecordedMemory(varies, self.differentiable)
        self.has_lost_offset = False
        self._alias = Alias(value, tensor.ndim)
        self._value = self._seen = value

    @property
    def latest(self) -> Value:
        """Its values, whatever becomes of their gradient."""
        return self._alias.read()

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._value.builder.shape(self._value, self.tensor.shape)

    def become_view(self, base: RecordedTensor, step: Callable[[Value], Value]) -> None:
        self.memory, self._alias = base.memory, base._alias.view(step)
        self._seen = self._alias.read()

    def read(self, *, quietly: bool = False) -> Operand:
        if (latest := self._alias.read()) is not self._seen:
            self._seen, self._value = latest, self._unseen(latest, quietly)
        return Operand(self._value, self)

    def write(self, value: Value, *, varies: bool, differentiable: bool, seen: bool) -> None:
        """`seen` says whether autograd records the write."""
        differentiable = differentiable and dtypes.is_float(self.dtype)
        self.memory.varies |= varies
        self.memory.differentiable |= differentiable
        self.memory.written = True
        self._alias.write(value)
        self._seen, self._value = value, value if seen else self._unseen(value, False)
        if seen:
            self.differentiable = differentiable

    def freeze(self) -> None:
        value = self.read()
        self._value, self.differentiable = value.builder.stop_gradient(value), False

    def _unseen(self, value: Value, quietly: bool) -> Any:
        g = value.builder
        if not (self.differentiable or self.memory.differentiable):
            return value
        if not quietly:
            g.note(_UNSEEN_WRITE)
        if not self.differentiable:
            return g.stop_gradient(value)
        return g.with_gradient_of(value, self._value)


class Operand(frontend.Operand):
    def __init__(self, value: Value, traced: RecordedTensor) -> None:
        super().__init__(value, traced.dtype, traced.tensor.shape)
        self.traced = traced

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.builder.shape(self, self._shape)

    @property
    def varies(self) -> bool:
        return self.traced.memory.varies

    def example(self) -> Array:
        """Its values in this run."""
        return array_of(self.traced.tensor)

    def known(self, use: str) -> Array:
        if self.varies:
            raise UntranslatableError(f"{use} depends on the values of inputs or weights")
        self.builder.specialize(self)
        return self.example()


class Writer(frontend.Writer):
    def __init__(self, *sizes: Any) -> None:
        super().__init__(*sizes)
        # By node: whether it follows from a result whose shape depends on values.
        self._follows_values: list[bool] = []

    def follows_values(self, node: int) -> bool:
        for at in range(len(self._follows_values), node + 1):
            follows = any(self._follows_values[read] for read in self.nodes[at].reads())
            self._follows_values.append(follows or value_shapes.is_shaped_by_values(self, at))
        return self._follows_values[node]

    def shape(self, value: Value, actual: Sequence[int]) -> tuple[Any, ...]:
        if not self.follows_values(value.node):
            return super().shape(value, actual)
        stated = value_shapes.stated_shape(value)
        shape = [
            size if value_shapes.has_unknown_size(size) else own
            for size, own in zip(stated, actual, strict=True)
        ]
        if not all(type(size) is int or value_shapes.has_unknown_size(size) for size in stated):
            self.specialize(value)  # It is a formula, which no symbolic number follows from here.
        return tuple(shape)

    def begin_call(self, arguments: Any, tensors: Sequence[Tensor]) -> None:
        """`tensors` are those that the call gave, or wrote to."""
        self._arguments, self._tensors = arguments, tensors
        operands = (x for x in trees.leaves(arguments) if isinstance(x, Operand))
        self.has_unknown_size = any(
            self.follows_values(x.node) and value_shapes.has_unknown_size(x.shape) for x in operands
        )
        self.results = [
            TensorInfo(
                BACKEND.dtype_of(x),
                value_shapes.unknown_shape(x.ndim) if self.has_unknown_size else x.shape,
            )
            for x in tensors
        ]

    def result_values(self) -> Array:
        """They are those of this recording, so the sizes in the arguments cannot be followed."""
        if self.has_unknown_size:
            raise frontend.UnknownSizeError
        self.specialize(self._arguments)
        return array_of(self._tensors[0])

    def number(self, x: Any) -> Any:
        """OneFlow takes a tensor of one element in many places where it wants a number."""
        return x.known("a number among its arguments").item() if isinstance(x, Operand) else x
