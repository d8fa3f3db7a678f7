"""Refuses a source that looks at its inputs' values, since its graph holds only for those.

nnabla does not tell who reads a Variable. But one that has no values gets some when it is read,
so the source builds its graph once from such inputs, with nothing evaluated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

import nnabla as nn

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import UntranslatableError, frames_of, source_line
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.frontend.recording import Recording
from tensorcompat_nnabla.frontend.trace import Trace


def require_no_reading(usual: Trace, trace: Callable[[Recording], Trace]) -> None:
    """`trace` calls the source again, on the inputs of the given recording."""
    blanks = [nn.Variable(x.shape, x.need_grad, x.info) for x in usual.inputs]
    recording = Recording(blanks, is_dry=True)
    try:
        trace(recording)
    except Exception as error:
        if not usual.recording.ran_eagerly:
            _refuse(f"a Variable, at {source_line(frames_of(error))},")
    if any(tensors.has_values(x.data) for x in blanks):
        _refuse("an input")
    # Before it unlinks a Variable, a source has reason to call forward().
    for x in () if usual.cuts else _following(blanks, recording):
        if tensors.has_values(x.data):
            line = recording.made[x.parent].line
            _refuse(f"the result of {x.parent.info.type_name}, made at {line},")


def _following(inputs: Sequence[Tensor], recording: Recording) -> list[Tensor]:
    """The results that depend on `inputs`, the latest first."""
    found = dict.fromkeys(inputs)
    for function in recording.made:
        if any(x in found for x in function.inputs):
            found.update(dict.fromkeys(function.outputs))
    return list(found)[: len(inputs) - 1 : -1]


def _refuse(what: str) -> NoReturn:
    raise UntranslatableError(
        f"the source reads or writes the values of {what} while it builds its graph, "
        "so the graph could differ for other values"
    )
