"""Records a source whose framework works at one shape, so that the graph serves other sizes.

The source runs once with symbolic sizes, and the graph gets their formulas and guards. If it turns
a size into a plain number, as `range(n)` does, it is recorded at each value that the port serves.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from tensorcompat.core.errors import PortError
from tensorcompat.core.frames import frames_of, source_line
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.ir.builder import Builder
from tensorcompat.ir.graph import Graph
from tensorcompat.porting.capture.fit_sizes import fitted_over_a_range
from tensorcompat.porting.source.interface import Call, Examples, Sizes


def record_for_all_sizes(
    record_at: Callable[[Call], Graph], mode: str, examples: Examples, *, computes: bool = True
) -> Graph:
    """`record_at` follows the sizes of `call.tracker`. It `computes` if it runs the model too."""

    def record(sizes: Sizes, plain: Mapping[str, str]) -> tuple[Graph, dict[str, str]]:
        """Also gives the sizes that became plain numbers, beyond those that are so already."""
        tracker = SizeTracker(sizes, plain)
        try:
            graph = record_at(replace(examples.call(mode, sizes), tracker=tracker))
        finally:
            tracker.is_active = False
        return _with_guards(graph, tracker, examples), tracker.specialized

    base = examples.sizes_above_one
    plain: dict[str, str] = {}
    while True:
        try:
            graph, found = record(base, plain)
        except Exception as error:
            # Code in C may refuse a symbolic number. Any other error comes again with plain ones.
            line = source_line(frames_of(error.__cause__ or error))
            if not (found := {name: line for name in base if name not in plain}):
                raise
        if not found:
            break
        plain |= found
    if not plain:
        return graph

    def record_in_range(sizes: Sizes) -> Graph:
        other, found = record(sizes, plain)
        if found:
            raise PortError(f"the source uses {min(found)} as a plain number")
        return other

    return fitted_over_a_range(record_in_range, graph, plain, examples, computes=computes)


def _with_guards(graph: Graph, tracker: SizeTracker, examples: Examples) -> Graph:
    """They go first, so that a port refuses a size before it computes."""
    g = Builder(examples.signature)
    for condition, rule in tracker.guards():
        g.require(g.computed(condition), rule)
    return g.finish_with(graph)
