"""A port has one graph for a mode, whether gradients are on or off."""

from __future__ import annotations

import torch

from tensorcompat.extend import Tensor, trees
from tensorcompat.porting.frontend import Call, Source, UntranslatableError
from tensorcompat_torch.frontend.closeness import alike

# Of the largest result. Without gradients, torch may choose other kernels.
_TOLERANCE = 1e-3


def require_one_result(source: Source, call: Call) -> None:
    """Most branches on `requires_grad` or `is_grad_enabled()` only save memory, and may stay."""
    tracked, untracked = (_results(source, call, tracks=tracks) for tracks in (True, False))
    if tracked and untracked and not alike(untracked, tracked, _TOLERANCE):
        raise UntranslatableError(
            "the source gives other results under no_grad than with gradients; "
            "branch on self.training instead"
        )


def _results(source: Source, call: Call, *, tracks: bool) -> list[Tensor]:
    """The float ones, since rounding may move an argmax. Empty if the source fails."""
    with source.prepared(call) as subject, torch.set_grad_enabled(tracks):
        inputs = [
            torch.tensor(x, requires_grad=tracks and x.dtype.kind == "f") for x in call.arrays
        ]
        args, kwargs = call.signature.arrange(inputs)
        try:
            results = trees.leaves(subject.forward(*args, **kwargs))
        except Exception:  # The proof reports that.
            return []
        return [x.detach().clone() for x in results if torch.is_tensor(x) and x.is_floating_point()]
