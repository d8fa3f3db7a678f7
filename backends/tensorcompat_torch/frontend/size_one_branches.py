"""Finds the sizes for which the source takes another branch at 1.

torch assumes that a symbolic size is at least 2, so it answers `batch == 1` with no guard.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import FrameType
from typing import Any

import torch

from tensorcompat.extend import Function
from tensorcompat.porting.frontend import (
    Examples,
    Graph,
    PortError,
    is_library,
    replaced,
    without_sizes_of_one,
)

_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


class Branches:
    """Answers the source's questions on sizes as if those in `ones` were 1."""

    def __init__(self, ones: frozenset[str] = frozenset()) -> None:
        self._ones = ones
        # The further sizes at whose value of 1 some answer would differ.
        self.sensitive: set[str] = set()

    @contextlib.contextmanager
    def watching(self, symbols: Mapping[str, Any]) -> Iterator[None]:
        native = torch.SymBool.__bool__

        def answer_to(condition: Any, ones: frozenset[str]) -> Any:
            at_one = condition.node.expr.xreplace({symbols[name]: 1 for name in ones})
            environment = condition.node.shape_env
            return at_one if type(at_one) is bool else environment._maybe_evaluate_static(at_one)

        def plain_if_changed(compare: Function) -> Function:
            """`size > 1 and flag` gives the comparison itself, which must then be False too."""

            def compared(size: Any, other: Any) -> Any:
                result = compare(size, other)
                if isinstance(result, torch.SymBool) and _is_the_source(sys._getframe(1)):
                    usual, given = (answer_to(result, ones) for ones in (frozenset(), self._ones))
                    if usual is not None and given is not None and bool(usual) != bool(given):
                        return bool(given)
                return result

            return compared

        def decide(condition: Any) -> bool:
            environment, answer = condition.node.shape_env, partial(answer_to, condition)
            if not _is_the_source(sys._getframe(1)) or not condition.node.expr.free_symbols:
                return bool(native(condition))
            if answer(frozenset()) is None:
                return bool(native(condition))  # It gets a guard, which a port checks at 1 too.
            if (given := answer(self._ones)) is None:
                raise PortError("a branch depends on several sizes")
            # A guard may refuse a size of 1 already.
            free = (name for name in symbols if environment.var_to_range[symbols[name]].lower <= 2)
            self.sensitive |= {name for name in free if answer(self._ones | {name}) != given}
            return bool(given)

        with contextlib.ExitStack() as patches:
            patches.enter_context(replaced(torch.SymBool, "__bool__", decide))
            for name in _COMPARISONS if self._ones else ():
                compared = plain_if_changed(getattr(torch.SymInt, name))
                patches.enter_context(replaced(torch.SymInt, name, compared))
            yield


def _is_the_source(frame: FrameType) -> bool:
    # `if size:` passes through SymInt's own method.
    while frame.f_code.co_name == "__bool__" and frame.f_back is not None:
        frame = frame.f_back
    return not is_library(frame)


def checked_at_one(
    graph: Graph, branches: Branches, trace: Callable[[Branches], Graph], examples: Examples
) -> Graph:
    """`graph`, which refuses the sizes of 1 at which the source's graph is another.

    Where all sizes are 1, there is only one shape to try, so running the two decides.
    """
    pending, seen = [frozenset([name]) for name in sorted(branches.sensitive)], set()
    refused: list[frozenset[str]] = []
    while pending:
        ones = pending.pop(0)
        if ones in seen or ones == examples.sizes.keys():
            continue
        seen.add(ones)
        try:
            is_same = trace(other := Branches(ones)) == graph
        except PortError:
            is_same = False
        if is_same:
            pending += [ones | {name} for name in sorted(other.sensitive)]
        else:
            refused.append(ones)
    return without_sizes_of_one(graph, examples.signature, refused)
