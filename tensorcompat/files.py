"""Reading files with clear errors, and writing them so that a failure loses nothing."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorcompat.errors import ArgumentError, FormatError


def cache_folder() -> Path:
    """Where managed environments and saved cases are kept."""
    # Workers in other interpreters import this module, and have NumPy alone.
    import platformdirs

    chosen = os.path.expanduser(os.environ.get("TENSORCOMPAT_HOME", ""))
    return Path(chosen or platformdirs.user_cache_path("tensorcompat")).absolute()


def read_json(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """The object in a file of ours, such as a "report", whose format is at most `newest`."""
    try:
        # Given bytes, json also takes a byte order mark and UTF-16, which Windows tools write.
        return parse_json(path.read_bytes(), path, kind, newest)
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None


def parse_json(text: str | bytes, path: Path, kind: str, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not a {kind}: its JSON is damaged ({error})") from None
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise FormatError(f"{path} is not a {kind}: it has no format number")
    if version > newest:
        raise FormatError(f"{path} has format {version}, which needs a newer tensorcompat")
    return dict(content)


def require_writable(path: Path) -> None:
    """Fails before long work does, if its result could not be saved."""
    try:
        if path.is_dir():
            raise ArgumentError(f"cannot write {path}: it is a folder")
        if path.exists() and not path.is_file():
            raise ArgumentError(f"cannot write {path}: it is not a regular file")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path, suffix: str | None = None) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` only if all goes well."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}{suffix or path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def require_fillable(folder: Path, names: Sequence[str]) -> None:
    """Like `require_writable`, for new files in a folder that need not exist."""
    if folder.exists() and not folder.is_dir():
        raise ArgumentError(f"cannot write {folder}: it is not a folder")
    for path in (folder / name for name in names):
        if os.path.lexists(path):
            raise ArgumentError(
                f"cannot write {path}: it exists; remove it, or name another folder"
            )
        require_writable(path if folder.exists() else folder)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A temporary folder, whose files move to `folder` only if all goes well."""
    folder = folder.resolve()
    draft = (folder if folder.exists() else folder.parent) / f".{uuid.uuid4().hex}"
    draft.mkdir()
    try:
        yield draft
        if not folder.exists():
            draft.rename(folder)
        else:
            for path in list(draft.iterdir()):
                path.rename(folder / path.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    try:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None
