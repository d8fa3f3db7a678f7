"""Gives Variables their current values. A static one reads as zeros until it is evaluated."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import nnabla as nn

from tensorcompat.extend import ArgumentError, Tensor
from tensorcompat_nnabla import effects, guards, settings, tensors
from tensorcompat_nnabla.steps import GraphStep, steps_to


def prepare(x: Tensor) -> None:
    """Makes an operand fit to be read."""
    if type(x.info) is not tensors.Tag and x.parent is None:
        tensors.require_exact_values(x.data, tensors.dtype_of(x))
    if settings.is_eager() and not is_ready(x):
        evaluate([x])


def is_ready(x: Tensor) -> bool:
    return tensors.has_values(x.data) and _is_current(x)


def _is_current(x: Tensor) -> bool:
    if not isinstance(x, nn.Variable):
        return True
    if type(x.info) is tensors.Tag:
        if x.info.computed_eagerly:
            return True
        # An eager call of our own may be part of a pass, whose values it must leave alone.
        is_trusted = bool(settings.own.eager)
    else:
        is_trusted = settings.is_eager()
    return (is_trusted and tensors.has_values(x.data)) or x.parent is None


def evaluate(xs: Sequence[Tensor], *, writes: bool = True) -> None:
    """Brings all `xs` up to date together. Without `writes`, no buffer of a model changes."""
    xs = [*xs, *(guard for x in xs for guard in tensors.guards_of(x))]
    stale = list({x: None for x in xs if not _is_current(x)})
    # Where only this thread is eager, native functions have waited, and are all that is missing.
    is_partial = bool(settings.own.eager)
    steps = steps_to(stale, lambda x: is_partial and tensors.has_values(x.data))
    for x in (*filter(_is_current, xs), *(x for step in steps for x in step.leaves)):
        if not tensors.has_values(x.data if isinstance(x, nn.Variable) else x):
            raise ArgumentError(
                f"a tensor of shape {x.shape} has no values: it was never given any, "
                "or nnabla has cleared them"
            )
    wanted = [step for step in steps if writes or step.function.name != "Assign"]
    read = effects.Read(wanted) if any(map(effects.has_effect, wanted)) else None
    run: Callable[[GraphStep], None] = GraphStep.run if read is None else read.run
    calls_numpy = any(step.function.info.type_name == "NumpyFunction" for step in steps)
    try:
        with settings.changed(mid_step=calls_numpy and effects.has_pending_backward(steps)):
            if is_partial or len(wanted) < len(steps) or (read is not None and read.kept):
                for step in wanted:
                    run(step)
            elif steps:
                nn.forward_all(stale)
    except RuntimeError:
        guards.explain_failure(out for step in steps for out in step.outputs)
        raise
    if read is not None:
        read.finish()
