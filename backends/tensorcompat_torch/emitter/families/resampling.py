"""Resizing."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code, dotted
from tensorcompat.extend import trees
from tensorcompat_torch.emitter.entries import Entry, passed_to


def _function_for(arguments: dict[str, Any]) -> str:
    is_fractional = any(
        isinstance(n, Code) or n % 1 for n in trees.leaves(arguments["scale_factor"] or ())
    )
    mode = arguments["mode"]
    if mode == "lanczos":
        return "lanczos_resized"
    if arguments["antialias"]:
        return "antialiased"
    if mode == "nearest" and is_fractional:
        return "nearest_resized"
    heeds_factor = not (arguments["align_corners"] or arguments["recompute_scale_factor"])
    if mode == "bicubic" and is_fractional and heeds_factor:
        return "bicubic_resized"
    return "F.interpolate"


def _interpolate(op: str, **arguments: Any) -> Code:
    return passed_to(_function_for(arguments))(op, **arguments)


def _interpolate_exactly(op: str, **arguments: Any) -> Code:
    if arguments["antialias"] or arguments["mode"] == "bicubic":
        entry = passed_to("in_float64", dotted(_function_for(arguments)))
        return entry("interpolate", **arguments)
    return passed_to(op)(op, **arguments)


ENTRIES: dict[str, Entry] = {
    "interpolate": _interpolate,
    "interpolate_exactly": _interpolate_exactly,
}


HELPERS = {
    "nearest_resized": '''
def nearest_resized(x, **options):
    """F.interpolate, whose gradient can go to other elements under a fractional scale factor."""
    axes = [torch.arange(n, dtype=torch.float32, device=x.device) for n in x.shape[2:]]
    places = torch.stack(torch.meshgrid(axes, indexing="ij"))
    return x[(..., *F.interpolate(places[None], **options)[0].long())]
''',
    "antialiased": '''
def antialiased(x, **options):
    """F.interpolate, which would give each row of a single column the value of the first."""
    if factors := options.get("scale_factor"):  # Only its gradient heeds one that keeps a size.
        factors = factors if isinstance(factors, (tuple, list)) else [factors] * 2
        pairs = zip(x.shape[2:], factors)
        options["scale_factor"] = [1.0 if int(n * by) == n else by for n, by in pairs]
    y = F.interpolate(x, **options)
    if y.shape[-1] > 1:
        return y
    turned = {name: n[::-1] if isinstance(n, (tuple, list)) else n for name, n in options.items()}
    return F.interpolate(x.mT, **turned).mT
''',
    "bicubic_resized": '''
def bicubic_resized(x, scale_factor, **options):
    """F.interpolate, whose gradient would ignore factors that keep both sizes."""
    y = F.interpolate(x, scale_factor=scale_factor, **options)
    if y.shape != x.shape:
        return y
    factors = scale_factor if isinstance(scale_factor, (tuple, list)) else [scale_factor] * 2
    wider = x.shape[2], x.shape[3] + 1
    return torch.ops.aten.upsample_bicubic2d(x, wider, False, *factors)[..., :-1]
''',
    "lanczos_resized": '''
def lanczos_resized(x, size=None, scale_factor=None, recompute_scale_factor=None, **options):
    """F.interpolate in the mode "lanczos", which older versions of torch lack."""
    asked = scale_factor if size is None else size
    for dim, value in enumerate(asked if isinstance(asked, (tuple, list)) else [asked] * 2, 2):
        old = x.shape[dim]
        new = int(old * value) if size is None else value
        keeps_factor = size is None and new != old and not recompute_scale_factor
        step = 1 / value if keeps_factor else old / new
        olds, news = (torch.arange(n, dtype=torch.float64) + 0.5 for n in (old, new))
        gaps = (olds[:, None] - news * step) / max(step, 1)
        weights = (gaps.sinc() * (gaps / 3).sinc()).where(gaps.abs() < 3, 0)
        x = (x.movedim(dim, -1) @ (weights / weights.sum(0)).to(x)).movedim(-1, dim)
    return x.contiguous()
''',
    "in_float64": '''
def in_float64(resize, x, **options):
    """torch would find the positions in float32, and miss them on a long axis."""
    return resize(x.double(), **options).to(x.dtype)
''',
    "interpolate_exactly": '''
def interpolate_exactly(
    x, size=None, scale_factor=None, mode="linear", align_corners=None,
    recompute_scale_factor=None, rounded_step=False,
):
    """F.interpolate, which would find its positions in float32 and miss them on a long axis."""
    asked = scale_factor if size is None else size
    asked = asked if isinstance(asked, (tuple, list)) else [asked] * (x.dim() - 2)
    for dim, value in enumerate(asked, 2):
        old = x.shape[dim]
        new = int(old * value) if size is None else value
        if new == old:
            continue
        step = 1 / value if size is None and not recompute_scale_factor else old / new
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0.0
        if rounded_step and x.dtype != torch.float64:
            step = torch.tensor(step, dtype=torch.float32)
        offset = 0.0 if align_corners else 0.5
        outputs = torch.arange(new, dtype=torch.float64, device=x.device)
        places = ((outputs + offset) * step - offset).clamp(0, old - 1)
        low = places.long()
        share = (places - low).to(x.dtype).reshape(-1, *[1] * (x.dim() - dim - 1))
        high = (low + 1).clamp(max=old - 1)
        x = x.index_select(dim, low) * (1 - share) + x.index_select(dim, high) * share
    return x
''',
}
