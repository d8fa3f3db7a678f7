"""Gradient hooks on parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tensorcompat import ops
from tensorcompat.autodiff.custom.rules import checked_gradient
from tensorcompat.autodiff.taped_tensor import TapedTensor
from tensorcompat.autodiff.transforms import autodiff_for, remembered, shared_values
from tensorcompat.core.backend import Function, Rule, Tensor
from tensorcompat.core.checks import checks_of


class Handle:
    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove = remove

    def remove(self) -> None:
        """Ends the hook. A second call does nothing."""
        self._remove()


def checked(fn: Function, name: str) -> Function:
    """`fn`, made to return a gradient that fits, as the frameworks do not all check it."""

    def hook(gradient: Tensor) -> Tensor:
        replacement = fn(gradient)
        if replacement is None:
            return gradient
        with checks_of("grad_hook"):
            return checked_gradient(replacement, gradient, f"the new gradient of {name!r}")

    return hook


class HookChain:
    """The hooks of one parameter."""

    def __init__(self) -> None:
        self.hooks: dict[object, Function] = {}
        self._attached: tuple[Tensor, Tensor] = (None, None)

    def add(self, hook: Function) -> Callable[[], object]:
        key = object()
        self.hooks[key] = hook
        return lambda: self.hooks.pop(key, None)

    def apply(self, gradient: Tensor) -> Tensor:
        for hook in list(self.hooks.values()):
            gradient = hook(gradient)
        return gradient

    def attach(self, x: Tensor) -> Tensor:
        """A stand-in for `x`. All uses in one gradient share it, so the hooks see their sum."""
        layers, inner = list[TapedTensor](), x
        while type(inner) is TapedTensor:
            layers, inner = [*layers, inner], inner.value
        if not layers:
            return self._shared_in_vjp(x)
        if any(layer.key in layer.tape.made_aside for layer in layers):
            return self._hooked(x)
        return remembered(lambda: self._shared(x, layers))

    def _shared_in_vjp(self, x: Tensor) -> Tensor:
        shared, key = shared_values(), (self, id(x))
        if key in shared:
            return shared[key][1]
        hooked = self._hooked(x)
        if autodiff_for([hooked]).tracks(hooked):  # Not under no_grad.
            shared[key] = x, hooked  # Holding `x` keeps its id from being used again.
        return hooked

    def _shared(self, x: Tensor, layers: Sequence[TapedTensor]) -> Tensor:
        """`layers` are `x` on each of its tapes."""
        attached = self._attached  # Another thread may replace it.
        if attached[0] is not x:
            with ExitStack() as stack:
                for layer in layers:
                    stack.enter_context(layer.tape.outside_regions())
                attached = self._attached = x, self._hooked(x)
        return attached[1]

    def _hooked(self, x: Tensor) -> Tensor:
        rule = Rule(lambda cotangents, *_: [self.apply(cotangents[0])], reads_values=False)
        return autodiff_for([x]).attach([ops.stop_gradient(x)], [x], rule)[0]


class NativeHookChain(HookChain):
    """Where a parameter holds its hooks itself, this applies them to its substitutes."""

    def __reduce__(self) -> tuple[type[NativeHookChain], tuple[()]]:
        """A copy of a model has no hooks, since a copy of such a parameter has none."""
        return type(self), ()
