"""nnabla's .nnp: a zip archive of a network's text and its parameters."""

from __future__ import annotations

import io
import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from tensorcompat.checkpoints import nnabla_h5, nnabla_protobuf, nnb, nntxt
from tensorcompat.checkpoints.archives import SIGNATURES, open_archive, read_member
from tensorcompat.checkpoints.reading import CheckpointFile, Stored, add, opened
from tensorcompat.core.errors import FormatError


def is_nnp(archive: zipfile.ZipFile) -> bool:
    return any(name.endswith(nntxt.SUFFIXES + nntxt.PARAMETER_SUFFIXES) for name in _names(archive))


def holds_nnp(path: Path) -> bool:
    """Whether it is one with a network, whatever its name. An .nnb is refused with its remedy."""
    if not os.path.isfile(path):
        return False
    with opened(path) as source:
        if not (head := source.open().read(256)).startswith(SIGNATURES):
            nnb.refuse(path, head)
            return False
    with suppress(ValueError, NotImplementedError, zipfile.BadZipFile), zipfile.ZipFile(path) as x:
        return any(name.endswith((*nntxt.SUFFIXES, ".protobuf")) for name in _names(x))
    return False


def _names(archive: zipfile.ZipFile) -> list[str]:
    """macOS adds a `._name` beside each file that it zips."""
    return [name for name in archive.namelist() if not re.search(r"/$|(^|/)\._", name)]


def read_members(path: Path) -> dict[str, bytes]:
    """The files in an .nnp by name, under the limits of every archive, or an .nntxt itself."""
    with opened(path) as source:
        if not source.open().read(4).startswith(SIGNATURES):
            if path.suffix.lower() in nntxt.SUFFIXES:
                return {"network.nntxt": source.open().read()}
            nnb.refuse(path, source.open().read(256))
            raise FormatError("it is not an .nnp; have nnabla save the network as one")
        archive = open_archive(source)
        if not is_nnp(archive):
            raise FormatError("it is a zip archive, but not an .nnp")
        return {name: read_member(archive, name) for name in _names(archive)}


def read(source: CheckpointFile, archive: zipfile.ZipFile) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for member in _names(archive):
        held: dict[str, Stored] = {}
        if member.endswith(nntxt.PARAMETER_SUFFIXES):
            held = _parameters(source, read_member(archive, member))
        elif member.endswith(nntxt.SUFFIXES):
            held = nntxt.parameters_in(read_member(archive, member))
        elif member.endswith(".optimizer"):
            source.notes.append(f"left out the solver's state in {member!r}")
        for name, stored in held.items():
            add(found, name, stored)
    if not found:
        source.notes.append("it holds a network without parameters")
    return found


def _parameters(source: CheckpointFile, content: bytes) -> dict[str, Stored]:
    if not content.startswith(nnabla_h5.SIGNATURE):
        return nnabla_protobuf.read(source, io.BytesIO(content))
    return nnabla_h5.read(source, content)
