"""Models that are rarely written so, for which both the port and the written code must be right."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import tensorcompat as tc
from support.torch_sources import Net
from support.written_code import written
from support.written_models import host_of, noise


@pytest.fixture
def ports(tmp_path):
    def both(source, *inputs, dynamic=None):
        model = tc.capture(source, inputs, dynamic)
        return model.build("torch"), written(model, tmp_path)[1]

    return both


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: x.sum(1, keepdim=True).expand(-1, 3).contiguous(),
        lambda self, x: (x * 2).unfold(1, 2, 1).clone().transpose(1, 2),
    ],
)
def test_a_write_into_an_output_reaches_one_element(ports, forward):
    def changed(net):
        y = net(torch.ones(2, 3))
        y[0, 1] = -1
        return y

    source = Net(forward)
    for net in ports(source, torch.ones(2, 3)):
        assert_close(changed(net), changed(source))


def test_an_integer_that_would_wrap_is_refused(ports):
    for net in ports(Net(lambda self, x: x + 1), torch.tensor([1, 2, 3], dtype=torch.int32)):
        assert net(torch.tensor([-(2**31), 5])).tolist() == [1 - 2**31, 6]
        with pytest.raises(ValueError, match=r"must fit in .*int32"):
            net(torch.tensor([2**32 + 5]))


def test_statistics_that_are_read_in_another_order_stay_so(ports):
    def forward(self, x):
        norm = self.norm
        return F.batch_norm(x, norm.running_mean.flip(0), norm.running_var, norm.weight, norm.bias)

    # A new layer's statistics are all alike, so no trial can tell their order.
    source, x = Net(forward, norm=torch.nn.BatchNorm1d(3)).eval(), torch.tensor(noise(2, 3))
    nets = ports(source, x)
    for net in (source, *nets):
        net.norm.running_mean.copy_(torch.tensor([1.0, 2.0, 4.0]))
    for net in nets:
        assert_close(net(x), source(x))


@pytest.mark.filterwarnings("ignore:the source uses")
def test_a_result_whose_position_follows_a_size(ports):
    def forward(self, x):
        if x.shape[1] > 7:  # Each length is recorded.
            raise ValueError("too long")
        return tc.unbind(x, 1)[-1] * 2

    source, x = host_of(forward), torch.tensor(noise(2, 6, 3))
    for net in ports(source, noise(2, 4, 3), dynamic={0: 1}):
        assert_close(net(x), x[:, -1] * 2)


def test_zeros_of_both_signs_and_a_lone_axis(ports):
    zeros = np.float32([0.0, -0.0])
    source = host_of(lambda self, x: tc.atan2(tc.permute(tc.permute(zeros, (0,)), 0), x))
    for net in ports(source, noise(3, 2)):
        assert_close(net(-torch.ones(1, 2)), torch.tensor([[np.pi, -np.pi]]))
