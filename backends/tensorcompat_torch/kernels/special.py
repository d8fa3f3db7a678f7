"""The relatives of the error function, and the gamma functions.

Quirk: torch's `sinc` and `polygamma` have wrong values, so those are always decomposed.
"""

from __future__ import annotations

import torch

from tensorcompat.extend import Function, Tensor, derivative_order
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import KERNELS


def _for_values_only(native: Function) -> Function:
    """Quirk: far in the tail, the terms of the gradient cancel."""
    return lambda x: NotImplemented if needs_gradient(x) else native(x)


KERNELS.update(
    erfcx=_for_values_only(torch.special.erfcx),
    log_ndtr=_for_values_only(torch.special.log_ndtr),
    ndtri=torch.special.ndtri,
)


@KERNELS.register("digamma")
def _digamma(x: Tensor) -> Tensor:
    # Quirk: its slope has only nine digits.
    return NotImplemented if x.dtype == torch.float64 and needs_gradient(x) else x.digamma()


@KERNELS.register("lgamma")
def _lgamma(x: Tensor) -> Tensor:
    # Its second derivative is the slope of digamma.
    return NotImplemented if x.dtype == torch.float64 and derivative_order() > 0 else x.lgamma()
