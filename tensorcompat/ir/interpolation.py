"""Interpolation in a port, which places its samples where its source did.

The frameworks find positions in float32, which on a long axis moves a result by percents.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tensorcompat.core.backend import Tensor
from tensorcompat.core.dispatch import public
from tensorcompat.ops.resampling import Rounding, interpolated


@public
def interpolate(
    x: Tensor,
    /,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """With the positions that PyTorch finds."""
    return interpolated(
        x, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias, "positions"
    )


def interpolate_exactly(
    x: Tensor,
    /,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "linear",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    rounded_step: bool = False,
) -> Tensor:
    """With those of the op, or with exact multiples of a step that is rounded to float32."""
    rounding: Rounding = "step" if rounded_step else "nothing"
    return interpolated(
        x, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias, rounding
    )


def has_rounded_positions(arguments: Mapping[str, Any]) -> bool:
    """Whether the two functions above can differ on a call. Powers of two round nothing."""
    if arguments.get("mode", "nearest") in ("nearest", "nearest-exact", "area"):
        return False
    factors = arguments.get("scale_factor")
    if factors is None or arguments.get("align_corners") or arguments.get("recompute_scale_factor"):
        return True
    listed = factors if isinstance(factors, (tuple, list)) else [factors]
    return not all(isinstance(by, (int, float)) and math.frexp(by)[0] == 0.5 for by in listed)
