"""Runs the generators under Hypothesis."""

from __future__ import annotations

import atexit
import functools
import hashlib
import itertools
import os
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.configuration import set_hypothesis_home_dir

from tensorcompat.core.dtypes import HALVES, is_float
from tensorcompat_conformance.generate.case import RANDOM, Case, stored
from tensorcompat_conformance.generate.catalog import Generator, catalog
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call
from tensorcompat_conformance.generate.routes import EXTRA_ROUTE_MIX

# Hypothesis draws a case's leading choices in one piece, and a hash of those gives the rest. With
# a draw for each, most examples are mutations of a few, and take longer to make than to check.
_LEADING_CHOICES = strategies.binary(min_size=12, max_size=12)
_FURTHER_CHOICES = 244


@dataclass(frozen=True)
class CaseStream:
    """A repeatable stream of cases."""

    op: str
    generator: Generator
    dtypes: Sequence[str]
    count: int
    seed: str
    # Whether its cases may have a long axis.
    long: bool = field(default=False, kw_only=True)

    def cases(self) -> list[Case]:
        return [example.case for example in self.examples()]

    def case(self, choices: bytes) -> Case:
        draw = Draw(choices, self.op, self.dtypes, long=self.long)
        return _as_case(self.generator(draw), draw)

    def example(self, choices: bytes) -> Example:
        return Example(self, choices, self.case(choices))

    def examples(self) -> list[Example]:
        """The first is the simplest call."""
        return [self.example(choices) for choices in _choices(self.seed, self.count)]


class Example(NamedTuple):
    """A case, with what it takes to shrink it."""

    source: CaseStream
    choices: bytes
    case: Case


def _choices(seed: str, count: int) -> list[bytes]:
    """For each case, the bytes that decide it."""
    _keep_hypothesis_files_away()
    found = []

    @hypothesis.seed(zlib.crc32(seed.encode()))
    @hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(_LEADING_CHOICES)
    def collect(leading: bytes) -> None:
        further = hashlib.shake_128(leading).digest(_FURTHER_CHOICES)
        found.append(leading + further if any(leading) else leading)

    collect()
    return found[:count]


@functools.cache
def _keep_hypothesis_files_away() -> None:
    """Hypothesis would leave a folder in the user's working directory."""
    if "HYPOTHESIS_STORAGE_DIRECTORY" not in os.environ:
        folder = tempfile.mkdtemp(prefix="tensorcompat-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        set_hypothesis_home_dir(folder)


def _as_case(drawn: Arguments, choices: Draw) -> Case:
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
        dtype=choices.half or choices.dtype,
        args=args,
        kwargs=kwargs,
        leaves=[stored(choices.rounded(leaf.array), leaf.layout) for leaf in leaves],
        layouts=[leaf.layout for leaf in leaves],
        wrt=wrt,
        variant=choices.integer(0, 11),
        extra_route=choices.choice(*EXTRA_ROUTE_MIX),
        seed=choices.seed,
        labels=sorted(labels),
    )


def valid_cases(op: str, dtypes: Sequence[str], count: int, seed: str) -> CaseStream | None:
    entry = catalog()[op]
    accepted = [dtype for dtype in entry.dtypes if dtype in dtypes]
    return CaseStream(op, entry.valid, accepted, count, f"{seed}/{op}") if accepted else None


def random_examples(op: str, dtypes: Sequence[str], count: int, seed: str) -> list[Example]:
    """Calls whose result is random, which take turns with the dtypes and the backends' modes."""
    entry = catalog()[op]
    if (generator := entry.random) is None:
        return []

    def labelled(draw: Draw) -> Arguments:
        draw.labels.add(RANDOM)
        return generator(draw)

    wanted = ["int64", "int32"] if op in ("randint", "randperm") else filter(is_float, entry.dtypes)
    # Every backend has the first, so it meets each of their modes.
    accepted = [dtype for dtype in wanted if dtype in dtypes]
    turns = [*accepted[:1] * 2, *accepted] if "float32" in dtypes else accepted
    examples = []
    for number, dtype in zip(range(count), itertools.cycle(turns)):
        choices = hashlib.shake_128(f"{seed}/{op}/random/{number}".encode()).digest(64)
        example = CaseStream(op, labelled, [dtype], count, seed).example(choices)
        example.case.variant = 7 * number % 12
        examples.append(example)
    return examples


def invalid_examples(op: str, dtypes: Sequence[str], count: int, seed: str) -> list[Example]:
    """`count` of each kind of bad call."""
    entry = catalog()[op]
    # NumPy words the expected error, and has no halves.
    accepted = [dtype for dtype in entry.dtypes if dtype in dtypes and dtype not in HALVES]
    # A bad call is refused whatever its dtype, so take the one that the most backends have.
    common = ["float32"] if "float32" in accepted else accepted[:1]

    def not_a_tensor(draw: Draw) -> Arguments:
        valid = entry.valid(draw)
        return call("text", *valid.args[1:], **valid.kwargs)

    generators = [not_a_tensor, *entry.invalid] if common else []
    seed = f"{seed}/{op}/invalid"
    # Starting Hypothesis costs more than these cases do, so the kinds share one run of it.
    simplest, *others = _choices(seed, 1 + len(generators) * (count - 1))
    return [
        CaseStream(op, generator, common, count, seed).example(choices)
        for position, generator in enumerate(generators)
        for choices in (simplest, *others[position :: len(generators)])
    ]
