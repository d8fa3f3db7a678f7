"""A program as plain data, and how it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tensorcompat.core import trees
from tensorcompat.core.backend import Array, Shape, Tensor
from tensorcompat.core.dispatch import OPS
from tensorcompat_conformance.programs import training

DERIVATIVES = ("grad", "vjp", "jvp")
REGIONS = (*DERIVATIVES, "recompute")


@dataclass(frozen=True)
class Leaf:
    """A weight, named w0, w1 and so on, or an input, named x0, x1 and so on."""

    name: str
    shape: Shape
    dtype: str
    # The standard deviation of floats, or the bound that integers stay below.
    scale: float = 1


@dataclass(frozen=True)
class Node:
    """A call of an op, or else a region: one of `REGIONS` on `body`, a function of `args[0]`.

    Arguments are JSON values, in which {"tensor": name} and {"slice": bounds} stand for these.
    """

    name: str
    op: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # Which of the op's results it is, if there are several.
    item: int | None = None
    # Its last node gives its result. It may use every earlier value of the program.
    body: Sequence[Node] = field(default_factory=list)

    @property
    def operands(self) -> list[str]:
        names: list[str] = []
        self.arguments(names.append)
        return names

    def arguments(self, tensor: Callable[[str], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return tensor(value["tensor"]) if "tensor" in value else slice(*value["slice"])
            return tuple(map(fill, value)) if isinstance(value, (tuple, list)) else value

        return fill(self.args), {name: fill(value) for name, value in self.kwargs.items()}


# Is shown each node, with its first two tensors and its result.
Watch = Callable[[Node, Sequence[Tensor], Tensor], None]


@dataclass(frozen=True)
class Program:
    dtype: str
    leaves: Sequence[Leaf]
    nodes: Sequence[Node]
    seed: int
    steps: int = 2
    # Picks the backend's mode.
    variant: int = 0

    @property
    def inputs(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.name.startswith("x")]

    @property
    def weights(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.name.startswith("w")]

    @property
    def outputs(self) -> list[str]:
        """The values that no node uses. The loss is a weighted sum of them."""
        used = self._used()
        return [node.name for node in self.nodes if node.name not in used]

    def _used(self) -> set[str]:
        return {name for node in walk(self.nodes) for name in node.operands}

    def without_unused_leaves(self) -> Program:
        used = self._used()
        return replace(self, leaves=[leaf for leaf in self.leaves if leaf.name in used])

    def weight_arrays(self) -> list[Array]:
        return [training.draw(*draw_arguments(leaf, self.seed, 0)) for leaf in self.weights]

    def batches(self) -> list[list[Array]]:
        return [
            [training.draw(*draw_arguments(leaf, self.seed, step)) for leaf in self.inputs]
            for step in range(self.steps)
        ]

    def model(self, watch: Watch | None = None) -> Callable[..., list[Tensor]]:
        """The function from the inputs, and then the weights, to the outputs."""
        names = [leaf.name for leaf in (*self.inputs, *self.weights)]

        def function(*tensors: Tensor) -> list[Tensor]:
            values = _evaluate(self.nodes, dict(zip(names, tensors, strict=True)), watch)
            return [values[name] for name in self.outputs]

        return function


def draw_arguments(leaf: Leaf, seed: int, step: int) -> tuple[int, Shape, str, float]:
    """For `training.draw`. A leaf keeps its values when others are taken out."""
    stream = 0 if leaf.name.startswith("w") else 1 + step
    return seed + 1000 * stream + int(leaf.name[1:]), leaf.shape, leaf.dtype, leaf.scale


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.body)


def result_of(node: Node, values: Mapping[str, Tensor], watch: Watch | None) -> Tensor:
    args, kwargs = node.arguments(values.__getitem__)
    if node.body:

        def body(x: Tensor) -> Tensor:
            return _evaluate(node.body, {**values, node.operands[0]: x}, watch)[node.body[-1].name]

        result = getattr(training, node.op)(body, args[0])
    else:
        result = trees.leaves(OPS[node.op].function(*args, **kwargs))[node.item or 0]
    if watch is not None:
        watch(node, [values[name] for name in node.operands[:2]], result)
    return result


def _evaluate(
    nodes: Sequence[Node], values: dict[str, Tensor], watch: Watch | None
) -> dict[str, Tensor]:
    for node in nodes:
        values[node.name] = result_of(node, values, watch)
    return values
