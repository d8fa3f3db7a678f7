"""`tensorcompat port`."""

from __future__ import annotations

import importlib
import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from ruff.__main__ import find_ruff_bin

from tensorcompat.cli import names, outputs, sources
from tensorcompat.cli.steps import printable, steps
from tensorcompat.core import files
from tensorcompat.core.backend import Function
from tensorcompat.core.errors import ArgumentError, PortError
from tensorcompat.porting import exporting, remote
from tensorcompat.porting.api import FOREIGN_SUFFIXES
from tensorcompat.porting.model_file import storage
from tensorcompat.porting.verify.verifier import Report
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python, [arguments.to or ""])
    out = Path(os.path.expanduser(arguments.output))
    is_folder = arguments.output.endswith(os.sep) or out.is_dir()
    target = _target(arguments.to, out, is_folder, pythons)
    is_folder |= target == "torch" and not out.suffix
    sources.require_sound(arguments.source)
    file = outputs.WeightsFile(out, "port", force=arguments.force)
    emitting = importlib.import_module("tensorcompat_torch.emitter")
    code = [out / emitting.SCRIPT, out / emitting.WEIGHTS]
    if not is_folder:
        _require_known_suffix(out)
    for path in code if is_folder else [out]:
        outputs.require_apart(path, sources.file_of(arguments.source), "the source")
    if is_folder:
        _require_fillable(out, code, force=arguments.force)
    else:
        file.require_free()
    python = pythons.get(target or "")
    if target is not None:
        pool.require(target, python)
    with steps() as progress:
        model = sources.captured(arguments.source, target, pythons, progress, arguments.executor)

        def export(backend: str, write: Function, **given: str) -> None:
            everything = {"model": model, **given}
            _show(remote.run(backend, write, everything, python=python, progress=progress))

        if is_folder:
            with files.replacing_all(code, None if arguments.force else _require_new) as drafts:
                folder = str(drafts[0].parent)
                export("torch", exporting.write_torch, folder=folder, ruff=find_ruff_bin())
            print(f"Wrote {code[0]} and {emitting.WEIGHTS}")
            return 0
        if out.suffix.lower() == ".nnp":
            with files.replacing(out, file.approve) as draft:
                # nnabla tells the format by a suffix in lower case.
                lower = draft.with_name("model.nnp")
                export("nnabla", exporting.write_nnp, path=str(lower))
                lower.rename(draft)
        else:
            if target is not None:
                _show(remote.verify(model, target, python, progress))
            storage.write(model, out, file.approve)
    file.keep_receipt()
    print(f"{'Replaced' if file.replaced else 'Wrote'} {out}")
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


def _require_fillable(folder: Path, paths: list[Path], *, force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ArgumentError(f"cannot write {folder}: it is not a folder")
    for path in paths:
        files.require_writable(path)
        if not force:
            _require_new(path)


def _require_new(path: Path, draft: Path | None = None) -> None:
    """Code is written to be edited, so it takes --force to write it again."""
    if os.path.lexists(path):
        raise outputs.refusal(path, "it exists")


def _require_known_suffix(out: Path) -> None:
    if out.suffix.lower() in (*FOREIGN_SUFFIXES, ".py"):
        raise ArgumentError(
            f"cannot write {out}: OUT must be a .safetensors file, an .nnp, "
            "or a folder/ for PyTorch code"
        )


def _show(report: Report) -> None:
    if not report.ok:
        raise PortError(str(report))
    print(printable(report))
