"""Reverse accumulation over a list of recorded steps."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tensorcompat import ops
from tensorcompat.core.backend import Rule, Tensor
from tensorcompat.core.kernel import Kernel

Contributions = Iterable[tuple[Hashable, Tensor]]


class Step(NamedTuple):
    """`pullback` takes a cotangent or None for each output key, and gives gradients by key."""

    outputs: Sequence[Hashable]
    pullback: Callable[[Sequence[Tensor | None]], Contributions]


def kernel_step(
    kernel: Kernel,
    operands: Sequence[Any],
    params: Mapping[str, Any],
    out: Tensor,
    out_key: Hashable,
    operand_keys: Mapping[int, Hashable],
) -> Step:
    """The step of one kernel call. `operand_keys` names, by position, those that need gradients."""

    def pullback(cotangents: Sequence[Tensor]) -> Iterator[tuple[Hashable, Tensor]]:
        for position, key in operand_keys.items():
            yield key, kernel.gradient(position, cotangents[0], out, operands, params)

    return Step((out_key,), pullback)


def rule_step(
    rule: Rule,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    output_keys: Sequence[Hashable],
    input_keys: Mapping[int, Hashable],
) -> Step:
    """The step of `Autodiff.attach`. `input_keys` names, by position, those that need gradients."""
    needed = [position in input_keys for position in range(len(inputs))]

    def pullback(cotangents: Sequence[Tensor | None]) -> Contributions:
        filled = [
            ops.zeros_like(out) if cotangent is None else cotangent
            for out, cotangent in zip(outputs, cotangents, strict=True)
        ]
        found = rule.pullback(filled, outputs, inputs, needed)
        return [(key, found[at]) for at, key in input_keys.items() if found[at] is not None]

    return Step(output_keys, pullback)


def backpropagate(steps: Sequence[Step], seeds: Contributions) -> dict[Hashable, Tensor]:
    """The gradients that reach keys which none of the steps produced."""
    pending: dict[Hashable, Tensor] = {}

    def accumulate(contributions: Contributions) -> None:
        for key, gradient in contributions:
            pending[key] = ops.add(pending[key], gradient) if key in pending else gradient

    accumulate(seeds)
    for step in reversed(steps):
        cotangents = [pending.pop(key, None) for key in step.outputs]
        if any(cotangent is not None for cotangent in cotangents):
            accumulate(step.pullback(cotangents))
    return pending
