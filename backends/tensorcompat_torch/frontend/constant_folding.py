"""The values of tensors that depend on no input and no weight, for code that branches on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tensorcompat.extend import Tensor, trees
from tensorcompat_torch.frontend.sizes import SYMBOLIC
from tensorcompat_torch.frontend.traced_tensor import TracedTensor

_ORDERINGS = ("lt", "le", "gt", "ge")
_DRAW_LIMITS = (0.0, 1 - 2.0**-24)


class _Call(NamedTuple):
    op: Any
    # With a Traced for each tensor.
    arguments: Any
    position: int


class _UnknownError(Exception):
    pass


class ConstantFolder:
    """Computes nothing until it is asked, so that a graph keeps its ops and no large constants."""

    def __init__(self) -> None:
        self._origins: dict[TracedTensor, Any] = {}
        self._may_fix_sizes = False

    def constant(self, traced: TracedTensor, real: Tensor) -> None:
        self._origins[traced] = real

    def call(self, op: Any, arguments: Any, results: Sequence[TracedTensor]) -> None:
        operands = [leaf for leaf in trees.leaves(arguments) if isinstance(leaf, TracedTensor)]
        if not all(operand in self._origins for operand in operands):
            return
        # torch detaches what a factory made before Python sees it.
        if op is torch.ops.aten.detach.default and not operands[0].memory.is_written:
            self._origins[results[0]] = self._origins[operands[0]]
        for position, result in enumerate(results):
            self._origins.setdefault(result, _Call(op, arguments, position))

    def value(self, traced: TracedTensor, *, may_fix_sizes: bool = False) -> Tensor | None:
        self._may_fix_sizes = may_fix_sizes
        with torch.utils._python_dispatch._disable_current_modes():
            try:
                return self._computed(traced, {})
            except (_UnknownError, RecursionError):
                return None

    def _computed(self, leaf: Any, done: dict[TracedTensor, Tensor]) -> Any:
        if isinstance(leaf, SYMBOLIC):
            if not self._may_fix_sizes:
                raise _UnknownError
            return guard_scalar(leaf)
        if not isinstance(leaf, TracedTensor):
            return leaf
        if leaf not in self._origins or leaf.memory.is_written:
            raise _UnknownError
        if leaf not in done:
            origin = self._origins[leaf]
            done[leaf] = self._called(origin, done) if isinstance(origin, _Call) else origin
        return done[leaf]

    def _called(self, call: _Call, done: dict[TracedTensor, Tensor]) -> Tensor:
        name = call.op.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in call.op.tags or "empty" in name:
            raise _UnknownError
        if name in _ORDERINGS and self._is_one_draw(call.arguments[0][0]):
            # LayerDrop with a chance of 0 draws, but always goes the same way.
            limit = self._computed(call.arguments[0][1], done)
            lowest, highest = (call.op(torch.tensor(draw), limit) for draw in _DRAW_LIMITS)
            if torch.equal(lowest, highest):
                return lowest.expand(call.arguments[0][0].example.shape)
        args, kwargs = trees.map_leaves(lambda leaf: self._computed(leaf, done), call.arguments)
        return trees.leaves(call.op(*args, **kwargs))[call.position]

    def _is_one_draw(self, traced: TracedTensor) -> bool:
        origin = self._origins[traced]
        is_draw = isinstance(origin, _Call) and origin.op.overloadpacket is torch.ops.aten.rand
        return is_draw and not traced.memory.is_written and traced.example.shape in ((), (1,))
