"""The model file: one safetensors file, with a checksum over all that it holds."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from tensorcompat.core import files, safetensors_writing
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import ArgumentError, FormatError, UnsupportedError
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.model_file import format_1, manifest
from tensorcompat.porting.model_file.limits import validate
from tensorcompat.porting.source.frontends import frontend_for

FORMAT = 2
LARGEST_MANIFEST = 2**27

_KEY = "tensorcompat"
_MANIFEST = f"{manifest.PREFIX}manifest"
_DTYPES = ("BOOL", "I32", "I64", "F32", "F64")
_MISFITS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
)


def write(model: Captured, path: Path, approve: files.Approve | None = None) -> None:
    """Refuses a model that `read` would refuse."""
    try:
        validate(model)
    except ValueError as error:
        raise UnsupportedError(f"a model file cannot hold this model: {error}") from None
    write_parts(*manifest.taken_apart(model), path, approve)


def write_parts(
    content: Mapping[str, Any],
    arrays: Mapping[str, Array],
    path: Path,
    approve: files.Approve | None = None,
) -> None:
    files.require_writable(path)
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
    if len(text) > LARGEST_MANIFEST:
        raise UnsupportedError("a model file cannot hold this model: its manifest is over 128 MiB")
    # safetensors writes a transposed array wrongly.
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    tensors[_MANIFEST] = np.frombuffer(zlib.compress(text, 9), np.uint8)
    aliases = {name: stored for name, stored, _ in content["weights"] if name != stored}
    header = {"format": FORMAT, "aliases": aliases, "sha256": _digest(tensors, aliases)}
    with files.replacing(path, approve) as draft:
        safetensors_writing.save(tensors, draft, {_KEY: json.dumps(header)})


def read(path: Path) -> Captured:
    header, tensors = _read_tensors(path)
    try:
        if header["sha256"] != _digest(tensors, header["aliases"]):
            raise ValueError("its checksum does not match, so it was altered")
        content = json.loads(_inflated(tensors[_MANIFEST]))
        if header["format"] == 1:
            content, tensors = format_1.upgraded(content, tensors)
        model = manifest.put_together(content, tensors)
        validate(model)
    except _MISFITS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"{path} is damaged: {reason}") from None
    return model


def _read_tensors(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        if not path.is_file():
            raise OSError(f"it is {'no file' if path.exists() else 'missing'}")
        # safetensors calls every file that it cannot open missing.
        path.open("rb").close()
        with safetensors.safe_open(path, "numpy") as file:
            header = _header(path, file.metadata() or {})
            names = file.keys()
            for name in names:
                allowed = ("U8",) if name == _MANIFEST else _DTYPES
                if (dtype := file.get_slice(name).get_dtype()) not in allowed:
                    raise FormatError(f"{path} is damaged: {name} has dtype {dtype}")
            return header, {name: file.get_tensor(name) for name in names}
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror or error}") from None
    except (safetensors.SafetensorError, ValueError) as error:
        if (frontend := frontend_for(path)) is not None:
            raise FormatError(
                f"{path} is {frontend.plugin.name}'s own file; "
                "`tensorcompat port` makes a model file"
            ) from None
        raise FormatError(f"{path} is not a model file, or is cut short ({error})") from None


def _header(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise FormatError(f"{path} holds weights but no model; read it with tc.load_weights")
    return files.parse_json(metadata[_KEY], path, "model file", FORMAT)


def _digest(tensors: Mapping[str, Array], aliases: Any) -> str:
    digest = hashlib.sha256(json.dumps(aliases, sort_keys=True).encode())
    for name in sorted(tensors):
        array = tensors[name]
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _inflated(packed: Array) -> bytes:
    inflater = zlib.decompressobj()
    text = inflater.decompress(packed.tobytes(), LARGEST_MANIFEST)
    if not inflater.eof:
        raise ValueError("its manifest is cut short, or is over 128 MiB")
    return text
