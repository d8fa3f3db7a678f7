"""Zip archives, which .nnp, .npz and torch's files are. Nothing is ever extracted to disk."""

from __future__ import annotations

import stat
import zipfile
from pathlib import PureWindowsPath
from typing import IO

from tensorcompat.checkpoints.reading import CheckpointFile, add
from tensorcompat.core.errors import FormatError

_MEMBER, _LISTING_ENTRY, _EMPTY = b"PK\x03\x04", b"PK\x01\x02", b"PK\x05\x06"
SIGNATURES = (_MEMBER, _EMPTY)


def open_archive(source: CheckpointFile) -> zipfile.ZipFile:
    """The archive, once all its members are known to be plain, distinct and within the limit."""
    stream = source.open()
    archive = source.resources.enter_context(zipfile.ZipFile(stream))
    seen: dict[str, None] = {}
    for member in archive.infolist():
        name = member.orig_filename
        add(seen, member.filename, None)
        if leaves_its_folder(name) or stat.S_ISLNK(member.external_attr >> 16):
            raise FormatError(f"its member {name!r} is a link, or leads outside the archive")
        # zipfile stops inflating at the declared size, but does not bound bzip2 or LZMA.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"its member {name!r} must be stored or deflated")
    source.require_room(sum(member.file_size for member in archive.infolist()))
    _require_whole_listing(archive, stream)
    return archive


def _require_whole_listing(archive: zipfile.ZipFile, stream: IO[bytes]) -> None:
    """The list of members has no checksum, and damage to it would hide tensors."""
    members = archive.infolist()
    stream.seek(0)
    is_empty = stream.read(len(_EMPTY)) == _EMPTY
    has_first = is_empty or any(member.header_offset == 0 for member in members)
    # A wrong length makes a comment of the entries that follow.
    if not has_first or any(_LISTING_ENTRY in member.comment for member in members):
        raise FormatError("its list of members is damaged")
    for member in members:
        archive.open(member).close()  # This compares the two copies of its name.


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # ZipFile.read would inflate up to 2 GiB before it looks at the declared size.
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size + 1)  # At the end it tests the checksum.


def leaves_its_folder(name: str) -> bool:
    """Whether a relative path does so on any system. Windows has both separators, and drives."""
    path = PureWindowsPath(name)
    return bool(path.root) or ".." in path.parts or "\0" in name
