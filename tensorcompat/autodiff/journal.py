"""What a `recompute` region did on a tape, in too little memory to hold its values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tensorcompat.autodiff.repeating import Fingerprint
from tensorcompat.autodiff.reverse import Step
from tensorcompat.autodiff.taped_tensor import TapedTensor
from tensorcompat.core.dispatch import find_backend


class Journal:
    """Each step follows from what it reads, so only what is not on the tape needs a fingerprint."""

    def __init__(self, is_on_tape: Callable[[object], bool]) -> None:
        self.steps: list[Step] = []
        self.entries: list[object] = []
        self._is_on_tape = is_on_tape
        # The tensors that the region made have new keys on each run, so they are counted.
        self._numbers: dict[Hashable, int] = {}

    def note(self, action: object, read: Sequence[Any], made: Sequence[TapedTensor]) -> None:
        self.entries += [repr(action), *map(self._entry, read)]
        for x in made:
            self._numbers[x.key] = len(self._numbers)

    def _entry(self, x: Any) -> object:
        if self._is_on_tape(x):
            return self._numbers.get(x.key, x.key)
        backend = find_backend(x)
        return repr(x) if backend is None else Fingerprint.of(backend.to_numpy([x])[0])

    def repeats(self, entries: Sequence[object]) -> bool:
        return len(entries) == len(self.entries) and all(map(_agree, entries, self.entries))


def _agree(first: object, second: object) -> bool:
    if isinstance(first, Fingerprint):
        return isinstance(second, Fingerprint) and first.matches(second, 0.0)
    return not isinstance(second, Fingerprint) and first == second
