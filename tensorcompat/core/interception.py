"""Sees each op that a written model calls, but not the ops that these call in turn."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorcompat.core import dispatch
from tensorcompat.core.backend import Function
from tensorcompat.core.dispatch import Op

# handler(op's name, its function, args, kwargs) gives the call's result.
Handler = Callable[[str, Function, tuple[Any, ...], dict[str, Any]], Any]

_one_at_a_time = threading.RLock()


@contextmanager
def intercepting(handler: Handler) -> Iterator[None]:
    """The handler gets each call of this thread, with the defaults that it left out."""
    thread, busy = threading.get_ident(), False

    def intercept(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal busy
        proceed = op.definition if outer is None else _through(outer, op)
        if busy or threading.get_ident() != thread:
            return proceed(*args, **kwargs)
        try:
            bound = _signature(op).bind(*args, **kwargs)
        except TypeError:
            return proceed(*args, **kwargs)  # Python's own message names the op.
        bound.apply_defaults()
        busy = True
        try:
            return handler(op.name, proceed, bound.args, bound.kwargs)
        finally:
            busy = False

    with _one_at_a_time:
        outer = dispatch.interceptor
        try:
            dispatch.interceptor = intercept
            yield
        finally:
            dispatch.interceptor = outer


def _through(interceptor: Function, op: Op) -> Function:
    """For interceptions that nest."""
    return functools.wraps(op.definition)(lambda *args, **kwargs: interceptor(op, args, kwargs))


@functools.cache
def _signature(op: Op) -> inspect.Signature:
    return inspect.signature(op.definition)
