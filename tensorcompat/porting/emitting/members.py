"""Where each layer and tensor lives in the written module, and the lines that put it there."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensorcompat.backend import Array
from tensorcompat.porting.emitting.expressions import Code, call, dtype_code
from tensorcompat.porting.emitting.layers import COUNTER, Laid, Layer, with_momentum
from tensorcompat.porting.emitting.naming import MODULE_ATTRIBUTES, Namespace, identifier
from tensorcompat.porting.hosted import Weight, first_names

Path = tuple[str, ...]


@dataclass
class _Scope:
    code: str
    key: str
    names: Namespace = field(default_factory=lambda: Namespace(MODULE_ATTRIBUTES))

    def child(self, step: str, *, is_module: bool) -> _Scope:
        if is_module and self.key and re.fullmatch("[0-9]{1,9}", step):
            name = self.names.claim(step)
            return _Scope(f'{self.code}["{name}"]', f"{self.key}{name}.")
        name = self.names.claim(identifier(step, "layer" if is_module else "tensor"))
        return _Scope(f"{self.code}.{name}", f"{self.key}{name}.")


class Members:
    def __init__(
        self,
        weights: Mapping[str, Weight],
        constants: Mapping[str, Array],
        layers: Sequence[Layer],
        momenta: Mapping[str, float],
    ) -> None:
        self.lines: list[str] = []
        # By Layer, weight's name or constant's key: the code that reads it.
        self.code: dict[object, Code] = {}
        # By key of the new state dict: the source's weight that it holds.
        self.sources: dict[str, Laid] = {}
        self._weights, self._momenta = weights, momenta
        self._extras: dict[str, Array] = {}
        own = first_names(weights)
        owner = {laid.name: layer for layer in layers for _, laid in layer.members}
        things = list(dict.fromkeys(owner.get(name, name) for name in own))
        self._crowd: dict[Path, int] = {}
        for thing in things:
            for depth in range(len(home := _home(thing)) + 1):
                self._crowd[home[:depth]] = self._crowd.get(home[:depth], 0) + 1
        self._numbered = {
            home[:depth]
            for home in map(_home, things)
            for depth, step in enumerate(home)
            if step.isdigit()
        }
        self._scopes: dict[Path, _Scope] = {(): _Scope("self", "")}
        for thing in things:
            self._add_layer(thing) if isinstance(thing, Layer) else self._add_tensor(thing)
        first = {weight: name for name, weight in own.items()}
        tied = {name: first[weight] for name, weight in weights.items()}
        self.code.update({name: self.code[to] for name, to in tied.items() if to in self.code})
        for key, array in constants.items():
            place = self._declare(self._scopes[()], "constant", array, "buffer")
            self.code["constant", key], self._extras[place.key[:-1]] = Code(place.code), array

    def arrays(self) -> Iterator[tuple[str, Array]]:
        for key, laid in self.sources.items():
            yield key, laid.arranged(self._weights[laid.name].array).reshape(laid.shape)
        yield from self._extras.items()

    def _scope(self, path: Path) -> _Scope:
        for depth in range(1, len(path) + 1):
            if (inner := path[:depth]) not in self._scopes:
                self._scopes[inner] = scope = self._scopes[inner[:-1]].child(
                    inner[-1], is_module=True
                )
                self.lines.append(f"{scope.code} = nn.Module{'Dict' * (inner in self._numbered)}()")
        return self._scopes[path]

    def _add_layer(self, layer: Layer) -> None:
        home, members = _home(layer), dict(layer.members)
        if not home or self._crowd[home] > 1:  # It shares its scope, so it needs a name of its own.
            stem = re.sub("(?i)[_-]?(weight|w)$", "", _steps(layer.members[0][1].name)[-1])
            home = (*home, stem or layer.constructor[3:].partition("(")[0].lower())
        parent = self._scope(home[:-1])
        place = parent.child(
            home[-1] if home[:-1] in self._numbered else identifier(home[-1], "layer"),
            is_module=True,
        )
        constructor = layer.constructor
        if "running_mean" in members:
            constructor = with_momentum(layer, self._momenta.get(members["running_mean"].name, 0.1))
            if COUNTER not in members:
                self._extras[place.key + COUNTER] = np.zeros((), np.int64)
        self.lines.append(f"{place.code} = {constructor}")
        self.code[layer] = Code(place.code)
        for attribute, laid in members.items():
            self.sources[place.key + attribute] = laid
            if self._weights[laid.name].role == "frozen" and not attribute.startswith("running_"):
                self.lines.append(f"{place.code}.{attribute}.requires_grad_(False)")

    def _add_tensor(self, name: str) -> None:
        weight, (*path, step) = self._weights[name], _steps(name)
        place = self._declare(self._scope(tuple(path)), step, weight.array, weight.role)
        self.code[name] = Code(place.code)
        self.sources[place.key[:-1]] = Laid(name, weight.array.shape)

    def _declare(self, scope: _Scope, step: str, array: Array, role: str) -> _Scope:
        place = scope.child(step, is_module=False)
        typed = {} if array.dtype == np.float32 else {"dtype": dtype_code(array.dtype.name)}
        zeros = call("torch.zeros", array.shape, **typed)
        if role in ("trained", "frozen"):
            frozen = {"requires_grad": False} if role == "frozen" else {}
            self.lines.append(f"{place.code} = {call('nn.Parameter', zeros, **frozen).text}")
        else:
            name = place.code.rpartition(".")[2]
            self.lines.append(call(f"{scope.code}.register_buffer", name, zeros).text)
        return place


def _steps(name: str) -> Path:
    return tuple(step for step in re.split("[./]", name) if step) or ("",)


def _home(thing: Layer | str) -> Path:
    """The scope that holds a tensor, or all of a layer's."""
    names = [laid.name for _, laid in thing.members] if isinstance(thing, Layer) else [thing]
    columns = zip(*(_steps(name)[:-1] for name in names), strict=False)
    return tuple(steps[0] for steps in itertools.takewhile(lambda s: len(set(s)) == 1, columns))
