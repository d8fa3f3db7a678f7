"""Interpolation to another size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import Lengths, Number, Translation
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

Factors = Sequence[float] | None


def _target(size: Lengths | None, factors: Factors) -> dict[str, Sequence[Number]]:
    return {"size": tuple(size)} if size else {"scale_factor": tuple(factors or ())}


@translates("upsample_nearest1d.vec", "upsample_nearest2d.vec", "upsample_nearest3d.vec")
def _nearest(g: Writer, x: Operand, size: Lengths | None, factors: Factors) -> Value:
    return g.interpolate(x, **_target(size, factors))


@translates(*(f"_upsample_nearest_exact{spatial}d.vec" for spatial in (1, 2, 3)))
def _nearest_exact(g: Writer, x: Operand, size: Lengths | None, factors: Factors) -> Value:
    return g.interpolate(x, **_target(size, factors), mode="nearest-exact")


def _filter(mode: str, **options: Any) -> Translation:
    def translation(
        g: Writer, x: Operand, size: Lengths | None, aligned: bool, factors: Factors
    ) -> Value:
        target = _target(size, factors)
        return g.interpolate(x, **target, mode=mode, align_corners=aligned, **options)

    return translation


translates("upsample_linear1d.vec")(_filter("linear"))
translates("upsample_bilinear2d.vec")(_filter("bilinear"))
translates("upsample_trilinear3d.vec")(_filter("trilinear"))
translates("upsample_bicubic2d.vec")(_filter("bicubic"))
translates("_upsample_bilinear2d_aa.vec")(_filter("bilinear", antialias=True))
translates("_upsample_bicubic2d_aa.vec")(_filter("bicubic", antialias=True))
translates("_upsample_lanczos2d_aa.vec")(_filter("lanczos", antialias=True))
