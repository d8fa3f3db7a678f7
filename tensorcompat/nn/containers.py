"""Modules that hold others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from tensorcompat.core import checks
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import checks_of

Layer = Callable[..., Any]
NamedLayers: TypeAlias = "Mapping[str, Layer] | Iterable[tuple[str, Layer]] | ModuleDict"
Self = TypeVar("Self", bound="_Layers")


class Container(Module):
    _names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._names)

    def _take(self, name: str, layer: Any) -> None:
        super()._take(name, layer)
        if callable(layer) and name not in self._names:
            vars(self)["_names"] = (*self._names, name)

    def _require_description(self) -> None:
        if self._binding is not None:
            raise ArgumentError("its layers cannot change once it is built")

    def _put(self, name: str, layer: Layer) -> None:
        with checks_of(self):
            self._require_description()
            if not callable(layer) or isinstance(layer, type):
                raise ArgumentError(
                    f"each layer must be a Module or a function; got {checks.describe(layer)}"
                )
            if not isinstance(name, str) or hasattr(type(self), name):
                raise ArgumentError(f"a layer cannot have the name {name!r}")
        setattr(self, name, layer)
        if name not in self._names:
            self._names = (*self._names, name)


class _Layers(Container):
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


class ModuleDict(Container):
    """Layers by name, in the order of their adding. They are given as a dict, or as pairs.

    >>> heads = tc.nn.ModuleDict({"mean": tc.nn.Linear(2, 1, bias=False), "sign": tc.tanh})
    >>> list(heads), list(tc.nn.state_dict(tc.nn.build(heads, "numpy")))
    (['mean', 'sign'], ['mean.weight'])
    """

    def __init__(self, modules: NamedLayers | None = None) -> None:
        self.update({} if modules is None else modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, key: str) -> Any:
        if key not in self._names:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, layer: Layer) -> None:
        if isinstance(key, str) and (not key or "." in key):
            with checks_of(self):
                raise ArgumentError(f"a layer's name must not be empty or hold a dot; got {key!r}")
        self._put(key, layer)

    def __delitem__(self, key: str) -> None:
        with checks_of(self):
            self._require_description()
        if key not in self._names:
            raise KeyError(key)
        delattr(self, key)
        self._names = tuple(name for name in self._names if name != key)

    def keys(self) -> list[str]:
        return list(self._names)

    def values(self) -> list[Any]:
        return [self[name] for name in self._names]

    def items(self) -> list[tuple[str, Any]]:
        return [(name, self[name]) for name in self._names]

    def update(self, modules: NamedLayers) -> None:
        try:
            named = dict(modules.items() if isinstance(modules, ModuleDict) else modules)
        except (TypeError, ValueError):
            with checks_of(self):
                raise ArgumentError(
                    "modules must be a dict, or pairs of a name and a layer; "
                    f"got {type(modules).__name__}"
                ) from None
        for name, layer in named.items():
            self[name] = layer
