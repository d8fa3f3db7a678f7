"""Finds values that a source computes from its weights outside `forward`, as `train()` may."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import Tensor, trees
from tensorcompat.porting.frontend import Call, Source
from tensorcompat_torch.frontend.closeness import alike

# Of the largest result. To merge a LoRA and to take it out again rounds the weights.
_TOLERANCE = 1e-4


def reload(root: Any) -> None:
    """Runs the hooks of `load_state_dict`, and counts a new version of each weight."""
    root.load_state_dict({name: x.clone() for name, x in root.state_dict().items()}, strict=False)


def switch_modes(root: Any) -> None:
    """To the other mode and back, with each module left in the mode that it has."""
    modes = [(module, module.training) for module in root.modules()]
    root.train(not root.training)
    for module, training in modes:
        if module.training != training:
            module.train(training)


def is_stale(source: Source, root: Any, call: Call, *, moved: bool) -> bool:
    """Whether the results change once the source has been told that its weights are new.

    With `moved`, the weights are first changed behind its back.
    """

    def results(*, told: bool) -> list[Tensor] | None:
        with source.prepared(call) as subject, torch.no_grad():
            try:
                for x in (*root.parameters(), *root.buffers()) if moved else ():
                    if x.is_floating_point():
                        x.data.mul_(0.875).add_(torch.where(x < 0, -(2.0**-6), 2.0**-6))
                if told:
                    reload(root)
                    switch_modes(root)
                args, kwargs = call.signature.arrange([torch.tensor(x) for x in call.arrays])
                result = subject.forward(*args, **kwargs)
                return [x.clone() for x in trees.leaves(result) if torch.is_tensor(x)]
            except Exception:  # It may refuse such weights, or have only one mode.
                return None

    before, after = results(told=False), results(told=True)
    return before is not None and after is not None and not alike(before, after, _TOLERANCE)
