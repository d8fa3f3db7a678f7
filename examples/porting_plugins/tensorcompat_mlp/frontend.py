"""Reads an .mlp file: a JSON list of layers, each with a weight, a bias and an activation."""

import json

import numpy as np

import tensorcompat as tc
from tensorcompat.extend import Builder, Frontend, Source, Weight

ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}


class MlpFrontend(Frontend):
    suffixes = (".mlp",)

    def open(self, path):
        try:
            return MlpSource(path.stem, json.loads(path.read_text()))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise tc.FormatError(f"cannot read {path}: {error!r}") from None


class MlpSource(Source):
    has_gradients = False
    modes = ("eval",)
    positional = ("x",)

    def __init__(self, name, layers):
        self.name = name
        self.activations = [str(layer["activation"]) for layer in layers]
        self.arrays = {
            f"{at}.{key}": np.array(layer[key], "float32")
            for at, layer in enumerate(layers)
            for key in ("weight", "bias")
        }
        _, self.width = self.arrays["0.weight"].shape

    def example(self, inputs):
        return (np.ones((2, self.width), "float32"),) if inputs is None else inputs

    def weights(self, call):
        return {name: Weight(array.copy(), "trained") for name, array in self.arrays.items()}

    def run(self, mode, weights, x):
        for at, name in enumerate(self.activations):
            x = x @ weights[f"{at}.weight"].T + weights[f"{at}.bias"]
            x = ACTIVATIONS[name](x)
        return x

    def record(self, mode, examples):
        g = Builder(examples.signature)
        x = g.input(0)
        for at, name in enumerate(self.activations):
            with g.in_module(str(at)):
                x = g.linear(x, g.weight(f"{at}.weight"), g.weight(f"{at}.bias"))
                x = g.call(name, x)
        return g.finish(x)
