"""The nested containers that a file holds, and where among them its weights are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorcompat.checkpoints.placeholders import Named, Placeholder, holders_of_tensors
from tensorcompat.checkpoints.reading import MOST_TENSORS, Stored
from tensorcompat.core.errors import FormatError

_STATE_DICTS = ("state_dict", "model_state_dict", "model_state")
# Where training scripts put the model's state.
WRAPPERS = (*_STATE_DICTS, "model", "module", "net", "network", "weights", "params")
_DEEPEST = 64

Route = tuple[Any, ...]


class Leaf(NamedTuple):
    route: Route
    value: Stored | Placeholder
    in_optimiser: bool
    # Whether the weights, if it lies among them, would be incomplete without it.
    is_needed: bool


def joined(route: Route) -> str:
    return ".".join(map(str, route))


def unreadable(route: Route, needed: Named | Placeholder) -> FormatError:
    return FormatError(
        f"{repr(joined(route)) if route else 'it'} needs {str(needed)!r}, and nothing that a file "
        "names is imported or called. If you trust the file, load it in its framework and save "
        "only the dense tensors of state_dict()"
    )


def _is_optimiser(node: Any) -> bool:
    return isinstance(node, dict) and "state" in node and "param_groups" in node


def _is_extra(key: Any) -> bool:
    """torch lets a module put any object in its state_dict() under such a name."""
    return isinstance(key, str) and key.endswith("_extra_state")


class Tree:
    """A pickle's containers may be shared, so they are counted before they are walked.

    A placeholder that holds tensors counts as one, unless it is a mapping of them.
    """

    def __init__(self, content: Any) -> None:
        self._holders = holders_of_tensors(content)
        self._counts: dict[tuple[int, bool], int] = {}
        self.content = content = self._opened(content)
        if isinstance(content, Stored):
            raise FormatError("it holds one tensor with no name; save a dict of tensors")
        if isinstance(content, Placeholder):
            raise unreadable((), content)
        if self.count(content) > MOST_TENSORS:
            raise FormatError(f"it has more tensors than the limit of {MOST_TENSORS:,}")
        self.root = self._route_to_weights()
        if not self.count(content) and content != {}:
            self._refuse_objects((), content)
            raise FormatError("it holds no tensors")

    def count(self, node: Any, optimisers: bool = True, depth: int = 0) -> int:
        if not isinstance(node, (dict, list, tuple)):
            return int(id(node) in self._holders)
        is_beside_tensors = bool(self._holders) and id(node) not in self._holders
        if is_beside_tensors or (not optimisers and _is_optimiser(node)):
            return 0
        if depth > _DEEPEST:
            raise FormatError(f"it contains itself, or is nested more than {_DEEPEST} deep")
        key = id(node), optimisers
        if key not in self._counts:
            counts = (self.count(child, optimisers, depth + 1) for _, child in self._children(node))
            self._counts[key] = sum(counts)
        return self._counts[key]

    def leaves(self) -> Iterator[Leaf]:
        """The tensors, the objects that hold some, and those in a container of tensors alone."""
        return self._leaves(self.content, (), False)

    def _leaves(self, node: Any, route: Route, in_optimiser: bool) -> Iterator[Leaf]:
        in_optimiser = in_optimiser or _is_optimiser(node)
        children = list(self._children(node))
        is_flat = all(isinstance(child, (Stored, Placeholder)) for _, child in children)
        for key, child in children:
            holds = self.count(child) > 0
            if isinstance(child, Stored):
                yield Leaf((*route, key), child, in_optimiser, True)
            elif isinstance(child, Placeholder) and (holds or is_flat):
                is_needed = holds and (child.is_tensor or is_flat or key in WRAPPERS)
                yield Leaf((*route, key), child, in_optimiser, is_needed and not _is_extra(key))
            elif holds:
                yield from self._leaves(child, (*route, key), in_optimiser)

    def _opened(self, node: Any) -> Any:
        is_mapping = isinstance(node, Placeholder) and id(node.entries) in self._holders
        return node.entries if is_mapping else node

    def _children(self, node: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(node, (dict, list, tuple)):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield key, self._opened(child)

    def _route_to_weights(self) -> Route:
        """Descends for as long as exactly one of the usual keys holds a dict of tensors."""
        node = self.content
        route: Route = ()
        while isinstance(node, dict):
            held = ((key, self._opened(node.get(key))) for key in WRAPPERS)
            tables = {key: table for key, table in held if isinstance(table, dict)}
            keys = [key for key, table in tables.items() if self.count(table, optimisers=False)]
            if len(keys) != 1:
                # Each entry of a state_dict() is a weight, even if no tensor shows in it.
                if route and route[-1] in _STATE_DICTS:
                    self._refuse_objects(route, node)
                for key in (key for key in tables if key in _STATE_DICTS):
                    self._refuse_objects((*route, key), tables[key])
                break
            route, node = (*route, keys[0]), tables[keys[0]]
        return route

    def _refuse_objects(self, route: Route, node: Any) -> None:
        for key, child in self._children(node):
            if isinstance(child, Placeholder) and not _is_extra(key):
                raise unreadable((*route, key), child)
