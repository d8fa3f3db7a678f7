"""Cuts the model out of a file's training network, to serve as the train mode of its runtime one.

The two differ at both ends: one has labels, a loss and augmentation, the other often a softmax.
So the twin is the training network itself, from the runtime network's inputs to where that ends.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from tensorcompat.porting.frontend import PortError
from tensorcompat_nnabla.frontend.networks import Network, SavedLayer
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS

_MODE_ARGUMENTS = ("batch_stat", "training", "test", "update_running_mean", "ema", "x_min_max")
# The first three hold the batch size.
_IGNORED = ("shape", "stop", "reps", "inplace", "seed", "decay_rate", "dropout", *_MODE_ARGUMENTS)
_TRANSPARENT = ("Dropout", "Identity")
# One network returns scores and the other probabilities, as its loss or its user needs them.
_SQUASHING = ("Softmax", "LogSoftmax", "Sigmoid", "Identity")
_AUGMENTATIONS = ("ImageAugmentation", "RandomCrop", "RandomErase", "RandomFlip", "RandomShift")
_RANDOM = ("Dropout", "Rand", "Randn", "Randint", "RandBinomial", "RandBeta", "RandGamma")


def is_for_training(network: Network) -> bool:
    return any(x.type in _RANDOM or x.arguments.get("batch_stat") for x in network.layers)


def training_twin(
    runtime: Network, training: Network, fed: Mapping[str, str], losses: Collection[str]
) -> tuple[Network, list[str]]:
    """The twin, and remarks on it. PortError if it cannot be told where the model ends.

    `fed` has the training network's names for runtime inputs, as far as the file gives them.
    """
    learned = training.following(training.parameters)
    skipped = [
        x for x in training.layers if x.type in _AUGMENTATIONS and x.inputs[0] not in learned
    ]
    layers = [_bypassed(x) if x in skipped else x for x in training.layers]
    training = replace(training, layers=layers)
    twin = _Matching(runtime, training, _inputs(runtime, training, fed), losses).twin()
    made = twin.leading_to(twin.outputs) - set(twin.inputs)
    left_out = ", ".join(dict.fromkeys(x.type for x in skipped if x.outputs[0] in made))
    remark = f"train mode does not augment its inputs, as {training.name!r} does with {left_out}"
    return twin, [remark] if left_out else []


def _bypassed(layer: SavedLayer) -> SavedLayer:
    return replace(layer, type="Identity", arguments={})


def _inputs(runtime: Network, training: Network, fed: Mapping[str, str]) -> list[str]:
    """The training network's name for each runtime input: the same, or that of its only match."""
    found = {name: fed.get(name, name) for name in runtime.inputs}
    missing = [name for name, other in found.items() if other not in training.shapes]
    shared = runtime.parameters & training.parameters
    readers = [x for x in training.layers if not shared or shared.intersection(x.inputs)]
    feeding = training.leading_to(name for layer in readers for name in layer.inputs)
    spare = [name for name in training.inputs if name in feeding and name not in found.values()]
    for name in missing:
        alike = [x for x in spare if training.shapes[x][1:] == runtime.shapes[name][1:]]
        matches = spare if len(missing) == len(spare) == 1 else alike
        if len(matches) != 1:
            raise PortError(f"it cannot be told which of its inputs is {name!r}")
        found[name] = matches[0]
    return list(found.values())


def _is_loss(layer: SavedLayer) -> bool:
    return TRANSLATIONS.families.get(layer.type) == "losses"


def _weights_read(network: Network, data: set[str]) -> dict[str, frozenset[str]]:
    """By a layer's output: the parameters that it reads, directly or as a computed weight."""
    found = {name: frozenset([name]) for name in network.parameters}
    for layer in network.layers:
        own = [found.get(name, ()) for name in layer.inputs if name not in data]
        found.update(dict.fromkeys(layer.outputs, frozenset().union(*own)))
    return found


class _Matching:
    """Finds the training network's counterpart of each runtime value."""

    def __init__(
        self, runtime: Network, training: Network, inputs: Sequence[str], losses: Collection[str]
    ) -> None:
        self._runtime, self._training, self._inputs = runtime, training, inputs
        self._makers = {name: layer for layer in training.layers for name in layer.outputs}
        self._readers: dict[str, list[SavedLayer]] = defaultdict(list)
        for layer in training.layers:
            for name in dict.fromkeys(layer.inputs):
                self._readers[name].append(layer)
        labels = set(training.inputs) - set(inputs)
        self._data = training.following([*inputs, *labels])
        scored = [name for x in training.layers if _is_loss(x) for name in x.outputs]
        self._loss = training.following([*labels, *scored, *losses])
        self._random = training.following(
            x.outputs[0] for x in training.layers if x.type in _RANDOM and not x.inputs
        )
        self._weights = _weights_read(training, self._data)
        self._found = dict(zip(runtime.inputs, inputs, strict=True))
        # The runtime network's names for layers, so that both modes report the same.
        self._names: dict[str, str] = {}
        self._match()

    def _match(self) -> None:
        data = self._runtime.following(self._runtime.inputs)
        weights = _weights_read(self._runtime, data)
        own, others = _by_kind(self._runtime, weights), _by_kind(self._training, self._weights)
        for layer in (x for x in self._runtime.layers if x.outputs[0] in data):
            if layer.type in _TRANSPARENT and layer.inputs[0] in self._found:
                self._found[layer.outputs[0]] = self._found[layer.inputs[0]]
                continue
            kind = _kind(layer, self._runtime, weights)
            if weights[layer.outputs[0]] and len(own[kind]) == len(others[kind]) == 1:
                other: SavedLayer | None = others[kind][0]
            else:
                other = self._linked(layer, kind, data)
            if other is not None:
                self._found.update(zip(layer.outputs, other.outputs, strict=False))
                self._names[other.name] = layer.name

    def _linked(self, layer: SavedLayer, kind: object, data: set[str]) -> SavedLayer | None:
        """The first layer of its kind that reads the counterparts of its inputs, or their noise."""
        if not all(name in self._found for name in layer.inputs if name in data):
            return None
        wanted = {
            at: list(self._onward(self._found[name]))
            for at, name in enumerate(layer.inputs)
            if name in data
        }
        for other in (x for name in wanted[min(wanted)] for x in self._readers[name]):
            is_alike = _kind(other, self._training, self._weights) == kind
            if is_alike and all(other.inputs[at] in names for at, names in wanted.items()):
                return other
        return None

    def _onward(self, name: str) -> Iterator[str]:
        """It, and what is made of it alone, without weights or a loss. The nearest come first."""
        found = [name]
        for value in found:
            yield value
            for layer in self._readers[value]:
                out = layer.outputs[0]
                is_own = all(x in found or x not in self._data for x in layer.inputs)
                if is_own and out not in found and out not in self._loss and not self._weights[out]:
                    found += layer.outputs

    def _prediction(self, name: str) -> str:
        """What the training network makes of a value before it scores or returns it."""
        shape = self._training.listed(name)
        onward = [x for x in self._onward(name) if self._training.listed(x) == shape]
        ends = [
            x for x in onward if x in self._training.outputs or any(map(_is_loss, self._readers[x]))
        ]
        if name in ends:
            return name
        if len(ends) > 1:
            raise PortError(f"it makes several predictions of {name!r}")
        if ends:
            (end,) = ends
            while end != name and self._makers[end].type in _SQUASHING:
                end = self._makers[end].inputs[0]
            return end
        # A loss that is written out starts with any function, but not with noise.
        end = name
        while len(self._readers[name]) == 1 and self._readers[name][0].outputs[0] in onward:
            (layer,) = self._readers[name]
            name = layer.outputs[0]
            is_noise = layer.type == "Dropout" or any(
                x in self._random and x not in self._data for x in layer.inputs
            )
            end = name if is_noise else end
        return end

    def _returns_too(self, name: str, maker: SavedLayer | None) -> bool:
        """Whether the training network has this output of the runtime one, and means the same."""
        if name not in self._training.outputs or name in self._loss or maker is None:
            return False
        squashes = [x.type in _SQUASHING[:-1] for x in (maker, self._makers[name])]
        is_alike = self._training.listed(name)[1:] == self._runtime.listed(name)[1:]
        return is_alike and squashes[0] == squashes[1]

    def twin(self) -> Network:
        runtime, training = self._runtime, self._training
        makers = {name: layer for layer in runtime.layers for name in layer.outputs}
        ends = {x: x for x in runtime.outputs if self._returns_too(x, makers.get(x))}
        # What only the runtime network does, after the last values that have counterparts.
        tail = replace(runtime, inputs=[*self._found], outputs=[*set(runtime.outputs) - set(ends)])
        tail.prune()
        is_plain = all(x.type in (*_SQUASHING, *_TRANSPARENT) for x in tail.layers)
        read = {name for layer in tail.layers for name in layer.inputs}
        renamed = {name: name for name in runtime.parameters}
        for name in self._found.keys() & {*read, *tail.outputs}:
            other = self._found[name]
            renamed[name] = self._prediction(other)
            if name in read and not is_plain and not all(map(_is_loss, self._readers[other])):
                raise PortError(f"it ends in another way than {runtime.name!r}, after {name!r}")

        def named(name: str) -> str:
            return renamed.get(name, f"{name}\0runtime")

        layers = [replace(x, name=self._names.get(x.name, x.name)) for x in training.layers]
        for layer in (_bypassed(x) if x.type == "Dropout" else x for x in tail.layers):
            inputs, outputs = [*map(named, layer.inputs)], [*map(named, layer.outputs)]
            layers.append(replace(layer, inputs=inputs, outputs=outputs))
        twin = replace(
            training,
            layers=layers,
            shapes={**{named(x): shape for x, shape in runtime.shapes.items()}, **training.shapes},
            parameters=runtime.parameters | training.parameters,
            inputs=list(self._inputs),
            outputs=[ends.get(name) or named(name) for name in runtime.outputs],
            constants={**training.constants, **{named(x): v for x, v in runtime.constants.items()}},
        )
        twin.prune()
        if needed := set(twin.unfed()) - twin.parameters - twin.constants.keys():
            raise PortError(f"it needs {min(needed)!r}, which is no input of {runtime.name!r}")
        return twin


def _kind(layer: SavedLayer, network: Network, weights: Mapping[str, frozenset[str]]) -> object:
    """Equal for two layers that do the same, apart from their mode and batch size."""
    arguments = [item for item in layer.arguments.items() if item[0] not in _IGNORED]
    has_shape = not layer.arguments.keys().isdisjoint(_IGNORED[:3])
    shape = network.listed(layer.outputs[0])[1:] if has_shape else ()
    return layer.type, repr(arguments), shape, len(layer.inputs), weights[layer.outputs[0]]


def _by_kind(
    network: Network, weights: Mapping[str, frozenset[str]]
) -> dict[object, list[SavedLayer]]:
    found = defaultdict(list)
    for layer in network.layers:
        found[_kind(layer, network, weights)].append(layer)
    return found
