"""Keeps each written layer in the mode that the source has it in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tensorcompat.codegen.layers import Layer, Matcher
from tensorcompat.codegen.members import WrittenMember
from tensorcompat.codegen.statements import Statement
from tensorcompat.codegen.syntax import Name, Prefixed, method

# By whether a layer trains in the model's train mode, and in its eval mode.
_SWITCHES = {
    (False, False): ("eval", ()),
    (True, True): ("train", ()),
    (False, True): ("train", (Prefixed("not ", Name("mode")),)),
}


class LayerModes:
    """When each batch norm uses the batch's statistics, and each RNN its dropout."""

    def __init__(self, matchers: Mapping[str, Matcher]) -> None:
        self._matchers = matchers
        # A layer's momentum or dropout, which shows only where it trains.
        self.options: dict[Layer, dict[str, Any]] = {}
        # Those that would need other options in each mode.
        self.conflicts: set[Layer] = set()
        for matcher in matchers.values():
            for layer, options in matcher.training.items():
                if options is not None and self.options.setdefault(layer, options) != options:
                    self.conflicts.add(layer)

    def switches(self, layers: Mapping[Layer, WrittenMember]) -> Iterator[Statement]:
        """A statement for each layer that does not simply follow the model's mode."""
        for layer, member in layers.items():
            if switch := _SWITCHES.get((self._trains(layer, "train"), self._trains(layer, "eval"))):
                yield method(member.code, switch[0], *switch[1])

    def _trains(self, layer: Layer, mode: str) -> bool:
        if layer.op in ("gru", "lstm") and layer not in self.options:
            # Without dropout it computes the same, but cuDNN has gradients only while it trains.
            return mode == "train" or "train" not in self._matchers
        uses = self._matchers[mode].training if mode in self._matchers else {}
        return uses[layer] is not None if layer in uses else mode == "train"
