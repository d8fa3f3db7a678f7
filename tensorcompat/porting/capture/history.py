"""Refuses a source whose result depends on what earlier calls have left in plain variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tensorcompat.core import plugins
from tensorcompat.ir.builder import UntranslatableError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import Weight
from tensorcompat.porting.capture.caches import shifted
from tensorcompat.porting.capture.python_state import Snapshot
from tensorcompat.porting.source.interface import Call, Examples, Source
from tensorcompat.porting.source.test_inputs import recipes_for
from tensorcompat.porting.verify.run_once import are_close, observe
from tensorcompat.porting.verify.run_source import SourceFailedError, SourceRunner


def require_no_history(source: Source, mode: str, examples: Examples, graph: Graph) -> None:
    """For a source whose subjects have `reset`. Most such variables are logs, and do no harm."""
    # An example of zeros may leave the state as it was.
    sizes = {name: n if n > 1 else examples.others[name][0] for name, n in examples.sizes.items()}
    call = examples.call(mode, sizes, recipes_for(examples.arrays, graph))
    weights, backend = source.weights(call), plugins.load_backend(source.backend)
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
            alone = SourceRunner(source, weights).observe(call, gradients=False)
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
