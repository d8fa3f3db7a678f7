"""Recompute regions. OneFlow's own checkpoint redraws random numbers, and frees nothing early."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import oneflow as flow
from oneflow.nn.modules.batchnorm import _BatchNorm

from tensorcompat.extend import Fingerprint, Region, Statistics, Tensor, trees
from tensorcompat_oneflow.layout import packed
from tensorcompat_oneflow.partials import passes

# The generator and the hooks belong to the whole process.
_one_at_a_time = threading.RLock()
# In seconds. The region that is running may be waiting for this thread, which then saves no memory.
_PATIENCE = 10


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
    if not _one_at_a_time.acquire(timeout=_PATIENCE):
        return function()
    try:
        return _Region(function).run()
    finally:
        _one_at_a_time.release()


@contextmanager
def _keeping_statistics() -> Iterator[None]:
    """OneFlow has no hook for all modules."""
    statistics, forward = Statistics(), _BatchNorm.forward

    def noted(module: Any, x: Tensor) -> Tensor:
        statistics.note(module)
        return forward(module, x)

    _BatchNorm.forward = noted
    try:
        yield
    finally:
        _BatchNorm.forward = forward
        with flow.no_grad():
            statistics.restore()


class _Region(Region):
    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__(function)
        # The generator's state does not survive get_state and set_state, but a seed does.
        self._seed = _draw_seed()
        self._earlier_passes = passes.count
        self._rebuilt_graphs: list[Any] = []

    def run(self) -> Any:
        flow.manual_seed(self._seed)
        result = super().run()
        # OneFlow drops the region once its last tensor is unpacked, which is too soon for these.
        graphs = self._rebuilt_graphs
        for x in trees.leaves(result) if self._saved else ():
            if isinstance(x, flow.Tensor) and x.requires_grad and not x.is_leaf:
                x.register_hook(lambda gradient, _=graphs: gradient)
        return result

    def may_rerun(self) -> bool:
        """A gradient inside the function would disturb the pass that reruns it."""
        return passes.count == self._earlier_passes

    def rebuilt(self, result: Any) -> None:
        # Second derivatives pass through the rebuilt graph, which saved tensors hold only weakly.
        self._rebuilt_graphs += [getattr(x, "grad_fn", None) for x in trees.leaves(result)]

    def hooks(
        self, pack: Callable[[Tensor], int], unpack: Callable[[int], Tensor]
    ) -> AbstractContextManager[Any]:
        # The hooks also see what other threads save, and hand that back as it is.
        thread = threading.get_ident()
        context: AbstractContextManager[Any] = flow.autograd.graph.saved_tensors_hooks(
            lambda x: pack(x) if threading.get_ident() == thread else [x],
            lambda handle: handle.pop() if isinstance(handle, list) else unpack(handle),
        )
        return context

    @contextmanager
    def as_at_first(self) -> Iterator[None]:
        with _one_at_a_time:
            resume_seed = _draw_seed()
            try:
                flow.manual_seed(self._seed)
                with flow.enable_grad(), _keeping_statistics():
                    yield
            finally:
                flow._oneflow_internal.eager.Sync()
                flow.manual_seed(resume_seed)

    def copy(self, x: Tensor) -> Tensor:
        return x.clone() if 0 not in x.shape else x

    def fingerprint(self, x: Tensor) -> Fingerprint | None:
        if 0 in x.shape:
            return None
        with flow.no_grad():
            return Fingerprint.of(packed(x).numpy())

    def is_same(self, x: Tensor, fingerprint: Fingerprint) -> bool:
        found = self.fingerprint(x)
        # On a GPU, kernels may add in another order on each call.
        return found is not None and fingerprint.matches(found, 3e-4 if x.is_cuda else 0.0)
