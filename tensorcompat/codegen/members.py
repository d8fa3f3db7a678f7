"""Where each layer and tensor lives in the written module, and the statements that put it there."""

from __future__ import annotations

import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tensorcompat.codegen.layers import Layer
from tensorcompat.codegen.layouts import Laid
from tensorcompat.codegen.naming import Namespace, identifier
from tensorcompat.codegen.statements import Statement
from tensorcompat.codegen.syntax import Attribute, Code, Name, subscript
from tensorcompat.core.backend import Array
from tensorcompat.ir.program import Role, Weight, first_names, to_first_names

Path = tuple[str, ...]
# The scope that one of nnabla's parametric functions adds to the name that it is given.
_AUTOMATIC = re.compile(
    r"affine|(depthwise_)?(de)?conv|bn|embed|prelu|rnn|gru|lstm|\w+_normalization|multi_head_attention"
)


@dataclass(frozen=True)
class WrittenMember:
    """A module or a tensor of the written model."""

    code: Code
    path: Path

    def key(self, *steps: str) -> str:
        """In the state dict: its own, or that of something inside it."""
        return ".".join((*self.path, *steps))


class Members(ABC):
    """The tree of modules follows the weights' names. An emitter says how each member is made."""

    # The attributes that each of the framework's modules has already.
    RESERVED: frozenset[str]

    def __init__(
        self, weights: Mapping[str, Weight], constants: Mapping[str, Array], layers: Sequence[Layer]
    ) -> None:
        self.statements: list[Statement] = []
        self.layers: dict[Layer, WrittenMember] = {}
        # By name of a weight that a graph may read, and by key of a constant: the code for it.
        self.weights: dict[str, Code] = {}
        self.constants: dict[str, Code] = {}
        # By name of a weight: the code that reads its tensor, or a part of it, wherever it lives.
        self.tensors: dict[str, Code] = {}
        # By key of the new state dict: the source's weight that it holds, or else its array.
        self.sources: dict[str, Laid] = {}
        self.extras: dict[str, Array] = {}
        self._weights = weights
        own = first_names(weights)
        owner = {laid.name: layer for layer in layers for _, laid in layer.members}
        things = list(dict.fromkeys(owner.get(name, name) for name in own))
        self._paths = _paths(own)
        homes = [self._home(thing) for thing in things]
        self._crowd = Counter(home[:depth] for home in homes for depth in range(len(home) + 1))
        self._numbered = {
            home[:depth] for home in homes for depth, step in enumerate(home) if step.isdigit()
        }
        root = WrittenMember(Name("self"), ())
        self._scopes: dict[Path, WrittenMember] = {(): root}
        self._names: dict[Path, Namespace] = defaultdict(lambda: Namespace(self.RESERVED))
        for thing in things:
            self._add_layer(thing) if isinstance(thing, Layer) else self._add_tensor(thing)
        tied = to_first_names(weights).items()
        self.weights.update({name: self.weights[to] for name, to in tied if to in self.weights})
        for key, array in constants.items():
            member = self._tensor(root, "constant", array, "buffer")
            self.constants[key], self.extras[member.key()] = member.code, array

    @abstractmethod
    def declare_module(self, member: WrittenMember, *, is_numbered: bool) -> Iterable[Statement]:
        """One that only holds others. If it is numbered, some are reached by a subscript."""

    @abstractmethod
    def declare_layer(self, member: WrittenMember, layer: Layer) -> Iterable[Statement]: ...

    @abstractmethod
    def declare_tensor(
        self, parent: WrittenMember, member: WrittenMember, array: Array, role: Role
    ) -> Iterable[Statement]: ...

    def arrays(self) -> Iterator[tuple[str, Array]]:
        for key, laid in self.sources.items():
            yield key, laid.arranged(self._weights[laid.name].array).reshape(laid.shape)
        yield from self.extras.items()

    def module(self, source_path: str) -> Code:
        """The one for the source's module with this path, or for the nearest one around it."""
        path = tuple(re.split("[./]", source_path))
        inside = [path[:depth] for depth in range(len(path) + 1) if path[:depth] in self._scopes]
        return self._scopes[inside[-1]].code

    def _home(self, thing: Layer | str) -> Path:
        """The scope that holds a tensor, or all of a layer's."""
        names = [laid.name for _, laid in thing.members] if isinstance(thing, Layer) else [thing]
        columns = zip(*(self._paths[name][:-1] for name in names), strict=False)
        return tuple(steps[0] for steps in itertools.takewhile(lambda s: len(set(s)) == 1, columns))

    def _child(self, parent: WrittenMember, step: str, *, is_module: bool) -> WrittenMember:
        names = self._names[parent.path]
        if is_module and parent.path and re.fullmatch("[0-9]{1,9}", step):
            name = names.claim(step)
            return WrittenMember(subscript(parent.code, name), (*parent.path, name))
        name = names.claim(identifier(step, "layer" if is_module else "tensor"))
        return WrittenMember(Attribute(parent.code, name), (*parent.path, name))

    def _scope(self, path: Path) -> WrittenMember:
        for depth in range(1, len(path) + 1):
            if (inner := path[:depth]) not in self._scopes:
                member = self._child(self._scopes[inner[:-1]], inner[-1], is_module=True)
                self._scopes[inner] = member
                self.statements += self.declare_module(member, is_numbered=inner in self._numbered)
        return self._scopes[path]

    def _add_layer(self, layer: Layer) -> None:
        home = self._home(layer)
        if not home or self._crowd[home] > 1:  # It shares its scope, so it needs a name of its own.
            first = self._paths[layer.members[0][1].name][-1]
            stem = re.sub(r"(?i)^weight\w*_l0$|^weight_|[_-]?(weight|w)$", "", first)
            home = (*home, stem or layer.kind.lower())
        step = home[-1] if home[:-1] in self._numbered else identifier(home[-1], "layer")
        self.layers[layer] = member = self._child(self._scope(home[:-1]), step, is_module=True)
        self.statements += self.declare_layer(member, layer)
        for attribute, laid in layer.members:
            self.sources[member.key(attribute)] = laid
            self.tensors[laid.name] = Attribute(member.code, attribute)
            if layer.lends_its_weight:
                self.weights[laid.name] = self.tensors[laid.name]

    def _add_tensor(self, name: str) -> None:
        weight, (*path, step) = self._weights[name], self._paths[name]
        member = self._tensor(self._scope(tuple(path)), step, weight.array, weight.role)
        self.weights[name] = self.tensors[name] = member.code
        self.sources[member.key()] = Laid(name, weight.array.shape)

    def _tensor(self, parent: WrittenMember, step: str, array: Array, role: Role) -> WrittenMember:
        member = self._child(parent, step, is_module=False)
        self.statements += self.declare_tensor(parent, member, array, role)
        return member


def _paths(names: Iterable[str]) -> dict[str, Path]:
    """The steps of each name. `conv1/conv/W` loses its `conv`, if `conv1` holds nothing else."""
    paths = {name: tuple(filter(None, re.split("[./]", name))) or ("",) for name in names}
    children = defaultdict(set)
    for path in paths.values():
        for depth, step in enumerate(path):
            children[path[:depth]].add((step, depth + 1 == len(path)))

    def is_idle(path: Path, depth: int) -> bool:
        is_only_child = 0 < depth < len(path) - 1 and len(children[path[:depth]]) == 1
        return is_only_child and _AUTOMATIC.fullmatch(path[depth]) is not None

    return {
        name: tuple(step for at, step in enumerate(path) if not ("/" in name and is_idle(path, at)))
        for name, path in paths.items()
    }
