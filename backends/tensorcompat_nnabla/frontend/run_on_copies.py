"""Runs a source so that it leaves no trace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nnabla.initializer import ConstantInitializer

from tensorcompat.extend import Array, Tensor
from tensorcompat.porting.frontend import replaced
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.trace import SCATTERS, Trace
from tensorcompat_nnabla.frontend.translator import values_of


@contextmanager
def static(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Graphs are only built inside. Fetching a parameter sets its flag, so that is restored."""
    with nn.auto_forward(False), nn.no_grad(False), ExitStack() as stack:
        for x in parameters:
            stack.enter_context(replaced(x, "need_grad", x.need_grad))
        yield


@contextmanager
def on_copies(weights: Mapping[Tensor, str], values: Mapping[str, Array]) -> Iterator[None]:
    """Inside, each weight has other memory, with the given `values` if there are any."""
    with static(weights), ExitStack() as stack:
        for x, name in weights.items():
            if x.size:
                data = nn.NdArray.from_numpy_array(values[name] if name in values else values_of(x))
                stack.enter_context(replaced(x, "data", data))
                stack.enter_context(replaced(x, "grad", nn.NdArray(x.shape)))
                x.grad.zero()
        yield


def without_idle_draws() -> AbstractContextManager[None]:
    """`PF.rnn` draws initial weights even if it has weights, which looks like a random model."""

    def zeros(*_: object, **__: object) -> ConstantInitializer:
        return ConstantInitializer()

    return replaced(PF, "UniformInitializer", zeros)


def make_runnable(trace: Trace, cleanup: ExitStack) -> None:
    """Lets one forward and one backward pass compute what the source means."""
    for x in trace.leaves:
        if not tensors.has_values(x.data):
            x.data.zero()
    for x, origin in [(x, trace.origin(x)) for x in trace.cuts]:
        if origin is not None and x.parent is None:
            x.rewire_on(F.identity(origin.function.outputs[origin.position]).apply(need_grad=False))
    for step in trace.steps:
        if step.name in SCATTERS and len(step.inputs) > 2:
            # Its result lies in the target's memory, which a pass would clear too early.
            for x in (step.inputs[2], *step.outputs):
                cleanup.enter_context(replaced(x, "persistent", True))
                x.grad.zero()
    for out in (out for step in trace.steps for out in step.outputs if out.recompute):
        # Recomputing changes no value, except where nnabla gets it wrong.
        cleanup.enter_context(replaced(out, "recompute", False))
