"""Checks a port of a torch model against the model itself, apart from the port's own proof."""

import warnings

import numpy as np
import torch

import tensorcompat as tc

# The environments of the oldest and the newest torch have no other framework.
TARGETS = [name for name in ("numpy", "nnabla", "oneflow") if name in tc.available_backends()]


class Net(torch.nn.Module):
    """A module whose forward is `function(self, *inputs)`. A plain tensor becomes a buffer."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if type(member) is torch.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def parameter(*shape):
    return torch.nn.Parameter(torch.randn(shape))


def captured(source, inputs, dynamic=None):
    """A warning would tell of a fixed batch or a missing mode."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the port")
        return tc.capture(source, inputs, dynamic)


def nodes(model, mode="eval"):
    return [node for _, node, _ in model._program.graphs[mode].walk()]


def run(net, backend, *inputs, **named):
    def convert(x):
        return tc.asarray(x, backend)

    return net(*map(convert, inputs), **{name: convert(x) for name, x in named.items()})


def assert_close(found, expected, tolerance=1e-4):
    found, expected = tc.to_numpy(found), tc.to_numpy(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_verified(model, backends=("numpy",)):
    for backend in backends:
        report = model.verify(backend)
        assert report.ok, report
