"""`tensorcompat inspect`."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from tensorcompat.cli.steps import printable, steps
from tensorcompat.core import trees
from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import MODULE, RECOMPUTE, Ref
from tensorcompat.ir.program import first_names
from tensorcompat.ir.signature import leaf_names
from tensorcompat.porting.model import Model, load
from tensorcompat.porting.verify.report import notes_of
from tensorcompat.porting.verify.run_once import OUTPUT


def run(arguments: Namespace) -> int:
    with steps() as progress:
        progress(f"Reading {arguments.file}")
        model = load(arguments.file)
    print(printable("\n".join(_lines(model))))
    return 0


def _lines(model: Model) -> Iterator[str]:
    program, signature = model._program, model._program.signature
    yield f"{model._origin['name']}, captured from {model._origin['backend']} in {model._mode} mode"
    yield "\nInputs"
    yield from (f"  {s.name}: {s.dtype} {s.describe_shape()}" for s in signature.slots)
    arguments = zip(
        leaf_names(signature.structure, ""), trees.leaves(signature.structure), strict=True
    )
    yield from (f"  {name}: fixed to {v!r}" for name, v in arguments if not isinstance(v, Ref))
    yield from (f"  {name} is at least {least}" for name, least in signature.minimum.items())
    nodes = (node for graph in program.graphs.values() for node in graph.nodes)
    rules = (arguments_of(node)["rule"] for node in nodes if node.op == "require")
    yield from (f"  only if {rule}" for rule in dict.fromkeys(map(str, rules)))
    yield "\nOutputs, for the example"
    expected = model._trials[0].expected
    yield from (f"  {name}: {e.shape}" for (kind, name), e in expected.items() if kind == OUTPUT)
    yield "\nGraphs"
    for mode, graph in program.graphs.items():
        counts = Counter(graph.nodes[node].op for node in graph.computed())
        blocks = Counter(node.op for node in graph.nodes if node.blocks)
        held = f"{blocks[MODULE]:,} module calls, {blocks[RECOMPUTE]} recompute regions"
        yield f"  {mode}: {counts.total():,} ops, {held}"
        yield f"    {', '.join(f'{op} {count}' for op, count in counts.most_common())}"
    own = first_names(model._weights)
    trained = sum(weight.array.size for weight in own.values() if weight.role == "trained")
    size = sum(weight.array.nbytes for weight in own.values()) / 2**20
    yield f"\nWeights: {len(own):,} tensors, {trained:,} trained values, {size:,.1f} MiB"
    first = {weight: name for name, weight in own.items()}
    for name, weight in model._weights.items():
        role = weight.role if name in own else f"tied to {first[weight]}"
        yield f"  {name}: {weight.array.dtype.name} {weight.array.shape}, {role}"
    yield "\nTrials"
    yield from (f"  {trial.label}" for trial in model._trials)
    yield from (f"\nNote: {note}" for note in notes_of(program, model._trials))
