"""`tensorcompat port`."""

from __future__ import annotations

import os
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from ruff.__main__ import find_ruff_bin

from tensorcompat import files
from tensorcompat.cli import names
from tensorcompat.cli.steps import printable, steps
from tensorcompat.errors import ArgumentError, PortError
from tensorcompat.porting import emitting, exporting, factories, remote
from tensorcompat.porting.capturing import FOREIGN_SUFFIXES
from tensorcompat.porting.model import Model, load
from tensorcompat.porting.verification import Progress, Report
from tensorcompat.registry import BUILT_IN, available_backends, backend_names
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python)
    out = Path(os.path.expanduser(arguments.output))
    is_folder = arguments.output.endswith(os.sep) or out.is_dir()
    target = _target(arguments.to, out, is_folder, pythons)
    is_folder |= target == "torch" and not out.suffix
    _require_free(out, is_folder, arguments.source)
    python = pythons.get(target or "")
    if target is not None:
        pool.require(target, python)
    with steps() as progress:
        model = _captured(arguments.source, pythons, progress)
        if is_folder:
            with files.filling(out) as draft:
                given = {"model": model, "folder": str(draft), "ruff": find_ruff_bin()}
                _show(
                    remote.run(
                        "torch", exporting.write_torch, given, python=python, progress=progress
                    )
                )
        elif out.suffix.lower() == ".nnp":
            with files.replacing(out, ".nnp") as draft:
                given = {"model": model, "path": str(draft)}
                _show(
                    remote.run(
                        "nnabla", exporting.write_nnp, given, python=python, progress=progress
                    )
                )
        else:
            if target is not None:
                _show(remote.verify(model, target, python, progress))
            model.save(out)
    print(f"Wrote {out / emitting.SCRIPT} and {emitting.WEIGHTS}" if is_folder else f"Wrote {out}")
    return 0


def _target(
    typed: str | None, out: Path, is_folder: bool, pythons: Mapping[str, str]
) -> str | None:
    implied = "torch" if is_folder else "nnabla" if out.suffix.lower() == ".nnp" else None
    if typed is None:
        return implied
    target, *more = names.resolve([typed], [*backend_names(), *pythons], "backend")
    if more:
        raise ArgumentError(f"--to takes one backend; got {typed}")
    if implied not in (None, target):
        kind = "a folder gets PyTorch code" if is_folder else "an .nnp is for nnabla"
        raise ArgumentError(f"{kind}; for {target}, name a file such as model.safetensors")
    return target


def _require_free(out: Path, is_folder: bool, source: str) -> None:
    if is_folder:
        # The user may have edited the code since.
        files.require_fillable(out, (emitting.SCRIPT, emitting.WEIGHTS))
        return
    if out.suffix.lower() in (*FOREIGN_SUFFIXES, ".py"):
        raise ArgumentError(
            f"cannot write {out}: OUT must be a .safetensors file, an .nnp, "
            "or a folder/ for PyTorch code"
        )
    files.require_writable(out)
    if out.exists() and os.path.exists(source) and out.samefile(source):
        raise ArgumentError(f"cannot write {out}: it is the source")


def _captured(source: str, pythons: Mapping[str, str], progress: Progress) -> Model:
    path = Path(os.path.expanduser(source))
    if not path.exists() and ":" in source:
        return _from_factory(source, pythons, progress)
    if not path.is_file() or path.suffix.lower() in (*FOREIGN_SUFFIXES, ".py"):
        raise ArgumentError(
            f"SOURCE must be an .nnp, a model file or package.module:factory; {source} is none"
        )
    if not (zipfile.is_zipfile(path) or path.suffix.lower() == ".nnp"):
        return load(path)
    python, given = pythons.get("nnabla"), {"path": str(path)}
    model: Model = remote.run(
        "nnabla", factories.capture_file, given, python=python, progress=progress
    )
    return model


def _from_factory(name: str, pythons: Mapping[str, str], progress: Progress) -> Model:
    """Only running it tells which framework it needs, so this interpreter is tried first."""
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise ArgumentError(f"a factory must be named as package.module:factory; got {name}")
    if module.endswith(".py") and not os.path.isfile(module):
        raise ArgumentError(f"cannot read {module}: it is missing")
    folders = [os.getcwd(), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    given = {"name": name, "folders": folders}
    backend, tried = "numpy", []
    while True:
        python = pythons.get(backend)
        found = remote.run(
            backend, factories.capture_factory, given, python=python, progress=progress
        )
        if isinstance(found, Model):
            return found
        tried.append(backend)
        needed = [found] if found in BUILT_IN and found not in available_backends() else []
        untried = [other for other in (*needed, *pythons) if other not in tried]
        if not untried and f"{module}.".startswith(f"{found}."):
            raise ArgumentError(f"there is no module {found} in this folder or on Python's path")
        if not untried:
            place = "" if backend == "numpy" else f" in {backend}'s interpreter"
            raise ArgumentError(
                f"{name} needs the module {found}, which is not found{place}. "
                "To use an interpreter that has it, pass --python FRAMEWORK=PATH"
            )
        backend = untried[0]


def _show(report: Report) -> None:
    if not report.ok:
        raise PortError(str(report))
    print(printable(report))
