"""Modules that hold others in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tensorcompat.core import checks
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import checks_of

Layer = Callable[..., Any]
Self = TypeVar("Self", bound="_Layers")


class _Layers(Module):
    _names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return iter([getattr(self, name) for name in self._names])

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, self._names[index])
        part = object.__new__(Sequential if isinstance(self, Sequential) else ModuleList)
        names = self._names[index]
        part.__dict__.update({name: getattr(self, name) for name in names})
        part.__dict__.update({"_names": names, "_binding": self._binding})
        return part

    def __setitem__(self, index: int, layer: Layer) -> None:
        self._put(self._names[index], layer)

    def append(self: Self, layer: Layer) -> Self:
        number = len(self)
        while str(number) in self._names:  # A slice keeps the numbers that it had.
            number += 1
        self._put(str(number), layer)
        return self

    def extend(self: Self, layers: Iterable[Layer]) -> Self:
        for layer in list(layers):
            self.append(layer)
        return self

    def _take(self, name: str, layer: Any) -> None:
        super()._take(name, layer)
        if callable(layer) and name not in self._names:
            vars(self)["_names"] = (*self._names, name)

    def _put(self, name: str, layer: Layer) -> None:
        with checks_of(self):
            if not callable(layer) or isinstance(layer, type):
                raise ArgumentError(
                    f"each layer must be a Module or a function; got {checks.describe(layer)}"
                )
            if not isinstance(name, str) or hasattr(type(self), name):
                raise ArgumentError(f"a layer cannot have the name {name!r}")
        setattr(self, name, layer)
        if name not in self._names:
            self._names = (*self._names, name)


class ModuleList(_Layers):
    """A list of layers, named "0", "1" and so on in the state dict.

    >>> len(tc.nn.ModuleList(tc.nn.Linear(2, 2) for _ in range(3)))
    3
    """

    def __init__(self, modules: Iterable[Layer] | None = None) -> None:
        self.extend(() if modules is None else modules)


class Sequential(_Layers):
    """Calls layers in turn. They are given one by one, or as one dict by name.

    A function such as `tc.relu` takes the place, and the number, of PyTorch's activation layer.

    >>> net = tc.nn.build(tc.nn.Sequential(tc.sin, tc.nn.Linear(2, 1)), "numpy")
    >>> list(tc.nn.state_dict(net))
    ['1.weight', '1.bias']
    """

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self._put(name, layer)
        else:
            self.extend(layers)

    def forward(self, x: Any) -> Any:
        for name in self._names:
            x = getattr(self, name)(x)
        return x
