"""From what a file holds to `{name: array}`: choosing the weights, naming them, reading them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat.checkpoints.nesting import Route, Tree, joined, unreadable
from tensorcompat.checkpoints.placeholders import Named, Placeholder
from tensorcompat.checkpoints.reading import CheckpointFile, Stored, add, raw_dtype
from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import HALVES

# What DataParallel, DistributedDataParallel and torch.compile put before every name.
PREFIXES = ("module.", "_orig_mod.")
_MOST_LISTED = 8


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Array]
    # Only for the names whose file says.
    need_grad: dict[str, bool]
    # What the user must be told, such as that tensors were left out.
    notes: list[str]
    # How many tensors were in half precision.
    widened: int


def unwrap(source: CheckpointFile, content: Any) -> Checkpoint:
    tree = Tree(content)
    root, is_optimiser = tree.root, not tree.count(tree.content, optimisers=False)
    found: dict[str, Stored] = {}
    left_out: Counter[str] = Counter()
    objects: list[tuple[Route, Placeholder]] = []
    for route, leaf, in_optimiser, is_needed in tree.leaves():
        source.spend(sum(len(str(key)) for key in route))
        if route[: len(root)] != root:
            shared = next(i for i, key in enumerate(root) if route[i] != key)
            left_out[joined(route[: shared + 1])] += tree.count(leaf)
        elif in_optimiser and not is_optimiser:
            left_out[joined(route[: len(root) + 1])] += tree.count(leaf)
        elif isinstance(leaf, Placeholder):
            if is_needed:
                raise unreadable(route, leaf)
            objects.append((route, leaf))
        elif leaf.dtype is None:
            source.notes.append(f"left out {joined(route)!r}, which does not hold numbers")
        elif keys := [key for key in route[len(root) :] if isinstance(key, (Named, Placeholder))]:
            raise unreadable(route, keys[0])
        else:
            add(found, joined(route[len(root) :]), leaf)
    if objects and not found:
        raise unreadable(*objects[0])
    if left_out := +left_out:
        source.notes.append(_describe(left_out, root))
    if objects:
        listed = _some_of([f"{joined(route)!r} ({leaf})" for route, leaf in objects])
        source.notes.append(f"left out the objects {listed}")
    return _read(source, found if source.keeps_prefixes else _without_prefixes(found))


def _describe(left_out: Counter[str], root: Route) -> str:
    listed = _some_of([f"{name!r} ({count})" for name, count in left_out.most_common()])
    taken = f"took the weights under {joined(root)!r}, and " if root else ""
    return f"{taken}left out the tensors in {listed}"


def _some_of(entries: list[str]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(entries[:_MOST_LISTED]) + (f", {more} more entries" if more > 0 else "")


def _without_prefixes(found: dict[str, Stored]) -> dict[str, Stored]:
    """Only a prefix that all names have is removed, so no two can become the same."""
    start = 0
    while found:
        shared = [p for p in PREFIXES if all(name.startswith(p, start) for name in found)]
        if not shared:
            break
        start += len(shared[0])
    return {name[start:]: stored for name, stored in found.items()}


def _read(source: CheckpointFile, found: dict[str, Stored]) -> Checkpoint:
    for stored in found.values():
        dtype = "float32" if stored.dtype in HALVES else str(stored.dtype)
        source.spend(math.prod(stored.shape) * raw_dtype(dtype).itemsize)
    return Checkpoint(
        weights={name: _values(stored) for name, stored in found.items()},
        need_grad={name: s.need_grad for name, s in found.items() if s.need_grad is not None},
        notes=source.notes,
        widened=sum(stored.dtype in HALVES for stored in found.values()),
    )


def _values(stored: Stored) -> Array:
    raw = stored.read()
    if stored.dtype == "bfloat16":  # It is the upper half of a float32.
        bits = raw.astype(np.uint32, order="C")
        bits <<= np.uint32(16)
        return bits.view(np.float32)
    return np.asarray(raw, "float32" if stored.dtype == "float16" else stored.dtype, order="C")
