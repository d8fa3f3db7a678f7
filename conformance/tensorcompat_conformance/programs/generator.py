"""Draws a program node by node. A node that would make it unfair is drawn again."""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tensorcompat.core.backend import Shape
from tensorcompat.core.errors import ArgumentError
from tensorcompat_conformance.oracle.rounding_backend import Shadow
from tensorcompat_conformance.programs import oracle, training
from tensorcompat_conformance.programs.oracle import UnfairError
from tensorcompat_conformance.programs.program import (
    DERIVATIVES,
    Leaf,
    Node,
    Program,
    draw_arguments,
    result_of,
)
from tensorcompat_conformance.programs.recipes import RECIPES, WEIGHTED, Option, Value

FEWEST_OPS, MOST_OPS = 5, 15
_MOST_ELEMENTS = 8000
# The long axis of successive programs, where they have one.
_LONG_CYCLE = (None, 600, None, 33, 257, None, 64, None, None, 513, 130)
_STEPS = 2
_ATTEMPTS = 40
# The regions of successive programs, so that even a few programs have each kind. The regions of
# one tuple are nested.
_REGION_CYCLE: Sequence[Sequence[Sequence[str]]] = (
    [("grad",)],
    [("recompute",)],
    [("derivative",), ("recompute",)],
    [("recompute", "derivative")],
    [("derivative",), ("derivative",)],
    [],
    [("derivative", "recompute")],
)
_SEVERAL_RESULTS = {"sort": 0, "topk": 0, "max": 0, "cummax": 0, "gru": 0, "lstm": 0, "chunk": 1}
# Twice the margin of the check, whose noise is another.
_watch = functools.partial(oracle.require_fair, margin=4)

# For each step of training, the values that a node may use.
Scopes = list[dict[str, Shadow]]


def generate(seed: int, number: int, dtype: str, favoured: Sequence[str] = ()) -> Program:
    """The program of this number in a run. It tends to call the `favoured` ops."""
    for attempt in itertools.count():
        with suppress(UnfairError):
            builder = _Builder(random.Random(f"{seed}/{number}/{attempt}"), dtype, favoured)
            regions = _REGION_CYCLE[number % len(_REGION_CYCLE)]
            program = builder.program(regions, _LONG_CYCLE[number % len(_LONG_CYCLE)])
            break
    return replace(program, variant=number)


class _Builder:
    def __init__(self, rng: random.Random, dtype: str, favoured: Sequence[str]) -> None:
        self._rng, self._dtype = rng, dtype
        self._favoured = [op for op in RECIPES if op in favoured] or list(RECIPES)
        self._seed = rng.randrange(10**6)
        self._sizes = rng.sample((2, 3, 4, 5, 6, 8), 2)
        self._leaves: dict[str, Leaf] = {}
        self._scopes: Scopes = [{} for _ in range(_STEPS)]
        # The float values that are in scope, but for the weights.
        self._values: list[Value] = []
        self._nodes = 0

    def program(self, regions: Sequence[Sequence[str]], long_size: int | None) -> Program:
        lengths = [self._rng.randint(len(nest) + 1, 5) for nest in regions]
        plain = self._rng.randint(max(FEWEST_OPS - sum(lengths), 1), MOST_OPS - sum(lengths))
        parts = [*zip(regions, lengths, strict=True), *[((), 1)] * plain]
        self._rng.shuffle(parts)
        self._values.append(self._leaf("x", self._input_shape(long_size), self._dtype))
        nodes: list[Node] = []
        with oracle.with_noise(self._seed):
            for nest, length in parts:
                x = self.choice(*self._values, *self._values[-1:] * 3 * len(self._values))
                weighted = not nodes
                nodes.append(self._region(x, nest, length) if nest else self._call(x, weighted))
        leaves = list(self._leaves.values())
        program = Program(self._dtype, leaves, nodes, self._seed, _STEPS).without_unused_leaves()
        if not program.weights:
            raise UnfairError("there is nothing to differentiate by")
        return program

    def _input_shape(self, long_size: int | None) -> Shape:
        shape = [2, self.size(), self.size(), 3][: self.choice(2, 3, 3, 3, 4)]
        if long_size is not None:
            shape[self._rng.randrange(len(shape))] = long_size
        return tuple(shape)

    def _region(self, x: Value, nest: Sequence[str], length: int) -> Node:
        """`length` ops, of which the first mostly takes a weight from outside."""
        kind = self.choice(*DERIVATIVES) if nest[0] == "derivative" else nest[0]
        outside = list(self._values)
        body = [self._call(x, weighted=True)]
        if nest[1:]:
            body.append(self._region(self._values[-1], nest[1:], length - 1))
        else:
            weights = [name for name in body[0].operands if name.startswith("w")]
            penalised = weights[: length > 2]
            body += [self._call(self._values[-1]) for _ in range(length - 1 - 2 * len(penalised))]
            body += [node for name in penalised for node in self._penalty(name)]
        self._values = outside
        return self._added(Node(f"v{self._nodes}", kind, [{"tensor": x.name}], body=body))

    def _penalty(self, weight: str) -> list[Node]:
        """A second use of a weight, by a branch that a gradient by the region's input skips."""
        last, axes = self._values[-1], [*range(-len(self._leaves[weight].shape), 0)]
        term = self._computed(Node(f"v{self._nodes}", "logsumexp", [{"tensor": weight}, axes]))
        operands = [{"tensor": last.name}, {"tensor": term.name}]
        return [term, self._added(Node(f"v{self._nodes}", self.choice("add", "mul"), operands))]

    def _call(self, x: Value, weighted: bool = False) -> Node:
        for _ in range(_ATTEMPTS):
            ops = WEIGHTED if weighted else self.choice(WEIGHTED, self._favoured, list(RECIPES))
            op, leaves = self.choice(*ops), dict(self._leaves)
            with suppress(ArgumentError, UnfairError):
                if (drawn := RECIPES[op](self, x)) is not None:
                    args = [*map(_as_json, drawn.args)]
                    kwargs = {name: _as_json(value) for name, value in drawn.kwargs.items()}
                    item = _SEVERAL_RESULTS.get(op)
                    return self._added(Node(f"v{self._nodes}", op, args, kwargs, item))
            self._leaves = leaves
        raise UnfairError("no op suits the value")

    def _computed(self, node: Node) -> Node:
        for scope in self._scopes:
            scope[node.name] = result_of(node, scope, _watch)
        self._nodes += 1
        return node

    def _added(self, node: Node) -> Node:
        """Computes it, and offers its result to later nodes."""
        self._computed(node)
        results = [scope[node.name] for scope in self._scopes]
        shape = results[0].shape
        if not 1 <= len(shape) <= 4 or not 1 < math.prod(shape) <= _MOST_ELEMENTS:
            raise UnfairError("its shape leaves too few ops to follow")
        self._values.append(Value(node.name, shape, all(x.exact.min() > 0.05 for x in results)))
        return node

    def _leaf(self, prefix: str, shape: Shape, dtype: str, scale: float = 1) -> Value:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise UnfairError("a tensor would be slow to check")
        name = f"{prefix}{sum(name.startswith(prefix) for name in self._leaves)}"
        self._leaves[name] = leaf = Leaf(name, shape, dtype, scale)
        for step, scope in enumerate(self._scopes):
            scope[name] = oracle.shadow(training.draw(*draw_arguments(leaf, self._seed, step)))
        return Value(name, shape)

    def choice(self, *options: Option) -> Option:
        return self._rng.choice(options)

    def size(self) -> int:
        return self.choice(*self._sizes)

    def axis(self, x: Value) -> int:
        return self._rng.randrange(-len(x.shape), 0)

    def weight(self, *shape: int, fan_in: int = 1) -> Value:
        known = [x.name for x in self._leaves.values() if x.name[0] == "w" and x.shape == shape]
        if known and self._rng.randrange(3) < 2:
            return Value(self.choice(*known), shape)
        return self._leaf("w", shape, self._dtype, round(fan_in**-0.5, 2))

    def indices(self, shape: Shape, bound: int, dtype: str = "int64") -> Value:
        return self._leaf("x", shape, dtype, bound)

    def like(self, x: Value) -> Value:
        return self.choice(*(other for other in self._values if other.shape == x.shape))


def _as_json(argument: object) -> object:
    if isinstance(argument, Value):
        return {"tensor": argument.name}
    return [*map(_as_json, argument)] if isinstance(argument, list) else argument
