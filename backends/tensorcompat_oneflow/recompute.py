"""Recompute regions. OneFlow's own checkpoint redraws random numbers, and frees nothing early."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oneflow as flow

from tensorcompat.extend import ArgumentError, Tensor, trees


def _draw_seed() -> int:
    """A seed to follow the current one.

    The CPU's generator uses 32 bits of it, so seeds that only drew each other would fall into a
    cycle within about 60,000 regions. The upper bits count them, and the count is mixed in.
    """
    count = ((flow.initial_seed() >> 32) + 1) % 2**31
    # Reading the number also waits for the draws that are queued before it.
    drawn = int(flow.randint(0, 2**31 - 1, (1,)).item())
    return int(count << 32 | drawn ^ count)


def recompute(function: Callable[[], Any]) -> Any:
    # The generator's state does not survive get_state and set_state, but a seed does.
    result, _ = _Region(function, _draw_seed()).run()
    return result


class _Region:
    """Swaps each tensor that autograd saves for its position, and reruns to get them back."""

    def __init__(self, function: Callable[[], Any], seed: int) -> None:
        self._function = function
        self._seed = seed
        self._saved: list[Tensor] = []
        self._running = False
        self._rebuilt_graphs: list[Any] = []

    def run(self) -> tuple[Any, list[Tensor]]:
        """The function's result, and the saved tensors, which the region has let go of."""
        self._running = True
        try:
            flow.manual_seed(self._seed)
            with flow.autograd.graph.saved_tensors_hooks(self._pack, self._unpack):
                result = self._function()
            if self._saved:
                self._tie_rebuilt_graphs_to(result)
            return result, self._saved
        finally:
            self._running = False
            self._saved = [None] * len(self._saved)

    def _tie_rebuilt_graphs_to(self, result: Any) -> None:
        """OneFlow drops the region once its last tensor is unpacked, which is too soon."""
        graphs = self._rebuilt_graphs
        for x in trees.leaves(result):
            if isinstance(x, flow.Tensor) and x.requires_grad and not x.is_leaf:
                x.register_hook(lambda gradient, _=graphs: gradient)

    def _pack(self, x: Tensor) -> int:
        self._saved.append(x)
        return len(self._saved) - 1

    def _unpack(self, position: int) -> Tensor:
        if self._saved[position] is None:
            self._rebuild()
        x = self._saved[position]
        if not self._running:
            self._saved[position] = None
        return x

    def _rebuild(self) -> None:
        resume_seed = _draw_seed()
        try:
            with flow.enable_grad():
                result, saved = _Region(self._function, self._seed).run()
        finally:
            flow._oneflow_internal.eager.Sync()
            flow.manual_seed(resume_seed)
        if len(saved) != len(self._saved):
            raise ArgumentError("recompute: fn must do the same on each call, and it did not")
        self._saved = saved
        # Second derivatives pass through the rebuilt graph, which saved tensors hold only weakly.
        self._rebuilt_graphs += [getattr(x, "grad_fn", None) for x in trees.leaves(result)]
