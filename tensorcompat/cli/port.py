"""`tensorcompat port`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from tensorcompat.cli import names, outputs, sources
from tensorcompat.cli.steps import printable, steps
from tensorcompat.core import files, plugins
from tensorcompat.core.errors import ArgumentError, PortError
from tensorcompat.porting import exporting, remote
from tensorcompat.porting.exporting import Emitter
from tensorcompat.porting.model_file import storage
from tensorcompat.porting.source.frontends import FOREIGN_SUFFIXES
from tensorcompat.porting.verify.report import Report
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python, [arguments.to or ""])
    out = Path(os.path.expanduser(arguments.output))
    is_folder = arguments.output.endswith(os.sep) or out.is_dir()
    target, emitter = _target(_resolved(arguments.to, pythons), out, is_folder)
    sources.require_sound(arguments.source)
    file = outputs.WeightsFile(out, "port", force=arguments.force)
    code = [out / name for name in emitter.files] if emitter else []
    if emitter is None:
        _require_known_suffix(out)
    for path in code or [out]:
        outputs.require_apart(path, sources.file_of(arguments.source), "the source")
    if code:
        _require_fillable(out, code, force=arguments.force)
    else:
        file.require_free()
    python = pythons.get(target or "")
    if target is not None:
        pool.require(target, python)
    with steps() as progress:
        model = sources.captured(arguments.source, target, pythons, progress, arguments.executor)

        def export(path: Path) -> None:
            assert target is not None
            given = {"model": model, "to": target, "path": str(path), "ruff": exporting.ruff_path()}
            _show(remote.run(target, exporting.write, given, python=python, progress=progress))

        if code:
            with files.replacing_all(code, None if arguments.force else _require_new) as drafts:
                export(drafts[0].parent)
            print("Wrote", " and ".join([str(code[0]), *(path.name for path in code[1:])]))
            return 0
        if emitter is not None:
            with files.replacing(out, file.approve) as draft:
                # A framework may tell the format by a suffix in lower case.
                export(lower := draft.with_name(f"model{emitter.suffix}"))
                lower.rename(draft)
        else:
            if target is not None:
                _show(remote.verify(model, target, python, progress))
            storage.write(model, out, file.approve)
    file.keep_receipt()
    print(f"{'Replaced' if file.replaced else 'Wrote'} {out}")
    return 0


def _resolved(typed: str | None, pythons: Mapping[str, str]) -> str | None:
    if typed is None:
        return None
    known = [plugin.name for plugin in plugins.all_plugins() if plugin.backend or plugin.emitter]
    others = [name for name in pythons if plugins.find(name) is None]
    target, *more = names.resolve([typed], [*known, *others], "backend")
    if more:
        raise ArgumentError(f"--to takes one backend; got {typed}")
    return target


def _target(to: str | None, out: Path, is_folder: bool) -> tuple[str | None, type[Emitter] | None]:
    """The plug-in to verify with, and its emitter, unless a model file is to be written."""
    plugin = plugins.find(to or "")
    own = exporting.emitter_of(plugin) if plugin and plugin.emitter else None
    is_folder |= bool(own and own.files and not out.suffix)
    fitting = {
        name: emitter
        for name, emitter in exporting.emitters().items()
        if (emitter.files if is_folder else emitter.suffix == out.suffix.lower())
    }
    if to in fitting or (to is None and fitting):
        to = to or next(iter(fitting))
        return to, fitting[to]
    if own and plugin and not plugin.backend:
        place = "a folder" if own.files else f"a file such as model{own.suffix}"
        raise ArgumentError(f"cannot write {out}: {to} writes {own.description}, so name {place}")
    for name, emitter in fitting.items():
        what = emitter.description
        kind = f"a folder gets {what}" if is_folder else f"{what} is for {name}"
        raise ArgumentError(f"{kind}; for {to}, name a file such as model.safetensors")
    return to, None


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
        kinds = [
            f"a folder/ for {emitter.description}" if emitter.files else emitter.description
            for emitter in exporting.emitters().values()
        ]
        raise ArgumentError(
            f"cannot write {out}: OUT must be a .safetensors file, or {', or '.join(kinds)}"
        )


def _show(report: Report) -> None:
    if not report.ok:
        raise PortError(str(report))
    print(printable(report))
