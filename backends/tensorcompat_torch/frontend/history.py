"""Finds state that a source carries from call to call in plain attributes, as a port cannot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from tensorcompat.extend import Array, Tensor, trees
from tensorcompat.porting.frontend import (
    Call,
    Draws,
    Examples,
    Graph,
    Source,
    UntranslatableError,
    recipes_for,
)
from tensorcompat_torch.frontend.randomness import GivenDraws
from tensorcompat_torch.frontend.state import named_tensors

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
            call = examples.call(mode, examples.sizes_above_one, recipes)
            if (alone := self._outcome(call, None)) is not None:
                break
        else:
            return  # The proof reports that the source fails.
        others = [x / 2 if x.dtype.kind == "f" else x for x in call.arrays]
        later = self._outcome(call, others)
        if later is None or not alike(later, alone):
            raise UntranslatableError(
                f"the result depends on earlier calls, through {' or '.join(self.changed)}; "
                "pass that state as an input, or keep it in a buffer"
            )

    def _outcome(self, call: Call, earlier: Sequence[Array] | None) -> list[Tensor] | None:
        """The results of `call`, after one on the inputs `earlier`. None if the source fails."""
        with self.source.prepared(call) as subject, torch.no_grad():

            def run(arrays: Sequence[Array]) -> Any:
                args, kwargs = call.signature.arrange([torch.tensor(x) for x in arrays])
                return subject.forward(*args, **kwargs)

            try:
                if earlier is not None:
                    with self._as_in_an_earlier_step(call):
                        run(earlier)
                result = run(call.arrays)
            except Exception:
                return None
            return [x.clone() for x in trees.leaves(result) if torch.is_tensor(x)]

    @contextmanager
    def _as_in_an_earlier_step(self, call: Call) -> Iterator[None]:
        """With other draws and, in training, other parameters. The weights are then put back."""
        members = list(named_tensors(self.root))
        saved = {name: x.clone() for name, x, _ in members}
        for _, x, role in members:
            if role == "trained" and call.mode == "train":
                x.mul_(0.875).add_(2.0**-6)
        with GivenDraws(Draws(call.draws.seed + 1)):
            yield
        for name, x, _ in named_tensors(self.root):
            if name in saved:
                x.copy_(saved[name])


def alike(
    found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = _ROUNDING
) -> bool:
    if [x.shape for x in found] != [x.shape for x in expected]:
        return False
    for x, wanted in zip(found, expected, strict=True):
        scale = wanted.double().nan_to_num(0, 0, 0).abs().max() if wanted.numel() else 0
        if not torch.allclose(x.double(), wanted.double(), 0, tolerance * float(scale), True):
            return False
    return True
