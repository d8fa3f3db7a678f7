"""What the written code does after `train()` and after `eval()`: as the source, or it raises."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from tensorcompat.codegen.syntax import Code, literal
from tensorcompat.porting.emitter import Graph, Node, Ref, arguments_of, rewritten
from tensorcompat_torch.emitter.layers import Matcher
from tensorcompat_torch.emitter.layouts import Layer

IS_IN = {"train": "self.training", "eval": "not self.training"}
# By whether a layer trains in the model's train mode, and in its eval mode.
_SWITCHES = {(False, False): "eval()", (True, True): "train()", (False, True): "train(not mode)"}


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

    def switches(self, layers: Sequence[Layer], code: Mapping[object, Code]) -> Iterator[str]:
        """A statement for each layer that does not simply follow the model's mode."""
        for layer in layers:
            if switch := _SWITCHES.get((self._trains(layer, "train"), self._trains(layer, "eval"))):
                yield f"{code[layer].text}.{switch}"

    def _trains(self, layer: Layer, mode: str) -> bool:
        if layer.is_recurrent and layer not in self.options:
            # Without dropout it computes the same, but cuDNN has gradients only while it trains.
            return mode == "train" or "train" not in self._matchers
        uses = self._matchers[mode].training if mode in self._matchers else {}
        return uses[layer] is not None if layer in uses else mode == "train"


def refusals(reasons: Mapping[str, str]) -> Iterator[str]:
    """The statements that raise in a mode that the port lacks."""
    for mode, reason in reasons.items():
        text = f"this model has no {mode} mode, because {reason}"
        *lines, last = textwrap.wrap(text, break_long_words=False, break_on_hyphens=False)
        message = " ".join(map(literal, [*(f"{line} " for line in lines), last]))
        yield from (f"if {IS_IN[mode]}:", f"    raise NotImplementedError({message})")


def without_dropout(graph: Graph) -> Graph:
    """What the code for a train graph computes once `self.training` is False."""

    def rule(node: Node, _: Sequence[Node]) -> Node | Ref:
        if node.op == "dropout":
            return cast(Ref, node.args[0])
        if node.op == "scaled_dot_product_attention":
            query, *rest = {**arguments_of(node), "dropout_p": 0.0}.items()
            return replace(node, args=(query[1],), kwargs=dict(rest))
        if node.op in ("gru", "lstm"):
            return replace(node, kwargs={**node.kwargs, "training": False})
        return node

    return rewritten(graph, rule)
