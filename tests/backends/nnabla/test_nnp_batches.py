"""A saved network gives, at another batch, what its code gives. Or it refuses that batch."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, saved, values

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def token():
    return nn.parameter.get_parameter_or_create("token", (1, 4), values(1, 4, seed=3))


FREE = {
    "slice": lambda h: h[:, :2],
    "reversed": lambda h: h[::-1, 1::2],
    "reshape": lambda h: F.sum(F.reshape(h, (h.shape[0], 2, 2)), 1),
    "constant": lambda h: F.concatenate(h, F.constant(2, (h.shape[0], 1))),
    "broadcast": lambda h: F.concatenate(h, F.broadcast(token(), h.shape)),
    "tile": lambda h: F.concatenate(h, F.tile(token(), (h.shape[0], 1))),
    "square constant": lambda h: F.affine(h, F.constant(2, (4, 4))),
    "table": lambda h: F.affine(h, F.concatenate(*[F.constant(1, (1, 4)), token()] * 2, axis=0)),
    "tiled mean": lambda h: F.tile(F.mean(h, 0, keepdims=True), (h.shape[0], 1)),
    "mean": lambda h: h - F.mean(h, 0, keepdims=True),
}
TIED = {
    "last row": lambda h: h[-1:] + h,
    "split": lambda h: F.add_n(*F.split(h, 0), h[0]) if h.shape[0] > 1 else h[0],
    "divided sum": lambda h: F.sum(h, 0) / h.shape[0],
    "gathered": lambda h: F.gather(h, F.arange(0, h.shape[0]), 0),
    "padded": lambda h: F.pad(h, (0, 8 - h.shape[0], 0, 0)),
}


def port_of(path, function, batch, marks_batch):
    def model(x):
        return function(PF.affine(x, 4))

    saved(path / "model.nnp", (batch, 3), marks_batch=marks_batch, runtime=model)
    return tc.capture(path / "model.nnp").build("numpy"), model


@pytest.mark.parametrize(("batch", "marks_batch"), [(1, True), (4, True), (4, False)])
@pytest.mark.parametrize("name", FREE)
def test_the_saved_batch_is_replaced(tmp_path, name, batch, marks_batch):
    net, model = port_of(tmp_path, FREE[name], batch, marks_batch)
    for size in (1, 9):
        assert_close(net(values(size, 3)), native(model, values(size, 3)))


@pytest.mark.parametrize("name", TIED)
def test_a_network_that_is_tied_to_its_batch_takes_no_other(tmp_path, name):
    net, model = port_of(tmp_path, TIED[name], 4, True)
    assert_close(net(values(4, 3)), native(model, values(4, 3)))
    with pytest.raises(tc.ArgumentError):
        net(values(6, 3))


def test_a_count_of_one_row_is_not_broadcast(tmp_path):
    net, _ = port_of(tmp_path, lambda h: h + F.reshape(F.arange(0, h.shape[0]), (-1, 1)), 1, True)
    with pytest.raises(tc.ArgumentError):
        net(values(6, 3))


def test_heads_that_are_merged_with_the_batch(tmp_path):
    def heads(h):
        return F.reshape(F.softmax(F.reshape(h, (h.shape[0] * 2, 2))), h.shape)

    net, model = port_of(tmp_path, heads, 3, False)
    assert_close(net(values(7, 3)), native(model, values(7, 3)))


def test_each_row_gets_its_own_noise(tmp_path):
    net, _ = port_of(tmp_path, lambda h: h + F.randn(shape=h.shape), 1, True)
    assert len(np.unique(net(np.zeros((5, 3), "float32"))[:, 0])) == 5


def test_bounds_on_an_axis_that_is_to_vary(tmp_path):
    def model(x):
        return PF.convolution(x, 2, (1,))[:, :1]

    path = saved(tmp_path / "model.nnp", (2, 3, 5), runtime=model)
    net = tc.capture(path, dynamic={0: 2}).build("numpy")
    assert_close(net(values(3, 3, 11)), native(model, values(3, 3, 11)))
    saved(path, (2, 3, 5), runtime=lambda x: model(x)[:, :, -1:])
    with pytest.raises(tc.PortError, match="cannot vary"):
        tc.capture(path, dynamic={0: 2})
