"""safetensors files, tensorcompat's model files among them."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from tensorcompat.checkpoints.reading import (
    CheckpointFile,
    Stored,
    raw_dtype,
    read_array,
    without_repeats,
)
from tensorcompat.checkpoints.unwrapping import Checkpoint
from tensorcompat.core import safetensors_writing
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import ArgumentError, FormatError

_METADATA = "__metadata__"
_MODEL = "tensorcompat"
# The format keeps neither order nor need_grad, so this entry lists [name, need_grad] in order.
_LISTING = "tensorcompat.weights"
# The listing's format. A file without this entry has format 1.
_LISTING_FORMAT, FORMAT = "tensorcompat.weights.format", 1
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def is_safetensors(head: bytes) -> bool:
    """It has no signature, but starts with the 64-bit length of a JSON object."""
    return head[4:9] == b"\0\0\0\0{"


def kind_of(path: Path) -> str | None:
    """The mark of a model file or of converted weights. None for any other file."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except (OSError, ValueError, SafetensorError):
        return None
    return next((mark for mark in (_MODEL, _LISTING) if mark in metadata), None)


def read(source: CheckpointFile) -> dict[str, Stored]:
    from safetensors import safe_open

    # The library checks the whole layout, but cannot hand bfloat16 to NumPy.
    with safe_open(source.path, framework="numpy") as file:
        metadata = file.metadata() or {}
    if _MODEL in metadata:
        return _weights_of_model(source)
    if (version := int(metadata.get(_LISTING_FORMAT, 1))) > FORMAT:
        raise FormatError(f"it has format {version}, which needs a newer tensorcompat")
    if _LISTING in metadata:  # We wrote it, under the very names that are wanted.
        source.keeps_prefixes = True
    stream = source.open()
    length = int.from_bytes(stream.read(8), "little")
    header = json.loads(stream.read(length), object_pairs_hook=without_repeats)
    header.pop(_METADATA, None)
    found = {name: _stored(stream, 8 + length, entry) for name, entry in header.items()}
    listed = {
        name: replace(found[name], need_grad=need_grad if isinstance(need_grad, bool) else None)
        for name, need_grad in json.loads(metadata.get(_LISTING, "[]"))
        if name in found
    }
    return listed | {name: stored for name, stored in found.items() if name not in listed}


def _stored(stream: IO[bytes], start: int, entry: dict[str, Any]) -> Stored:
    shape, dtype = tuple(entry["shape"]), _DTYPES.get(entry["dtype"], entry["dtype"])

    def read_data() -> Array:
        stream.seek(start + entry["data_offsets"][0])
        return read_array(stream, shape, raw_dtype(dtype))

    return Stored(shape, dtype, read_data)


def _weights_of_model(source: CheckpointFile) -> dict[str, Stored]:
    """What its state_dict() has. Reading the whole model tests the file's checksum."""
    # It brings all of porting with it, which other checkpoints do not need.
    from tensorcompat.porting.model_file import storage

    source.keeps_prefixes = True
    weights = storage.read(source.path)._weights
    if unsaved := [name for name, weight in weights.items() if weight.role == "unsaved"]:
        source.notes.append(f"left out {unsaved}, as state_dict() does")
    return {
        name: Stored(w.array.shape, w.array.dtype.name, w.array.copy, w.role == "trained")
        for name, w in weights.items()
        if w.role != "unsaved"
    }


def write(checkpoint: Checkpoint, path: Path) -> None:
    for name, array in checkpoint.weights.items():
        if name == _METADATA or array.dtype.name not in _DTYPES.values():
            raise ArgumentError(f"safetensors cannot hold {name!r}, of dtype {array.dtype}")
    listing = [[name, checkpoint.need_grad.get(name)] for name in checkpoint.weights]
    # transformers refuses metadata that names no format.
    metadata = {"format": "pt", _LISTING: json.dumps(listing), _LISTING_FORMAT: str(FORMAT)}
    safetensors_writing.save(checkpoint.weights, path, metadata)
