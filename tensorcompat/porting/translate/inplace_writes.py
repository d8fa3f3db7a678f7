"""Turns in-place writes, also those through views, into nodes that write to nothing."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tensorcompat.ir.builder import Builder, Value

View = Callable[[Value], Value]


@dataclass
class _Memory:
    value: Value
    rank: int


class Alias:
    """One of the source's tensors. `read` sees every write to the memory that it shares."""

    def __init__(self, value: Value, rank: int) -> None:
        self._memory = _Memory(value, rank)
        self._steps: tuple[View, ...] = ()
        self._detached = False
        self._seen, self._latest = value, value

    def view(self, step: View, *, detached: bool = False) -> Alias:
        """`step` picks or moves elements, in the same way whatever their dtype."""
        view = object.__new__(Alias)
        view._memory, view._steps = self._memory, (*self._steps, step)
        view._detached = self._detached or detached
        view._latest = step(self.read())
        if detached:
            view._latest = view._latest.builder.stop_gradient(view._latest)
        view._seen = self._memory.value
        return view

    def read(self) -> Value:
        if self._seen is not self._memory.value:
            self._seen = self._memory.value
            self._latest = self._through_steps(self._seen)
            if self._detached:
                self._latest = self._latest.builder.stop_gradient(self._latest)
        return self._latest

    def write(self, value: Value, *, unrecorded: bool = False) -> None:
        """`value` has this tensor's shape and dtype.

        `unrecorded` is for a write that autograd does not see, to memory that has a gradient:
        that gradient then goes on as if nothing had been written.
        """
        g, memory = value.builder, self._memory
        whole = self._scattered(g, value) if self._steps else value
        memory.value = g.with_gradient_of(whole, memory.value) if unrecorded else whole
        if not unrecorded:
            self._seen, self._latest = memory.value, value

    def _through_steps(self, x: Value) -> Value:
        for step in self._steps:
            x = step(x)
        return x

    def _scattered(self, g: Builder, value: Value) -> Value:
        """The view of the elements' own positions tells where each new value belongs."""
        base = self._memory.value
        shape = tuple(g.size(base, dim) for dim in range(self._memory.rank))
        positions = self._through_steps(g.reshape(g.arange(math.prod(shape)), shape))
        return g.reshape(g.setitem(g.flatten(base), g.flatten(positions), g.flatten(value)), shape)
