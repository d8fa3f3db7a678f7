"""Makes sure of the classes of input that a short run could miss by chance."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tensorcompat.core.backend import Array
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import ALL_DTYPES, FLOATS, INTEGERS
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import CaseStream, Example
from tensorcompat_conformance.generate.draw import LONG_AXES, Draw

# In a shorter run, the quotas would crowd out the ordinary cases.
_SHORTEST_RUN = 40
# An op's generator may never reach a class, so the search for one is cut short.
_ATTEMPTS = 16
_LONG_CASES = 3
# Of the inputs of a case with a long axis, or of its results if it has no inputs.
_MOST_ELEMENTS = 2**13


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
    *(Quota(2, [dtype], [], np.size) for dtype in ALL_DTYPES),
)


def balanced(source: CaseStream) -> list[Example]:
    """The source's examples, in which those that a quota lacks take the place of spare ones."""
    drawn = source.examples()
    if len(drawn) < _SHORTEST_RUN:
        return drawn
    needed = {0}
    extra = list(islice(with_long_axes(source), _LONG_CASES))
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


def with_long_axes(source: CaseStream) -> Iterator[Example]:
    dtypes = ["float32"] if "float32" in source.dtypes else source.dtypes
    source = replace(source, dtypes=dtypes, long=True)
    for attempt in range(10 * _ATTEMPTS):
        key = f"{source.seed}/long/{attempt}".encode()
        example = source.example(hashlib.shake_128(key).digest(256))
        if _is_long_and_quick(example.case):
            example.case.labels.append("long axis")
            yield example


def _is_long_and_quick(case: Case) -> bool:
    def are_few(arrays: Sequence[Array]) -> bool:
        return sum(x.size for x in arrays) <= _MOST_ELEMENTS

    def have_one(arrays: Sequence[Array]) -> bool:
        return any(x.size and max(x.shape, default=0) >= LONG_AXES[0] for x in arrays)

    if OPS[case.op].facts.creates:
        return have_one(results := case.reference()) and are_few(results)
    return have_one(case.leaves) and are_few(case.leaves)


def _aimed(source: CaseStream, quota: Quota, number: int) -> Iterator[Example]:
    def is_promising(choices: bytes) -> bool:
        draw = Draw(choices, source.op, source.dtypes)
        has_dtype = (draw.half or draw.dtype) in quota.dtypes
        return has_dtype and (not quota.regimes or draw.regime in quota.regimes)

    if {*quota.dtypes} & {*source.dtypes}:
        keys = (f"{source.seed}/{number}/{attempt}".encode() for attempt in range(100 * _ATTEMPTS))
        stream = (hashlib.shake_128(key).digest(256) for key in keys)
        for example in map(source.example, islice(filter(is_promising, stream), _ATTEMPTS)):
            if quota.is_met_by(example.case):
                yield example
