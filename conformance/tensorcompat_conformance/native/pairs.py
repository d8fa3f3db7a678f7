"""Picks cases so that each kind of argument meets each other kind, in few cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import Example
from tensorcompat_conformance.native import arguments


def covering(examples: Sequence[Example]) -> Iterator[Example]:
    """Each in turn is the one with the most pairs that no earlier one had, until none is left."""
    unseen = [set(combinations(_kinds(example.case), 2)) for example in examples]
    while any(unseen):
        best = max(range(len(examples)), key=lambda position: len(unseen[position]))
        yield examples[best]
        seen = set(unseen[best])
        for pairs in unseen:
            pairs -= seen


def _kinds(case: Case) -> list[str]:
    given = arguments.named(case)
    return sorted(
        {
            f"{name}: {kind}"
            for name in arguments.parameters_of(case.op)
            for kind in (_kinds_of(given[name], case) if name in given else ["left out"])
        }
    )


def _kinds_of(value: Any, case: Case) -> Iterator[str]:
    if isinstance(value, dict) and "leaf" in value:
        shape = case.leaves[value["leaf"]].shape
        yield f"{min(len(shape), 4)} axes"
        yield f"one column {shape[-1:] == (1,)}"
        yield f"tracked {value['leaf'] in case.wrt}"
    elif isinstance(value, (tuple, list)):
        yield f"{min(len(value), 4)} items"
        for last in value[-1:]:
            yield from _kinds_of(last, case)
    elif isinstance(value, slice):
        yield from (f"from {value.start}", f"to {value.stop}", f"by {value.step}")
    elif type(value) is int:
        yield str(min(max(value, -1), 2))
    else:
        yield repr(value)
