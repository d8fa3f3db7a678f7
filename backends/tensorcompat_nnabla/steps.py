"""The functions that lead to some Variables, in the order in which nnabla runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorcompat.extend import Tensor
from tensorcompat_nnabla import tensors


class GraphStep(NamedTuple):
    """It holds its Variables, which under auto_forward lose their values once Python lets go."""

    function: Any
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    # Those of the inputs that no step computes.
    leaves: list[Tensor]

    def run(self) -> None:
        if any(out.recompute for out in self.outputs):
            self.function.setup_recompute(self.inputs, self.outputs)
        self.function.forward(self.inputs, self.outputs)


def steps_to(ends: Sequence[Tensor], is_known: Callable[[Tensor], bool]) -> list[GraphStep]:
    """Depth first, and not beyond a Variable that `is_known`."""
    ordered: list[GraphStep] = []
    seen = set()
    pending: list[GraphStep | tuple[Tensor, list[Tensor]]] = [(x, []) for x in reversed(ends)]
    while pending:
        if isinstance(item := pending.pop(), GraphStep):
            ordered.append(item)
            continue
        x, leaves = item
        function = x.parent
        if tensors.is_no_step(function) or is_known(x):
            leaves.append(x)
        elif function not in seen:
            seen.add(function)
            step = GraphStep(function, function.inputs, function.outputs, [])
            pending += [step, *((source, step.leaves) for source in reversed(step.inputs))]
    return ordered
