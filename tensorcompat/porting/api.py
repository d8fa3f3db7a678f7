"""`tc.capture` and `tc.port`: record a source, and prove the graph against it."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from tensorcompat.core import dtypes, interrupts, plugins
from tensorcompat.core.errors import ArgumentError, Error, FormatError, PortError
from tensorcompat.core.frames import package_of
from tensorcompat.core.seeding import refusing_seeds
from tensorcompat.ir.builder import UntranslatableError
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.program import MODES, Program, Role, Weight, first_names
from tensorcompat.nn import Module
from tensorcompat.nn.runtime.built_module import BuiltModule
from tensorcompat.nn.runtime.calling import is_pure_host
from tensorcompat.porting.capture import axes, caches
from tensorcompat.porting.capture.defaults import with_required
from tensorcompat.porting.capture.nn_source import HostSource
from tensorcompat.porting.capture.python_state import PythonState
from tensorcompat.porting.capture.versions import require_supported
from tensorcompat.porting.model import Model
from tensorcompat.porting.ported_module import RESERVED_NAMES
from tensorcompat.porting.source.frontends import (
    FOREIGN_SUFFIXES,
    Frontend,
    frontend_for,
    frontends,
    readable_suffixes,
)
from tensorcompat.porting.source.interface import Examples, Source
from tensorcompat.porting.verify.check_capture import CaptureCheck, DifferenceError
from tensorcompat.porting.verify.report import Progress, notes_of, silent
from tensorcompat.porting.verify.run_source import SourceRunner
from tensorcompat.porting.verify.size_rules import with_least_sizes
from tensorcompat.porting.verify.trials import Trial

Dynamic = Mapping[int | str, int | Sequence[int]]


@interrupts.held()
def port(
    source: Any,
    inputs: Any = None,
    to: str = "torch",
    *,
    dynamic: Dynamic | None = None,
    executor: str | None = None,
) -> BuiltModule:
    """`source` as a model of the backend `to`, with its weights, after a check that they agree.

    It is `capture`, `verify` and `build` in one call, and raises PortError if the port differs.

    >>> source = tc.nn.build(tc.nn.Linear(3, 2), "numpy")
    >>> tc.port(source, (tc.ones(1, 3),), to="torch")(tc.ones(5, 3, backend="torch")).shape
    torch.Size([5, 2])
    """
    target = plugins.load_backend(to).name
    model = captured(source_for(source, inputs, executor), inputs, dynamic)
    if not (report := model.verify(target)).ok:
        raise PortError(str(report))
    return model.build(target)


@interrupts.held()
def capture(
    source: Any, inputs: Any = None, dynamic: Dynamic | None = None, *, executor: str | None = None
) -> Model:
    """The source as a graph of ops, with its weights and the results to verify it anywhere.

    `source` is a torch, OneFlow or built `tc.nn` module, a function of nnabla Variables, the path
    of an .nnp file, or what a plug-in reads. `inputs` are its arguments, as a tuple or a dict. The
    batch may vary, and so may the axes that `dynamic` gives for an input's position or name.
    `executor` picks one of a file's.

    >>> tc.capture(tc.nn.build(tc.nn.Linear(3, 2), "numpy"), (tc.ones(1, 4, 3),), {0: 1})
    <Linear from numpy, taking x (batch, x_1, 3)>
    """
    return captured(source_for(source, inputs, executor), inputs, dynamic)


def source_for(source: Any, inputs: Any, executor: str | None = None) -> Source:
    if isinstance(source, (str, os.PathLike)):
        source = Path(os.path.expanduser(os.fsdecode(source)))
    frontend = _frontend_for(source, inputs)
    options = {} if executor is None else {"executor": executor}
    if options and not (frontend and isinstance(source, Path) and "executor" in frontend.options):
        what = source if isinstance(source, Path) else type(source).__name__
        raise ArgumentError(f"only a file with several networks has executors; got {what}")
    if frontend is None:
        found: Source = HostSource(source)
        found.origin = found.backend
    else:
        require_supported(frontend.plugin, plugins.version_of(frontend.plugin))
        found = frontend.open(source, **options)
        found.origin = frontend.plugin.name
    if isinstance(source, functools.partial):
        found.name = getattr(source.func, "__name__", type(source.func).__name__)
    found.model = source
    return found


def _frontend_for(source: Any, inputs: Any) -> Frontend | None:
    """None for a built `tc.nn` model, which is captured in the same way on every backend."""
    if isinstance(source, Model):
        raise ArgumentError("source is captured already; call its verify and build")
    if isinstance(source, type):
        raise ArgumentError(f"source must be a model, not its class; got {source.__name__}")
    if is_pure_host(source):
        return None
    if isinstance(source, Module):
        raise ArgumentError("source is only a description; port what tc.nn.build makes of it")
    if (frontend := frontend_for(source, inputs)) is not None:
        return frontend
    if isinstance(source, Path):
        is_known = source.suffix.lower() in (*FOREIGN_SUFFIXES, ".safetensors")
        raise (FormatError if os.path.isfile(source) and not is_known else ArgumentError)(
            f"a path as the source must be of one of {', '.join(readable_suffixes())}; "
            f"got {source}. Read a model file with tc.load, "
            "and load other weights into their module"
        )
    if not callable(source):
        raise ArgumentError(f"source must be a model or a function; got {type(source).__name__}")
    kinds = [frontend.description for frontend in frontends() if frontend.description]
    raise ArgumentError(
        f"source must be {', '.join(kinds)}, or what tc.nn.build makes; "
        f"got {type(source).__name__}, and no tensor of these frameworks among the inputs"
    )


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """The source runs many times, and Python forgets what it has shown whenever a filter is set."""
    shown: set[tuple[Any, str]] = set()
    show = warnings.showwarning

    def show_if_new(message: Any, category: Any, *args: Any, **kwargs: Any) -> None:
        if (category, str(message)) not in shown:
            shown.add((category, str(message)))
            show(message, category, *args, **kwargs)

    # `catch_warnings` would also drop the filters of a package that is imported meanwhile.
    warnings.showwarning = show_if_new
    try:
        yield
    finally:
        warnings.showwarning = show


@interrupts.held()
@_each_warning_once()
@refusing_seeds()
def captured(source: Source, inputs: Any, dynamic: Any, progress: Progress = silent) -> Model:
    state = PythonState(source)
    with state.kept(), ExitStack() as undo:
        model = _captured(source, inputs, dynamic, state, undo, progress)
    for note in notes_of(model._program, model._trials):
        _warn(note)
    return model


def _warn(message: str) -> None:
    """At the line that called tensorcompat."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    packages = map(package_of, frames)
    own = itertools.takewhile(("tensorcompat", "contextlib").__contains__, packages)
    warnings.warn(message, stacklevel=len(list(own)) + 1)


def _captured(
    source: Source,
    inputs: Any,
    dynamic: Any,
    state: PythonState,
    undo: ExitStack,
    progress: Progress,
) -> Model:
    if source.mode not in source.modes:
        raise PortError(f"the source is in {source.mode} mode, but its modes are {source.modes}")
    fixed = axes.examples_from(source.example(inputs), source.positional)
    fixed = replace(fixed, signature=with_required(fixed.signature, source.model))
    requested = axes.requested_axes(fixed, dynamic)
    progress(f"Running {source.name} on the example")
    original = SourceRunner(source, _checked(source.weights(fixed.call(source.mode))))
    original.observe(fixed.call(source.mode), gradients=False)
    if source.has_caches_emptied:
        undo.enter_context(caches.emptied(source, original.weights, fixed.call(source.mode)))
        # A buffer that was a cache is no weight.
        original = SourceRunner(source, _checked(source.weights(fixed.call(source.mode))))
    weights = first_names(original.weights).values()
    fixed = replace(fixed, weight_elements=sum(weight.array.size for weight in weights))
    failure: PortError | None = None
    for examples in axes.variable_examples(fixed, requested, original.runs):
        try:
            model = _in_each_mode(original, examples, state, progress)
        except UntranslatableError:
            raise
        except PortError as error:
            failure = error
            continue
        if failure is not None:
            reason = str(failure).partition("\n")[0]
            if isinstance(failure, DifferenceError):
                reason = "one graph for all batch sizes gives other results than the source"
            _warn(f"the port's batch size is fixed, because {reason}")
        return model
    assert failure is not None
    raise PortError(str(failure)) from failure


def _checked(weights: dict[str, Weight]) -> dict[str, Weight]:
    problems = [
        f"{name} has a name that a port needs" for name in weights if name in RESERVED_NAMES
    ]
    problems += [
        f"{name} has dtype {weight.array.dtype.name}; convert it to float32, int64 or bool first"
        for name, weight in weights.items()
        if weight.array.dtype.name not in dtypes.DTYPES
    ]
    problems += [
        f"{name} has the role {weight.role!r}, which is none of {', '.join(get_args(Role))}"
        for name, weight in weights.items()
        if weight.role not in get_args(Role)
    ]
    if problems:
        raise PortError("\n  ".join(["these weights cannot be ported:", *problems]))
    return weights


def _recorded(original: SourceRunner, mode: str, examples: Examples) -> Graph:
    graph = original.source.record(mode, examples)
    read = {node.args[0] for node in graph.nodes if node.op == "weight"}
    if unknown := sorted({*read, *graph.updates} - original.weights.keys()):
        raise UntranslatableError(f"the source has no weight named {', '.join(unknown)}")
    return graph


def _in_each_mode(
    original: SourceRunner, examples: Examples, state: PythonState, progress: Progress
) -> Model:
    source = original.source
    graphs: dict[str, Graph] = {}
    refusals = dict(source.lacks)
    proofs: dict[str, CaptureCheck] = {}
    trials: list[Trial] = []
    least: dict[str, dict[str, int]] = {}
    for mode in sorted(set(MODES) - refusals.keys(), key=lambda mode: mode != source.mode):
        try:
            progress(f"Recording {mode} mode")
            if mode in source.modes:
                source.settle(mode, examples)
                state.check(mode, examples)
            graph = _recorded(original, mode, examples) if mode in source.modes else None
            if graph is None or (
                graph == graphs.get(source.mode) and proofs[source.mode].repeats(mode)
            ):
                graphs[mode] = graphs[source.mode]
                notes = graphs[mode].notes
                notes += [note for note in (graph.notes if graph else ()) if note not in notes]
                continue
            proofs[mode] = proof = CaptureCheck(original, examples, mode, graph, progress)
            own = proof.trials()
            least[mode] = proof.least_sizes(own[-1])
            trials += own
            graphs[mode] = graph
        except Error as error:
            if mode == source.mode:
                raise
            refusals[mode] = str(error)
    for trial in trials[1:]:
        trial.results.outputs, trial.noise = {}, {}
    # Batch norm, for one, needs two samples only in train mode.
    minimum = dict(sorted(set.intersection(*(set(sizes.items()) for sizes in least.values()))))
    for mode, sizes in least.items():
        own_least = {name: size for name, size in sizes.items() if name not in minimum}
        graphs[mode] = with_least_sizes(graphs[mode], examples.signature, own_least)
    program = Program(replace(examples.signature, minimum=minimum), graphs, refusals)
    origin = {"name": source.name, "backend": source.origin}
    return Model(program, dict(original.weights), examples.arrays, trials, source.mode, origin)
