"""Values as JSON and raw buffers. Pickles could run code, and do not cross NumPy versions."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

import numpy as np

_LENGTHS = struct.Struct("<QQ")


def encode(value: Any, buffer: bytearray) -> Any:
    """A form that JSON can hold. The bytes of arrays are appended to `buffer`."""
    if isinstance(value, np.ndarray):
        start = len(buffer)
        buffer += value.tobytes()
        return {"$": "array", "of": [value.dtype.str, value.shape, start, value.size]}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {key: encode(item, buffer) for key, item in value.items()}
    if isinstance(value, list):
        return [encode(item, buffer) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "of": [encode(item, buffer) for item in value]}
    if isinstance(value, slice):
        return {"$": "slice", "of": encode([value.start, value.stop, value.step], buffer)}
    return {"$": "ellipsis", "of": []} if value is ... else value


def decode(text: str | bytes | bytearray, buffer: bytes | bytearray) -> Any:
    def revive(fields: dict[str, Any]) -> Any:
        kind = fields.get("$")
        if kind == "array":
            dtype, shape, start, count = fields["of"]
            return np.frombuffer(buffer, dtype, count, start).reshape(shape).copy()
        if kind == "tuple":
            return tuple(fields["of"])
        if kind == "slice":
            return slice(*fields["of"])
        return ... if kind == "ellipsis" else fields

    return json.loads(text, object_hook=revive)


def pack(message: Any) -> bytes:
    buffer = bytearray()
    text = json.dumps(encode(message, buffer)).encode()
    return _LENGTHS.pack(len(text), len(buffer)) + text + buffer


def receive(channel: socket.socket) -> Any:
    """The next message. Raises EOFError once the other side has gone."""
    text_length, buffer_length = _LENGTHS.unpack(_read(channel, _LENGTHS.size))
    return decode(_read(channel, text_length), _read(channel, buffer_length))


def _read(channel: socket.socket, count: int) -> bytearray:
    data = bytearray(count)
    view = memoryview(data)
    while view:
        received = channel.recv_into(view)
        if not received:
            raise EOFError
        view = view[received:]
    return data
