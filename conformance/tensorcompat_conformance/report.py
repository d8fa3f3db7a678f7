"""The results of a run, and their JSON form."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from tensorcompat_conformance.verdicts import FAILURES, Verdict

FORMAT = 1

# From the least to the most serious. A cell has the most serious outcome of its cases.
OUTCOMES = ("unsupported", "pass", "deviates", *FAILURES)


def worst_outcome(outcomes: Iterable[str]) -> str:
    return max(outcomes, key=OUTCOMES.index)


@dataclass
class Cell:
    op: str
    backend: str
    dtype: str
    check: str
    outcome: str = "unsupported"
    cases: int = 0
    # The largest error as a fraction of its tolerance; None if it is not finite.
    error: float | None = 0.0
    detail: str = ""
    script: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES

    def absorb(self, other: Cell) -> None:
        self.cases += other.cases
        errors = (self.error, other.error)
        self.error = None if None in errors else max(error or 0.0 for error in errors)
        if not self.failed and worst_outcome([self.outcome, other.outcome]) != self.outcome:
            self.outcome, self.detail, self.script = other.outcome, other.detail, other.script

    def of(self, verdict: Verdict, script: str = "") -> Cell:
        """A cell in the same place, that holds one case."""
        error = float(f"{verdict.error:.3g}") if math.isfinite(verdict.error) else None
        place = (self.op, self.backend, self.dtype, self.check)
        return Cell(*place, verdict.outcome, 1, error, verdict.detail, script)


@dataclass
class Report:
    seed: int
    examples: int
    # The framework's version and its Python's, by backend.
    backends: dict[str, dict[str, str]] = field(default_factory=dict)
    cells: dict[tuple[str, str, str, str], Cell] = field(default_factory=dict)
    # For each op, how many cases fell into each class of input.
    coverage: dict[str, Counter[str]] = field(default_factory=dict)

    def cell(self, op: str, backend: str, dtype: str, check: str) -> Cell:
        key = (op, backend, dtype, check)
        if key not in self.cells:
            self.cells[key] = Cell(*key)
        return self.cells[key]

    @property
    def failures(self) -> list[Cell]:
        return [cell for _, cell in sorted(self.cells.items()) if cell.failed]

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "seed": self.seed,
            "examples": self.examples,
            "backends": self.backends,
            "cells": [asdict(cell) for _, cell in sorted(self.cells.items())],
            "coverage": {
                op: dict(sorted(seen.items())) for op, seen in sorted(self.coverage.items())
            },
        }
