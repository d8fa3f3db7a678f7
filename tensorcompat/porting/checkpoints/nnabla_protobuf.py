"""nnabla's .protobuf parameters, read from the wire format.

The protobuf package would need nnabla's generated classes, which tie it to one version, and it
makes a Python float of each element. The four fields that matter are simple to read directly.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from typing import IO

import numpy as np

from tensorcompat.backend import Array
from tensorcompat.errors import FormatError
from tensorcompat.porting.checkpoints.reading import MOST_AXES, Stored, add, read_array

# The keys of a version, two configurations, a network and a parameter: a file starts with one.
SIGNATURES = (b"\x0a", b"\x12", b"\x52", b"\xa2\x06", b"\xc2\x0c")

_VARINT, _DELIMITED, _FIXED32 = 0, 2, 5
_PARAMETER = 200
_OTHER_SECTIONS = (1, 2, 10, 100, 300, 400, 500, 600)
_NAME, _SHAPE, _DATA, _NEED_GRAD = 1, 20, 100, 101
_FLOAT = np.dtype("<f4")


def read(stream: IO[bytes]) -> dict[str, Stored]:
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    found: dict[str, Stored] = {}
    for number, kind, size in _fields(stream, end):
        if kind != _DELIMITED or number not in (_PARAMETER, *_OTHER_SECTIONS):
            raise FormatError(f"it has a protobuf field {number}, which nnabla's files do not")
        if number == _PARAMETER:
            add(found, *_parameter(stream, stream.tell() + size))
    return found


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise FormatError("its protobuf is damaged or cut short")


def _fields(stream: IO[bytes], end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, its wire type, and its value or the size of what `stream` has next."""
    while stream.tell() < end:
        number, kind = divmod(_varint(stream), 8)
        value = _FLOAT.itemsize if kind == _FIXED32 else _varint(stream)
        following = stream.tell() + (0 if kind == _VARINT else value)
        if kind not in (_VARINT, _DELIMITED, _FIXED32) or following > end:
            raise FormatError("its protobuf is damaged or cut short")
        yield number, kind, value
        stream.seek(following)


def _parameter(stream: IO[bytes], end: int) -> tuple[str, Stored]:
    name, need_grad = "", False
    shape: list[int] = []
    runs: list[tuple[int, int]] = []
    for number, kind, value in _fields(stream, end):
        if (number, kind) == (_NAME, _DELIMITED):
            name = stream.read(value).decode()
        elif (number, kind) == (_SHAPE, _DELIMITED):
            shape += _sizes(stream, stream.tell() + value)
        elif number == _DATA and kind != _VARINT and value % _FLOAT.itemsize == 0:
            runs.append((stream.tell(), value // _FLOAT.itemsize))
        elif (number, kind) == (_NEED_GRAD, _VARINT):
            need_grad = bool(value)
        else:
            raise FormatError(f"its protobuf is damaged, in field {number} of a parameter")

    def read_data() -> Array:
        parts = []
        for start, length in runs:
            stream.seek(start)
            parts.append(read_array(stream, (length,), _FLOAT))
        values = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, _FLOAT), *parts])
        return values.reshape(shape)

    stored = Stored(tuple(shape), "float32", read_data, need_grad)
    count = sum(length for _, length in runs)
    if count != math.prod(shape):
        raise FormatError(f"{name!r} has {count} values, which do not fill shape {stored.shape}")
    return name, stored


def _sizes(stream: IO[bytes], end: int) -> list[int]:
    sizes = []
    for _, kind, value in _fields(stream, end):
        if kind == _VARINT:
            sizes.append(value)
            continue
        packed_end = stream.tell() + value
        while stream.tell() < packed_end and len(sizes) <= MOST_AXES:
            sizes.append(_varint(stream))
    return sizes
