"""The base of every layer."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.state import State

if TYPE_CHECKING:
    from tensorcompat.nn.runtime.runner import Binding


class Module:
    """Describes a model: its attributes are Parameters, Buffers, other Modules, and settings.

    `forward` runs on a copy that is made for each call of the built module. In the copy, parameters
    and buffers are that module's tensors, and `training` is its mode. An attribute's name may hold
    dots, with `setattr` and `getattr`.

    >>> class Gain(tc.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.gain = tc.nn.Parameter([2.0])
    ...     def forward(self, x):
    ...         return tc.mul(x, self.gain)
    >>> tc.nn.build(Gain(), "numpy")(tc.asarray([3.0]))
    array([6.], dtype=float32)
    """

    training: bool = True
    _binding: Binding | None = None
    # Whether `forward` would take no notice of a new attribute, as a port's does not.
    _is_fixed = False

    # Lets a subclass define `forward` with any signature.
    forward: Any

    @staticmethod
    def _pure_state(host: Any) -> Hashable:
        """All that `forward` depends on beside its inputs and tensors; None if unknown."""
        return None

    def _take(self, name: str, layer: Any) -> None:
        """On the copy that `forward` sees: the built module has got a new layer or tensor."""
        vars(self)[name] = layer

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._binding is None:
            raise ArgumentError(
                f"this {type(self).__name__} is only a description. Call what tc.nn.build returns, "
                "and keep layers in attributes or a ModuleList, where it finds them"
            )
        return self.forward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        binding = self._binding
        if binding is not None and name in binding.cells:
            return binding.cells[name].read()
        if name == "forward":
            raise AttributeError(f"{type(self).__name__} defines no forward method")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        binding = self._binding
        if binding is not None and not is_property(type(self), name):
            if name in binding.cells:
                binding.cells[name].assign(value)
                return
            if isinstance(value, (Module, State)) or binding.is_member(name):
                raise ArgumentError(
                    "forward may assign to buffers and plain attributes, but cannot add or replace "
                    f"a parameter or a layer; got {type(self).__name__}.{name}"
                )
            binding.remember(name, value)
        object.__setattr__(self, name, value)


def is_property(kind: type[Module], name: str) -> bool:
    return isinstance(getattr(kind, name, None), property)
