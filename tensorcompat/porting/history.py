"""Refuses a source whose result depends on what earlier calls have left in plain variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tensorcompat import registry
from tensorcompat.porting.blueprint import Weight
from tensorcompat.porting.builder import UntranslatableError
from tensorcompat.porting.caches import shifted
from tensorcompat.porting.fresh import recipes_for
from tensorcompat.porting.graph import Graph
from tensorcompat.porting.observation import are_close, observe
from tensorcompat.porting.original import Original, SourceFailedError
from tensorcompat.porting.python_state import Snapshot
from tensorcompat.porting.source import Call, Examples, Source


def require_no_history(source: Source, mode: str, examples: Examples, graph: Graph) -> None:
    """For a source whose subjects have `reset`. Most such variables are logs, and do no harm."""
    # An example of zeros may leave the state as it was.
    sizes = {name: n if n > 1 else examples.others[name][0] for name, n in examples.sizes.items()}
    call = examples.call(mode, sizes, recipes_for(examples.arrays, graph))
    weights, backend = source.weights(call), registry.load_backend(source.backend)
    for earlier in _earlier_calls(call, examples, weights):
        with source.prepared(earlier) as subject:
            before = Snapshot(source.holder(subject))
            try:
                observe(subject, earlier, backend, weights, gradients=False)
            except Exception:  # It may refuse these inputs. If it refuses all, the proof says so.
                continue
            if not before.is_touched():
                continue
            added = Snapshot(source.holder(subject)).names_beyond(before)
            names = sorted(filter(None, before.changed() | added))
            subject.reset()
            try:
                later = observe(subject, call, backend, weights, gradients=False)
            except Exception:
                later = {}
        try:
            alone = Original(source, weights).observe(call, gradients=False)
        except SourceFailedError:
            return
        if not are_close(later, alone):
            raise UntranslatableError(
                f"the result depends on earlier calls, through {' or '.join(names)}; "
                "pass that state as an input, or keep it in a buffer"
            )


def _earlier_calls(call: Call, examples: Examples, weights: Mapping[str, Weight]) -> Iterator[Call]:
    """With other values, and at the largest sizes. In training, the weights move too."""
    trained = {name: w.array for name, w in weights.items() if w.role == "trained"}
    moved = {name: shifted(x) for name, x in trained.items()} if call.mode == "train" else {}
    yield replace(call, arrays=list(map(shifted, call.arrays)), weights=moved)
    if examples.others:
        largest = {name: max(sizes) for name, sizes in examples.others.items()}
        yield replace(examples.call(call.mode, largest), draws=call.draws)
