"""Reading and writing at a key, and looking up rows."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import as_passed
from tensorcompat.codegen.syntax import Code, call, number_type, subscript
from tensorcompat.extend import trees
from tensorcompat_torch.emitter.entries import Entry, as_method, each, in_module


def _steps_back(key: Any) -> bool:
    steps = [part.step for part in trees.leaves(key) if isinstance(part, slice)]
    return any(isinstance(step, Code) or (step or 1) < 0 for step in steps)


def _is_array(part: Any) -> bool:
    return isinstance(part, (bool, list, tuple)) or (isinstance(part, Code) and not part.number)


def _has_integer_apart(parts: tuple[Any, ...]) -> bool:
    """NumPy then puts the index arrays' axes first. torch takes no account of integers."""
    places = [at for at, part in enumerate(parts) if _is_array(part) or number_type(part)]
    is_mixed = 0 < sum(map(_is_array, parts)) < len(places)
    return is_mixed and places[-1] - places[0] >= len(places)


def _getitem(op: str, x: Code, key: Any) -> Code:
    parts = key if isinstance(key, tuple) else (key,)
    if _steps_back(key) or _has_integer_apart(parts):
        return call("sliced", x, parts)
    return subscript(x, key)


def _setitem(op: str, x: Code, key: Any, value: Any) -> Code:
    parts = key if isinstance(key, tuple) else (key,)
    is_plain = not (_steps_back(key) or any(map(_is_array, parts)))
    return call("with_items", x, key, value) if is_plain else call("with_entries", x, parts, value)


def _embedding_bag(op: str, **arguments: Any) -> Code:
    if arguments["mode"] == "max":
        args, kwargs = as_passed(op, arguments)
        del kwargs["mode"]
        return call("bag_maxima", *args, **kwargs)
    return in_module("F")(op, **arguments)


ENTRIES: dict[str, Entry] = {
    **each(in_module("torch"), "gather index_select"),
    "embedding": in_module("F"),
    "embedding_bag": _embedding_bag,
    "getitem": _getitem,
    "nonzero": as_method,
    "setitem": _setitem,
}


HELPERS = {
    "sliced": '''
def sliced(x, key):
    """x[key] as in NumPy: a step may be negative, and an integer beside an array counts as one."""
    parts = [
        torch.tensor(part, device=x.device) if isinstance(part, (list, tuple)) and part else part
        for part in key
    ]
    if any(torch.is_tensor(part) and part.dim() for part in parts):
        parts = [[part] if type(part) is int else part for part in parts]
    widths = [
        0 if part is None or part is ... or isinstance(part, bool)
        else part.dim() if torch.is_tensor(part) and part.dtype == torch.bool
        else 1
        for part in parts
    ]
    dim = 0
    for place, part in enumerate(parts):
        if isinstance(part, slice) and (part.step or 1) < 0:
            last = x.shape[dim] - 1
            start, stop, step = part.indices(last + 1)
            x, parts[place] = x.flip(dim), slice(last - start, last - stop, -step)
        dim += x.dim() - sum(widths) if part is ... else widths[place]
    return x[tuple(parts)]
''',
    "with_items": '''
def with_items(x, key, value):
    """A copy of x after x[key] = value."""
    x = x.clone()
    x[key] = value.to(x.dtype) if torch.is_tensor(value) else value
    return x
''',
    "with_entries": '''
def with_entries(x, key, value):
    """A copy of x after x[key] = value. The last write to a place stays, and gets the gradient."""
    value = torch.as_tensor(value, dtype=x.dtype, device=x.device)
    if len(key) == 1 and torch.is_tensor(key[0]) and key[0].dtype == torch.bool and not value.dim():
        return torch.where(key[0][(..., *[None] * (x.dim() - key[0].dim()))], value, x)
    places = sliced(torch.arange(x.numel(), device=x.device).view(x.shape), key)
    value = value.reshape(value.shape[max(value.dim() - places.dim(), 0) :]).expand(places.shape)
    writes = torch.arange(1, places.numel() + 1, device=x.device)
    last = writes.new_zeros(x.numel()).scatter_reduce(0, places.flatten(), writes, "amax")
    entries = torch.cat([value.new_zeros(1), value.flatten()])[last].view(x.shape)
    return torch.where(last.view(x.shape) > 0, entries, x)
''',
    "bag_maxima": '''
def bag_maxima(x, weight, **options):
    """F.embedding_bag in the mode "max", which would drop a NaN."""
    has_nan = F.embedding_bag(x, weight.isnan().to(weight.dtype), mode="max", **options) > 0
    return F.embedding_bag(x, weight, mode="max", **options).masked_fill(has_nan, torch.nan)
''',
}
