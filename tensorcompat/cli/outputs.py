"""What a command may replace: only what it wrote itself, unless it is given --force.

An edited or retrained file looks like the one that was written. So the cache folder keeps a
receipt for each output, with the command and the checksum of what it wrote there.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
from contextlib import suppress
from pathlib import Path

from tensorcompat.checkpoints import formats, safetensors_files
from tensorcompat.core import files
from tensorcompat.core.errors import ArgumentError, Error

_BLOCK = 2**20


def refusal(path: Path, reason: str) -> ArgumentError:
    return ArgumentError(f"cannot write {path}: {reason}; name another, or pass --force")


def is_vacant(path: Path) -> bool:
    """An empty file, as from `mktemp`, has nothing to lose."""
    return not path.exists() or path.stat().st_size == 0


def require_apart(path: Path, source: Path, what: str) -> None:
    """Not even --force puts a result in the place of its input."""
    if os.path.exists(path) and os.path.exists(source) and path.samefile(source):
        raise ArgumentError(f"cannot write {path}: it is {what}")


class WeightsFile:
    """The file that `port` or `weights` writes."""

    def __init__(self, path: Path, command: str, *, force: bool) -> None:
        self.path, self._command, self._force = path, command, force
        # Whether something was there at the moment of writing.
        self.replaced = False
        self._written = ""

    def require_free(self) -> None:
        """Spares long work whose result `approve` would refuse."""
        files.require_writable(self.path)
        with files.writing(self.path):
            if self._force or is_vacant(self.path) or safetensors_files.kind_of(self.path):
                return
            if not self._is_own():
                raise self._refusal()

    def approve(self, path: Path, draft: Path) -> None:
        self._written = self._receipt_for(draft)
        before = _identity(path)
        is_spare = (
            self._force
            or is_vacant(path)
            or self._is_own()
            or filecmp.cmp(path, draft, shallow=False)
            or _has_the_same_weights(path, draft)
        )
        # Reading a large file takes long enough for a training job to save over it.
        if not is_spare or (not self._force and _identity(path) != before):
            raise self._refusal()
        self.replaced = before is not None

    def keep_receipt(self) -> None:
        """Without one, the next run may ask for --force, which is no reason to fail this one."""
        with suppress(Error):
            files.write_text(self._receipt_path(), self._written)

    def _is_own(self) -> bool:
        try:
            return self._receipt_path().read_bytes() == self._receipt_for(self.path).encode()
        except OSError:
            return False

    def _receipt_path(self) -> Path:
        name = hashlib.sha256(os.fsencode(os.path.realpath(self.path))).hexdigest()
        return files.cache_folder() / "receipts" / name

    def _receipt_for(self, path: Path) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as stream:
            while block := stream.read(_BLOCK):
                digest.update(block)
        return f"{self._command} {digest.hexdigest()}\n"

    def _refusal(self) -> ArgumentError:
        reason = f"it exists, and is not what `tensorcompat {self._command}` last wrote there"
        return refusal(self.path, reason)


def _identity(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _has_the_same_weights(path: Path, draft: Path) -> bool:
    """A rerun on another machine has no receipt, and safetensors orders its metadata by chance."""

    def content(file: Path) -> dict[str, object]:
        return {
            name: (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest())
            for name, array in formats.read_checkpoint(file).weights.items()
        }

    kind = safetensors_files.kind_of(path)
    if kind is None or kind != safetensors_files.kind_of(draft):
        return False
    try:
        return bool(old := content(path)) and old == content(draft)
    except Error:
        return False
