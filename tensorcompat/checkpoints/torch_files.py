"""What `torch.save` writes: a zip archive, or before torch 1.6 a run of pickles and raw data."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tensorcompat.checkpoints import oneflow_folders
from tensorcompat.checkpoints.archives import read_member
from tensorcompat.checkpoints.pickles import StandIns, unpickle
from tensorcompat.checkpoints.placeholders import Named, Placeholder
from tensorcompat.checkpoints.reading import (
    CheckpointFile,
    Stored,
    add,
    checked_sizes,
    raw_dtype,
    read_array,
)
from tensorcompat.checkpoints.stand_ins import PYTHON_AND_NUMPY, ignored, unchanged
from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.errors import FormatError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_BYTE = np.dtype("uint8")
_STORAGE_DTYPES = {
    f"torch.{kind}Storage": dtype
    for kind, dtype in {
        "Float": "float32",
        "Double": "float64",
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Long": "int64",
        "Int": "int32",
        "Short": "int16",
        "Char": "int8",
        "Byte": "uint8",
        "Bool": "bool",
        "ComplexFloat": "complex64",
        "ComplexDouble": "complex128",
        "storage.Untyped": "uint8",
        # A quantised tensor is not read, but the legacy format needs its size to pass over it.
        **dict.fromkeys(("QInt8", "QUInt8", "QUInt4x2", "QUInt2x4"), "uint8"),
        "QInt32": "int32",
    }.items()
}
_DTYPES = (*_STORAGE_DTYPES.values(), "uint16", "uint32", "uint64")


@dataclass(eq=False, repr=False)
class _Storage:
    dtype: str
    size: int
    byte_order: str
    fetch: Callable[[], Array]
    is_given_away: bool = False

    @cached_property
    def content(self) -> Array:
        return self.fetch()

    def view(self, dtype: str, offset: int, shape: Shape, strides: Shape) -> Array:
        raw = raw_dtype(dtype, self.byte_order)
        if 0 in shape:
            return np.empty(shape, raw)
        last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if (last + 1) * raw.itemsize > self.size:
            raise FormatError(
                f"a tensor of shape {shape}, strides {strides} and offset {offset} reads outside "
                f"its storage of {self.size // raw.itemsize} elements"
            )
        byte_strides = [step * raw.itemsize for step in strides]
        view: Array = np.ndarray(shape, raw, self.content, offset * raw.itemsize, byte_strides)
        if self.is_given_away or view.nbytes != self.size or not view.flags.c_contiguous:
            return view.copy()
        self.is_given_away = True
        return view


class _Storages:
    """The storages that a pickle refers to, by key."""

    def __init__(self, fetch: Callable[[str, int], Array], byte_order: str = "<") -> None:
        self.fetch = fetch
        self.byte_order = byte_order
        self.by_key: dict[str, _Storage] = {}

    def find(self, reference: Any) -> Any:
        if reference[0] == "module":  # The legacy format keeps a module's class with its source.
            return reference[1]
        _, kind, key, _, length, *part = reference
        if not isinstance(key, str) or part not in ([], [None]):
            raise FormatError("it refers to a storage in a way that torch no longer writes")
        dtype = _STORAGE_DTYPES[kind.name]
        size = checked_sizes([length], "size")[0] * raw_dtype(dtype).itemsize
        storage = _Storage(dtype, size, self.byte_order, lambda: self.fetch(key, size))
        known = self.by_key.setdefault(key, storage)
        if size and (known.dtype, known.size) != (dtype, size):
            raise FormatError(f"it describes the storage {key!r} in two ways")
        return known if size else storage


def _tensor_v3(
    storage: _Storage | Placeholder,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    dtype: Named | None = None,
    pending: Any = None,
) -> Stored | Placeholder:
    if isinstance(storage, Placeholder):
        return Placeholder(storage.maker, is_tensor=True)
    name = storage.dtype if dtype is None else dtype.name.removeprefix("torch.")
    if dtype is not None and name not in _DTYPES:
        return Placeholder(dtype, is_tensor=True)
    (offset,) = checked_sizes([offset], "offset")
    shape, strides = checked_sizes(shape, "shape"), checked_sizes(strides, "strides")

    def read() -> Array:
        values = storage.view(name, offset, shape, strides)
        # torch negates and conjugates lazily, and saves the flag with the unchanged data.
        if pending and pending.get("conj"):
            values = np.asarray(values.conj())
        if pending and pending.get("neg"):
            values = np.asarray(values ^ np.uint16(0x8000) if name == "bfloat16" else -values)
        return values

    # state_dict() detaches, so False says nothing.
    return Stored(shape, name, read, True if requires_grad is True else None)


def _tensor_v2(*arguments: Any) -> Stored | Placeholder:
    with_no_dtype: tuple[Any, ...] = (*arguments[:6], None, *arguments[6:])
    return _tensor_v3(*with_no_dtype)


def _parameter(data: Any, requires_grad: Any, *hooks_and_attributes: Any) -> Any:
    return replace(data, need_grad=bool(requires_grad)) if isinstance(data, Stored) else data


def _tensor_with_attributes(
    rebuild: Named, kind: Named | Placeholder, arguments: Any, attributes: Any
) -> Any:
    # A subclass may give its data any meaning, such as two values in each byte.
    named = kind.maker if isinstance(kind, Placeholder) else kind
    if named.name not in ("torch.Tensor", "torch.nn.parameter.Parameter"):
        return Placeholder(named, is_tensor=True)
    if rebuild.name not in _REBUILDERS:
        return Placeholder(rebuild, is_tensor=True)
    return _REBUILDERS[rebuild.name](*arguments)


_REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor_v2,
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    # XLA and other devices without a storage of their own.
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": lambda data, *_: replace(data),
}
_STAND_INS: StandIns = {
    **PYTHON_AND_NUMPY,
    **oneflow_folders.stand_ins(None),
    **_REBUILDERS,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Size": unchanged,
    "torch.device": ignored,
    "torch.torch_version.TorchVersion": ignored,
}


def folder_in(archive: zipfile.ZipFile) -> str | None:
    """The folder that holds all of a torch archive, or None if this is not one."""
    for name in archive.namelist():
        folder, _, rest = name.partition("/")
        if rest == "data.pkl":
            return folder
    return None


def read_archive(archive: zipfile.ZipFile, folder: str) -> Any:
    def fetch(key: str, size: int) -> Array:
        member = archive.getinfo(f"{folder}/data/{key}")
        if member.file_size != size:
            raise FormatError(f"the storage {key!r} has {member.file_size} bytes, not {size}")
        with archive.open(member) as stream:
            return read_array(stream, (size,), _BYTE)

    if f"{folder}/constants.pkl" in archive.namelist():
        raise FormatError(
            "it is TorchScript; load it with torch.jit.load, and save its state_dict()"
        )
    byte_order = "<"
    if f"{folder}/byteorder" in archive.namelist():
        byte_order = {b"little": "<", b"big": ">"}[read_member(archive, f"{folder}/byteorder")]
    pickled = io.BytesIO(read_member(archive, f"{folder}/data.pkl"))
    return unpickle(pickled, _STAND_INS, _Storages(fetch, byte_order).find)


def read_pickles(source: CheckpointFile) -> Any:
    """torch's legacy format, or a plain pickle of NumPy's arrays or OneFlow's tensors."""
    stream = source.open()
    first = unpickle(stream, _STAND_INS)
    if first != _LEGACY_MAGIC:
        if rest := source.path.stat().st_size - stream.tell():
            source.notes.append(f"left out the {rest:,} bytes that follow its first pickle")
        return oneflow_folders.without_envelope(first)
    starts: dict[str, int] = {}

    def fetch(key: str, size: int) -> Array:
        stream.seek(starts[key])
        return read_array(stream, (size,), _BYTE)

    for _ in ("version", "machine"):
        unpickle(stream, _STAND_INS)
    storages = _Storages(fetch)
    content = unpickle(stream, _STAND_INS, storages.find)
    end = source.path.stat().st_size
    for key in unpickle(stream, _STAND_INS):
        if not isinstance(key, str):
            raise FormatError("its list of storages is damaged")
        storage = storages.by_key[key]
        size = int.from_bytes(stream.read(8), "little") * raw_dtype(storage.dtype).itemsize
        add(starts, key, stream.tell())
        if size != storage.size or starts[key] + size > end:
            raise FormatError(f"it is damaged or cut short, in the storage {key!r}")
        stream.seek(size, io.SEEK_CUR)
    return content
