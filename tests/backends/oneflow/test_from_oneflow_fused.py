"""OneFlow's fused layers as sources. A capture compares values and gradients with the source's."""

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import tensorcompat as tc

X = np.random.default_rng(0).uniform(-0.9, 0.9, (3, 4)).astype("float32")


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.linear = function, nn.Linear(4, 2)

    def forward(self, x):
        return self.function(x, self.linear)


@pytest.mark.parametrize("skip", [False, True])
def test_a_fused_mlp_ports_with_its_dropout(skip):
    flow.manual_seed(0)
    source = nn.FusedMLP(4, [6, 5], 8, [0.3, 0.0], 0.5, skip_final_activation=skip)
    net, x = tc.port(source, (X,), to="numpy"), np.tile(X[:1], (2000, 1))
    found, expected = net(x), source(flow.tensor(x)).numpy()
    np.testing.assert_allclose(found.mean(0), expected.mean(0), 0.2, 0.01)
    np.testing.assert_allclose((found == 0).mean(), (expected == 0).mean(), atol=0.03)
    np.testing.assert_allclose(net.eval()(X), source.eval()(flow.tensor(X)).numpy(), atol=1e-6)


def test_other_functions_port():
    def calls(x, linear):
        return [
            flow._C.fused_matmul_bias(x, linear.weight, linear.bias),
            nn.CombinedMarginLoss(1.2, 0.5, 0.1)(x, flow.tensor([3, -1, 0])),
            flow.lgamma(x.detach()) + flow.erfinv(x.detach()),
        ]

    assert tc.capture(Calling(calls), (X,)).verify("numpy").ok


def test_too_few_labels_are_refused_before_oneflow_reads_past_them():
    source = Calling(lambda x, _: nn.CombinedMarginLoss()(x, flow.tensor([0])))
    with pytest.raises(tc.Error, match="combined_margin_loss would end the process"):
        tc.capture(source, (X,))
