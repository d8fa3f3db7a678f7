"""What stands in for a pickle's objects of unknown classes. It only keeps what it is given."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tensorcompat.checkpoints.reading import Stored

# How torch, NumPy and JAX name the functions that make their other kinds of tensors.
_MAKES_TENSOR = re.compile(r"\._(rebuild_\w+|mareconstruct|reconstruct_array|load_from_bytes)$")


@dataclass(frozen=True)
class Named:
    """A class, function or constant that the pickle names."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Placeholder:
    """What calling `maker` would have given."""

    maker: Named
    # The arguments, the state, and whatever was appended.
    parts: list[Any] = field(default_factory=list)
    # Only a mapping, such as a subclass of dict, is given these.
    entries: dict[Any, Any] = field(default_factory=dict)
    is_tensor: bool = False

    def __str__(self) -> str:
        return str(self.maker)


def makes_tensor(maker: Named) -> bool:
    return _MAKES_TENSOR.search(maker.name) is not None


def holders_of_tensors(content: Any) -> set[int]:
    """The ids of all that is a tensor or leads to one. Objects may refer to each other in loops."""
    parents: dict[int, list[int]] = defaultdict(list)
    waiting, tensors = [content], []
    while waiting:
        node = waiting.pop()
        if isinstance(node, Stored) or (isinstance(node, Placeholder) and node.is_tensor):
            tensors.append(id(node))
        for child in _inside(node):
            if isinstance(child, (dict, list, tuple, Placeholder, Stored)):
                if id(child) not in parents:
                    waiting.append(child)
                parents[id(child)].append(id(node))
    holders = set(tensors)
    while tensors:
        new = set(parents[tensors.pop()]) - holders
        holders |= new
        tensors += new
    return holders


def _inside(node: Any) -> Iterable[Any]:
    if isinstance(node, Placeholder):
        return node.parts, node.entries
    if isinstance(node, dict):
        return node.values()
    return node if isinstance(node, (list, tuple)) else ()
