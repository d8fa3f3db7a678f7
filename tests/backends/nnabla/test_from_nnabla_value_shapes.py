"""A port of a model in which values decide a shape is right for other values, or is refused."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
from nnabla.utils import rnn

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, values, variable

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def eagerly(model, *arrays):
    with nn.auto_forward():
        return model(*map(nn.Variable.from_numpy_array, arrays)).d.copy()


def chosen(x):
    return F.greater_scalar(F.sum(x, 1), -0.5)


def rows(x):
    return F.bool_gather(x, chosen(x))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: F.bool_scatter(F.tanh(PF.affine(rows(x), 2)), chosen(x)),
        lambda x: F.mean(F.reshape(rows(x), (-1,)) ** 2),
        lambda x: F.gather_nd(x, F.nonzero(F.relu(x))),
    ],
)
def test_the_port_follows_the_values(model):
    net = tc.port(model, (variable(6, 3),), "numpy")
    for x in (values(6, 3, seed=1), values(6, 3, seed=2), values(1000, 3)):
        assert_close(net(x), eagerly(model, x))


def test_packed_sequences_follow_the_lengths():
    def model(x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths)
        packed.data = F.tanh(PF.affine(packed.data, 2))
        return rnn.pad_packed_sequence(packed)[0]

    example = variable(4, 3, 5), nn.Variable.from_numpy_array(np.float32([4, 2, 1]))
    net = tc.port(model, example, "numpy", dynamic={0: [0, 1], 1: [0]})
    for lengths in np.float32([[4, 4, 3], [2, 1, 1]]):
        assert_close(net(values(4, 3, 5), lengths), eagerly(model, values(4, 3, 5), lengths))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: F.sum(y := rows(x)) / y.shape[0],
        lambda x: F.sum(y := rows(x)) * (2 if y.size > 1000 else 1),
        lambda x: F.split(rows(x), 0)[-1],
        lambda x: F.constant(1, F.tanh(rows(x)).shape),
    ],
)
def test_a_use_of_such_a_size_is_refused(model):
    with pytest.raises(tc.PortError, match="a size that depends on the values"):
        tc.capture(model, (variable(6, 3),))


def test_an_empty_selection_does_not_end_the_process():
    with pytest.raises(tc.PortError, match="BoolGather would end the process"):
        tc.capture(lambda x: F.bool_gather(x, F.greater_scalar(x, 99)), (variable(6),))
