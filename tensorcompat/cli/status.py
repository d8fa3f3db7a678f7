"""Runs a command, and turns each way in which it can end into an exit status."""

from __future__ import annotations

import importlib
import io
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from tensorcompat.cli.steps import printable
from tensorcompat.core.errors import Error, PortError
from tensorcompat.core.files import reason_for

DIFFERED = 1
WRONG_CALL = 2
INTERRUPTED = 130
OUTPUT_CLOSED = 141


def status_of(arguments: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot encode must not fail work that is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _terminated_as_by_ctrl_c():
            command = importlib.import_module(f"{__package__}.{arguments.command}")
            status: int = command.run(arguments)
        sys.stdout.flush()
    except Error as error:
        from tensorcompat.cli.remedies import with_remedy

        _complain(with_remedy(error))
        return DIFFERED if isinstance(error, PortError) else WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _flush_or_drop_output()
        return OUTPUT_CLOSED
    except OSError as error:
        _flush_or_drop_output()
        reason = reason_for(error)
        _complain(f"cannot use {error.filename}: {reason}" if error.filename else reason)
        return WRONG_CALL
    return status


def _complain(problem: object) -> None:
    print(f"tensorcompat: {printable(problem)}", file=sys.stderr)


def _flush_or_drop_output() -> None:
    """Python would complain again when it flushes on the way out."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
