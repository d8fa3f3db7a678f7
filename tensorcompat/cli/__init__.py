"""The `tensorcompat` command. Each command's module is imported only when it runs."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorcompat.cli.parser import parse
from tensorcompat.errors import Error, PortError

DIFFERED = 1
WRONG_CALL = 2
INTERRUPTED = 130
OUTPUT_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    try:
        with _terminated_as_by_ctrl_c():
            status: int = importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except Error as error:
        from tensorcompat.cli.remedies import with_remedy
        from tensorcompat.cli.steps import printable

        print(f"tensorcompat: {printable(with_remedy(error))}", file=sys.stderr)
        return DIFFERED if isinstance(error, PortError) else WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python would complain again when it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OUTPUT_CLOSED
    return status


@contextmanager
def _terminated_as_by_ctrl_c() -> Iterator[None]:
    """A CI service that cancels a job sends SIGTERM, and wants the report all the same."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
