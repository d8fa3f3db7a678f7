"""The train mode of a saved network is what the file's training network does, or it raises."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, saved, values

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def port_of(path, training, runtime, **options):
    path = saved(path / "model.nnp", (2, 3), training=training, runtime=runtime, **options)
    return tc.capture(path).build("numpy")


def first(x):
    return PF.affine(x, 4, name="first")


def last(h):
    return PF.affine(h, 4, name="last")


def scored(scores):
    return {"loss": F.mean(F.softmax_cross_entropy(scores, nn.Variable((scores.shape[0], 1))))}


def norm(h, batch_stat=True):
    return PF.batch_normalization(h, batch_stat=batch_stat)


# The model in the training network, and the runtime network.
PAIRS = {
    "activation": (lambda x: last(F.tanh(first(x))), lambda x: last(F.relu(first(x)))),
    "scaled end": (lambda x: first(x) * 3, first),
    "own layer": (lambda x: last(norm(first(x))), lambda x: last(first(x))),
    "scaled input": (lambda x: first(x / 4), first),
    "slice": (lambda x: norm(first(x))[:, 1:], lambda x: norm(first(x), False)[:, 1:]),
    "residual": (
        lambda x: F.relu((h := first(x)) + norm(last(h)) * 0.5),
        lambda x: F.relu((h := first(x)) + norm(last(h), False)),
    ),
    "shared": (lambda x: last(last(first(x)) * 2), lambda x: last(last(first(x)))),
}


@pytest.mark.parametrize("has_loss", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_train_mode_is_the_training_networks_model(tmp_path, name, has_loss):
    model, runtime = PAIRS[name]
    training = (lambda x: scored(model(x))) if has_loss else model
    net, x = port_of(tmp_path, training, runtime, training_batch=8), values(5, 3)
    assert_close(net(x), native(runtime, x))
    assert_close(net.train()(x), native(model, x))


@pytest.mark.parametrize(
    "end", [lambda h: h, lambda h: {"loss": F.mean((h - nn.Variable(h.shape)) ** 2)}]
)
def test_dropout_after_the_runtime_networks_own(tmp_path, end):
    def runtime(x):
        return F.dropout(PF.affine(x, 500), 0.01)

    net = port_of(tmp_path, lambda x: end(F.dropout(runtime(x), 0.5)), runtime)
    assert (net(values(4, 3)) == 0).mean() < 0.1
    assert 0.4 < (net.train()(values(4, 3)) == 0).mean() < 0.6


def test_noise_on_the_input_and_a_softmax_at_the_end(tmp_path):
    def training(x):
        return scored(first(x + F.randn(shape=x.shape)))

    net = port_of(tmp_path, training, lambda x: F.softmax(first(x)), training_batch=8)
    found = net.train()(np.zeros((5, 3), "float32"))
    assert len(np.unique(found[:, 0])) == 5
    assert_close(found.sum(1), np.ones(5))


@pytest.mark.parametrize(
    ("training", "runtime", "reason"),
    [
        (lambda x: last(first(x) + nn.Variable((2, 4))), lambda x: last(first(x)), "no input of"),
        (lambda x: scored(F.tanh(first(x))), lambda x: F.relu(first(x)), "ends in another way"),
        (None, lambda x: norm(first(x), False), "no training network"),
    ],
)
def test_a_train_mode_that_the_file_does_not_give_raises(tmp_path, training, runtime, reason):
    net = port_of(tmp_path, training, runtime)
    assert_close(net(values(3, 3)), native(runtime, values(3, 3)))
    with pytest.raises(tc.UnsupportedError, match=reason):
        net.train()(values(3, 3))
