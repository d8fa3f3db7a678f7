"""Does one step of porting in a worker: in another interpreter, or safe from a crash."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from tensorcompat.core import errors, files, frames, plugins
from tensorcompat.core.backend import Backend, Function
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.model_file import manifest
from tensorcompat.porting.verify.report import Progress, Report, silent
from tensorcompat.porting.verify.tolerances import Comparison
from tensorcompat.porting.verify.trials import Agreement
from tensorcompat.workers import server
from tensorcompat.workers.client import WorkerLostError

# A large model may take any time, and the user can interrupt it.
_PATIENCE = 7 * 24 * 3600.0


def run(
    backend: str,
    task: Function,
    arguments: Mapping[str, Any],
    *,
    python: str | None = None,
    progress: Progress = silent,
) -> Any:
    """`task(progress=..., **arguments)` in a worker. Its errors and warnings are raised here."""
    # A worker imports this module too, and lacks what managed environments need.
    from tensorcompat.workers import pool

    worker = pool.worker_for(backend, timeout=_PATIENCE, python=python)
    worker.one_thread = False
    packed = {name: _packed(value) for name, value in arguments.items()}
    with worker:
        pool.load(worker)
        worker.send(f"{__name__}:_perform", task=f"{task.__module__}:{task.__name__}", given=packed)
        step = "starting"
        while True:
            try:
                kind, content = worker.receive()
            except WorkerLostError as error:
                raise errors.PortError(f"{error}, at this step: {step}") from None
            if kind == "result":
                return _unpacked(content)
            if kind == "error":
                raise getattr(errors, content[0])(content[1])
            if kind == "failure":
                raise errors.PortError(f"{content}, at this step: {step}")
            if kind == "no room":
                raise OSError(*content)
            if kind == "warning":
                warnings.warn(content, stacklevel=2)
            else:
                progress(step := content)


def _perform(backend: Backend, task: str, given: Mapping[str, Any]) -> Iterator[Any]:
    def show(message: Any, category: Any, filename: str, *_: Any, **__: Any) -> None:
        # The frameworks' own warnings are about their internals.
        if category is UserWarning and "tensorcompat" in filename:
            server.tell(("warning", str(message)))

    warnings.showwarning = show
    try:
        result = plugins.resolved(task)(
            progress=lambda step: server.tell(("step", step)),
            **{key: _unpacked(value) for key, value in given.items()},
        )
    except errors.Error as error:
        kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        yield "error", (kind.__name__, str(error))
    except OSError as error:
        if error.errno not in files.NO_ROOM:
            raise
        yield "no room", (error.errno, error.strerror, error.filename and str(error.filename))
    except Exception as error:
        # The worker's traceback is not shown, and a plug-in's author needs the line.
        line = frames.source_line(frames.frames_of(error))
        yield "failure", f"{type(error).__name__}: {error}" + (f" ({line})" if line else "")
    else:
        yield "result", _packed(result)


def _packed(value: Any) -> tuple[str, Any]:
    if isinstance(value, Captured):
        content, arrays = manifest.taken_apart(value)
        return "model", (json.dumps(content), list(arrays.items()))
    return ("report", vars(value)) if isinstance(value, Report) else ("plain", value)


def _unpacked(packed: tuple[str, Any]) -> Any:
    kind, content = packed
    if kind == "model":
        return manifest.put_together(json.loads(content[0]), dict(content[1]))
    if kind == "report":
        rows = {"_comparisons": Comparison, "_drift": Comparison, "_agreements": Agreement}
        named = {key: [row(*fields) for fields in content[key]] for key, row in rows.items()}
        return Report(**{**content, **named})
    return content


def verify(
    model: Captured, backend: str, python: str | None = None, progress: Progress = silent
) -> Report:
    arguments = {"model": model, "backend": backend}
    try:
        report: Report = run(backend, _verify, arguments, python=python, progress=progress)
    except errors.PortError as error:
        return Report(backend, _findings=[str(error)])
    return report


def _verify(model: Captured, backend: str, progress: Progress) -> Report:
    return model._verify_here(backend, progress)
