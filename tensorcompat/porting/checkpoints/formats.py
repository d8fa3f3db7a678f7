"""Choosing a reader by a file's content, and a writer by its extension."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorcompat import files
from tensorcompat.errors import ArgumentError, FormatError
from tensorcompat.porting.checkpoints import (
    archives,
    nnabla_h5,
    nnabla_protobuf,
    nnp,
    nntxt,
    npz,
    oneflow_folders,
    safetensors_files,
    torch_files,
)
from tensorcompat.porting.checkpoints.reading import Source, opened
from tensorcompat.porting.checkpoints.unwrapping import Checkpoint, unwrap

_WRITERS: dict[str, Callable[[Checkpoint, Path], None]] = {
    ".safetensors": safetensors_files.write,
    ".npz": npz.write,
    ".h5": nnabla_h5.write,
}
# Protocols 0 and 1 have no header, and start with a dict or a name.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(dp|\}q|c[\w.]+\n[\w.]+\n")
_UNKNOWN = (
    "it is none of nnabla's .h5, .protobuf and .nnp, a folder from flow.save, "
    "a file from torch.save, .npz and safetensors"
)


def read_checkpoint(path: Path) -> Checkpoint:
    with opened(path) as source:
        return unwrap(source, _content(source))


def _content(source: Source) -> Any:
    if source.path.is_dir():
        return oneflow_folders.read(source)
    head = source.open().read(256)
    if safetensors_files.is_safetensors(head):  # First, as its length can look like a signature.
        return safetensors_files.read(source)
    if head.startswith(archives.SIGNATURES):
        return _content_of_archive(source)
    if head.startswith(nnabla_h5.SIGNATURE):
        return nnabla_h5.read(source)
    if _PICKLE.match(head):
        if source.path.name == oneflow_folders.PICKLE:
            raise FormatError("it is part of a checkpoint from flow.save; give its folder")
        return torch_files.read_pickles(source)
    if head.startswith(b"version https://git-lfs"):
        raise FormatError("it is a Git LFS pointer; run `git lfs pull` to get the file")
    if source.path.suffix.lower() in nntxt.SUFFIXES:
        return nntxt.read(source, _content)
    if head.startswith(nnabla_protobuf.SIGNATURES):
        return _content_of_protobuf(source)
    raise FormatError(_UNKNOWN if head else "it is empty")


def _content_of_protobuf(source: Source) -> Any:
    """One byte is a weak signature, so this may well be another kind of file."""
    try:
        found = nnabla_protobuf.read(source.open())
    except FormatError as error:
        raise FormatError(f"it starts as nnabla's .protobuf does, but {error}") from None
    if not found:
        raise FormatError("it holds no tensors")
    return found


def _content_of_archive(source: Source) -> Any:
    archive = archives.open_archive(source)
    if (folder := torch_files.folder_in(archive)) is not None:
        return torch_files.read_archive(archive, folder)
    if npz.is_npz(archive):
        return npz.read(source, archive)
    if nnp.is_nnp(archive):
        return nnp.read(source, archive)
    raise FormatError("it is a zip archive, but not an .nnp, an .npz or torch's; unpack it first")


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ArgumentError(f"cannot write {path}: its name must end in {', '.join(_WRITERS)}")
    files.require_writable(path)


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    require_writable(path)
    try:
        with files.replacing(path) as draft:
            _WRITERS[path.suffix.lower()](checkpoint, draft)
    except (OSError, ValueError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise ArgumentError(f"cannot write {path}: {reason}") from None
