"""What a run is to do, in jobs that do not depend on one another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tensorcompat.core.dtypes import DTYPES, HALVES
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.plugins import BUILT_IN
from tensorcompat.workers import pool
from tensorcompat.workers.client import Worker

# The backends whose own ops `native` can run. An outside one may list its `native_calls`.
FRAMEWORKS = ("torch", "oneflow", "nnabla")
# What stands for generated programs, where a job or a cell names its op.
PROGRAMS = "programs"
_JOB_SIZE, _PROGRAMS_IN_A_JOB = 500, 100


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
    # Whether a case of many steps takes only one of its derivative routes.
    rotates_routes: bool = False
    programs: int = 0
    # The `module:function` to check in the place of the op.
    implementation: str | None = None
    # Whether that function fails if it refuses one of `dtypes`.
    requires_dtypes: bool = False

    def jobs(self) -> list[Job]:
        work = [(op, self.examples, _JOB_SIZE) for op in self.ops]
        return [
            Job(op, range(start, min(start + size, count)))
            for op, count, size in (*work, (PROGRAMS, self.programs, _PROGRAMS_IN_A_JOB))
            for start in range(0, count, size)
        ]

    @contextmanager
    def workers(self) -> Iterator[list[Worker]]:
        named = self.backends or pool.usable_backends(self.pythons)
        names = [x for x in named if not self.native or x in FRAMEWORKS or x not in BUILT_IN]
        with pool.running(names, self.pythons, timeout=self.timeout, device=self.device) as workers:
            if self.native:
                workers = [x for x in workers if x.backend in FRAMEWORKS or x.info["native_calls"]]
                others = [name for name in named if all(x.backend != name for x in workers)]
                if not workers or (others and self.backends):
                    raise ArgumentError(
                        f"--native needs {', '.join(FRAMEWORKS)} or a backend with native_calls; "
                        f"got {', '.join(others)}"
                    )
            has_one = any(dtype in x.info["dtypes"] for x in workers for dtype in self.dtypes)
            if set(self.dtypes) <= set(HALVES) and not has_one:
                raise ArgumentError(
                    f"nothing to check: there is no {' or '.join(self.dtypes)} "
                    f"on {', '.join(names)}"
                )
            yield workers
