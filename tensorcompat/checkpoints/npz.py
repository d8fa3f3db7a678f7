"""NumPy's .npz: a zip archive with an .npy file for each array."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tensorcompat.checkpoints.archives import leaves_its_folder
from tensorcompat.checkpoints.reading import CheckpointFile, Stored, numeric_name, read_array
from tensorcompat.checkpoints.unwrapping import Checkpoint
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import ArgumentError, FormatError

_SUFFIX = ".npy"
_npy: Any = np.lib.format  # NumPy 1 gives it no types.


def is_npz(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return not names or any(name.endswith(_SUFFIX) for name in names)


def read(source: CheckpointFile, archive: zipfile.ZipFile) -> dict[str, Stored]:
    found, pickled = {}, []
    for member in archive.infolist():
        if not member.filename.endswith(_SUFFIX):
            if not member.is_dir():
                source.notes.append(f"left out {member.filename!r}, which is not an array")
        elif (stored := _stored(archive, member)) is not None:
            found[member.filename.removesuffix(_SUFFIX)] = stored
        else:
            pickled.append(f"{member.filename!r} holds pickled objects, not numbers")
    if pickled and not found:
        raise FormatError(pickled[0])
    source.notes += [f"{fact}, and was left out" for fact in pickled]
    return found


def _stored(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stored | None:
    """None for an array of objects."""
    with archive.open(member) as stream:
        if _npy.read_magic(stream) == (1, 0):
            shape, is_fortran, dtype = _npy.read_array_header_1_0(stream)
        else:
            shape, is_fortran, dtype = _npy.read_array_header_2_0(stream)
        if dtype.hasobject:
            return None
        start = stream.tell()
    if start + math.prod(shape) * dtype.itemsize != member.file_size:
        raise FormatError(f"the size of {member.filename!r} does not fit {dtype} {shape}")

    def read_data() -> Array:
        with archive.open(member) as stream:
            stream.read(start)
            if is_fortran:
                return read_array(stream, shape[::-1], dtype).T
            return read_array(stream, shape, dtype)

    return Stored(shape, numeric_name(dtype), read_data)


def write(checkpoint: Checkpoint, path: Path) -> None:
    # np.savez takes the names as keywords, so "file" and "allow_pickle" would not work.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in checkpoint.weights.items():
            if leaves_its_folder(name + _SUFFIX):
                raise ArgumentError(f"as a member, {name!r} would lead outside the archive")
            with archive.open(zipfile.ZipInfo(name + _SUFFIX), "w", force_zip64=True) as stream:
                _npy.write_array(stream, array, allow_pickle=False)
