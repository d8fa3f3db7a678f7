"""What verification found."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tensorcompat.ir.program import Program, Weight, first_names
from tensorcompat.porting.verify.run_once import GRADIENT
from tensorcompat.porting.verify.tolerances import Comparison, all_ok, largest_error
from tensorcompat.porting.verify.trials import Agreement, Trial

Progress = Callable[[str], None]
_SHOWN = 5
_MOST_NAMES = 20


def silent(step: str) -> None:
    """The Progress of a caller who wants none."""


@dataclass
class Report:
    """The outcome of `verify`. Print it for the details."""

    backend: str
    _comparisons: list[Comparison] = field(default_factory=list)
    # What kept a trial from running, and where the port first differs.
    _findings: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _has_gradients: bool = True
    _tried: list[str] = field(default_factory=list)
    # For each trial that has one.
    _agreements: list[Agreement] = field(default_factory=list)
    # The end-to-end comparisons that failed by rounding alone, as every node was right.
    _drift: list[Comparison] = field(default_factory=list)
    _unreached: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self._findings and all_ok(self._comparisons)

    @property
    def output_error(self) -> float:
        """The largest error of an output, a buffer or a node's result, relative to its scale."""
        own = largest_error(self._comparisons, values=True)
        return max([own, *(agreement.output_error for agreement in self._agreements)])

    @property
    def gradient_error(self) -> float:
        """NaN if gradients were not compared with the source's."""
        if not self._has_gradients:
            return math.nan
        own = largest_error(self._comparisons, values=False)
        return max([own, *(agreement.gradient_error for agreement in self._agreements)])

    @property
    def unreached(self) -> list[str]:
        """The trained weights whose gradient was zero in every trial."""
        return list(self._unreached)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [
            f"on {self.backend} the port {'matches' if self.ok else 'differs from'} its source"
        ]
        if self._comparisons:
            errors = self._errors(self.output_error, self.gradient_error)
            lines += [f"at most, of scale: {errors}", f"tried: {'; '.join(self._tried)}"]
        if self._agreements:
            dtypes, outputs, gradients = zip(*self._agreements, strict=True)
            errors = self._errors(max(outputs), max(gradients))
            lines.append(f"graph and source, in {' and '.join(sorted(set(dtypes)))}: {errors}")
        if self._drift:
            errors = self._errors(*(largest_error(self._drift, values=v) for v in (True, False)))
            lines.append(f"end to end, rounding adds up or breaks ties: {errors}")
        if noisy := sum(c.ok and c.error > c.tolerance for c in self._comparisons):
            lines.append(f"{noisy} tensors exceed the tolerance, but not their rounding noise")
        if names := self._unreached:
            more = f", and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
            lines.append(f"no trial reached these weights: {', '.join(names[:_MOST_NAMES])}{more}")
        failed = [str(comparison) for comparison in self._comparisons if not comparison.ok]
        lines += [*self._findings, *failed[:_SHOWN]]
        if len(failed) > _SHOWN:
            lines.append(f"and {len(failed) - _SHOWN} more tensors differ")
        return "\n  ".join([*lines, *(f"note: {note}" for note in self._notes)])

    __repr__ = __str__

    def _errors(self, outputs: float, gradients: float) -> str:
        by = f"by {gradients:.1e}" if self._has_gradients else "not compared"
        return f"outputs by {outputs:.1e}, gradients {by}"


def report_on(
    backend: str, program: Program, weights: Mapping[str, Weight], trials: Sequence[Trial]
) -> Report:
    """With what the capture established, and no comparison yet."""
    has_gradients = all(trial.has_gradients for trial in trials)
    reached = {key for trial in trials for key, x in trial.expected.items() if x.magnitude}
    trained = (n for n, w in first_names(weights).items() if w.role == "trained" and w.array.size)
    return Report(
        backend,
        _notes=notes_of(program, trials),
        _has_gradients=has_gradients,
        _agreements=[trial.agreement for trial in trials if trial.agreement],
        _unreached=[name for name in trained if has_gradients and (GRADIENT, name) not in reached],
    )


def notes_of(program: Program, trials: Sequence[Trial]) -> list[str]:
    notes = [note for graph in program.graphs.values() for note in graph.notes]
    if not all(trial.has_gradients for trial in trials):
        notes.append("the source has no gradients, so the port's were not compared with any")
    notes += [
        f"the port has no {mode} mode, because {why}" for mode, why in program.refusals.items()
    ]
    return list(dict.fromkeys(notes))
