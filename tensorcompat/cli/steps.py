"""Shows the progress of long work that comes in named steps."""

from __future__ import annotations

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """Names come from files and messages from frameworks. Neither may steer the terminal."""
    return _CONTROLS.sub("?", _COLOURS.sub("", str(text)))


@contextmanager
def steps() -> Iterator[Callable[[str], None]]:
    """A line on stderr for each step, and for each warning."""
    start = time.monotonic()

    def show(step: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {printable(step)}", file=sys.stderr, flush=True)

    def warn(message: Any, *_: Any, **__: Any) -> None:
        show(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = warn
        yield show
