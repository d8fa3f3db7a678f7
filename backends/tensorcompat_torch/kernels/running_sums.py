"""How many terms the CPU kernels' running sums take before they lose digits.

Equal terms are the worst, since each addition then rounds the same way.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from tensorcompat.extend import MOST_FLOAT32_TERMS, Function, Tensor
from tensorcompat_torch.recording import is_exporting


def exceeds(size: int, most: int, *, if_unknown: bool = True) -> bool:
    """`size > most`, without narrowing the sizes that an exported program serves."""
    if not torch.compiler.is_compiling():
        return bool(size > most)
    shapes = torch.fx.experimental.symbolic_shapes
    if not is_exporting():
        # torch.compile makes a second graph once a size crosses the limit.
        return bool((shapes.guard_or_true if if_unknown else shapes.guard_or_false)(size > most))
    if if_unknown:
        return not shapes.statically_known_true(size <= most)
    return bool(shapes.statically_known_true(size > most))


class Limit(NamedTuple):
    float32: int
    float64: int

    def is_passed(self, x: Tensor, terms: int, *, in_gradient: bool = False) -> bool:
        """Most exported programs never take a gradient, so their free sizes do not pay for one."""
        most = self.float64 if x.dtype == torch.float64 else self.float32
        is_long = exceeds(terms, most, if_unknown=not in_gradient)
        return bool(is_long and x.is_cpu and x.element_size() >= 4)


SINGLE_SUM = Limit(256, 256)
# A vector keeps several sums side by side, and fewer in float64.
VECTOR_OF_SUMS = Limit(4096, 1024)
COTANGENT_SUMS = Limit(1024, 1024)
# The gradients of attention and of the norms, where the terms vary with the cotangent.
GRADIENT_SUMS = Limit(16384, 1024)
# The gradient of a layer's weight has a term for each row or position of the batch.
SUMS_OVER_A_BATCH = Limit(8192, 8192)
# A sum of powers has rounded terms, and its root magnifies the error.
SUM_OF_POWERS = Limit(64, 64)
# Blocks cost time, so the layers of ordinary models stay below this one.
THIN_PRODUCT = Limit(16384, 16384)


def needs_gradient(*tensors: Tensor | None) -> bool:
    for x in tensors:
        if x is not None and x.requires_grad:
            return bool(torch.is_grad_enabled())
    # Under vmap, no tensor tells that it needs one.
    is_hidden = torch._C._are_functorch_transforms_active() and torch.is_grad_enabled()
    return bool(is_hidden and any(x is not None and x.is_floating_point() for x in tensors))


def can_widen(x: Tensor) -> bool:
    """Whether `x` is float32, on a device that has float64."""
    return bool(x.dtype == torch.float32 and (x.is_cpu or x.is_cuda))


def sum_drifts(x: Tensor, terms: int) -> bool:
    """Whether a kernel that adds so many terms into one place has to run in float64."""
    return exceeds(terms, MOST_FLOAT32_TERMS) and can_widen(x)


def gradient_drifts(x: Tensor, terms: int) -> bool:
    """The same for a kernel that reads an element of `x` so many times."""
    return (
        needs_gradient(x) and exceeds(terms, MOST_FLOAT32_TERMS, if_unknown=False) and can_widen(x)
    )


def in_float64(native: Function, *args: Any, **kwargs: Any) -> Tensor:
    """Runs a float32 kernel in float64, and so its gradients too."""
    wide = [
        x.double() if isinstance(x, torch.Tensor) and x.is_floating_point() else x for x in args
    ]
    return native(*wide, **kwargs).float()
