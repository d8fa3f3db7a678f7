"""`tensorcompat port`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from ruff.__main__ import find_ruff_bin

from tensorcompat import files
from tensorcompat.backend import Function
from tensorcompat.cli import names, sources
from tensorcompat.cli.steps import printable, steps
from tensorcompat.errors import ArgumentError, PortError
from tensorcompat.porting import emitting, exporting, remote
from tensorcompat.porting.capturing import FOREIGN_SUFFIXES
from tensorcompat.porting.verification import Report
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python, [arguments.to or ""])
    out = Path(os.path.expanduser(arguments.output))
    is_folder = arguments.output.endswith(os.sep) or out.is_dir()
    target = _target(arguments.to, out, is_folder, pythons)
    is_folder |= target == "torch" and not out.suffix
    sources.require_sound(arguments.source)
    _require_free(out, is_folder, arguments.source)
    python = pythons.get(target or "")
    if target is not None:
        pool.require(target, python)
    replaces = out.is_file()
    with steps() as progress:
        model = sources.captured(arguments.source, target, pythons, progress, arguments.executor)

        def export(backend: str, write: Function, **given: str) -> None:
            everything = {"model": model, **given}
            _show(remote.run(backend, write, everything, python=python, progress=progress))

        if is_folder:
            with files.filling(out) as draft:
                export("torch", exporting.write_torch, folder=str(draft), ruff=find_ruff_bin())
        elif out.suffix.lower() == ".nnp":
            with files.replacing(out, ".nnp") as draft:
                export("nnabla", exporting.write_nnp, path=str(draft))
        else:
            if target is not None:
                _show(remote.verify(model, target, python, progress))
            model.save(out)
    written = f"{out / emitting.SCRIPT} and {emitting.WEIGHTS}" if is_folder else out
    print(f"{'Replaced' if replaces else 'Wrote'} {written}")
    return 0


def _target(
    typed: str | None, out: Path, is_folder: bool, pythons: Mapping[str, str]
) -> str | None:
    implied = "torch" if is_folder else "nnabla" if out.suffix.lower() == ".nnp" else None
    if typed is None:
        return implied
    target, *more = names.backends([typed], pythons)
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
    source = os.path.expanduser(source)
    if out.exists() and os.path.exists(source) and out.samefile(source):
        raise ArgumentError(f"cannot write {out}: it is the source")


def _show(report: Report) -> None:
    if not report.ok:
        raise PortError(str(report))
    print(printable(report))
