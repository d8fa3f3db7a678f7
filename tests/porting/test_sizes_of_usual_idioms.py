"""Lines that real models have put no limit on the sizes of their ports."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
import torch
from nnabla import Variable

import tensorcompat as tc
from porting.test_sizes import ported
from support.nnabla_helpers import assert_close, fresh_scope, values

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def test_global_pooling_serves_tall_and_wide_images():
    def source(x):
        return F.average_pooling(x, x.shape[2:])

    _, check = ported(source, "nnabla", 1, 2, 4, 6, dynamic={0: [2, 3]})
    check((2, 2, 90, 3), (2, 2, 3, 90))


def test_arange_serves_a_length_below_its_step():
    _, check = ported(lambda x: x[:, :1] * F.arange(1, x.shape[1] + 1, 8)[None], "nnabla", 2, 20)
    check((2, 3), (2, 900))


def test_an_lstm_cell_makes_its_state_for_any_batch():
    def source(x):
        cell = PF.LSTMCell(x.shape[0], 3)
        return [cell(step) for step in F.split(x, axis=1)][-1]

    _, check = ported(source, "nnabla", 2, 2, 4, dynamic={})
    check((1, 2, 4), (2001, 2, 4))


@pytest.mark.parametrize("fill", [lambda h: h.data.fill(2), lambda h: setattr(h, "d", 3)])
def test_a_filled_variable_follows_the_sizes(fill):
    def source(x):
        h = Variable(shape=x.shape, need_grad=False)
        assert type(h) is nn.Variable is Variable
        assert isinstance(x, nn.Variable)
        fill(h)
        return F.concatenate(x, h)

    _, check = ported(source, "nnabla", 2, 5)
    check((1, 1), (700, 3), (3, 700))


@pytest.mark.parametrize("contents", [lambda h: h.d, lambda h: h.data.data])
def test_a_variable_that_is_written_in_part_is_served_only_where_it_was_recorded(contents):
    def source(x):
        h = nn.Variable(x.shape)
        h.data.zero()
        contents(h)[:, 9:] = 1
        return x + h

    with pytest.warns(UserWarning, match="x_1 as a plain number"):
        net, check = ported(source, "nnabla", 2, 5, dynamic={0: 1})
    check((2, 9))
    with pytest.raises(tc.ArgumentError, match="x_1 <= 9"):
        net(values(2, 10))


def test_a_mask_whose_length_the_source_ignores_while_it_hides_nothing():
    def source(x, mask):
        # As transformers does, which looks at the values only when it is not traced.
        if type(mask) is torch.Tensor and mask.shape[1] < x.shape[1] and mask.all():
            return x * 1
        return x * mask

    example = torch.randn(2, 7), torch.ones(2, 7)
    net = tc.port(source, example, to="numpy", dynamic={0: 1, 1: 1})
    x, mask = values(3, 90), np.tri(3, 90, 40, "float32")
    assert_close(net(x, mask), x * mask)
