"""From what a file holds to `{name: array}`: finding the weights, naming them, reading them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat.backend import Array
from tensorcompat.dtypes import HALVES
from tensorcompat.errors import FormatError
from tensorcompat.porting.checkpoints.reading import MOST_TENSORS, Source, Stored, add, raw_dtype

# Where training scripts put the model's state.
WRAPPERS = (
    *("state_dict", "model_state_dict", "model_state", "model", "module"),
    *("net", "network", "weights", "params"),
)
# What DataParallel, DistributedDataParallel and torch.compile put before every name.
PREFIXES = ("module.", "_orig_mod.")
_DEEPEST = 64
_MOST_LISTED = 8

_Route = tuple[Any, ...]


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Array]
    # Only for the names whose file says.
    need_grad: dict[str, bool]
    # What the user must be told, such as that tensors were left out.
    notes: list[str]
    # How many tensors were in half precision.
    widened: int


def unwrap(source: Source, content: Any) -> Checkpoint:
    tree = _Tree(content)
    root, is_optimiser = tree.weights_route(), not tree.count(content, optimisers=False)
    found: dict[str, Stored] = {}
    left_out: Counter[str] = Counter()
    for route, stored, in_optimiser in tree.tensors(content):
        source.spend(sum(len(str(key)) for key in route))
        if route[: len(root)] != root:
            shared = next(i for i, key in enumerate(root) if route[i] != key)
            left_out[_joined(route[: shared + 1])] += 1
        elif in_optimiser and not is_optimiser:
            left_out[_joined(route[: len(root) + 1])] += 1
        elif stored.dtype is None:
            source.notes.append(f"left out {_joined(route)!r}, which does not hold numbers")
        else:
            add(found, _joined(route[len(root) :]), stored)
    if left_out:
        source.notes.append(_describe(left_out, root))
    return _read(source, found if source.keeps_prefixes else _without_prefixes(found))


def _joined(route: _Route) -> str:
    return ".".join(map(str, route))


def _children(node: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(node, dict):
        return node.items()
    return enumerate(node) if isinstance(node, (list, tuple)) else ()


def _is_optimiser(node: Any) -> bool:
    return isinstance(node, dict) and "state" in node and "param_groups" in node


class _Tree:
    """Nested containers. A pickle's may be shared, so they are counted before they are walked."""

    def __init__(self, content: Any) -> None:
        self.content = content
        self._counts: dict[tuple[int, bool], int] = {}
        if isinstance(content, Stored):
            raise FormatError("it holds one tensor with no name; save a dict of tensors")
        if self.count(content) > MOST_TENSORS:
            raise FormatError(f"it has more tensors than the limit of {MOST_TENSORS:,}")
        if not self.count(content) and content != {}:
            raise FormatError("it holds no tensors")

    def count(self, node: Any, optimisers: bool = True, depth: int = 0) -> int:
        if not isinstance(node, (dict, list, tuple)):
            return int(isinstance(node, Stored))
        if not optimisers and _is_optimiser(node):
            return 0
        if depth > _DEEPEST:
            raise FormatError(f"it contains itself, or is nested more than {_DEEPEST} deep")
        key = id(node), optimisers
        if key not in self._counts:
            counts = (self.count(child, optimisers, depth + 1) for _, child in _children(node))
            self._counts[key] = sum(counts)
        return self._counts[key]

    def weights_route(self) -> _Route:
        """Descends for as long as exactly one of the usual keys holds a dict of tensors."""
        node, route = self.content, []
        while isinstance(node, dict):
            keys = [
                key
                for key in WRAPPERS
                if isinstance(node.get(key), dict) and self.count(node[key], optimisers=False)
            ]
            if len(keys) != 1:
                break
            route += keys
            node = node[keys[0]]
        return tuple(route)

    def tensors(
        self, node: Any, route: _Route = (), in_optimiser: bool = False
    ) -> Iterator[tuple[_Route, Stored, bool]]:
        if isinstance(node, Stored):
            yield route, node, in_optimiser
        elif self.count(node):
            for key, child in _children(node):
                yield from self.tensors(child, (*route, key), in_optimiser or _is_optimiser(node))


def _describe(left_out: Counter[str], root: _Route) -> str:
    listed = [f"{name!r} ({count})" for name, count in left_out.most_common(_MOST_LISTED)]
    if len(left_out) > _MOST_LISTED:
        listed.append(f"{len(left_out) - _MOST_LISTED} more entries")
    taken = f"took the weights under {_joined(root)!r}, and " if root else ""
    return f"{taken}left out the tensors in {', '.join(listed)}"


def _without_prefixes(found: dict[str, Stored]) -> dict[str, Stored]:
    """Only a prefix that all names have is removed, so no two can become the same."""
    start = 0
    while found:
        shared = [p for p in PREFIXES if all(name.startswith(p, start) for name in found)]
        if not shared:
            break
        start += len(shared[0])
    return {name[start:]: stored for name, stored in found.items()}


def _read(source: Source, found: dict[str, Stored]) -> Checkpoint:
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
