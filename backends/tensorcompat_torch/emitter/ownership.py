"""Which of the layers that were found may own their weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tensorcompat_torch.emitter.layers import Matcher
from tensorcompat_torch.emitter.layouts import Layer


def usable_layers(matchers: Sequence[Matcher], excluded: set[Layer]) -> list[Layer]:
    """Those whose weights nothing else reads, in any mode, and those that lend theirs."""
    found = (layer for matcher in matchers for layer in matcher.found.values())
    layers = dict.fromkeys(layer for layer in found if layer not in excluded)
    lenders = {name: layer for layer in layers if layer.lends_its_weight for name in _names(layer)}
    owners = Counter(name for layer in layers for name in _names(layer))
    taken = {name for name, count in owners.items() if count > 1}
    while True:
        free = [x for x in layers if x in lenders.values() or taken.isdisjoint(_names(x))]
        read = {name for m in matchers for name in m.weights_read(m.lifted(set(free)))}
        if read <= taken:
            return free
        taken |= read


def _names(layer: Layer) -> set[str]:
    return {laid.name for _, laid in layer.members}
