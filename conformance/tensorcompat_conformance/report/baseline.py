"""Compares a run with an earlier report."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorcompat.core import files
from tensorcompat.core.dtypes import ALL_DTYPES
from tensorcompat.core.errors import FormatError
from tensorcompat_conformance.report.results import CHECKS, FORMAT, OUTCOMES, Cell, Place, Report

_BADNESS = {"pass": 0, "unsupported": 1, "mismatch": 2, "crash": 3, "timeout": 3}


@dataclass(frozen=True)
class Change:
    cell: Cell
    # None if the baseline has no such cell.
    before: str | None

    @property
    def is_worse(self) -> bool:
        if self.before is None:
            return self.cell.failed
        return _BADNESS[self.cell.outcome] > _BADNESS[self.before]

    def __str__(self) -> str:
        return f"{self.cell.title}: {self.before or 'not in the baseline'} -> {self.cell.outcome}"


@dataclass(frozen=True)
class Baseline:
    seed: int
    examples: int | None
    native: bool
    outcomes: dict[Place, str]
    programs: int | None = None

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(backend for _, backend, _, _ in self.outcomes))

    def changes(self, report: Report) -> list[Change]:
        """Each cell whose outcome differs, and each new one that fails."""
        return [
            Change(cell, self.outcomes.get(place))
            for place, cell in sorted(report.cells.items())
            if (self.outcomes[place] != cell.outcome if place in self.outcomes else cell.failed)
        ]


def load(path: Path) -> Baseline:
    content = files.read_json(path, "report", FORMAT)

    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise FormatError(f"{path} is not a report: {problem}")

    cells: Any = content.get("cells")
    seed: Any = content.get("seed")
    examples, native = content.get("examples"), content.get("native", False)
    require(isinstance(cells, list), "it has no list of cells")
    require(type(seed) is int, "its seed is not an integer")
    require(examples is None or (type(examples) is int and examples > 0), "examples is no count")
    require(type(native) is bool, "native is neither true nor false")
    programs = content.get("programs")
    require(programs is None or (type(programs) is int and programs >= 0), "programs is no count")
    known = {"op": None, "backend": None, "dtype": ALL_DTYPES, "check": CHECKS, "outcome": OUTCOMES}
    outcomes: dict[Place, str] = {}
    for number, cell in enumerate(cells, 1):
        for key, values in known.items():
            value = cell.get(key) if isinstance(cell, dict) else None
            sound = isinstance(value, str) and (values is None or value in values)
            require(sound, f"cell {number} has the {key} {repr(value)[:40]}")
        place = (cell["op"], cell["backend"], cell["dtype"], cell["check"])
        require(place not in outcomes, f"cell {number} repeats an earlier one")
        outcomes[place] = cell["outcome"]
    return Baseline(seed, examples, native, outcomes, programs)
