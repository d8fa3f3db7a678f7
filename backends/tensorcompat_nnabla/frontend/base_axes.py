"""Undoes what nnabla's `save` does by default to a function whose `base_axis` is not 1.

It writes 1 instead, and merges the leading axes in the listed shapes of the function's input and
output, but leaves the rest of the network as it was. nnabla itself cannot run most such files.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.extend import Shape, Tensor
from tensorcompat.porting.frontend import PortError

ADVICE = (
    "nnabla's `save` spoils a network that has a base_axis above 1. Save it again with "
    "variable_batch_size=False, or give tc.capture inputs of their original shapes"
)
_AXES = ("axis", "axes", "batch_axis")


def original_base_axis(
    function: str, arguments: Mapping[str, Any], inputs: Sequence[Tensor]
) -> int:
    """For an input that has more axes than the file lists."""
    x, *weights = inputs
    if function == "Affine":
        fits = (at for at in range(x.ndim) if math.prod(x.shape[at:]) == weights[0].shape[0])
        return max(fits, default=1)
    if "onvolution" in function:
        return int(x.ndim - len(arguments["stride"]) - 1)
    if function == "PReLU" and weights[0].size == 1:
        return 1
    raise PortError(f"the file has lost the base_axis of a {function}")


def require_axes(function: str, arguments: Mapping[str, Any], out: Tensor, listed: Shape) -> None:
    """On an input whose axes were merged, a function would work along another than it did."""
    if out.ndim < len(listed) and len(listed) > 1 and any(key in arguments for key in _AXES):
        raise PortError(f"a {function} gives shape {out.shape}, and the file lists {listed}")
