"""Holds Ctrl-C back until it can be raised without harm.

A capture patches frameworks and switches their modes. An exception at just any line would leave
some of that in place, and one that passes through a native backward pass can end the process. So
it is raised where the source itself might raise, or at the start of one of the core's own steps.
"""

from __future__ import annotations

import inspect
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, TypeVar

from tensorcompat.core import plugins
from tensorcompat.core.backend import Function
from tensorcompat.core.frames import is_layer, is_users, package_of

# After this many seconds of waiting, another Ctrl-C is raised wherever it arrives.
_PATIENCE = 5.0
# Nothing is raised while one of these runs: they set up, clean up, or are called from C++.
_DELICATE = frozenset(
    ("__enter__", "__exit__", "enter_context", "__del__", "_find_and_load", "backward", "grad")
)
_STEPS: set[CodeType] = set()

F = TypeVar("F", bound=Function)


def interruptible(step: F) -> F:
    """Marks a function of the core at whose start a Ctrl-C may be raised."""
    _STEPS.add(step.__code__)
    return step


@contextmanager
def held() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(handler) or isinstance(handler, _Hold):
        yield
        return
    hold = _Hold(handler)
    try:
        signal.signal(signal.SIGINT, hold)
        yield
    except BaseException as error:
        if error is hold.raised:
            hold.raised = hold.waiting_since = None
        raise
    finally:
        hold.release()


class _Hold:
    """The handler of SIGINT, in the place of `handler`."""

    def __init__(self, handler: Function) -> None:
        self._handler, self._profiler, self._is_over = handler, sys.getprofile(), False
        self._callers = {frame for frame, _ in traceback.walk_stack(inspect.currentframe())}
        self._delicate = _DELICATE.union(*(x.native_callbacks for x in plugins.all_plugins()))
        self.waiting_since: float | None = None
        self.raised: BaseException | None = None

    def __call__(self, _: int, frame: FrameType | None) -> None:
        if self.waiting_since is None:
            self.waiting_since = time.monotonic()
        if self._is_over:
            return
        if self._is_in_source(frame) or time.monotonic() - self.waiting_since > _PATIENCE:
            self._deliver(frame)
        else:
            sys.setprofile(self._watch)

    def _watch(self, frame: FrameType, event: str, _: Any) -> None:
        """Sees each call and return, while a Ctrl-C waits."""
        if event not in ("call", "return") or package_of(frame) == "contextlib":
            return
        is_step = event == "call" and frame.f_code in _STEPS
        is_source = _is_source(frame) if event == "call" else False
        if (is_step or is_source or _is_source(frame.f_back)) and self._is_sturdy(frame):
            self._deliver(frame)

    def _is_in_source(self, frame: FrameType | None) -> bool:
        """It may be waiting in the standard library."""
        caller = frame
        while caller is not None and package_of(caller) in sys.stdlib_module_names:
            caller = caller.f_back
        return caller not in self._callers and _is_source(caller) and self._is_sturdy(frame)

    def _is_sturdy(self, frame: FrameType | None) -> bool:
        while frame is not None and frame not in self._callers:
            if frame.f_code.co_name in self._delicate or frame.f_globals is globals():
                return False
            frame = frame.f_back
        return True

    def _deliver(self, frame: FrameType | None) -> None:
        self._stop_watching()
        self.waiting_since = None
        try:
            self._handler(signal.SIGINT, frame)
        except BaseException as error:
            self.raised = error
            raise

    def _stop_watching(self) -> None:
        if sys.getprofile() == self._watch:
            sys.setprofile(self._profiler if callable(self._profiler) else None)

    def release(self) -> None:
        self._is_over = True
        self._stop_watching()
        self._callers.clear()
        signal.signal(signal.SIGINT, self._handler)
        if self.raised is not None:
            # The source has caught it, so what was recorded afterwards is not its usual course.
            raise self.raised
        if self.waiting_since is not None:
            self._handler(signal.SIGINT, inspect.currentframe())


def _is_source(frame: FrameType | None) -> bool:
    return frame is not None and (is_users(frame) or is_layer(frame))
