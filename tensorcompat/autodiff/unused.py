"""Which entries of a dict of gradients are zeros only because the function did not use them.

PyTorch leaves such a weight without a gradient, and so its optimisers neither decay nor move it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorcompat.core.tensors import to_numpy


class Gradients(dict[Any, Any]):
    unused: frozenset[Any] = frozenset()


def marked(gradients: Any, flags: Any) -> Any:
    """`gradients`, whose dicts remember where `flags`, of the same structure, has True."""
    if type(gradients) is dict:
        entries = {key: marked(x, flags[key]) for key, x in gradients.items()}
        unused = frozenset(key for key in entries if flags[key] is True)
        if not unused:
            return entries
        found = Gradients(entries)
        found.unused = unused
        return found
    if type(gradients) in (tuple, list):
        return type(gradients)(map(marked, gradients, flags))
    return gradients


def marked_like(gradients: Any, earlier: Any) -> Any:
    """`gradients`, with the marks of those that they were computed from."""
    return marked(gradients, _flags(earlier))


def _flags(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        unused = tree.unused if isinstance(tree, Gradients) else ()
        return {key: key in unused or _flags(branch) for key, branch in tree.items()}
    return [*map(_flags, tree)] if isinstance(tree, (tuple, list)) else False


def unused_names(gradients: Mapping[Any, Any]) -> set[Any]:
    """The marked entries that are still zeros. Others may have been added to them since."""
    if not isinstance(gradients, Gradients):
        return set()
    held = {name: x for name in gradients.unused if (x := gradients.get(name)) is not None}
    return {name for name, array in to_numpy(held).items() if not array.any()}
