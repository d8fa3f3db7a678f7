"""How the weights of a source become those of a framework's layers, and how gradients come back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.ir.builtins import FUNCTIONS, arguments_of, facts_of
from tensorcompat.ir.graph import Node

_BLANKING = Node("zeros_like")


def reorders(node: Node) -> bool:
    return facts_of(node.op).moves == "reorders" and len(node.reads()) == 1


def selects(node: Node) -> bool:
    """Whether its result holds only zeros and elements of its one operand."""
    if node.op == "pad":
        return len(node.reads()) == 1 and not arguments_of(node)["value"]
    return reorders(node) or (node.op == "getitem" and len(node.reads()) == 1)


@dataclass(frozen=True)
class Laid:
    """A weight of the source, and the steps that bring it, or a part of it, to a layer's layout."""

    name: str
    shape: Shape
    steps: tuple[Node, ...] = field(default=(), compare=False)
    # The steps in a form that can be compared.
    layout: str = ""

    def then(self, step: Node) -> Laid:
        layout = self.layout + repr((step.op, step.args[1:], step.kwargs))
        return replace(self, steps=(*self.steps, step), layout=layout)

    def blank(self) -> Laid:
        """Zeros of this shape, for a parameter that the layer has and the source lacks."""
        return self.then(_BLANKING)

    @property
    def is_blank(self) -> bool:
        return _BLANKING in self.steps

    def arranged(self, array: Array) -> Array:
        for step in self.steps:
            array = FUNCTIONS[step.op](array, *step.args[1:], **step.kwargs)
        return np.asarray(array, order="C")

    def places(self, shape: Shape) -> Array:
        """Where each element lies in a source of `shape`, counted from 1. A filler has 0."""
        return self.arranged(np.arange(1, math.prod(shape) + 1).reshape(shape)).ravel()

    def restored(self, array: Array, shape: Shape) -> Array:
        """In the source's layout, with zeros for what this part does not hold."""
        original = np.zeros(math.prod(shape) + 1, array.dtype)
        original[self.places(shape)] = array.ravel()
        return original[1:].reshape(shape)


def is_partition(parts: Sequence[Laid], shape: Shape) -> bool:
    """Whether each element of a source of `shape` is in just one place."""
    places = np.concatenate([part.places(shape) for part in parts])
    return bool((np.bincount(places, minlength=math.prod(shape) + 1)[1:] == 1).all())
