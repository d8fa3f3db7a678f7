"""Reading files with clear errors, and writing them so that a failure loses nothing."""

from __future__ import annotations

import errno
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tensorcompat.core.errors import ArgumentError, FormatError

_FULL = (errno.ENOSPC, errno.EDQUOT)
NO_ROOM = (*_FULL, errno.EFBIG)

Approve = Callable[[Path, Path], None]


def cache_folder() -> Path:
    """Where managed environments, saved cases and receipts are kept."""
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


@contextmanager
def writing(target: Path | str) -> Iterator[None]:
    """Reports the system's reason, such as a full disk, under the name that the user knows."""
    try:
        yield
    except BrokenPipeError:  # That is the command's output, and no file.
        raise
    except OSError as error:
        raise ArgumentError(f"cannot write {target}: {reason_for(error)}") from None


def reason_for(error: OSError) -> str:
    reason = error.strerror or str(error)
    # tempfile gives this once it has failed to write in each folder that it knows.
    if reason.startswith("No usable temporary directory"):
        return "each temporary folder is full or read-only; free some space, or set TMPDIR"
    return f"the disk is full ({reason})" if error.errno in _FULL else reason


def require_writable(path: Path) -> None:
    """Fails before long work does, if its result could not be saved. Its folder need not exist."""
    with writing(path):
        _require_regular(path)
        top, *rest = path.parts or ("",)
        if rest and top.startswith("~") and not os.path.exists(top):
            raise ArgumentError(f"cannot write {path}: {top} is no user's home folder")
        tempfile.TemporaryFile(dir=_nearest_folder(path)).close()


@contextmanager
def replacing(path: Path, approve: Approve | None = None) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` only if all goes well."""
    with replacing_all([path], approve) as (draft,):
        yield draft


@contextmanager
def replacing_all(paths: Sequence[Path], approve: Approve | None = None) -> Iterator[list[Path]]:
    """Drafts of the same names in a private folder, of which all or none take their places.

    `approve(path, draft)` may refuse at the last moment. A link is followed, and a mode is kept.
    """
    with writing(paths[0]):
        missing = [x for x in Path(os.path.realpath(paths[0])).parents if not x.exists()]
        aside = Path(tempfile.mkdtemp(prefix=".tensorcompat-", dir=_nearest_folder(paths[0])))
    try:
        drafts = [aside / path.name for path in paths]
        with writing(paths[0]):
            yield drafts
        for path, draft in zip(paths, drafts, strict=True):
            with writing(path), draft.open("rb+") as stream:
                os.fsync(stream.fileno())  # Some file systems tell only now that they are full.
        moves = {}
        for path, draft in zip(paths, drafts, strict=True):
            with writing(path):
                _require_regular(path)
                if approve is not None:
                    approve(path, draft)
                moves[draft] = _prepared(path, draft)
        with writing(paths[0]):
            try:
                _move(moves)
            except KeyboardInterrupt:
                _move(moves)  # New code must not be left beside old weights.
                raise
    finally:
        shutil.rmtree(aside, ignore_errors=True)
        with suppress(OSError):  # They are empty only after a failure.
            for folder in filter(Path.exists, missing):
                folder.rmdir()


def write_text(path: Path, text: str, approve: Approve | None = None) -> None:
    with replacing(path, approve) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _require_regular(path: Path) -> None:
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(mode := path.stat().st_mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
            raise ArgumentError(f"cannot write {path}: it is {kind}")


def _nearest_folder(path: Path) -> Path:
    """Missing folders are made only once there is something to put in them."""
    return next(folder for folder in Path(os.path.realpath(path)).parents if folder.exists())


def _prepared(path: Path, draft: Path) -> Path:
    """Where the draft goes, once it has the owner and the mode of what is there."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.parent.stat().st_dev != draft.parent.stat().st_dev:  # Before any other has moved.
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
    with suppress(FileNotFoundError):
        old = target.stat()
        # Few may give a file away, and Windows has no chown.
        with suppress(OSError, AttributeError):
            os.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(stat.S_IMODE(old.st_mode))
    return target


def _move(moves: dict[Path, Path]) -> None:
    for draft, target in moves.items():
        if draft.exists():
            os.replace(draft, target)
