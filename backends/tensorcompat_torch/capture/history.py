"""Finds state that a source carries from call to call in plain attributes, as a port cannot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tensorcompat.extend import Array, Tensor, trees
from tensorcompat.porting.frontend import (
    Call,
    Examples,
    Graph,
    Source,
    UntranslatableError,
    recipes_for,
)
from tensorcompat_torch.capture.recording import sizes_above_one

# Of the largest value. A kernel that runs in threads may add in another order.
_ROUNDING = 1e-6


@dataclass
class History:
    source: Source
    root: Any
    # The attributes that a call changes. Most are caches or logs, which do no harm.
    changed: Sequence[str]

    def check(self, mode: str, examples: Examples, graph: Graph) -> None:
        """Refuses a source whose result an earlier call changes."""
        # An example of zeros may leave the state as it was, so fresh values come first.
        for recipes in (recipes_for(examples.arrays, graph), ()):
            call = examples.call(mode, sizes_above_one(examples), recipes)
            if (alone := self._outcome(call, [call.arrays])) is not None:
                break
        else:
            return  # The proof reports that the source fails.
        others = [x / 2 if x.dtype.kind == "f" else x for x in call.arrays]
        later = self._outcome(call, [others, call.arrays])
        if later is None or not _alike(later, alone):
            raise UntranslatableError(
                f"the result depends on earlier calls, through {' or '.join(self.changed)}; "
                "pass that state as an input, or keep it in a buffer"
            )

    def _outcome(self, call: Call, inputs: Sequence[Sequence[Array]]) -> list[Tensor] | None:
        """After several calls, with the buffers reset before each. None if the source fails."""
        with self.source.prepared(call) as subject, torch.no_grad():
            saved = {name: x.clone() for name, x in self.root.named_buffers()}
            try:
                for arrays in inputs:
                    for name, x in saved.items():
                        self.root.get_buffer(name).copy_(x)
                    args, kwargs = call.signature.arrange([torch.tensor(x) for x in arrays])
                    result = subject.forward(*args, **kwargs)
            except Exception:
                return None
            return [x.clone() for x in trees.leaves(result) if torch.is_tensor(x)]


def _alike(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    if [x.shape for x in found] != [x.shape for x in expected]:
        return False
    for x, wanted in zip(found, expected, strict=True):
        scale = wanted.double().nan_to_num(0, 0, 0).abs().max() if wanted.numel() else 0
        if not torch.allclose(x.double(), wanted.double(), 0, _ROUNDING * float(scale), True):
            return False
    return True
