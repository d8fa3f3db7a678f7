"""Decides which of the Variables that a source reads are weights, and of which kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_nnabla.frontend.trace import Trace
from tensorcompat_nnabla.frontend.translator import Translator
from tensorcompat_nnabla.frontend.variable_names import Names, is_module, parameters_of

Role = Literal["trained", "frozen", "buffer"]


def weights_in(model: Any, traces: Sequence[Trace]) -> tuple[Names, dict[str, Role]]:
    """The first two traces are in one mode: what only one of them reads is made by each call.

    Raises if that mode has a function that cannot be ported, before anything runs it.
    """
    first, second = (set(trace.leaves) for trace in traces[:2])
    # Only a Variable that was fetched from a scope has a name.
    if passing := [x.name for x in traces[1].leaves if x not in first and x.need_grad and x.name]:
        raise UntranslatableError(
            f"the source makes its parameter {passing[0]!r} anew in each call; "
            "keep its parameters in a scope that outlives the call"
        )
    leaves = [x for trace in traces for x in trace.leaves]
    own = parameters_of(model).values() if is_module(model) else ()
    names = Names(model, {*leaves, *own} - (first ^ second), traces[1].recording.scopes)
    held = set(names.variables)
    for x in filter(first.__contains__, traces[1].leaves):
        names.add(x, x.name or "variable")
    buffers: set[str] = set()
    for trace in traces[1:]:
        translator = Translator(trace, names, names.variables, set())
        translator.translate()
        buffers |= translator.g.buffers
        if trace is traces[1]:
            translator.g.finish(None)
    # `fix_parameters` clears the flag of one use, and leaves that of the parameter.
    fixed = set(leaves) - {x for x in leaves if x.need_grad}
    roles: dict[str, Role] = {}
    for x, name in names.variables.items():
        if name in buffers:
            roles[name] = "buffer"
        elif x.need_grad and x not in fixed:
            roles[name] = "trained"
        elif x in held:  # Any other is a table that some library keeps, and so a constant.
            roles[name] = "frozen"
    return names, roles
