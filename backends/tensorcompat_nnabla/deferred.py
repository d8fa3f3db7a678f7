"""Carries an exception out of Python code that nnabla's forward or backward pass called.

nnabla goes on with the pass while the exception is set, and its caller gets a SystemError. So the
exception is held back, and a trace function raises it at the caller's next instruction.
"""

from __future__ import annotations

import functools
import sys
import weakref
from types import FrameType
from typing import Any, NoReturn

from tensorcompat.extend import Function


def raising_in_caller(fallback: Function) -> Function:
    """Decorates a callback. `fallback` stands in for it from a failure to the end of the pass."""

    def decorate(callback: Function) -> Function:
        @functools.wraps(callback)
        def guarded(*args: Any) -> None:
            # nnabla is compiled, so the frame above is the one that started the pass.
            caller = sys._getframe(1)
            if not isinstance(caller.f_trace, _Raiser):
                try:
                    callback(*args)
                except BaseException as error:
                    _raise_on_return_to(caller, error)
                else:
                    return
            fallback(*args)

        return guarded

    return decorate


class _Raiser:
    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __call__(self, frame: FrameType, *_: Any) -> NoReturn:
        frame.f_trace_opcodes = False
        error = self._error
        # The traceback must not keep this object, whose end brings back the earlier tracer.
        del self
        raise error


def _raise_on_return_to(frame: FrameType, error: BaseException) -> None:
    frame.f_trace = raiser = _Raiser(error)
    frame.f_trace_opcodes = True
    # Python stops all tracing when a trace function raises, also that of a debugger.
    weakref.finalize(raiser, sys.settrace, sys.gettrace())
    sys.settrace(lambda *_: None)
