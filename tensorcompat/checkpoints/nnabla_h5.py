"""nnabla's .h5 parameters: a dataset for each `scope/name`, with `index` and `need_grad`.

A solver's state has a group for each parameter, with the `index`, and in it datasets such as `t`.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from tensorcompat.checkpoints.reading import CheckpointFile, Stored, add, numeric_name
from tensorcompat.checkpoints.subprocess_read import rehearse
from tensorcompat.checkpoints.unwrapping import Checkpoint
from tensorcompat.core.errors import ArgumentError, FormatError

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# gzip, shuffle, checksum and LZF. For any other, HDF5 would look for a plugin to load.
_FILTERS = (1, 2, 3, 32000)
_STATISTICS = (".running_mean", ".running_var", "/mean", "/var")


def read(source: CheckpointFile, member: bytes = b"") -> dict[str, Stored]:
    """The parameters in a member of an archive, or else in the source itself."""
    rehearse(_visit_all, source, member)
    found = _listing(source, io.BytesIO(member) if member else source.open())
    if not found:
        source.notes.append("its HDF5 has no datasets")
    return {name: stored for name, (stored, _) in found.items()}


def _visit_all(source: CheckpointFile, stream: IO[bytes]) -> None:
    for stored, is_chunked in _listing(source, stream).values():
        # The data of the others is one run of bytes, with no structure that could be unsound.
        if is_chunked and stored.dtype is not None:
            source.spend(math.prod(stored.shape) * np.dtype(stored.dtype).itemsize)
            stored.read()


def _listing(source: CheckpointFile, stream: IO[bytes]) -> dict[str, tuple[Stored, bool]]:
    import h5py

    file = source.resources.enter_context(h5py.File(stream, "r"))
    entries = [
        (_position(dataset), name, (_stored(source, name, dataset), bool(dataset.chunks)))
        for name, dataset in _datasets(file, "", {file.id})
    ]
    found: dict[str, tuple[Stored, bool]] = {}
    for _, name, listed in sorted(entries, key=lambda entry: entry[0]):
        add(found, name, listed)
    return found


def _position(dataset: Any) -> list[float]:
    indices = (_number(entry, "index") for entry in (dataset.parent, dataset))
    return [math.inf if index is None else index for index in indices]


def _datasets(group: Any, scope: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    import h5py

    for key in group:
        name = scope + key
        # A soft link may pass through an external one, and so may a key with a slash.
        if "/" in key or group.id.links.get_info(key.encode()).type != h5py.h5l.TYPE_HARD:
            raise FormatError(f"{name!r} is a link, which could lead outside the file")
        entry = group[key]
        if isinstance(entry, h5py.Dataset):
            yield name, entry
        elif isinstance(entry, h5py.Group) and entry.id not in seen:
            seen.add(entry.id)
            yield from _datasets(entry, f"{name}/", seen)
        else:
            raise FormatError(f"{name!r} is neither a dataset nor a group of its own")


def _number(dataset: Any, attribute: str) -> int | None:
    if attribute not in dataset.attrs:
        return None
    stored = dataset.attrs.get_id(attribute)
    if stored.shape not in ((), (1,)) or stored.dtype.kind not in "biu":
        raise FormatError(f"the {attribute} of {dataset.name!r} must be one integer or bool")
    return int(dataset.attrs[attribute].item())


def _stored(source: CheckpointFile, name: str, dataset: Any) -> Stored:
    if dataset.is_virtual or dataset.external:
        raise FormatError(f"{name!r} keeps its data outside the file")
    settings = dataset.id.get_create_plist()
    for position in range(settings.get_nfilters()):
        if (code := settings.get_filter(position)[0]) not in _FILTERS:
            raise FormatError(f"{name!r} needs HDF5 filter {code}; only gzip and LZF are read")
    if dataset.chunks:
        source.require_room(math.prod(dataset.chunks) * dataset.dtype.itemsize)
    need_grad = _number(dataset, "need_grad")

    def read_data() -> Any:
        # HDF5 would make zeros up.
        if dataset.size and not _is_written(dataset):
            raise FormatError(f"the data of {name!r} was never written, or only in part")
        return np.asarray(dataset[...])

    dtype = numeric_name(dataset.dtype)
    return Stored(dataset.shape, dtype, read_data, None if need_grad is None else bool(need_grad))


def _is_written(dataset: Any) -> bool:
    if not dataset.chunks:
        return bool(dataset.id.get_storage_size())
    counts = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(counts))


def write(checkpoint: Checkpoint, path: Path) -> None:
    import h5py

    for name, array in checkpoint.weights.items():
        _require_fit(name, array, checkpoint)
    if foreign := [name for name in checkpoint.weights if not name.rpartition("/")[2].isascii()]:
        checkpoint.notes.append(
            f"nnabla itself loads only ASCII after a name's last slash, so not {foreign[0]!r}"
        )
    # In memory, as the HDF5 library does not report a full disk reliably.
    with h5py.File(path, "w", driver="core", backing_store=False) as file:
        for index, (name, array) in enumerate(checkpoint.weights.items()):
            is_usually_trained = array.dtype.kind == "f" and not f".{name}".endswith(_STATISTICS)
            dataset = file.create_dataset(name, data=array)
            dataset.attrs["need_grad"] = checkpoint.need_grad.get(name, is_usually_trained)
            dataset.attrs["index"] = index
        file.flush()
        path.write_bytes(file.id.get_file_image())


def _require_fit(name: str, array: Any, checkpoint: Checkpoint) -> None:
    parts = name.split("/")
    if "" in parts or "." in parts or "\0" in name:
        raise ArgumentError(f"HDF5 would change the name {name!r}")
    for length in range(1, len(parts)):
        if (scope := "/".join(parts[:length])) in checkpoint.weights:
            raise ArgumentError(f"in HDF5, {scope!r} cannot be a tensor and the scope of {name!r}")
    if array.dtype.kind == "c":
        raise ArgumentError(f"{name!r} is {array.dtype}, which nnabla lacks")
