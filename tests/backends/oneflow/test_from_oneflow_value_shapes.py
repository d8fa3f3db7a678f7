"""A port of a model in which values decide a shape is right for other values, or is refused."""

import numpy as np
import oneflow as flow
import pytest

import tensorcompat as tc


class Net(flow.nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.linear = body, flow.nn.Linear(3, 2)

    def forward(self, x):
        return self.body(self, x)


def normal(seed, batch=6):
    return np.random.default_rng(seed).standard_normal((batch, 3), np.float32)


def rows(x):
    return x[x.amax(1) > 0.3]


@pytest.mark.parametrize(
    "body",
    [
        lambda self, x: self.linear(rows(x)).tanh().mean(0),
        lambda self, x: x[x > 0].reshape(-1, 1) * flow.bincount(x.argmax(1)),
    ],
)
def test_the_port_follows_the_values(body):
    model = Net(body)
    net = tc.port(model, (flow.tensor(normal(0)),), "numpy")
    for x in (normal(1), normal(2), normal(3, 1000)):
        np.testing.assert_allclose(net(x), model(flow.tensor(x)).numpy(), 1e-5, 1e-6)


@pytest.mark.parametrize(
    "body",
    [
        lambda _, x: rows(x).sum() / len(rows(x)),
        lambda _, x: x * (2 if x.nonzero().numel() > 1000 else 1),
        lambda _, x: rows(x).unbind(0)[-1],
        lambda _, x: flow.ones(rows(x).exp().shape),
    ],
)
def test_a_use_of_such_a_size_is_refused(body):
    with pytest.raises(tc.PortError, match="a size that depends on the values"):
        tc.capture(Net(body), (flow.tensor(normal(0)),))


def test_an_empty_selection_reaches_no_kernel():
    with pytest.raises(tc.PortError, match="selects nothing"):
        tc.capture(Net(lambda self, x: self.linear(rows(x - 99))), (flow.tensor(normal(0)),))
