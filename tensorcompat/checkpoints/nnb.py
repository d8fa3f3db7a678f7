"""nnabla's .nnb, which is only recognised: it keeps no names, so it holds no checkpoint."""

from __future__ import annotations

import struct
from pathlib import Path

from tensorcompat.core.errors import FormatError

# The version, eleven numbers about the network, the count of its blocks, and their size.
_HEADER = struct.Struct("<I44xII")
_NEWEST = 3


def refuse(path: Path, head: bytes) -> None:
    """Raises if the file is one. It has no signature, but its header gives its size."""
    version, blocks, size = _HEADER.unpack_from(head.ljust(_HEADER.size, b"\0"))
    fits = 1 <= version <= _NEWEST and _HEADER.size + 4 * blocks + size == path.stat().st_size
    if fits or path.suffix.lower() == ".nnb":
        raise FormatError(
            "it is an .nnb, nnabla's binary for its C runtime, which keeps no names of weights; "
            "use the .nnp that it was converted from"
        )
