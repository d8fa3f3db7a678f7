"""Saving with the safetensors library, so that the file and its errors are like any other's."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tensorcompat.core.backend import Array


def save(arrays: dict[str, Array], path: Path, metadata: dict[str, str]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    path.touch()
    mode = path.stat().st_mode  # The library makes the file anew, for its owner alone.
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        # Its versions word the system's error in these two ways.
        if code := re.search(r"(?:os error|code:) (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        raise OSError(str(error)) from None
    path.chmod(mode)
