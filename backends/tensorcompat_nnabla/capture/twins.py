"""Finds how a file's training network runs the layers of its runtime network.

The two differ at both ends: one has labels, a loss and augmentation, the other often a softmax.
So the twin is the runtime network, with the other's dropout and training flags moved into it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from tensorcompat_nnabla.capture.networks import Layer, Network

_MODE_ARGUMENTS = ("batch_stat", "training", "test", "update_running_mean", "ema", "x_min_max")
_TRAINING_ARGUMENTS = (*_MODE_ARGUMENTS, "decay_rate", "dropout")
# The shape holds the batch size.
_IGNORED_ARGUMENTS = (*_TRAINING_ARGUMENTS, "shape", "inplace", "seed")
_TRANSPARENT = ("Dropout", "Identity")
# The mark of all that no parameter has entered yet.
_DATA = -1


def training_twin(runtime: Network, training: Network) -> Network | None:
    """None unless each layer that reads a parameter has its counterpart."""
    marks: dict[Hashable, int] = {}
    counterparts = {mark: layer for layer, mark in _marked(training, marks) if mark != _DATA}
    makers = {name: layer for layer in training.layers for name in layer.outputs}
    has_dropout = any(layer.type == "Dropout" for layer in runtime.layers)
    own_marks = {layer.name: mark for layer, mark in _marked(runtime, marks)}
    layers: dict[str, Layer] = {}

    def dropped(name: str, counterpart: str) -> str:
        maker = makers.get(counterpart)
        if has_dropout or maker is None or maker.type not in _TRANSPARENT:
            return name
        name, result = dropped(name, maker.inputs[0]), f"{name}\0{maker.name}"
        if maker.type != "Dropout":
            return name
        layers.setdefault(result, replace(maker, inputs=[name], outputs=[result]))
        return result

    for layer in runtime.layers:
        if (other := counterparts.get(own_marks.get(layer.name, _DATA))) is not None:
            flags = {
                key: other.arguments[key] for key in layer.arguments.keys() & _TRAINING_ARGUMENTS
            }
            inputs = [dropped(*pair) for pair in zip(layer.inputs, other.inputs, strict=True)]
            layer = replace(layer, arguments={**layer.arguments, **flags}, inputs=inputs)
        elif layer.type not in _TRANSPARENT and runtime.parameters.intersection(layer.inputs):
            return None
        layers[layer.name] = layer
    return replace(runtime, layers=list(layers.values()))


def _marked(network: Network, marks: dict[Hashable, int]) -> Iterator[tuple[Layer, int]]:
    """Two layers get one mark if they compute the same from the same parameters."""
    known: dict[str, Hashable] = {name: name for name in network.parameters}
    for layer in network.layers:
        sources = tuple(known.get(name, _DATA) for name in layer.inputs)
        if layer.type in _TRANSPARENT:
            known[layer.outputs[0]] = sources[0]
        elif any(source != _DATA for source in sources):
            arguments = [
                item for item in layer.arguments.items() if item[0] not in _IGNORED_ARGUMENTS
            ]
            mark = marks.setdefault((layer.type, repr(arguments), sources), len(marks))
            known.update({name: (mark, at) for at, name in enumerate(layer.outputs)})
            yield layer, mark
