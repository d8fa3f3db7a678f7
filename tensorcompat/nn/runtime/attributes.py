"""The methods, properties and constants of a Module's class, as attributes of the built module."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from tensorcompat.nn.containers import Container
from tensorcompat.nn.module import Module

_LISTINGS = ("keys", "values", "items")


class Method:
    """Each call binds the description to the module's tensors anew, as `forward` does."""

    def __init__(self, host: Any, name: str) -> None:
        functools.update_wrapper(self, getattr(host._runner.kind, name), updated=())
        del self.__dict__["__wrapped__"]  # Its signature has `self`, which callers do not pass.
        self.host, self.name = host, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.host._runner.run(self.host, args, kwargs, method=self.name)

    def __repr__(self) -> str:
        return f"<method {self.name} of a built {self.host._runner.kind.__name__}>"


class Indexable:
    """Lets a built container be indexed, counted and iterated over as its description is."""

    def __getitem__(self, key: Any) -> Any:
        return layers_of(self)[key]

    def __iter__(self) -> Iterator[Any]:
        layers: Iterable[Any] = layers_of(self)
        return iter(layers)

    def __len__(self) -> int:
        return len(layers_of(self))

    def __bool__(self) -> bool:
        return True


def is_described(kind: type[Module], name: str) -> bool:
    return not name.startswith("__") and hasattr(kind, name) and not hasattr(Module, name)


def described(host: Any, name: str) -> Any:
    kind = host._runner.kind
    if issubclass(kind, Container) and name in _LISTINGS:
        return getattr(layers_of(host), name)
    found = next(base.__dict__[name] for base in kind.__mro__ if name in base.__dict__)
    if inspect.isfunction(found):
        return Method(host, name)
    if isinstance(found, (staticmethod, classmethod)) or not hasattr(type(found), "__get__"):
        return getattr(kind, name)
    return host._runner.run(host, (name,), {}, method="__getattribute__")


def layers_of(host: Any) -> Any:
    """A container like the host's description, which holds the host's own layers."""
    runner = host._runner
    if not issubclass(runner.kind, Container):
        raise TypeError(f"a built {runner.kind.__name__} is no list or dict of layers")
    container = object.__new__(runner.kind)
    vars(container).update(runner.settings)
    for name, place in runner.children.items():
        vars(container)[name] = place.holder(host)._modules[place.key]
    for name, layer in host._modules.items():
        if name not in runner.keys:
            container._take(name, layer)
    return container
