"""Gradient hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.autodiff.custom.rules import checked_gradient
from tensorcompat.autodiff.transforms import autodiff_for, remembered
from tensorcompat.core import checks
from tensorcompat.core.backend import Rule, Tensor
from tensorcompat.core.checks import checks_of, require_callable


class HookHandle:
    def __init__(self, fn: Callable[[Tensor], Tensor | None]) -> None:
        self._fn: Callable[[Tensor], Tensor | None] | None = fn

    def remove(self) -> None:
        """Lets gradients pass unseen from now on."""
        self._fn = None

    def _pullback(self, cotangents: Sequence[Tensor], *_: Any) -> list[Tensor]:
        (gradient,) = cotangents
        replacement = None if self._fn is None else self._fn(gradient)
        if replacement is None:
            return [gradient]
        with checks_of("grad_hook"):
            return [checked_gradient(replacement, gradient, "the result of fn")]


def grad_hook(x: Tensor, fn: Callable[[Tensor], Tensor | None]) -> tuple[Tensor, HookHandle]:
    """`(y, handle)`, where `y` equals `x`. `fn` sees the gradient of `y`, and may return another.

    Only what is computed from `y` passes through the hook. `handle.remove()` ends it.

    >>> def clipped_square(x):
    ...     y, handle = tc.grad_hook(x, lambda gradient: tc.clamp(gradient, -1, 1))
    ...     return tc.mul(y, y)
    >>> tc.grad(clipped_square)(tc.asarray(3.0))
    array(1., dtype=float32)
    """
    with checks_of("grad_hook"):
        checks.floats(input=x)
        require_callable(fn)
    handle = remembered(lambda: HookHandle(fn))
    rule = Rule(handle._pullback, reads_values=False)
    (y,) = autodiff_for([x]).attach([ops.stop_gradient(x)], [x], rule)
    return y, handle
