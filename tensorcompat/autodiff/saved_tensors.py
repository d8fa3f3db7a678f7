"""`recompute` for frameworks that let hooks see the tensors that autograd saves."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from tensorcompat.autodiff.repeating import Fingerprint, Repeater
from tensorcompat.core.backend import Tensor

# Keeping what is this small and has no gradient costs little, and it may change between the runs,
# as the running statistics of a native batch norm do.
_MOST_KEPT_ELEMENTS = 8192


class Region(ABC):
    """Swaps each tensor that autograd saves for its position, and reruns to get them back.

    A gradient reads nothing else, so it is right if they come back as they were.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._repeater = Repeater()
        self._lock = threading.RLock()
        self._saved: list[Tensor] = []
        self._kept: dict[int, Tensor] = {}
        # None while the function runs, and for good if nothing is dropped.
        self._fingerprints: list[Fingerprint | None] | None = None

    @abstractmethod
    def hooks(
        self, pack: Callable[[Tensor], int], unpack: Callable[[int], Tensor]
    ) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def as_at_first(self) -> AbstractContextManager[Any]:
        """Restores the framework's generators and settings, with gradients on."""

    @abstractmethod
    def copy(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def fingerprint(self, x: Tensor) -> Fingerprint | None:
        """None for a tensor whose contents need not repeat, such as a kernel's workspace."""

    @abstractmethod
    def is_same(self, x: Tensor, fingerprint: Fingerprint) -> bool: ...

    def may_rerun(self) -> bool:
        return True

    def rebuilt(self, result: Any) -> None:  # noqa: B027
        """Sees the result of each rerun."""

    def run(self) -> Any:
        def pack(x: Tensor) -> int:
            self._saved.append(x)
            return len(self._saved) - 1

        with self.hooks(pack, self._unpack):
            result = self._repeater.first(self._function)
        if self.may_rerun():
            saved, self._saved = self._saved, [None] * len(self._saved)
            self._kept = {at: self.copy(x) for at, x in enumerate(saved) if _is_worth_keeping(x)}
            self._fingerprints = [
                None if at in self._kept else self.fingerprint(x) for at, x in enumerate(saved)
            ]
        return result

    def _unpack(self, position: int) -> Tensor:
        if self._fingerprints is None:
            return self._saved[position]
        if position in self._kept:
            return self._kept[position]
        with self._lock:
            if self._saved[position] is None:
                self._saved = self._repeater.again(self._rerun)
            x, self._saved[position] = self._saved[position], None
        return x

    def _rerun(self) -> list[Tensor] | None:
        saved: list[Tensor] = []

        def pack(x: Tensor) -> int:
            saved.append(x)
            return len(saved) - 1

        with self.as_at_first(), self.hooks(pack, self._unpack_rebuilt(saved)):
            result = self._function()
        assert self._fingerprints is not None
        found, saved[:] = saved.copy(), [None] * len(saved)
        if len(found) != len(self._fingerprints) or not all(
            fingerprint is None or self.is_same(x, fingerprint)
            for x, fingerprint in zip(found, self._fingerprints, strict=True)
        ):
            return None
        self.rebuilt(result)
        return found

    def _unpack_rebuilt(self, saved: list[Tensor]) -> Callable[[int], Tensor]:
        """A gradient inside the function reads these, and later a second derivative may."""
        return lambda at: self._unpack(at) if saved[at] is None else saved[at]


class Statistics:
    """The running statistics of native norms, which a rerun must not move a second time."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._before: list[tuple[Tensor, Tensor]] = []

    def note(self, module: Any, *_: object) -> None:
        """Takes each module before it runs, on any thread."""
        is_moving = module.training and getattr(module, "track_running_stats", False)
        if is_moving and threading.get_ident() == self._thread:
            self._before += [(x, x.clone()) for x in module.buffers(recurse=False)]

    def restore(self) -> None:
        for x, before in reversed(self._before):
            x.data.copy_(before)


def _is_worth_keeping(x: Tensor) -> bool:
    return not x.requires_grad and math.prod(x.shape) <= _MOST_KEPT_ELEMENTS
