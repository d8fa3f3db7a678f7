"""A capture leaves alone a dict that makes an object at each lookup, as transformers has."""

from collections import OrderedDict

import torch

import tensorcompat as tc


def test_a_capture_looks_up_only_what_the_source_does():
    asked = set()

    class Registry(OrderedDict):
        def __getitem__(self, name):
            asked.add(name)
            return super().__getitem__(name)()

    activations = Registry(tanh=torch.nn.Tanh, prelu=torch.nn.PReLU)
    tc.capture(lambda x: activations["tanh"](x), (torch.randn(2, 3),))
    assert asked == {"tanh"}
    assert list(activations.values()) == [torch.nn.Tanh, torch.nn.PReLU]
