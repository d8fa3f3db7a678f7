"""Refuses a source whose result depends on what earlier calls have left in plain variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorcompat.core import plugins
from tensorcompat.ir.builder import UntranslatableError
from tensorcompat.ir.graph import Graph
from tensorcompat.porting.capture.caches import shifted
from tensorcompat.porting.capture.python_state import Snapshot
from tensorcompat.porting.source.interface import Call, Examples, Source, Subject
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat.porting.source.test_inputs import recipes_for
from tensorcompat.porting.verify.run_once import BUFFER, Observation, are_close, observe
from tensorcompat.porting.verify.run_source import SourceFailedError, SourceRunner


def require_no_history(
    source: Source, mode: str, examples: Examples, graph: Graph, changed: Sequence[str] = ()
) -> None:
    """For a source whose subjects have `switch`. Most such variables are logs, and do no harm.

    `changed` names the variables that a call changes, if the frontend knows them already.
    """
    sizes = examples.sizes_above_one
    fresh = examples.call(mode, sizes, recipes_for(examples.arrays, graph))
    example = examples.call(mode, sizes)
    check = _Check(source, example, changed)
    # An example of zeros may leave the state as it was, but the source may refuse other values.
    for call, earlier in ((fresh, _shifted(fresh)), (example, _shifted(example)), (example,) * 2):
        if check.runs_alike(call, after=check.in_another_step(earlier)):
            break
    if examples.others:
        largest = {name: max(others) for name, others in examples.others.items()}
        check.runs_alike(call, after=examples.call(mode, largest))


def _shifted(call: Call) -> Call:
    return replace(call, arrays=list(map(shifted, call.arrays)))


class _Check:
    def __init__(self, source: Source, example: Call, changed: Sequence[str]) -> None:
        self._source, self._changed, self._weights = source, changed, source.weights(example)

    def in_another_step(self, call: Call) -> Call:
        """With other draws and, in training, other parameters."""
        trained = {name: w.array for name, w in self._weights.items() if w.role == "trained"}
        moved = {name: shifted(x) for name, x in trained.items()} if call.mode == "train" else {}
        return replace(call, weights=moved, draws=Draws(call.draws.seed + 1))

    def runs_alike(self, call: Call, *, after: Call) -> bool:
        """Raises if the earlier call makes a difference. False if the source refuses either."""
        with self._source.prepared(call) as subject:
            holder = self._source.holder(subject)
            before = None if self._changed else Snapshot(holder)
            if self._observed(subject, after) is None:
                return False
            names = self._changed
            if before is not None:
                if not before.is_touched():
                    return True
                added = Snapshot(holder).names_beyond(before)
                names = sorted(filter(None, before.changed() | added))
            later = self._observed(subject, call)
        try:
            alone = SourceRunner(self._source, self._weights).observe(call, gradients=False)
        except SourceFailedError:
            return False
        if later is None or not self._agree(later, alone):
            raise UntranslatableError(
                f"the result depends on earlier calls, through {' or '.join(names)}; "
                "pass that state as an input, or keep it in a buffer"
            )
        return True

    def _observed(self, subject: Subject, call: Call) -> Observation | None:
        subject.switch(call)
        backend = plugins.load_backend(self._source.backend)
        try:
            return observe(subject, call, backend, self._weights, gradients=False)
        except Exception:  # If it refuses all inputs, the check of the capture says so.
            return None

    def _agree(self, later: Observation, alone: Observation) -> bool:
        """A buffer that has changed its shape is a cache, which counts only by its effect."""
        caches = {
            (kind, name): alone[kind, name]
            for (kind, name), x in later.items()
            if kind == BUFFER and x.shape != self._weights[name].array.shape
        }
        return are_close(later | caches, alone)
