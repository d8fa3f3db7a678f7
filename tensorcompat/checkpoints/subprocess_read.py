"""Trying a reader in a child process first, where it may crash or spin without harm.

The HDF5 library does both on a file whose trees or free lists form a loop.
"""

from __future__ import annotations

import importlib
import io
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO

from tensorcompat.checkpoints.reading import CheckpointFile, explained, opened
from tensorcompat.core.errors import Error, FormatError, UnsupportedError

# The path is set first, so that nothing is imported from the folder that the checkpoint is in.
# In a managed environment, tensorcompat itself is on no path.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[5:]
from importlib import import_module, util
spec = util.spec_from_file_location("tensorcompat", sys.argv[4])
sys.modules[spec.name] = util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
import_module("{__name__}").run(*sys.argv[1:4])
"""
_PACKAGE = Path(__file__).parents[1] / "__init__.py"
_STARTED = b"started\n"
_FREE_SECONDS, _BYTES_A_SECOND = 10, 100_000


def rehearse(
    reader: Callable[[CheckpointFile, IO[bytes]], None], source: CheckpointFile, part: bytes
) -> None:
    """Raises unless `reader` returns. It is given `part`, or if that is empty the whole file."""
    arguments = [reader.__module__, reader.__name__, *map(str, (source.path, _PACKAGE, *sys.path))]
    command = [sys.executable, "-c", _PROGRAM, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, input=part, capture_output=True, env=environment)
    _, started, complaint = done.stdout.partition(_STARTED)
    if not started:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnsupportedError(f"a child process that reads it failed to start ({reason})")
    if done.returncode or complaint:
        message = complaint.decode(errors="replace")
        raise FormatError(message or "it is damaged: its reader crashed or did not finish")


def run(module: str, name: str, path: str) -> None:
    """The child's side."""
    reader = getattr(importlib.import_module(module), name)
    part = sys.stdin.buffer.read()
    os.write(1, _STARTED)
    with opened(Path(path)) as source:
        stream = io.BytesIO(part) if part else source.open()
        _limit_resources(source, stream.seek(0, io.SEEK_END))
        try:
            with explained():
                reader(source, stream)
        except Error as error:
            os.write(1, str(error).encode(errors="backslashreplace"))


def _limit_resources(source: CheckpointFile, size: int) -> None:
    if sys.platform != "linux":
        return
    import resource

    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, wanted in (
        (resource.RLIMIT_AS, in_use + 2 * source.limit),
        (resource.RLIMIT_CPU, _FREE_SECONDS + size // _BYTES_A_SECOND),
        (resource.RLIMIT_CORE, 0),
    ):
        present = resource.getrlimit(kind)[0]
        if present == resource.RLIM_INFINITY or wanted < present:
            resource.setrlimit(kind, (wanted, wanted))
