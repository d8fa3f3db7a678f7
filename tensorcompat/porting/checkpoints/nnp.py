"""nnabla's .nnp: a zip archive of a network's text and its parameters."""

from __future__ import annotations

import io
import re
import zipfile
from pathlib import Path

from tensorcompat.errors import FormatError, UnsupportedError
from tensorcompat.porting.checkpoints import nnabla_h5, nnabla_protobuf
from tensorcompat.porting.checkpoints.archives import SIGNATURES, open_archive, read_member
from tensorcompat.porting.checkpoints.reading import Source, Stored, add, opened

_NETWORKS = (".nntxt", ".prototxt")
_PARAMETERS = (".h5", ".protobuf")


def is_nnp(archive: zipfile.ZipFile) -> bool:
    return any(name.endswith(_NETWORKS + _PARAMETERS) for name in _names(archive))


def _names(archive: zipfile.ZipFile) -> list[str]:
    """macOS adds a `._name` beside each file that it zips."""
    return [name for name in archive.namelist() if not re.search(r"/$|(^|/)\._", name)]


def read_members(path: Path) -> dict[str, bytes]:
    """The files in an .nnp by name, under the limits that hold for every archive."""
    with opened(path) as source:
        if not source.open().read(4).startswith(SIGNATURES):
            raise FormatError("it is not an .nnp; have nnabla save the network as one")
        archive = open_archive(source)
        if not is_nnp(archive):
            raise FormatError("it is a zip archive, but not an .nnp")
        return {name: read_member(archive, name) for name in _names(archive)}


def read(source: Source, archive: zipfile.ZipFile) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for member in _names(archive):
        if member.endswith(_PARAMETERS):
            for name, stored in _parameters(source, read_member(archive, member)).items():
                add(found, name, stored)
        elif member.endswith(".optimizer"):
            source.notes.append(f"left out the solver's state in {member!r}")
        elif member.endswith(_NETWORKS) and _has_parameters(read_member(archive, member)):
            raise UnsupportedError(
                f"{member!r} holds parameters as text; save them with nn.save_parameters"
            )
    if not found:
        source.notes.append("it holds a network without parameters")
    return found


def _has_parameters(network: bytes) -> bool:
    return re.search(rb"^parameter *:? *\{", network, re.MULTILINE) is not None


def _parameters(source: Source, content: bytes) -> dict[str, Stored]:
    if not content.startswith(nnabla_h5.SIGNATURE):
        return nnabla_protobuf.read(io.BytesIO(content))
    return nnabla_h5.read(source, content)
