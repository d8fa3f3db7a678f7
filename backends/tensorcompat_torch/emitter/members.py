"""Where each layer and tensor lives in the written module, and the lines that put it there."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensorcompat.codegen.naming import MODULE_ATTRIBUTES, Namespace, identifier
from tensorcompat.codegen.syntax import Code, call
from tensorcompat.extend import Array
from tensorcompat.porting.emitter import Weight, first_names, to_first_names
from tensorcompat_torch.emitter.expressions import dtype_code
from tensorcompat_torch.emitter.layers import COUNTER
from tensorcompat_torch.emitter.layouts import Laid, Layer

Path = tuple[str, ...]
# The scope that one of nnabla's parametric functions adds to the name that it is given.
_AUTOMATIC = re.compile(
    r"affine|(depthwise_)?(de)?conv|bn|embed|prelu|rnn|gru|lstm|\w+_normalization|multi_head_attention"
)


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
        options: Mapping[Layer, Mapping[str, float]],
    ) -> None:
        self.lines: list[str] = []
        # By Layer, weight's name or constant's key: the code that reads it.
        self.code: dict[object, Code] = {}
        # By key of the new state dict: the source's weight that it holds.
        self.sources: dict[str, Laid] = {}
        # By name of a weight: the code that reads its tensor, or a part of it, wherever it lives.
        self.tensors: dict[str, Code] = {}
        self._weights, self._options = weights, options
        self._extras: dict[str, Array] = {}
        own = first_names(weights)
        owner = {laid.name: layer for layer in layers for _, laid in layer.members}
        things = list(dict.fromkeys(owner.get(name, name) for name in own))
        self._paths = _paths(own)
        homes = [self._home(thing) for thing in things]
        self._crowd = Counter(home[:depth] for home in homes for depth in range(len(home) + 1))
        self._numbered = {
            home[:depth] for home in homes for depth, step in enumerate(home) if step.isdigit()
        }
        self._scopes: dict[Path, _Scope] = {(): _Scope("self", "")}
        for thing in things:
            self._add_layer(thing) if isinstance(thing, Layer) else self._add_tensor(thing)
        tied = to_first_names(weights)
        self.code.update({name: self.code[to] for name, to in tied.items() if to in self.code})
        for key, array in constants.items():
            place = self._declare(self._scopes[()], "constant", array, "buffer")
            self.code["constant", key], self._extras[place.key[:-1]] = Code(place.code), array

    def arrays(self) -> Iterator[tuple[str, Array]]:
        for key, laid in self.sources.items():
            yield key, laid.arranged(self._weights[laid.name].array).reshape(laid.shape)
        yield from self._extras.items()

    def training_flag(self, module: str) -> Code:
        """That of the source's module with this path, or of the nearest one around it."""
        path = tuple(re.split("[./]", module))
        inside = [path[:depth] for depth in range(len(path) + 1) if path[:depth] in self._scopes]
        return Code(f"{self._scopes[inside[-1]].code}.training")

    def _home(self, thing: Layer | str) -> Path:
        """The scope that holds a tensor, or all of a layer's."""
        names = [laid.name for _, laid in thing.members] if isinstance(thing, Layer) else [thing]
        columns = zip(*(self._paths[name][:-1] for name in names), strict=False)
        return tuple(steps[0] for steps in itertools.takewhile(lambda s: len(set(s)) == 1, columns))

    def _scope(self, path: Path) -> _Scope:
        for depth in range(1, len(path) + 1):
            if (inner := path[:depth]) not in self._scopes:
                self._scopes[inner] = scope = self._scopes[inner[:-1]].child(
                    inner[-1], is_module=True
                )
                self.lines.append(f"{scope.code} = nn.Module{'Dict' * (inner in self._numbered)}()")
        return self._scopes[path]

    def _add_layer(self, layer: Layer) -> None:
        home, members = self._home(layer), dict(layer.members)
        if not home or self._crowd[home] > 1:  # It shares its scope, so it needs a name of its own.
            stem = re.sub(
                r"(?i)^weight\w*_l0$|^weight_|[_-]?(weight|w)$",
                "",
                self._paths[layer.members[0][1].name][-1],
            )
            home = (*home, stem or layer.kind.lower())
        parent = self._scope(home[:-1])
        place = parent.child(
            home[-1] if home[:-1] in self._numbered else identifier(home[-1], "layer"),
            is_module=True,
        )
        if "running_mean" in members and COUNTER not in members:
            self._extras[place.key + COUNTER] = np.zeros((), np.int64)
        self.lines.append(f"{place.code} = {layer.written_with(self._options.get(layer, {}))}")
        self.code[layer] = Code(place.code)
        if layer.lends_its_weight:
            self.code[members["weight"].name] = Code(f"{place.code}.weight")
        self.sources.update({place.key + attribute: laid for attribute, laid in members.items()})
        self.tensors.update({x.name: Code(f"{place.code}.{name}") for name, x in members.items()})
        self._freeze(
            place, {n: laid for n, laid in members.items() if n.startswith(("weight", "bias"))}
        )

    def _freeze(self, place: _Scope, parameters: Mapping[str, Laid]) -> None:
        frozen = [
            f"{place.code}.{attribute}"
            for attribute, laid in parameters.items()
            if laid.is_blank or self._weights[laid.name].role == "frozen"
        ]
        targets = [place.code] if frozen and len(frozen) == len(parameters) else frozen
        self.lines += [f"{target}.requires_grad_(False)" for target in targets]

    def _add_tensor(self, name: str) -> None:
        weight, (*path, step) = self._weights[name], self._paths[name]
        place = self._declare(self._scope(tuple(path)), step, weight.array, weight.role)
        self.code[name] = self.tensors[name] = Code(place.code)
        self.sources[place.key[:-1]] = Laid(name, weight.array.shape)

    def _declare(self, scope: _Scope, step: str, array: Array, role: str) -> _Scope:
        place = scope.child(step, is_module=False)
        typed = {} if array.dtype == np.float32 else {"dtype": dtype_code(array.dtype.name)}
        zeros = call("torch.zeros", *(array.shape or [()]), **typed)
        if role in ("trained", "frozen"):
            frozen = {"requires_grad": False} if role == "frozen" else {}
            self.lines.append(f"{place.code} = {call('nn.Parameter', zeros, **frozen).text}")
        else:
            name = place.code.rpartition(".")[2]
            self.lines.append(call(f"{scope.code}.register_buffer", name, zeros).text)
        return place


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
