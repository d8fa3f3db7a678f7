"""What a run is to do, in jobs that do not depend on one another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from tensorcompat.core.dtypes import DTYPES
from tensorcompat.core.errors import ArgumentError
from tensorcompat.workers import pool
from tensorcompat.workers.client import Worker

# The backends whose own ops `native` can run.
FRAMEWORKS = ("torch", "oneflow", "nnabla")
_JOB_SIZE = 500


@dataclass(frozen=True)
class Job:
    op: str
    # The numbers of the op's examples.
    examples: range


@dataclass(frozen=True, kw_only=True)
class Plan:
    ops: Sequence[str]
    seed: int
    examples: int
    # Empty for all that can be used.
    backends: Sequence[str] = ()
    dtypes: Sequence[str] = DTYPES
    pythons: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    timeout: float = 60.0
    native: bool = False
    shrink: bool = True

    def jobs(self) -> list[Job]:
        return [
            Job(op, range(start, min(start + _JOB_SIZE, self.examples)))
            for op in self.ops
            for start in range(0, self.examples, _JOB_SIZE)
        ]

    def workers(self) -> AbstractContextManager[list[Worker]]:
        backends = self.backends or pool.usable_backends(self.pythons)
        if self.native:
            others = [name for name in backends if name not in FRAMEWORKS]
            backends = [name for name in backends if name in FRAMEWORKS]
            if not backends or (others and self.backends):
                raise ArgumentError(
                    f"--native needs one of {', '.join(FRAMEWORKS)}; got {', '.join(others)}"
                )
        return pool.running(backends, self.pythons, timeout=self.timeout, device=self.device)
