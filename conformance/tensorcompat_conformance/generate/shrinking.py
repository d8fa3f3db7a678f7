"""Makes a failing case smaller, by lowering and deleting the choices that it was drawn from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from tensorcompat.core import trees
from tensorcompat.workers import codec
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import CaseStream
from tensorcompat_conformance.generate.values import FLOAT_REGIMES


def shrink(
    source: CaseStream, choices: bytes, fails: Callable[[Case], bool], spent: Callable[[], bool]
) -> None:
    """Calls `fails` on ever smaller cases. The last one that it accepts is the smallest."""
    best = source.case(choices)
    tried = set()

    def accepts(case: Case) -> bool:
        nonlocal best
        if spent() or case.dtype != best.dtype or _size(case) >= _size(best):
            return False
        if (identity := _identity(case)) in tried:
            return False
        tried.add(identity)
        if fails(case):
            best = case
        return best is case

    def improves(edited: bytes) -> bool:
        case = None
        # An error of the generator must not cost the failure that is in hand.
        with suppress(Exception):
            case = source.case(edited)
        # These two are drawn last, so that any edit would change them by chance.
        kept = {"variant": best.variant, "extra_route": best.extra_route}
        return case is not None and accepts(replace(case, **kept))  # type: ignore[arg-type]

    previous = None
    while previous is not best and not spent():
        previous, choices = best, _used(source, choices)
        for position in range(len(choices)):
            if not spent():
                choices = next(filter(improves, _edits(choices, position)), choices)
    for variant in (0, best.variant % 6):
        accepts(replace(best, variant=variant))


def _edits(choices: bytes, position: int) -> Iterator[bytes]:
    if position >= len(choices) or not choices[position]:
        return
    before, value, after = choices[:position], choices[position], choices[position + 1 :]
    yield before
    # A lower choice often makes fewer follow, as a lower rank has fewer sizes.
    for lower in dict.fromkeys((0, value // 4, value // 2, value * 3 // 4)):
        for dropped in range(3 if lower in (0, value // 2) else 1):
            yield before + bytes([lower]) + after[dropped:]


def _used(source: CaseStream, choices: bytes) -> bytes:
    """Without the end that the generator never reads."""
    whole = _identity(source.case(choices))
    for length in range(16, len(choices), 16):
        with suppress(Exception):
            if _identity(source.case(choices[:length])) == whole:
                return choices[:length]
    return choices


def _identity(case: Case) -> bytes:
    return codec.pack(vars(case))


def _size(case: Case) -> tuple[float, ...]:
    numbers = [x for x in trees.leaves([case.args, case.kwargs]) if type(x) is int]
    return (
        sum(math.prod(size or 1 for size in leaf.shape) for leaf in case.leaves),
        sum(leaf.ndim for leaf in case.leaves) + sum(layout != "plain" for layout in case.layouts),
        sum(rank for rank, regime in enumerate(FLOAT_REGIMES) if regime in case.labels),
        len(repr([case.args, case.kwargs])),
        sum(map(abs, numbers)),
        case.variant,
    )
