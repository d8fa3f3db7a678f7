"""A checkpoint of any other kind, compressed with gzip."""

from __future__ import annotations

import gzip
import tempfile
from pathlib import Path

from tensorcompat.checkpoints.reading import CheckpointFile
from tensorcompat.core import files

SIGNATURE = b"\x1f\x8b\x08"
_BLOCK = 2**20


def unpacked(source: CheckpointFile) -> Path:
    """A temporary file, since readers seek, and some libraries take only a path."""
    with files.writing(f"the unpacked {source.path.name} to a temporary folder"):
        folder = source.resources.enter_context(tempfile.TemporaryDirectory(prefix="tensorcompat-"))
    path, size = Path(folder, source.path.stem), 0
    with gzip.open(source.open()) as packed:
        # Each block is written apart from the reading, whose errors are OSErrors too.
        path.touch()
        while block := packed.read(_BLOCK):
            source.require_room(size := size + len(block))
            with files.writing(path), path.open("ab") as stream:
                stream.write(block)
    return path
