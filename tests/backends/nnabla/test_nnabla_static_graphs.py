"""A static graph is fed after it is built, and read in the middle of a step."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
from nnabla.solvers import Sgd
from nnabla.utils.nnp_graph import NnpLoader
from nnabla.utils.save import save
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc

LARGEST = 2**24 - 1
CREATIONS = {
    "zeros": lambda **place: tc.zeros(4, **place),
    "ones": lambda **place: tc.ones(4, dtype="int64", **place),
    "full": lambda **place: tc.full((4,), 2.5, **place),
    "ones_like": lambda **place: tc.ones_like(tc.zeros(4, **place)),
    "arange": lambda **place: tc.arange(4, **place),
    "linspace": lambda **place: tc.linspace(0, 1, 4, **place),
    "whole linspace": lambda **place: tc.linspace(0, 9, 4, dtype="int64", **place),
    "eye": lambda **place: tc.eye(2, **place),
    "hann_window": lambda **place: tc.hann_window(4, **place),
}


def variable(data, **options):
    return tc.asarray(data, "nnabla", **options)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("name", CREATIONS)
def test_a_created_tensor_takes_data(name, eager):
    with nn.auto_forward(eager):
        x = CREATIONS[name](backend="nnabla")
        y = tc.add(x, 1)
    y.forward(clear_buffer=True)
    assert_allclose(y.d, CREATIONS[name]() + 1, atol=1e-6)
    x.d = fed = np.reshape([5, 6, 7, 8], x.shape)
    y.forward(clear_buffer=True)
    assert_array_equal(y.d, fed + 1)
    assert_array_equal(tc.to_numpy(x), fed)


def test_a_created_tensor_keeps_its_values_in_a_file(tmp_path):
    x, path = nn.Variable((4,)), str(tmp_path / "graph.nnp")
    y = tc.add(tc.mul(x, tc.arange(4, like=x)), tc.ones(4, like=x))
    network = {"name": "net", "batch_size": 4, "outputs": {"y": y}, "names": {"x": x}}
    save(path, {"networks": [network]}, variable_batch_size=False)
    loaded = NnpLoader(path).get_network("net")
    loaded.inputs["x"].d = 2
    loaded.outputs["y"].forward()
    assert_array_equal(loaded.outputs["y"].d, [1, 3, 5, 7])


@pytest.mark.parametrize(
    ("function", "fed"),
    [
        (lambda x: tc.mul(x, 30523), [30521, 1, 1]),
        (lambda x: tc.add(x, x), [LARGEST, 1, 1]),
        (lambda x: tc.sub(-5, x), [LARGEST - 1, 1, 1]),
        (lambda x: tc.pow(x, 3), [301, 1, 1]),
        (tc.square, [5001, 1, 1]),
        (tc.prod, [301, 301, 301]),
        (tc.sum, [LARGEST, 2, -4]),
        (lambda x: tc.cumsum(x, 0), [LARGEST, 2, -4]),
        (lambda x: tc.matmul(x, tc.abs(x)), [5001, -5000, 0]),
        (lambda x: tc.scatter_add(tc.zeros_like(x), 0, tc.zeros_like(x), x), [LARGEST, 2, -4]),
        (lambda x: tc.astype(tc.mul(x, 4.0), "int64"), [LARGEST, 1, 1]),
        (lambda x: tc.flip(x, (0,)), [2**24 + 1, 1, 1]),
        (lambda x: x, [2**24 + 1, 1, 1]),
    ],
)
def test_an_integer_that_float32_rounds_is_refused_inside_a_graph(function, fed):
    small = np.array([3, -2, 1])
    x = variable(small)
    y = tc.eq(tc.remainder(function(x), 2), 1)
    assert_array_equal(tc.to_numpy(y), function(small) % 2 == 1)
    x.d = fed
    with pytest.raises(tc.UnsupportedError, match=r"below 2\*\*24"):
        tc.to_numpy(y)
    with pytest.raises(RuntimeError, match="16777216"):
        y.forward(clear_buffer=True)


def test_terms_of_both_signs_are_exact_or_refused(array):
    assert tc.to_numpy(tc.sum(array([LARGEST, -LARGEST + 2]))) == 2
    if array.backend == "nnabla":
        with pytest.raises(tc.UnsupportedError):
            tc.to_numpy(tc.sum(array([LARGEST, 2, -4])))


def picked(x):
    return tc.getitem(x, tc.gt(x, 0))


@pytest.mark.parametrize(
    "function",
    [
        picked,
        lambda x: tc.sum(picked(x)),
        lambda x: tc.mean(tc.exp(picked(x))),
        lambda x: tc.prod(picked(x)),
        lambda x: tc.any(tc.gt(picked(x), 1)),
        lambda x: tc.logsumexp(picked(x), 0),
        lambda x: tc.sum(tc.cumsum(tc.softmax(tc.sort(picked(x))[0], 0), 0)),
        lambda x: tc.cat([x, picked(x)]),
        lambda x: tc.pad(picked(x), (1, 1)),
        lambda x: tc.matmul(picked(x), picked(x)),
        lambda x: tc.einsum("i,j->j", picked(x), x),
        lambda x: tc.mse_loss(picked(x), picked(x), reduction="sum"),
        lambda x: tc.setitem(x, tc.gt(x, 0), tc.neg(picked(x))),
        lambda x: tc.setitem(x, tc.gt(x, 0), tc.ones(1, like=x)),
        lambda x: tc.scatter_add(x, 0, tc.astype(picked(x), "int64"), picked(x)),
        tc.grad(lambda x: tc.sum(picked(x))),
    ],
)
def test_a_mask_that_selected_nothing_is_checked_again(function):
    nothing = np.float32([-1, -2, -3, -4])
    x = variable(nothing)
    y = function(x)
    assert_array_equal(tc.to_numpy(y), function(nothing))
    x.d = [1, 2, -1, 3]
    with pytest.raises(tc.ArgumentError, match="must keep the 0 true entries"):
        tc.to_numpy(y)


@pytest.mark.parametrize("fed", [[0, 1], [0, 3]])
def test_one_hot_keeps_the_number_of_classes_that_it_found(fed):
    x = variable([2, 0])
    y = tc.one_hot(x)
    x.d = [1, 2]
    assert_array_equal(tc.to_numpy(y), [[0, 1, 0], [0, 0, 1]])
    x.d = fed
    with pytest.raises(tc.ArgumentError, match="without num_classes"):
        tc.to_numpy(y)


DROPOUTS = {
    "op": lambda x: tc.dropout(x, 0.5),
    "native": lambda x: F.dropout(x, 0.5),
    "region": lambda x: tc.recompute(lambda x: tc.abs(tc.dropout(x, 0.5)), x),
}


@pytest.mark.parametrize("clears", [False, True])
@pytest.mark.parametrize("name", DROPOUTS)
def test_a_read_between_the_passes_changes_nothing(name, clears):
    w = variable(np.ones(300, "float32"), requires_grad=True)
    hidden = DROPOUTS[name](w)
    loss, total = tc.sum(tc.square(tc.mul(hidden, 1.5))), tc.sum(hidden)
    for scale in (1, 2, 3):
        w.d, w.g = scale, 0
        loss.forward(clear_no_need_grad=clears)
        value = loss.d.copy()
        found = tc.to_numpy(hidden)
        assert tc.to_numpy(total) == found.sum()
        assert tc.to_numpy(loss) == value == np.sum((1.5 * found) ** 2)
        loss.backward(clear_buffer=clears)
        assert_allclose(w.g, 9 * found)


@pytest.mark.parametrize("name", DROPOUTS)
def test_a_loop_of_reads_draws_once_for_each_step(name):
    x, w = variable(np.ones(300, "float32")), variable([1.0], requires_grad=True)
    hidden = DROPOUTS[name](x)
    out = tc.dropout(tc.mul(hidden, w), 0.5)
    masks = set()
    for step in range(1, 5):
        w.d = step
        first, second = tc.to_numpy(hidden), tc.to_numpy(out)
        assert_array_equal(tc.to_numpy(hidden) * step * 2 * (second != 0), second)
        assert first.max() == 2
        masks |= {tc.to_numpy(hidden).tobytes(), (second != 0).tobytes()}
        out.backward(clear_buffer=name != "native")
    assert len(masks) == 8


class Counting(tc.nn.Module):
    def __init__(self):
        self.norm = tc.nn.BatchNorm1d(3)
        self.calls = tc.nn.Buffer(np.ones(1, "float32"))

    def forward(self, x):
        out = tc.mul(self.norm(x), self.calls)
        self.calls = tc.add(self.calls, 1)
        return out


@pytest.mark.parametrize("natively", [False, True])
def test_state_moves_once_in_each_step(natively):
    net, twin = (tc.nn.build(Counting(), name) for name in ("nnabla", "numpy"))
    x = nn.Variable((4, 3))
    out = net(x)
    loss = tc.sum(tc.square(out))
    for batch in np.random.default_rng(0).standard_normal((3, 4, 3), "float32"):
        x.d, expected = batch, twin(batch)
        if natively:
            loss.forward(clear_no_need_grad=True)
        for _ in range(2):
            assert_allclose(tc.to_numpy(out), expected, atol=1e-5)
            assert_allclose(tc.to_numpy(loss), np.sum(expected**2), rtol=1e-5)
        loss.backward(clear_buffer=True)
        for name, value in tc.nn.state_dict(twin).items():
            assert_allclose(tc.nn.state_dict(net)[name], value, atol=1e-6)


def test_a_read_leaves_native_statistics_alone():
    x, scope = variable(np.float32([[1], [3]])), {}
    with nn.parameter_scope("", scope):
        out = PF.batch_normalization(x, decay_rate=0.5)
    out.forward()
    assert_allclose(tc.to_numpy(out), [[-1], [1]], rtol=1e-4)
    assert scope["bn"]["mean"].d == 1
    x.d = [[4], [2]]
    assert_allclose(tc.to_numpy(out), [[1], [-1]], rtol=1e-4)
    assert scope["bn"]["mean"].d == 2


def test_building_a_mask_moves_no_statistics():
    net = tc.nn.build(tc.nn.BatchNorm1d(1), "nnabla")
    picked(net(variable(np.float32([[1], [3]]))))
    assert tc.nn.state_dict(net)["num_batches_tracked"] == 0


def test_a_draw_that_nnabla_cannot_repeat_is_not_replaced_under_a_loss():
    cropped = F.random_crop(variable(np.eye(9, dtype="float32"), requires_grad=True), (2,))
    loss = tc.sum(tc.square(cropped))
    loss.forward()
    with pytest.raises(tc.UnsupportedError, match="RandomCrop again"):
        tc.to_numpy(cropped)
    assert tc.to_numpy(loss) == tc.to_numpy(cropped).sum()


def test_an_eager_op_reads_what_a_static_graph_was_fed():
    x = variable([1.0])
    y = tc.mul(x, 2)
    y.forward()
    x.d = 5
    with nn.auto_forward():
        assert tc.add(y, 1).d == 11


def test_a_read_between_the_passes_keeps_what_numpy_code_drew():
    noisy = tc.numpy_function(
        lambda x: x * np.random.uniform(1, 2, x.shape), lambda g, out, x: (g * out / x,)
    )
    w = variable(np.ones(9, "float32"), requires_grad=True)
    hidden = noisy(w)
    loss = tc.sum(tc.square(hidden))
    loss.forward(clear_no_need_grad=True)
    found = tc.to_numpy(hidden)
    assert_allclose(loss.d, np.sum(found**2), rtol=1e-6)
    loss.backward()
    assert_allclose(w.g, 2 * found**2, rtol=1e-6)


def test_a_created_tensor_can_be_trained():
    w = tc.ones(2, backend="nnabla").apply(need_grad=True)
    loss, solver = tc.sum(tc.square(w)), Sgd(0.25)
    solver.set_parameters({"w": w})
    for expected in (2, 0.5, 0.125):
        solver.zero_grad()
        assert tc.to_numpy(loss) == expected
        loss.backward(clear_buffer=True)
        solver.update()
