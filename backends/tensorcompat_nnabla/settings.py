"""How this thread runs functions.

nnabla keeps auto_forward, no_grad, recompute and the context once for the whole process, so a
change made for one call would reach the graphs that other threads are building. Ops follow what the
user has set there, and keep their own changes here.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nnabla as nn

from tensorcompat.extend import Tensor


class _Own(threading.local):
    # None leaves it to nnabla's auto_forward.
    eager: bool | None = None
    # False where no gradient will be taken. Eager results then keep no graph.
    gradients = True
    in_kernel = False
    in_vjp = False
    # True while a value is read between the forward and the backward pass.
    mid_step = False
    # Inside `tc.recompute`: the results so far whose recompute flag has been decided.
    region: list[Tensor] | None = None


own = _Own()


class changed:
    """Sets attributes of `own` for a block. A generator would take as long as an op's checks."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __enter__(self) -> None:
        self._before = dict(vars(own))
        vars(own).update(self._values)

    def __exit__(self, *_: object) -> None:
        vars(own).clear()
        vars(own).update(self._before)


def is_eager() -> bool:
    eager = own.eager
    return bool(nn.get_auto_forward()) if eager is None else eager


def keeps_graph() -> bool:
    """Whether a new result stays linked to its inputs, and so can be fed and computed again."""
    return not is_eager() or (own.gradients and not nn.parameter.current_no_grad)


def context() -> Any:
    """The current device in float32. Half precision would round every index beyond 2,048."""
    current = nn.get_current_context()
    return _in_float32(tuple(current.backend), current.array_class, current.device_id)


@functools.cache
def _in_float32(backends: tuple[str, ...], array_class: str, device: str) -> Any:
    single = dict.fromkeys(f"{backend.partition(':')[0]}:float" for backend in backends)
    return nn.Context(list(single), array_class, device)


class _NoGradElsewhere:
    """Stands in for nnabla's no_grad flag, and is false only in threads that take a gradient."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0

    def __bool__(self) -> bool:
        return not own.in_vjp


_no_grad_elsewhere = _NoGradElsewhere()


@contextmanager
def taking_gradients() -> Iterator[None]:
    """Lifts no_grad for this thread, also for the native functions that it calls."""
    flag, is_nested = _no_grad_elsewhere, own.in_vjp
    with flag.lock:
        is_lifted = bool(nn.parameter.current_no_grad)
        if is_lifted:
            nn.parameter.current_no_grad = flag
            flag.users += 1
    try:
        with changed(in_vjp=True, gradients=True):
            yield
    finally:
        with flag.lock:
            flag.users -= is_lifted
            if is_lifted and nn.parameter.current_no_grad is flag and (is_nested or not flag.users):
                nn.parameter.current_no_grad = True
