"""Interpolation to another size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat.porting.frontend import grids, key_along
from tensorcompat_torch.frontend.aten.formulas import is_exactly
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

# The slope of Keys' cubic kernel that PyTorch takes with antialiasing.
_SMOOTH_CUBIC = -0.5

Factors = Sequence[float] | None


def _target(size: Sequence[Any] | None, factors: Factors) -> dict[str, Any]:
    return {"size": tuple(size)} if size else {"scale_factor": tuple(factors or ())}


@translates("upsample_nearest1d.vec", "upsample_nearest2d.vec", "upsample_nearest3d.vec")
def _nearest(g: Writer, x: Operand, size: Any, factors: Factors) -> Any:
    return g.interpolate(x, **_target(size, factors))


@translates(*(f"_upsample_nearest_exact{spatial}d.vec" for spatial in (1, 2, 3)))
def _nearest_exact(g: Writer, x: Operand, size: Any, factors: Factors) -> Any:
    return g.interpolate(x, **_target(size, factors), mode="nearest-exact")


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec")
def _linear(g: Writer, x: Operand, size: Any, aligned: bool, factors: Factors) -> Any:
    mode = "linear" if x.ndim == 3 else "bilinear"
    return g.interpolate(x, **_target(size, factors), mode=mode, align_corners=aligned)


@translates("_upsample_bilinear2d_aa.vec")
def _smooth_linear(g: Writer, x: Operand, size: Any, aligned: bool, factors: Factors) -> Any:
    options = {"mode": "bilinear", "align_corners": aligned, "antialias": True}
    return g.interpolate(x, **_target(size, factors), **options)


@translates("upsample_trilinear3d.vec")
def _trilinear(g: Writer, x: Operand, size: Any, aligned: bool, factors: Factors) -> Any:
    ((name, (depth, *plane)),) = _target(size, factors).items()
    options = {"mode": "bilinear", "align_corners": aligned}
    planes = g.flatten(g.interpolate(g.flatten(x, 0, 1), **{name: plane}, **options), -2)
    kept = g.size(planes, -1) if size else 1.0
    out = g.interpolate(g.unsqueeze(planes, 1), **{name: (depth, kept)}, **options)
    return g.reshape(out, g.result.shape)


def _step(g: Writer, old: Any, new: Any, aligned: bool, factor: float | None) -> Any:
    """How far apart the outputs lie, in inputs."""
    if aligned:
        return g.call("size.choose", new > 1, (old - 1) / g.call("size.max", new - 1, 1), 0.0)
    return old / new if factor is None else 1 / factor


def _filtered(
    g: Writer, x: Operand, aligned: bool, factors: Factors, taps: Callable[..., tuple[Any, Any]]
) -> Any:
    """`taps(outputs, step, length)` gives positions and their weights, each as (taps, outputs)."""
    out: Any = x
    for dim in (3, 2):
        old, new, factor = x.shape[dim], g.result.shape[dim], factors[dim - 2] if factors else None
        if isinstance(old, int) and is_exactly(new, old) and factor in (None, 1):
            continue
        outputs = g.arange(new, dtype=x.dtype)
        places, weights = taps(outputs, _step(g, old, new, aligned, factor), old)
        read = g.getitem(out, key_along(dim, g.astype(g.clamp(places, 0, old - 1), "int64")))
        out = g.sum(read * (weights if dim == 3 else g.unsqueeze(weights, -1)), dim)
    return out


@translates("upsample_bicubic2d.vec")
def _bicubic(g: Writer, x: Operand, size: Any, aligned: bool, factors: Factors) -> Any:
    def taps(outputs: Value, step: Any, length: Any) -> tuple[Any, Any]:
        centres = outputs * step if aligned else (outputs + 0.5) * step - 0.5
        places = g.floor(centres) + g.unsqueeze(g.arange(-1, 3), 1)
        return places, grids.cubic(g, g.abs(places - centres))

    return _filtered(g, x, aligned, factors, taps)


@translates("_upsample_bicubic2d_aa.vec")
def _smooth_bicubic(g: Writer, x: Operand, size: Any, aligned: bool, factors: Factors) -> Any:
    def taps(outputs: Value, step: Any, length: Any) -> tuple[Any, Any]:
        stretch, centres = g.call("size.max", step, 1.0), (outputs + 0.5) * step - 0.5
        offsets = g.unsqueeze(g.arange(g.call("size.ceil", 4 * stretch) + 1), 1)
        places = g.relu(g.ceil(centres - 2 * stretch)) + offsets
        weights = grids.cubic(g, g.abs(places - centres) / stretch, _SMOOTH_CUBIC) * g.lt(
            places, length
        )
        return places, weights / g.sum(weights, 0)

    return _filtered(g, x, aligned, factors, taps)
