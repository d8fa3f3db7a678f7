"""nnabla's settings hold for the whole process. Ops are right under them, and change none."""

import threading
from concurrent.futures import ThreadPoolExecutor

import nnabla as nn
import nnabla.functions as F
import numpy as np
import pytest
from nnabla.ext_utils import get_extension_context
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.extend import load_backend

DATA = np.float32([[0.1001, 0.2002, 3000.5], [0.4004, -0.5005, 0.6006]])


def array(data):
    return nn.NdArray.from_numpy_array(np.float32(data))


def settings():
    flagged = nn.Variable(()).recompute
    return nn.get_auto_forward(), bool(nn.parameter.current_no_grad), flagged


def settings_elsewhere():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(settings).result()


class Calling(tc.nn.Module):
    def __init__(self, function):
        self.function, self.linear = function, tc.nn.Linear(3, 3)

    def forward(self, x):
        return self.function(self.linear(x))


def backward_through_a_hook(watch):
    loss = tc.sum(tc.grad_hook(tc.asarray(DATA, "nnabla", requires_grad=True), watch)[0])
    loss.forward()
    loss.backward()


def eager_pullback(watch):
    with nn.auto_forward():
        out, pullback = tc.vjp(lambda x: tc.grad_hook(x, watch)[0], tc.asarray(DATA, "nnabla"))
    pullback(out)


@pytest.mark.parametrize(
    "call",
    [
        lambda watch: tc.nn.build(Calling(watch), "nnabla")(array(DATA)),
        lambda watch: tc.recompute(watch, tc.asarray(DATA, "nnabla")),
        backward_through_a_hook,
        eager_pullback,
    ],
)
def test_other_threads_see_no_setting_change(call):
    seen = []
    call(lambda x: (seen.append(settings_elsewhere()), x)[1])
    assert seen == [(False, False, False)]


def test_a_gradient_lifts_no_grad_for_its_own_thread():
    seen = []

    def function(x):
        seen.append(settings_elsewhere())
        return tc.sum(F.sin(x))

    with nn.auto_forward(), nn.no_grad():
        found = tc.grad(function)(tc.asarray(DATA, "nnabla"))
        assert nn.parameter.current_no_grad is True
    assert seen == [(True, True, False)]
    assert_allclose(tc.to_numpy(found), np.cos(DATA), atol=1e-6)


def test_an_op_on_arrays_leaves_auto_forward_off():
    """The trace function looks between any two lines, where another thread might run."""
    seen = set()

    def look(*_):
        seen.add(nn.get_auto_forward())
        return look

    threading.settrace(look)
    try:
        with ThreadPoolExecutor(1) as pool:
            found = pool.submit(tc.softmax, array(DATA), 0).result()
    finally:
        threading.settrace(None)
    assert seen == {False}
    assert_allclose(tc.to_numpy(found), tc.softmax(DATA, 0), atol=1e-6)


def test_threads_share_a_port():
    source = tc.nn.build(tc.nn.Linear(3, 3), "numpy", seed=0)
    net = tc.port(source, (DATA,), to="nnabla")
    batches = [np.tile(DATA, (count % 11 + 1, 1)) for count in range(60)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: tc.to_numpy(net(array(batch))), batches))
    for one, batch in zip(found, batches, strict=True):
        assert_allclose(one, source(batch), rtol=1e-5)


def test_native_functions_work_inside_a_call_on_arrays():
    net = tc.nn.build(Calling(lambda x: F.sin(tc.abs(F.cos(x)))), "nnabla", seed=0)
    twin = tc.nn.build(Calling(lambda x: np.sin(np.abs(np.cos(x)))), "numpy", seed=0)
    assert_allclose(tc.to_numpy(net(array(DATA / 3000))), twin(DATA / 3000), atol=1e-6)


@pytest.mark.parametrize("mode", ["static", "auto_forward", "ndarray"])
def test_ops_keep_single_precision_in_a_half_context(mode):
    def work(make):
        table = make(np.arange(30522, dtype="float32")[:, None])
        x = make(DATA)
        hooked = tc.grad(lambda x: tc.sum(tc.square(tc.grad_hook(x, lambda g: tc.mul(g, 3))[0])))
        rows = tc.embedding(make([101, 7593, 30001]), table)
        return [rows, tc.sin(x), tc.matmul(x, tc.transpose(x, 0, 1)), hooked(x)]

    half = get_extension_context("cpu", type_config="half")
    with nn.context_scope(half), load_backend("nnabla").mode(mode) as like:
        found = tc.to_numpy(work(lambda data: tc.asarray(data, "nnabla", like=like)))
    for one, expected in zip(found, work(tc.asarray), strict=True):
        assert_allclose(one, expected, rtol=1e-5)


def test_a_model_keeps_single_precision_in_a_half_context():
    def step(backend):
        net = tc.nn.build(tc.nn.BatchNorm1d(3), backend)
        return tc.to_numpy(net(tc.asarray(DATA, backend))), tc.nn.state_dict(net)["running_mean"]

    with nn.context_scope(get_extension_context("cpu", type_config="half")):
        found = step("nnabla")
    for one, expected in zip(found, step("numpy"), strict=True):
        assert_allclose(one, expected, rtol=1e-5)


def test_a_hook_passes_on_single_precision_in_a_half_context():
    with nn.context_scope(get_extension_context("cpu", type_config="half")):
        x = tc.asarray(DATA, "nnabla", requires_grad=True)
        loss = tc.sum(tc.square(tc.grad_hook(x, tc.neg)[0]))
        loss.forward()
        loss.backward()
    assert_array_equal(x.g, -2 * DATA)


def test_a_guard_runs_on_the_cpu_whatever_the_device():
    """Without its CUDA extension, nnabla notes this context and takes its last backend."""
    with nn.context_scope(nn.Context(["cuda:half", "cpu:half"], "CpuCachedArray", "0")):
        out = tc.embedding(tc.asarray([2], "nnabla"), tc.asarray(DATA, "nnabla"))
    contexts = {}
    out.visit(lambda function: contexts.update({function.name: function.context.backend}))
    assert contexts["GatherNd"] == ["cpu:float"]
    assert contexts["Embed"] == ["cuda:float", "cpu:float"]
    with pytest.raises(tc.ArgumentError, match="from 0 to 1; got 2"):
        tc.to_numpy(out)


def test_ops_work_without_cached_arrays():
    nn.prefer_cached_array(False)
    try:
        found = tc.to_numpy(tc.embedding(tc.arange(2, backend="nnabla"), array(DATA)))
    finally:
        nn.prefer_cached_array(True)
    assert_array_equal(found, DATA)
