"""What a plug-in supplies to write a model for use without tensorcompat, and the check of that."""

from __future__ import annotations

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorcompat.core import files, plugins, trees
from tensorcompat.core.backend import Function
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error, PortError
from tensorcompat.core.plugin_record import Plugin
from tensorcompat.ir.builtins import arguments_of, is_random
from tensorcompat.ir.graph import Ref, map_refs, refs
from tensorcompat.ir.signature import leaf_names
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.source.interface import Source
from tensorcompat.porting.verify import tolerances
from tensorcompat.porting.verify.run_once import BUFFER, OUTPUT, Observation
from tensorcompat.porting.verify.run_source import SourceRunner
from tensorcompat.porting.verify.tolerances import Comparison, Trial
from tensorcompat.porting.verify.verifier import Progress, Report, lacks_gradients, notes_of, silent


class Emitter(ABC):
    """Writes one model. Only its methods may import the framework."""

    # What it writes, such as "PyTorch code".
    description: str
    # It writes either these files into a folder, or one file with this suffix.
    files: tuple[str, ...] = ()
    suffix: str | None = None
    # Whether `write` builds the model on the plug-in's backend, which is then verified first.
    _builds_model = False

    def __init__(self, model: Captured, ruff: str | None = None) -> None:
        self.model, self._ruff = model, ruff
        # How a loaded Source is called, and the buffers in which it may differ from the original.
        self._signature = model._program.signature
        self._unchecked: set[str] = set()

    @abstractmethod
    def write(self, path: Path) -> None:
        """`path` is the folder or the file. Raises PortError for what it cannot write."""

    @abstractmethod
    def load(self, path: Path) -> Function | Source:
        """Reads back what `write` wrote, as its user would.

        A function takes an array for each input and gives a sequence of all output arrays, in eval
        mode. A Source is checked in every mode, and in its buffers and gradients too.
        """

    def translate(self, table: Mapping[str, Function]) -> list[Any]:
        """Calls `table[op]` for each node of the eval graph, and gives what stands for its outputs.

        A function gets the op's arguments by name, with the result of an earlier call in the place
        of each tensor. `input` gets a `position`, and `weight` and `constant` a `name` and `array`.
        """
        graph = self.model._program.graph("eval")
        if missing := sorted({node.op for _, node, _ in graph.walk()} - table.keys()):
            raise PortError(f"{self.description} cannot be written for {', '.join(missing)}")
        if graph.updates:
            raise PortError(f"{self.description} cannot update {', '.join(graph.updates)}")
        arrays = {"weight": self.model.weights, "constant": graph.constants}
        results: dict[int, Any] = {}
        for index, node, _ in graph.walk():
            if node.op in arrays:
                arguments = {"name": node.args[0], "array": arrays[node.op][node.args[0]]}
            elif node.op == "input":
                arguments = {"position": node.args[0]}
            else:
                arguments = map_refs(lambda ref: results[ref.node], arguments_of(node))
            results[index] = table[node.op](**arguments)
        return [results[x.node] for x in refs(graph.outputs) if not graph.nodes[x.node].is_size]

    def formatted(self, code: str) -> str:
        """Python code, as ruff lays it out."""
        command = [self._ruff or ruff_path(), "format", "--isolated", "--no-cache", "-"]
        done = subprocess.run(command, input=code.encode(), capture_output=True)
        if done.returncode:
            raise PortError(f"ruff refuses the code: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode()

    def _trials(self) -> list[Trial]:
        """What is written may tell modes apart even where the source's share a graph."""
        graphs = self.model._program.graphs
        return [
            replace(trial, mode=mode)
            for trial in self.model._trials
            for mode, graph in graphs.items()
            if graph is graphs[trial.mode]
        ]

    def _as_in_source(self, found: Observation) -> Observation:
        """What a loaded Source gave, with the names and layouts of the original's weights."""
        return found


def ruff_path() -> str:
    """A worker in another interpreter lacks the package, and is told the path."""
    from ruff.__main__ import find_ruff_bin

    return str(find_ruff_bin())


def emitter_of(plugin: Plugin) -> type[Emitter]:
    assert plugin.emitter is not None
    with plugins.loading(plugin.name):
        emitter: type[Emitter] = plugins.resolved(plugin.emitter)
    return emitter


def emitters() -> dict[str, type[Emitter]]:
    """One that is broken must not stop the others, and `tensorcompat doctor` shows it."""
    found = {}
    for plugin in plugins.all_plugins():
        if plugin.emitter:
            with suppress(BackendUnavailableError):
                found[plugin.name] = emitter_of(plugin)
    return found


def emit(model: Captured, to: str, path: str | os.PathLike[str]) -> Report:
    """Writes a captured model with the emitter of the plug-in `to`, in this process.

    If what was written differs from the source, it raises PortError and leaves nothing. It never
    replaces a file.
    """
    plugin, path = plugins.find(to), Path(os.path.expanduser(path))
    if plugin is None or plugin.emitter is None:
        raise ArgumentError(f"to must be one of {', '.join(emitters())}; got {to!r}")
    emitter = emitter_of(plugin)
    if not emitter.files and path.suffix != emitter.suffix:
        raise ArgumentError(f"path must end in {emitter.suffix}; got {path}")

    def require_new(target: Path, draft: Path) -> None:
        if os.path.lexists(target):
            raise ArgumentError(f"cannot write {target}: it exists")

    paths = [path / name for name in emitter.files] or [path]
    with files.replacing_all(paths, require_new) as (draft, *_):
        if not (report := write(model, to, draft.parent if emitter.files else draft)).ok:
            raise PortError(str(report))
    return report


def write(
    model: Captured, to: str, path: str | Path, ruff: str | None = None, progress: Progress = silent
) -> Report:
    """Writes straight to `path`. The report covers what was written, as it reads back."""
    plugin, path = plugins.find(to), Path(path)
    assert plugin is not None
    plugins.load_backend(plugins.runs_on(to))
    plugins.load_framework(plugin)
    emitter = emitter_of(plugin)(model, ruff)
    report = Report(to, _notes=notes_of(model._program), _has_gradients=False)
    if emitter._builds_model and not (report := model._verify_here(to, progress)).ok:
        return report
    progress(f"Writing {emitter.description}")
    emitter.write(path)
    progress("Reading it back")
    try:
        loaded = emitter.load(path)
    except Exception as error:
        report._findings.append(f"what was written does not load: {_described(error)}")
        return report
    trials = emitter._trials() if isinstance(loaded, Source) else _eval_trials(emitter)
    for trial in trials:
        progress(f"Verifying {emitter.description}: {trial.label}")
        try:
            if isinstance(loaded, Source):
                graph = model._program.graph(trial.mode)
                report._has_gradients = loaded.has_gradients and not lacks_gradients(trial, graph)
                report._comparisons += _compare_source(
                    emitter, loaded, trial, report._has_gradients
                )
            else:
                report._comparisons += _compare_function(model, loaded, trial)
        except Exception as error:
            reason = _described(error)
            report._findings.append(f"what was written cannot run ({trial.label}): {reason}")
    if report.ok and not report._comparisons:
        report._findings.append("it draws random numbers, so what was written cannot be checked")
    return report


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _eval_trials(emitter: Emitter) -> list[Trial]:
    """A function cannot be handed the source's draws."""
    is_fixed = not any(map(is_random, emitter.model._program.graph("eval").nodes))
    return [trial for trial in emitter._trials() if trial.mode == "eval" and is_fixed]


def _compare_source(
    emitter: Emitter, loaded: Source, trial: Trial, gradients: bool
) -> Iterator[Comparison]:
    call = emitter.model._examples.call(trial.mode, trial.sizes, trial.recipes)
    call = replace(call, signature=emitter._signature)
    found = SourceRunner(loaded, loaded.weights(call)).observe(call, gradients=gradients)
    expected = {
        (kind, name): entry
        for (kind, name), entry in trial.expected.items()
        if name not in emitter._unchecked and (gradients or kind in (OUTPUT, BUFFER))
    }
    return tolerances.compare(replace(trial, expected=expected), emitter._as_in_source(found))


def _compare_function(model: Captured, loaded: Function, trial: Trial) -> list[Comparison]:
    call = model._examples.call(trial.mode, trial.sizes, trial.recipes)
    expected = {key: entry for key, entry in trial.expected.items() if key[0] == OUTPUT}
    outputs = list(loaded(*(array.copy() for array in call.arrays)))
    if len(outputs) != len(expected):
        raise PortError(f"it gives {len(outputs)} outputs, and the source {len(expected)}")
    # They come in the graph's order, in which a dict's keys need not be as in the source.
    graph = model._program.graph(trial.mode)
    named = zip(leaf_names(graph.outputs, "output"), trees.leaves(graph.outputs), strict=True)
    keys = [(OUTPUT, n) for n, x in named if isinstance(x, Ref) and not graph.nodes[x.node].is_size]
    found = dict(zip(keys, map(np.asarray, outputs), strict=True))
    comparisons = tolerances.compare(replace(trial, expected=expected, numbers={}), found)
    return [c._replace(trial=f"as read back, {trial.label}") for c in comparisons]
