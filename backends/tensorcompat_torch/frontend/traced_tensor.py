"""What each of the source's tensors holds, which memory it shares, and if it has a gradient."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

import torch

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting.frontend import Alias, Builder, UntranslatableError, Value


class Gradient(enum.IntEnum):
    NONE = 0
    # Only frozen parameters lie behind it. A port's user may unfreeze them.
    POSSIBLE = 1
    REQUIRED = 2


@dataclass(eq=False)
class Memory:
    """Autograd's notion: a detached tensor has a Memory of its own, whose values are kept alike."""

    gradient: Gradient
    # What holds it before the call: "input", "parameter", "buffer" or "constant", and a name.
    owner: tuple[str, str] | None = None
    is_written: bool = False
    root: TracedTensor = field(init=False)
    detached_from: TracedTensor | None = None
    detached: list[Memory] = field(default_factory=list)


@dataclass(eq=False)
class TracedTensor:
    # A fake tensor with its shape, dtype and strides.
    example: Tensor
    alias: Alias
    memory: Memory
    # For a basic slice: what it is a slice of, and the key.
    part_of: tuple[TracedTensor, Any] | None = None

    def read(self) -> Value:
        """As an op's argument: without a gradient if autograd is off."""
        return self.alias.read() if torch.is_grad_enabled() else self.without_gradient()

    def without_gradient(self) -> Any:
        value = self.alias.read()
        return value.builder.stop_gradient(value) if self.memory.gradient else value

    def view(self, example: Tensor, step: Function, key: Any = None) -> TracedTensor:
        part_of = None if key is None else (self, key)
        view = TracedTensor(example, self.alias.view(step), self.memory, part_of)
        return (
            view.detach(example) if self.memory.gradient and not torch.is_grad_enabled() else view
        )

    def detach(self, example: Tensor) -> TracedTensor:
        twin = fresh(example, self.without_gradient(), Gradient.NONE)
        twin.memory.detached_from = self
        self.memory.detached.append(twin.memory)
        return twin

    def write(self, value: Value, gradient: Gradient) -> None:
        self._store(value, recorded=torch.is_grad_enabled())
        self.memory.gradient = max(self.memory.gradient, gradient)
        _spread(self.memory, None)

    def _store(self, value: Value, *, recorded: bool) -> None:
        self.memory.is_written = True
        _check_write(value.builder, *self.memory.owner or ("", ""))
        target = self
        while target.part_of is not None:
            target, key = target.part_of
            value = value.builder.setitem(target.alias.read(), key, value)
        target.alias.write(value, unrecorded=bool(self.memory.gradient) and not recorded)


def fresh(
    example: Tensor, value: Value, gradient: Gradient, owner: tuple[str, str] | None = None
) -> TracedTensor:
    differentiable = example.is_floating_point() or example.is_complex()
    memory = Memory(gradient if differentiable else Gradient.NONE, owner)
    memory.root = TracedTensor(example, Alias(value, example.dim() + example.is_complex()), memory)
    return memory.root


def _check_write(g: Builder, kind: str, name: str) -> None:
    if kind == "parameter":
        raise UntranslatableError(f"it writes into the parameter {name}")
    if kind == "constant":
        raise UntranslatableError("it keeps state in a plain tensor; register that as a buffer")
    if kind == "input":
        g.note(f"the source writes into its input {name}; the port leaves that as it is")


def _spread(memory: Memory, origin: Memory | None) -> None:
    """Passes a write on to the tensors that share the memory but not its history."""
    parent = memory.detached_from
    if parent is not None and parent.memory is not origin:
        parent._store(memory.root.without_gradient(), recorded=False)
        _spread(parent.memory, memory)
    for twin in memory.detached:
        if twin is not origin and twin.detached_from is not None:
            twin.root._store(twin.detached_from.without_gradient(), recorded=False)
            _spread(twin, memory)
