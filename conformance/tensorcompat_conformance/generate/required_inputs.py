"""Makes sure of the classes of input that a short run could miss by chance."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import DTYPES, FLOATS, INTEGERS
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import CaseStream, Example
from tensorcompat_conformance.generate.draw import Draw

# In a shorter run, the quotas would crowd out the ordinary cases.
_SHORTEST_RUN = 40
# An op's generator may never reach a class, so the search for one is cut short.
_ATTEMPTS = 16


class Quota(NamedTuple):
    cases: int
    dtypes: Sequence[str]
    # Empty for any.
    regimes: Sequence[str]
    # Of the case's first tensor.
    holds: Callable[[Array], object]

    def is_met_by(self, case: Case) -> bool:
        fits = case.dtype in self.dtypes and (not self.regimes or {*self.regimes} & {*case.labels})
        return bool(fits and case.leaves and self.holds(case.viewed()[0]))


def _among_numbers(special: Callable[[Array], Array]) -> Callable[[Array], object]:
    return lambda x: x.size >= 6 and special(x).any() and not special(x).all()


# float32 is the one float that every backend has.
_QUOTAS = (
    Quota(3, ["float32"], ["NaN"], _among_numbers(np.isnan)),
    Quota(2, ["float32"], ["infinities", "minus infinity"], _among_numbers(np.isinf)),
    Quota(4, ["float32"], ["small integers", "on a bound"], _among_numbers(lambda x: x == 0)),
    Quota(2, ["float32"], ["tiny"], np.size),
    Quota(2, ["float32"], ["large mean"], lambda x: x.size >= 6),
    Quota(1, ["float32"], ["large"], lambda x: x.size >= 2),
    *(Quota(1, [dtype], ["large"], lambda x: x.size >= 2) for dtype in INTEGERS),
    Quota(2, FLOATS, [], lambda x: x.size == 0),
    *(Quota(2, [dtype], [], np.size) for dtype in DTYPES),
)


def balanced(source: CaseStream) -> list[Example]:
    """The source's examples, in which those that a quota lacks take the place of spare ones."""
    drawn = source.examples()
    if len(drawn) < _SHORTEST_RUN:
        return drawn
    needed = {0}
    extra: list[Example] = []
    for number, quota in enumerate(_QUOTAS):
        meeting = (position for position, x in enumerate(drawn) if quota.is_met_by(x.case))
        wanted = max(quota.cases - sum(quota.is_met_by(x.case) for x in extra), 0)
        found = list(islice(meeting, wanted))
        needed.update(found)
        extra += islice(_aimed(source, quota, number), wanted - len(found))
    spare = [position for position in reversed(range(len(drawn))) if position not in needed]
    for position, example in zip(spare, extra, strict=False):
        drawn[position] = example
    return drawn


def _aimed(source: CaseStream, quota: Quota, number: int) -> Iterator[Example]:
    def is_promising(choices: bytes) -> bool:
        draw = Draw(choices, source.op, source.dtypes)
        return draw.dtype in quota.dtypes and (not quota.regimes or draw.regime in quota.regimes)

    if {*quota.dtypes} & {*source.dtypes}:
        keys = (f"{source.seed}/{number}/{attempt}".encode() for attempt in range(100 * _ATTEMPTS))
        stream = (hashlib.shake_128(key).digest(256) for key in keys)
        for example in map(source.example, islice(filter(is_promising, stream), _ATTEMPTS)):
            if quota.is_met_by(example.case):
                yield example
