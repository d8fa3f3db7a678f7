"""Runs the generators under Hypothesis: to list cases, and to shrink one that fails."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.configuration import set_hypothesis_home_dir

from tensorcompat.workers import codec
from tensorcompat_conformance.case import Case, stored
from tensorcompat_conformance.catalog import Generator, catalog
from tensorcompat_conformance.draw import Call, Draw, Leaf, call
from tensorcompat_conformance.routes import EXTRA_ROUTE_MIX

# One draw holds all of a case's choices. With a draw for each, most of Hypothesis's examples are
# mutations of a few, and they take several times as long to make.
_CHOICES = strategies.binary(min_size=128, max_size=128)


@dataclass(frozen=True)
class Source:
    """A repeatable stream of cases."""

    op: str
    generator: Generator
    dtypes: Sequence[str]
    count: int
    seed: str

    def cases(self) -> list[Case]:
        found: list[Case] = []
        self._run(found.append, (Phase.generate,))
        return found[: self.count]

    def shrink(self, failing: Case, fails: Callable[[Case], bool], budget: int) -> Case:
        """The simplest case that Hypothesis finds to fail too, in at most `budget` trials."""
        verdicts = {_identity(failing): True}
        smallest: list[Case] = []

        def test(case: Case) -> None:
            key = _identity(case)
            if smallest and key not in verdicts and len(verdicts) <= budget:
                verdicts[key] = fails(case)
            if verdicts.get(key):
                smallest[:] = [case]
                raise _StillFailsError

        with suppress(_StillFailsError):
            self._run(test, (Phase.generate, Phase.shrink))
        return smallest[0] if smallest else failing

    def _run(self, test: Callable[[Case], None], phases: Sequence[Phase]) -> None:
        _keep_hypothesis_files_away()

        @hypothesis.seed(zlib.crc32(self.seed.encode()))
        @hypothesis.settings(
            max_examples=self.count,
            phases=phases,
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            print_blob=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        @hypothesis.given(_CHOICES)
        def run(choices: bytes) -> None:
            draw = Draw(choices, self.op, self.dtypes)
            test(_as_case(self.generator(draw), draw))

        run()


class _StillFailsError(Exception):
    pass


@functools.cache
def _keep_hypothesis_files_away() -> None:
    """Hypothesis would leave a folder in the user's working directory."""
    if "HYPOTHESIS_STORAGE_DIRECTORY" not in os.environ:
        folder = tempfile.mkdtemp(prefix="tensorcompat-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        set_hypothesis_home_dir(folder)


def _identity(case: Case) -> bytes:
    return codec.pack(vars(case))


def _as_case(drawn: Call, choices: Draw) -> Case:
    leaves: list[Leaf] = []
    labels = set(choices.labels)

    def placeholder(value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return type(value)(placeholder(item) for item in value)
        if not isinstance(value, Leaf):
            return value
        if value in leaves:
            labels.add("same tensor twice")
        else:
            leaves.append(value)
        return {"leaf": leaves.index(value)}

    args = placeholder(list(drawn.args))
    kwargs = {name: placeholder(value) for name, value in drawn.kwargs.items()}
    wrt = [i for i, x in enumerate(leaves) if x.differentiable and x.array.dtype.kind == "f"]
    if len(wrt) > 1 and choices.one_in(3):
        kept = choices.choice(*wrt)
        wrt = [i for i in wrt if i == kept or choices.one_in(3)]
        labels.add("some gradients only")
    return Case(
        op=choices.op,
        dtype=choices.dtype,
        args=args,
        kwargs=kwargs,
        leaves=[stored(leaf.array, leaf.layout) for leaf in leaves],
        layouts=[leaf.layout for leaf in leaves],
        wrt=wrt,
        variant=choices.integer(0, 11),
        extra_route=choices.choice(*EXTRA_ROUTE_MIX),
        seed=choices.seed,
        labels=sorted(labels),
    )


def valid_source(op: str, dtypes: Sequence[str], count: int, seed: str) -> Source | None:
    entry = catalog()[op]
    accepted = [dtype for dtype in entry.dtypes if dtype in dtypes]
    return Source(op, entry.valid, accepted, count, f"{seed}/{op}") if accepted else None


def invalid_sources(op: str, dtypes: Sequence[str], count: int, seed: str) -> list[Source]:
    entry = catalog()[op]
    accepted = [dtype for dtype in entry.dtypes if dtype in dtypes]
    # A bad call is refused whatever its dtype, so take the one that the most backends have.
    common = ["float32"] if "float32" in accepted else accepted[:1]

    def not_a_tensor(draw: Draw) -> Call:
        valid = entry.valid(draw)
        return call("text", *valid.args[1:], **valid.kwargs)

    return [
        Source(op, generator, common, count, f"{seed}/{op}/invalid {position}")
        for position, generator in enumerate([not_a_tensor, *entry.invalid])
        if common
    ]
