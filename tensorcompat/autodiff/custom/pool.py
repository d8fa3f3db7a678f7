"""Worker processes for the rows of `spsa`.

The standard library's pools can hang when a worker dies while a large task is sent to it.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any, NoReturn

from tensorcompat.core.backend import Function
from tensorcompat.core.errors import ArgumentError, Error, UnsupportedError, blame
from tensorcompat.core.plugins import variables_set_by_frameworks

# Seconds between looks at a silent worker, whose own children may keep its pipe open.
_PATIENCE = 1.0


class Pool:
    """Starts workers when they are first needed. They end with it, and after any failure."""

    def __init__(self, process: Function, size: int) -> None:
        try:
            self._pickled = pickle.dumps(process)
        except Exception as error:
            raise ArgumentError(
                "with workers, process must be picklable, as a function at the top of a module "
                f"is; got {process!r} ({error})"
            ) from error
        self._size = size
        self._workers: dict[Any, Any] = {}
        self._owner = os.getpid()
        self._lock = threading.Lock()
        weakref.finalize(self, _stop, self._workers, self._owner)

    def run(self, job: Function, tasks: Sequence[Any]) -> list[Any]:
        """`job(process, *task)` for each task, in order."""
        if os.getpid() != self._owner:
            raise blame("spsa", UnsupportedError("workers cannot be used from a forked process"))
        with self._lock:
            try:
                self._start(min(self._size, len(tasks)))
                return self._share_out(job, tasks)
            except BaseException:
                # Replies that are still to come would be taken for those of the next call.
                _stop(self._workers, self._owner)
                raise

    def _start(self, count: int) -> None:
        if multiprocessing.current_process().daemon:
            raise blame("spsa", UnsupportedError("a daemon process cannot start workers"))
        context = multiprocessing.get_context("spawn")
        started = []
        while len(self._workers) < count:
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs,), daemon=True)
            with theirs, _without_rank_variables():
                worker.start()
            self._workers[ours] = worker
            started.append(ours)
        for channel in started:
            self._send(channel, self._pickled)

    def _share_out(self, job: Function, tasks: Sequence[Any]) -> list[Any]:
        results: list[Any] = [None] * len(tasks)
        waiting = list(enumerate(tasks))[::-1]
        busy: dict[Any, int] = {}
        while waiting or busy:
            for channel in self._workers:
                if waiting and channel not in busy:
                    busy[channel], task = waiting.pop()
                    self._send(channel, (job, task))
            ready = wait(list(busy), _PATIENCE)
            for channel in list(busy):
                if channel in ready:
                    results[busy.pop(channel)] = self._receive(channel)
                elif not self._workers[channel].is_alive():
                    self._report_death(channel)
        return results

    def _send(self, channel: Any, message: Any) -> None:
        try:
            channel.send(message)
        except OSError:
            self._report_death(channel)

    def _receive(self, channel: Any) -> Any:
        try:
            result, pickled_error, trace = channel.recv()
        except (EOFError, OSError):
            self._report_death(channel)
        if trace is None:
            return result
        remote = blame("spsa", Error(f"a worker raised:\n{trace}"))
        try:
            error = pickle.loads(pickled_error)
        except Exception:
            raise remote from None
        raise error from remote

    def _report_death(self, channel: Any) -> NoReturn:
        worker = self._workers[channel]
        worker.join(5)
        status = worker.exitcode
        how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        hint = '; a script that starts workers needs `if __name__ == "__main__":`' * (status == 1)
        raise blame("spsa", Error(f"a worker process died ({how}){hint}")) from None


def _stop(workers: dict[Any, Any], owner: int) -> None:
    while workers and os.getpid() == owner:
        channel, worker = workers.popitem()
        channel.close()
        worker.kill()
        worker.join()


@contextmanager
def _without_rank_variables() -> Iterator[None]:
    """A worker that imports a framework must not take itself for a rank of its parent's job."""
    names = variables_set_by_frameworks()
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _serve(channel: Any) -> None:
    # Ctrl-C is for the parent, which ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pickled, process = channel.recv(), None
        while True:
            job, task = channel.recv()
            reply: tuple[Any, bytes, str | None]
            try:
                process = _load(pickled) if process is None else process
                reply = job(process, *task), b"", None
            except Exception as error:
                reply = None, _pickled_or_empty(error), traceback.format_exc()
            channel.send(reply)
    except (EOFError, OSError):
        return


def _load(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        reason = f"with workers, a new process must be able to import process; it got {error!r}"
        raise blame("spsa", ArgumentError(reason)) from error


def _pickled_or_empty(error: Exception) -> bytes:
    try:
        return pickle.dumps(error)
    except Exception:
        return b""
