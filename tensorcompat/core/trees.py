"""Nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any


class Record(dict[str, Any]):
    """Stands for a dataclass. Its fields are read by key, as attributes, or by position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r} among {', '.join(self)}")
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, int):
            raise KeyError(key)
        return list(self.values())[key]


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, Mapping):
        tree = list(tree.values())
    if isinstance(tree, (tuple, list)):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        entries = {key: map_leaves(function, branch) for key, branch in tree.items()}
        return Record(entries) if isinstance(tree, Record) else entries
    if isinstance(tree, (tuple, list)):
        branches = [map_leaves(function, branch) for branch in tree]
        if hasattr(tree, "_fields"):
            return type(tree)(*branches)
        return branches if isinstance(tree, list) else tuple(branches)
    return function(tree)


def map_values(function: Callable[[Any], Any], tree: Any) -> Any:
    """`map_leaves`, which also enters slices."""

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, slice):
            return slice(function(leaf.start), function(leaf.stop), function(leaf.step))
        return function(leaf)

    return map_leaves(visit, tree)


def values(tree: Any) -> Iterator[Any]:
    """What `map_values` visits, in its order."""
    for leaf in leaves(tree):
        yield from (leaf.start, leaf.stop, leaf.step) if isinstance(leaf, slice) else (leaf,)


def refill(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree of the same structure, holding `new_leaves` in order."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def matching_leaves(tree: Any, model: Any) -> list[Any] | None:
    """The leaves of `tree` in the order of `model`'s, or None if the structures differ."""
    if isinstance(model, Mapping):
        if not isinstance(tree, Mapping) or set(tree) != set(model):
            return None
        tree, model = [tree[key] for key in model], list(model.values())
    if not isinstance(model, (tuple, list)):
        return [tree]
    if not isinstance(tree, (tuple, list)) or len(tree) != len(model):
        return None
    found: list[Any] = []
    for branch, model_branch in zip(tree, model, strict=True):
        branch_leaves = matching_leaves(branch, model_branch)
        if branch_leaves is None:
            return None
        found += branch_leaves
    return found
