"""Sorting, searching, and the values at given ranks."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import Code, call, method
from tensorcompat_torch.emitter.entries import Entry, each, given, in_module, passed_to


def _sort(op: str, x: Code, stable: bool, **options: Any) -> Code:
    return call(f"torch.{op}", x, **options, stable=True)


def _extreme(op: str, x: Code, dim: Any, keepdim: bool) -> Code:
    if dim is None:
        return method(x, f"a{op}", keepdim=True) if keepdim else method(x, op)
    return method(x, op, dim, **given(keepdim=keepdim))


def _median(op: str, x: Code, dim: Any, keepdim: bool) -> Code:
    if dim is None and not keepdim:
        return method(x, op)
    return call("stable_median", x, dim, **given(keepdim=keepdim, skip_nan=op == "nanmedian"))


def _unique(op: str, x: Code, sorted: bool = True, **flags: bool) -> Code:
    return call("stable_unique", x, **given(**flags, consecutive=op != "unique"))


ENTRIES: dict[str, Entry] = {
    **each(in_module("torch"), "argmax argmin"),
    **each(_sort, "argsort sort"),
    **each(_extreme, "max min"),
    **each(_median, "median nanmedian"),
    **each(_unique, "unique unique_consecutive"),
    "kthvalue": passed_to("stable_kthvalue"),
    "mode": passed_to("stable_mode"),
    "nanquantile": passed_to("stable_quantile", skip_nan=True),
    "quantile": passed_to("stable_quantile"),
    "searchsorted": passed_to("stable_searchsorted"),
    "topk": lambda _, x, k, dim, largest, sorted: call("stable_topk", x, k, dim, largest),
}


HELPERS = {
    "stable_topk": '''
def stable_topk(x, k, dim=-1, largest=True):
    """torch.topk, which would leave the order of equal values to chance."""
    order = x.argsort(dim=dim, descending=largest, stable=True)
    indices = order.narrow(dim, 0, k) if x.dim() else order
    return x.gather(dim, indices), indices
''',
    "values_and_indices": """
def values_and_indices(x, dim, index, keepdim):
    values = x.gather(dim, index)
    return (values, index) if keepdim else (values.squeeze(dim), index.squeeze(dim))
""",
    "stable_kthvalue": '''
def stable_kthvalue(x, k, dim=-1, keepdim=False):
    """torch.kthvalue, which would leave the choice among equal values to chance."""
    order = x.argsort(dim=dim, stable=True)
    return values_and_indices(x, dim, order.narrow(dim, k - 1, 1) if x.dim() else order, keepdim)
''',
    "stable_median": '''
def stable_median(x, dim, keepdim=False, skip_nan=False):
    """torch.median, whose choice among equal values would depend on the device."""
    if dim is None:
        return (x.nanmedian() if skip_nan else x.median()).view([1] * x.dim() * keepdim)
    count = (x == x).sum(dim, keepdim=True)
    rank = (count - 1).clamp(min=0) // 2
    if not skip_nan:  # The first NaN wins, and sorts after the numbers.
        rank = torch.where(x.isnan().any(dim, keepdim=True), count, rank)
    return values_and_indices(x, dim, x.argsort(dim=dim, stable=True).gather(dim, rank), keepdim)
''',
    "stable_mode": '''
def stable_mode(x, dim=-1, keepdim=False):
    """torch.mode, which would leave it to chance which use of the value it points to."""
    values, order = x.detach().sort(dim=dim, stable=True)
    positions = torch.ones_like(order).cumsum(dim) - 1
    is_first = values != values.gather(dim, (positions - 1).clamp(min=0))
    repeats = positions - positions.where(is_first, 0).cummax(dim).values
    return values_and_indices(x, dim, order.gather(dim, repeats.argmax(dim, True)), keepdim)
''',
    "stable_quantile": '''
def stable_quantile(x, q, dim=None, keepdim=False, interpolation="linear", skip_nan=False):
    """torch.quantile, which would give NaN beside an infinity, and refuse over 2**24 values."""
    if torch.is_tensor(q) and not ((q >= 0) & (q <= 1)).all():
        raise ValueError("each entry of q must be from 0 to 1")
    q = torch.as_tensor(q, dtype=x.dtype, device=x.device)
    rows = x.flatten() if dim is None or not x.dim() else x.movedim(dim, -1)
    last = ((rows == rows).sum(-1, keepdim=True) - 1).clamp(min=0)
    ranks = q.flatten() * last
    roundings = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
    ranks = roundings.get(interpolation, torch.positive)(ranks)
    ordered = rows.sort(stable=True).values
    low, high = (ordered.gather(-1, n.long().minimum(last)) for n in (ranks.floor(), ranks.ceil()))
    share = ranks.frac().ceil() / 2 if interpolation == "midpoint" else ranks.frac()
    unbounded = torch.where(share == 0, low, low * (1 - share) + high * share)
    found = torch.where(high - low < torch.inf, low + (high - low) * share, unbounded)
    if not skip_nan:
        found = found.masked_fill(rows.isnan().any(-1, keepdim=True), torch.nan)
    return found.movedim(-1, 0).reshape(q.shape + x.detach().sum(dim, keepdim).shape)
''',
    "stable_searchsorted": '''
def stable_searchsorted(x, input, out_int32=False, right=False, side=None, sorter=None):
    """torch.searchsorted, whose search would go astray where it meets a NaN in x."""
    x = x if sorter is None else x.gather(-1, sorter.long())
    right, missing = right or side == "right", x.isnan()
    numbers = x.masked_fill(missing, torch.inf) if x.is_floating_point() else x
    found = torch.searchsorted(numbers.contiguous(), input, right=right)
    found = found.minimum((~missing).sum(-1, keepdim=x.dim() > 1))
    if right:
        found = found.masked_fill(torch.as_tensor(input != input, device=x.device), x.shape[-1])
    return found.int() if out_int32 else found
''',
    "stable_unique": '''
def stable_unique(x, return_inverse=False, return_counts=False, consecutive=False):
    """torch.unique, which would have no gradient, and leave the order of NaNs to chance."""
    line, order = (x.flatten(), None) if consecutive else x.flatten().sort(stable=True)
    _, runs, counts = line.detach().unique_consecutive(return_inverse=True, return_counts=True)
    values = line[counts.cumsum(0) - counts]
    inverse = runs if consecutive else runs.scatter(0, order, runs)
    extras = [inverse.view(x.shape)] * return_inverse + [counts] * return_counts
    return (values, *extras) if extras else values
''',
}
