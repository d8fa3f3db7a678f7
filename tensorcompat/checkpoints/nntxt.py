"""nnabla's .nntxt: a network as protobuf text, with its parameters inside or in a file beside."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorcompat.checkpoints.reading import CheckpointFile, Stored, add
from tensorcompat.core.errors import FormatError

SUFFIXES = (".nntxt", ".prototxt")
PARAMETER_SUFFIXES = (".h5", ".protobuf")
# What Neural Network Console calls the parameters, and what an unpacked .nnp does.
_USUAL_STEMS = ("parameters", "parameter")
_TOKEN = re.compile(
    rb"""\#.*|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^\s:,;"'\#{}\[\]]+|[^\s:,;])"""
)
_DEEPEST = 32

# Each field's values: messages, or tokens as they are written.
_Message = dict[bytes, list[Any]]


def read(source: CheckpointFile, read_file: Callable[[CheckpointFile], Any]) -> dict[str, Stored]:
    """The parameters in the text, or else those of the one file beside it that has them."""
    content = _parsed(source.open().read())
    if found := _parameters(content):
        return found
    if b"network" not in content:
        raise FormatError("it holds no network of nnabla's")
    needed = set(_parameter_names(content))
    if not needed:
        source.notes.append("it holds a network without parameters")
        return {}
    file, found = _file_beside(source, needed, read_file)
    # A name with braces stands for one in each round of a loop.
    if lacking := sorted(name for name in needed - found.keys() if "{" not in name):
        source.notes.append(f"{file.name} lacks {len(lacking)} of its parameters: {lacking[:8]}")
    return found


def parameters_in(text: bytes) -> dict[str, Stored]:
    """Those that are written out in a network's text."""
    has_any = re.search(rb"(?<!\w)parameter\s*:?\s*[{<\[]", text)
    return _parameters(_parsed(text)) if has_any else {}


def _file_beside(
    source: CheckpointFile, needed: set[str], read_file: Callable[[CheckpointFile], Any]
) -> tuple[Path, dict[str, Stored]]:
    network = source.path
    neighbours = sorted(path for path in network.parent.iterdir() if not path.name.startswith("."))
    other_networks = {path.stem for path in neighbours if path.suffix.lower() in SUFFIXES}
    other_networks -= {network.stem}
    files = [
        path
        for path in neighbours
        if path.suffix.lower() in PARAMETER_SUFFIXES and path.stem not in other_networks
    ]
    usual = [path for path in files if path.stem in (network.stem, *_USUAL_STEMS)]
    stems = {name.partition("{")[0] for name in needed if "{" in name}
    fitting: dict[Path, dict[str, Stored]] = {}
    for path in usual or files:
        with source.reading(path):
            found = read_file(source)
        if any(name in needed or str(name).startswith(tuple(stems)) for name in found):
            fitting[path] = found
        if len(fitting) > 1:
            raise FormatError(
                f"both {' and '.join(file.name for file in fitting)} hold its parameters; "
                f"leave one beside it, as {network.stem}.h5 or {network.stem}.protobuf"
            )
    if not fitting:
        tried = f" ({', '.join(path.name for path in usual or files)})" if files else ""
        raise FormatError(
            f"no .h5 or .protobuf beside it{tried} holds its parameters, such as {min(needed)!r}"
        )
    file, found = fitting.popitem()
    if files != [file] or not usual:
        source.notes.append(f"took its parameters from {file.name}")
    return file, found


def _parameter_names(content: _Message) -> Iterator[str]:
    for network in content[b"network"]:
        for variable in network.get(b"variable", ()):
            if _text(variable, b"type") == "Parameter":
                yield _text(variable, b"name")


def _parameters(content: _Message) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for entry in content.get(b"parameter", ()):
        name = _text(entry, b"variable_name")
        shape = [int(size) for part in entry.get(b"shape", ()) for size in part.get(b"dim", ())]
        values = np.array([float(x) for x in entry.get(b"data", ())], np.float32).reshape(shape)
        need_grad = entry.get(b"need_grad", [b""])[-1] in (b"true", b"True", b"t", b"1")
        add(found, name, Stored(tuple(shape), "float32", values.copy, need_grad))
    return found


def _text(message: _Message, field: bytes) -> str:
    quoted: bytes = message.get(field, [b'""'])[-1]
    # Its escapes are C's, and stand for the bytes of UTF-8.
    return quoted[1:-1].decode("unicode_escape").encode("latin-1").decode()


def _parsed(text: bytes) -> _Message:
    """The protobuf package would need nnabla's generated classes."""
    matches = _TOKEN.finditer(text.decode("utf-8-sig").encode())
    return _message((match[1] for match in matches if match[1]), b"", 0)


def _message(tokens: Iterator[bytes], end: bytes, depth: int) -> _Message:
    message: _Message = {}
    while (field := next(tokens, b"")) != end:
        if depth > _DEEPEST or not field.replace(b"_", b"").isalnum():
            raise _damaged(field)
        values = message.setdefault(field, [])
        if (token := next(tokens, b"")) != b"[":
            values.append(_value(token, tokens, depth))
            continue
        while (token := next(tokens, b"")) != b"]":
            values.append(_value(token, tokens, depth))
    return message


def _value(token: bytes, tokens: Iterator[bytes], depth: int) -> bytes | _Message:
    if token in (b"", b"}", b"[", b"]", b'"', b"'"):
        raise _damaged(token)
    return _message(tokens, b"}", depth + 1) if token == b"{" else token


def _damaged(token: bytes) -> FormatError:
    problem = f"damaged at {token[:40].decode(errors='replace')!r}" if token else "cut short"
    return FormatError(f"its text is not a network of nnabla's, or is {problem}")
