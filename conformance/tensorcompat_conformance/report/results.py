"""The results of a run, and their JSON form."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorcompat import __version__
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.oracle.verdicts import FAILURES, Verdict
from tensorcompat_conformance.report.saved import SavedCase

FORMAT = 1

# From the least to the most serious. A cell has the most serious outcome of its cases.
OUTCOMES = ("unsupported", "pass", *FAILURES)
CHECKS = ("value", "gradient", "second_gradient", "recompute", "distribution", "invalid_input")
# How the detail of a cell begins if the framework has no such op.
MISSING = "missing: "

# The op, the backend, the dtype and the check.
Place = tuple[str, str, str, str]
Versions = dict[str, dict[str, str]]


def worst_outcome(outcomes: Iterable[str]) -> str:
    return max(outcomes, key=OUTCOMES.index)


def versions_of(workers: Sequence[Worker]) -> Versions:
    return {
        worker.backend: {key: worker.info[key] for key in ("version", "python", "numpy")}
        | {"device": worker.info["device"] or "cpu"}
        for worker in workers
    }


@dataclass(frozen=True)
class Finding:
    """A case that failed."""

    verdict: Verdict
    script: str
    case: SavedCase
    shrunk: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "outcome": self.verdict.outcome,
            "detail": self.verdict.detail,
            "script": self.script,
            "shrunk": self.shrunk,
            "symptom": self.verdict.symptom,
            "traits": sorted(self.verdict.traits),
            "case": self.case.name,
        }


@dataclass
class Cell:
    op: str
    backend: str
    dtype: str
    check: str
    outcome: str = "unsupported"
    cases: int = 0
    # The largest error, as a fraction of its tolerance.
    error: float = 0.0
    # Why it is unsupported.
    reason: str = ""
    # One for each way of failing, the most serious first.
    findings: list[Finding] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return self.op, self.backend, self.dtype, self.check

    @property
    def title(self) -> str:
        return f"{self.op} on {self.backend}, {self.dtype}, {self.check}"

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES

    @property
    def detail(self) -> str:
        return self.findings[0].verdict.detail if self.findings else self.reason

    def count(self, verdict: Verdict, cases: int = 1) -> None:
        self.cases += cases
        self.error = max(self.error, float(f"{verdict.error:.3g}"))
        self.outcome = worst_outcome([self.outcome, verdict.outcome])

    def shows(self, symptom: str) -> bool:
        return any(finding.verdict.symptom == symptom for finding in self.findings)

    def add(self, finding: Finding) -> None:
        known = [(x.verdict.symptom, x.verdict.traits) for x in self.findings]
        if (finding.verdict.symptom, finding.verdict.traits) not in known:
            self.findings.append(finding)
            self.findings.sort(key=lambda finding: -OUTCOMES.index(finding.verdict.outcome))

    def absorb(self, other: Cell) -> None:
        self.count(Verdict(other.outcome, error=other.error), other.cases)
        self.reason = self.reason or other.reason
        for finding in other.findings:
            self.add(finding)

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "backend": self.backend,
            "dtype": self.dtype,
            "check": self.check,
            "outcome": self.outcome,
            "cases": self.cases,
            "error": self.error if math.isfinite(self.error) else None,
            "detail": self.detail,
            "script": self.findings[0].script if self.findings else "",
            "findings": [finding.as_json() for finding in self.findings],
        }


def summary(cells: Sequence[Cell]) -> str:
    """One word for several cells."""
    if not cells:
        return "not run"
    if all(cell.detail.startswith(MISSING) for cell in cells):
        return "missing"
    return worst_outcome(cell.outcome for cell in cells)


@dataclass
class Report:
    seed: int
    examples: int
    native: bool = False
    programs: int = 0
    # The function that was checked in the place of the op.
    implementation: str | None = None
    # False if the run was cut short.
    complete: bool = False
    backends: Versions = field(default_factory=dict)
    cells: dict[Place, Cell] = field(default_factory=dict)
    # For each op, how many cases fell into each class of input.
    coverage: dict[str, Counter[str]] = field(default_factory=dict)
    # What was left unchecked, in sentences.
    notes: list[str] = field(default_factory=list)
    # How many elements were held to a tolerance, and how many had no defined result.
    compared: Counter[Place] = field(default_factory=Counter)
    not_compared: Counter[Place] = field(default_factory=Counter)

    def cell(self, op: str, backend: str, dtype: str, check: str) -> Cell:
        key = (op, backend, dtype, check)
        if key not in self.cells:
            self.cells[key] = Cell(*key)
        return self.cells[key]

    def absorb(self, other: Report) -> None:
        for place, cell in other.cells.items():
            self.cell(*place).absorb(cell)
        for op, seen in other.coverage.items():
            self.coverage.setdefault(op, Counter()).update(seen)
        self.notes = list(dict.fromkeys([*self.notes, *other.notes]))
        self.compared.update(other.compared)
        self.not_compared.update(other.not_compared)

    @property
    def failures(self) -> list[Cell]:
        return [cell for _, cell in sorted(self.cells.items()) if cell.failed]

    def grid(self) -> dict[str, dict[str, list[Cell]]]:
        """The cells by op and then by backend."""
        grid: dict[str, dict[str, list[Cell]]] = {}
        for _, cell in sorted(self.cells.items()):
            row = grid.setdefault(cell.op, {name: [] for name in self.backends})
            row[cell.backend].append(cell)
        return grid

    def tally(self) -> str:
        cells = self.cells.values()
        failed, run = len(self.failures), sum(cell.cases > 0 for cell in cells)
        return (
            f"{'Interrupted: ' * (not self.complete)}{run - failed:,} cells passed and "
            f"{failed:,} failed, in {sum(cell.cases for cell in cells):,} comparisons."
        )

    def elements_tally(self) -> str:
        left_out = self.not_compared.total()
        total = left_out + self.compared.total()
        return (
            f"{left_out:,} of {total:,} elements ({left_out / max(total, 1):.1%}) were not "
            "compared, such as gradients at a NaN."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "tensorcompat": __version__,
            "seed": self.seed,
            "examples": self.examples,
            "native": self.native,
            "programs": self.programs,
            "implementation": self.implementation,
            "notes": self.notes,
            "complete": self.complete,
            "backends": self.backends,
            "compared": self.compared.total(),
            "not_compared": self.not_compared.total(),
            "cells": [
                cell.as_json()
                | {"compared": self.compared[place], "not_compared": self.not_compared[place]}
                for place, cell in sorted(self.cells.items())
            ],
            "coverage": {
                op: dict(sorted(seen.items())) for op, seen in sorted(self.coverage.items())
            },
        }
