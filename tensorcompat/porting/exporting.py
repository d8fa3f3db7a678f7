"""Writes a model for a framework that is to run it without tensorcompat. These run in a worker."""

from __future__ import annotations

import importlib
import runpy
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorcompat.core import plugins
from tensorcompat.core.errors import Error, PortError
from tensorcompat.ir.builtins import is_random
from tensorcompat.porting.model import Model
from tensorcompat.porting.verify import tolerances
from tensorcompat.porting.verify.run_once import OUTPUT, named_outputs
from tensorcompat.porting.verify.run_source import SourceRunner
from tensorcompat.porting.verify.tolerances import Trial
from tensorcompat.porting.verify.verifier import Progress, Report, notes_of


def write_nnp(model: Model, path: str, progress: Progress) -> Report:
    """The eval graph at the example's sizes. The report covers the file as it reads back."""
    report = model._verify_here("nnabla", progress)
    if not report.ok:
        return report
    progress("Writing the .nnp, and running it with nnabla alone")
    graph = model._program.graph("eval")
    trial = next(t for t in model._trials if model._program.graphs[t.mode] is graph)
    call = model._examples.call("eval", trial.sizes, trial.recipes)
    host = model.build("nnabla").eval()

    def forward(variables: list[object]) -> dict[str, object]:
        args, kwargs = call.signature.arrange(variables)
        return {name: x for (_, name), x in named_outputs(host(*args, **kwargs)).items()}

    nnp = importlib.import_module("tensorcompat_nnabla.nnp")
    inputs = dict(zip((slot.name for slot in call.signature.slots), call.arrays, strict=True))
    nnp.save(path, host, forward, inputs)
    found = {(OUTPUT, name): array for name, array in nnp.run(path, inputs).items()}
    expected = {key: entry for key, entry in trial.expected.items() if key[0] == OUTPUT}
    if not any(map(is_random, graph.nodes)):
        for (_, name), array in found.items():
            found[OUTPUT, name] = array.reshape(expected[OUTPUT, name].shape)
        comparisons = tolerances.compare(replace(trial, expected=expected), found)
        report._comparisons += [c._replace(trial="the .nnp as read back") for c in comparisons]
    return report


def write_torch(model: Model, folder: str, ruff: str, progress: Progress) -> Report:
    """`model.py` and `weights.safetensors`. The report covers that code, as it was written."""
    # Only an environment for torch has it.
    import safetensors.numpy

    emitting = importlib.import_module("tensorcompat_torch.emitter")
    progress("Writing PyTorch code")
    emitted, script = emitting.emit(model), Path(folder, emitting.SCRIPT)
    command = [ruff, "format", "--isolated", "--no-cache", "--stdin-filename", script.name]
    formatted = subprocess.run(command, input=emitted.code.encode(), capture_output=True)
    if formatted.returncode:
        raise PortError(f"ruff refuses the code: {formatted.stderr.decode(errors='replace')}")
    script.write_bytes(formatted.stdout)
    weights = Path(folder, emitting.WEIGHTS)
    weights.write_bytes(safetensors.numpy.save(emitted.arrays()))
    report = Report("torch", _notes=notes_of(model._program))
    for trial in model._trials:
        progress(f"Verifying the code: {trial.label}")
        try:
            # The code's layers have modes even where both of the source's share a graph.
            for mode, graph in model._program.graphs.items():
                if graph is model._program.graphs[trial.mode]:
                    in_mode = replace(trial, mode=mode)
                    report._comparisons += _compare_code(model, emitted, script, in_mode)
        except Error as error:
            report._findings.append(f"the code cannot run ({trial.label}): {error}")
    return report


def _compare_code(
    model: Model, emitted: Any, script: Path, trial: Trial
) -> list[tolerances.Comparison]:
    plugins.load_backend("torch")
    net = runpy.run_path(str(script))["load"]()
    source = importlib.import_module("tensorcompat_torch.frontend").source_for(net)
    call = model._examples.call(trial.mode, trial.sizes, trial.recipes)
    call = replace(call, signature=emitted.signature)
    found = emitted.as_in_source(SourceRunner(source, source.weights(call)).observe(call))
    expected = {key: e for key, e in trial.expected.items() if key[1] not in emitted.counters}
    return list(tolerances.compare(replace(trial, expected=expected), found))
