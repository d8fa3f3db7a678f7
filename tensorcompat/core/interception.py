"""Sees each op that a written model calls, but not the ops that these call in turn."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensorcompat.core.backend import Function
from tensorcompat.core.dispatch import OPS

# handler(op's name, its function, args, kwargs) gives the call's result.
Handler = Callable[[str, Function, tuple[Any, ...], dict[str, Any]], Any]

_one_at_a_time = threading.RLock()


@contextmanager
def intercepting(handler: Handler) -> Iterator[None]:
    """A test in each op would cost every call, so their fronts are changed for the time instead."""
    thread, busy = threading.get_ident(), False

    def intercept(name: str, definition: Function, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal busy
        if busy or threading.get_ident() != thread:
            return definition(*args, **kwargs)
        busy = True
        try:
            return handler(name, definition, args, kwargs)
        finally:
            busy = False

    with _one_at_a_time:
        scopes = {name: op.function.__globals__ for name, op in OPS.items()}
        saved = {name: dict(scope) for name, scope in scopes.items()}
        for name, scope in scopes.items():
            scope["_definition"] = functools.partial(intercept, name, scope["_definition"])
            scope["_shortcuts"] = {}
        try:
            yield
        finally:
            for name, scope in scopes.items():
                scope.update(saved[name])
