"""Choosing a reader by a file's content, and a writer by its extension."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorcompat.checkpoints import (
    archives,
    gzip_files,
    hugging_face,
    nnabla_h5,
    nnabla_protobuf,
    nnb,
    nnp,
    nntxt,
    npz,
    oneflow_folders,
    safetensors_files,
    torch_files,
)
from tensorcompat.checkpoints.reading import CheckpointFile, opened
from tensorcompat.checkpoints.unwrapping import Checkpoint, unwrap
from tensorcompat.core.errors import ArgumentError, FormatError

_WRITERS: dict[str, Callable[[Checkpoint, Path], None]] = {
    ".safetensors": safetensors_files.write,
    ".npz": npz.write,
    ".h5": nnabla_h5.write,
}
# Protocols 0 and 1 have no header, and start with a dict or a name.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(dp|\}q|c[\w.]+\n[\w.]+\n")
_UNKNOWN = (
    "it is none of nnabla's .h5, .protobuf, .nnp and .nntxt, a file from flow.save or torch.save, "
    ".npz, safetensors, a shard index and gzip"
)
_TAR, _TAR_AT = b"ustar", 257


def read_checkpoint(path: Path) -> Checkpoint:
    with opened(path) as source:
        return unwrap(source, _content(source))


def _content(source: CheckpointFile) -> Any:
    """Only what the user names may lead to other files, so these cannot form a loop."""
    path = source.path
    if path.is_dir():
        if oneflow_folders.is_saved(path) or not hugging_face.holds_weights(path):
            return oneflow_folders.read(source)
        return hugging_face.read_folder(source, _content_of_file)
    head = _head(source)
    if _reader_for(head) is None:
        if path.suffix.lower() in nntxt.SUFFIXES:
            return nntxt.read(source, _content_of_file)
        if hugging_face.is_index(path, head):
            return hugging_face.read_index(source, _content_of_file)
    hugging_face.note_if_shard(source)
    return _content_of_file(source)


def _head(source: CheckpointFile) -> bytes:
    with source.open() as stream:
        return stream.read(_TAR_AT + len(_TAR))


def _reader_for(head: bytes) -> Callable[[CheckpointFile], Any] | None:
    """For the formats that their first bytes tell for certain."""
    if safetensors_files.is_safetensors(head):  # First, as its length can look like a signature.
        return safetensors_files.read
    if head.startswith(archives.SIGNATURES):
        return _content_of_archive
    if head.startswith(nnabla_h5.SIGNATURE):
        return nnabla_h5.read
    if head.startswith(gzip_files.SIGNATURE):
        return _content_of_gzip
    if head.startswith(b"version https://git-lfs"):
        raise FormatError("it is a Git LFS pointer; run `git lfs pull` to get the file")
    return torch_files.read_pickles if _PICKLE.match(head) else None


def _content_of_file(source: CheckpointFile) -> Any:
    head = _head(source)
    if (reader := _reader_for(head)) is not None:
        return reader(source)
    nnb.refuse(source.path, head)
    if head[_TAR_AT:] == _TAR:
        raise FormatError("it is a tar archive; unpack it first")
    if head.startswith(nnabla_protobuf.SIGNATURES):
        return _content_of_protobuf(source)
    raise FormatError(_UNKNOWN if head else "it is empty")


def _content_of_gzip(source: CheckpointFile) -> Any:
    with source.reading(gzip_files.unpacked(source), is_unpacked=True):
        if _reader_for(_head(source)) is _content_of_gzip:
            raise FormatError("it is compressed twice; unpack it first")
        return _content_of_file(source)


def _content_of_protobuf(source: CheckpointFile) -> Any:
    """One byte is a weak signature, so this may well be another kind of file."""
    try:
        found = nnabla_protobuf.read(source, source.open())
    except FormatError as error:
        raise FormatError(f"it starts as nnabla's .protobuf does, but {error}") from None
    if not found:
        raise FormatError("it holds no tensors")
    return found


def _content_of_archive(source: CheckpointFile) -> Any:
    archive = archives.open_archive(source)
    if (folder := torch_files.folder_in(archive)) is not None:
        return torch_files.read_archive(archive, folder)
    if npz.is_npz(archive):
        return npz.read(source, archive)
    if nnp.is_nnp(archive):
        return nnp.read(source, archive)
    raise FormatError("it is a zip archive, but not an .nnp, an .npz or torch's; unpack it first")


def writer_for(path: Path) -> Callable[[Checkpoint, Path], None]:
    if path.suffix.lower() not in _WRITERS:
        raise ArgumentError(f"cannot write {path}: its name must end in {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]
