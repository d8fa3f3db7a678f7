"""nnabla's .protobuf parameters and solver states, read from the wire format.

The protobuf package would need nnabla's generated classes, which tie it to one version, and it
makes a Python float of each element. The few fields that matter are simple to read directly.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from typing import IO

import numpy as np

from tensorcompat.checkpoints.reading import MOST_AXES, CheckpointFile, Stored, add, read_array
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import FormatError

# The keys of a version, two configurations, a network, a parameter, an optimiser and a solver:
# a file starts with one.
SIGNATURES = (b"\x0a", b"\x12", b"\x52", b"\xa2\x06", b"\xc2\x0c", b"\x82\x19", b"\xf2\x01")

_VARINT, _DELIMITED, _FIXED32 = 0, 2, 5
_PARAMETER, _OPTIMISER = 200, 400
_OTHER_SECTIONS = (1, 2, 10, 100, 300, 500, 600)
_NAME, _SHAPE, _DATA, _NEED_GRAD = 1, 20, 100, 101
# An optimiser's solver, which is all that `save_states` writes, and that solver's states.
_SOLVER, _STATES = 30, 40
_STEPS, _MOMENTS = 1, 2
_KEY, _VALUE = 1, 2
_FLOAT = np.dtype("<f4")


def read(source: CheckpointFile, stream: IO[bytes]) -> dict[str, Stored]:
    """The parameters, or if there are none the solver's state, named as in an .h5."""
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    found: dict[str, Stored] = {}
    states: list[tuple[str, Stored]] = []
    for number, kind, size in _fields(stream, end):
        if kind != _DELIMITED or number not in (_PARAMETER, _OPTIMISER, _SOLVER, *_OTHER_SECTIONS):
            raise FormatError(f"it has a protobuf field {number}, which nnabla's files do not")
        last = stream.tell() + size
        if number == _PARAMETER:
            add(found, *_parameter(stream, last))
        elif number == _SOLVER:
            states += _states(stream, last)
        elif number == _OPTIMISER:
            for solver_end in _messages(stream, last, _SOLVER):
                states += _states(stream, solver_end)
    if not found:
        for name, stored in states:
            add(found, name, stored)
    elif states:
        source.notes.append("left out the solver's state")
    return found


def _messages(stream: IO[bytes], end: int, wanted: int) -> Iterator[int]:
    """Goes to the start of each such field, and gives its end."""
    for number, kind, size in _fields(stream, end):
        if (number, kind) == (wanted, _DELIMITED):
            yield stream.tell() + size


def _entry(stream: IO[bytes], end: int) -> tuple[str, int]:
    """The key of an entry of a map. Goes to the start of its value, and gives the end."""
    key, start, stop = "", end, end
    for number, kind, size in _fields(stream, end):
        if (number, kind) == (_KEY, _DELIMITED):
            key = stream.read(size).decode()
        elif (number, kind) == (_VALUE, _DELIMITED):
            start, stop = stream.tell(), stream.tell() + size
    stream.seek(start)
    return key, stop


def _states(stream: IO[bytes], end: int) -> Iterator[tuple[str, Stored]]:
    for entry_end in _messages(stream, end, _STATES):
        parameter, state_end = _entry(stream, entry_end)
        steps = 0
        for number, kind, value in _fields(stream, state_end):
            if (number, kind) == (_STEPS, _VARINT):
                steps = value
            elif (number, kind) == (_MOMENTS, _DELIMITED):
                name, moment_end = _entry(stream, stream.tell() + value)
                yield _parameter(stream, moment_end, f"{parameter}/{name}")
            else:
                raise FormatError(f"its protobuf is damaged, in field {number} of a solver's state")
        yield f"{parameter}/t", Stored((), "int64", np.array(steps, np.int64).copy)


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


def _parameter(stream: IO[bytes], end: int, name: str = "") -> tuple[str, Stored]:
    need_grad = False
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
