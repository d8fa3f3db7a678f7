"""A capture searches the variables of its source, and leaves all else alone."""

from collections import OrderedDict

import torch

import tensorcompat as tc
from tensorcompat.porting.source.variables import Reach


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


def test_an_assert_in_a_test_does_not_lead_the_search_into_pytest():
    def source(x):
        assert x.ndim == 2, x.shape
        return x

    assert len(Reach(source).variables) < 10
