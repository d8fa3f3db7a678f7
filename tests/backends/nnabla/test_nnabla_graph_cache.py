"""A port on nnabla serves its calls on NdArrays from static graphs that it keeps."""

import contextlib

import nnabla as nn
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.ir.interpreter import Interpreter


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def array(data):
    return nn.NdArray.from_numpy_array(np.asarray(data))


def port(module, *examples, training=False):
    """The port, and its source on NumPy."""
    source = tc.nn.build(module, "numpy", seed=0).train(training)
    return tc.port(source, examples, to="nnabla"), source


def small_net():
    return tc.nn.Sequential(
        tc.nn.Conv1d(2, 3, 3, padding=1, padding_mode="reflect"), tc.nn.BatchNorm1d(3), tc.relu
    )


@pytest.fixture
def builds(monkeypatch):
    """Gets an entry whenever a port's ops are called."""
    calls, run = [], Interpreter.run
    monkeypatch.setattr(Interpreter, "run", lambda *args: calls.append(None) or run(*args))
    return calls


@pytest.mark.parametrize("training", [False, True])
def test_one_graph_serves_like_calls_and_leaves_their_results_alone(builds, training):
    net, source = port(small_net(), noise(2, 2, 5), training=training)
    builds.clear()
    batches = [noise(2, 2, 5, seed=seed) for seed in range(3)]
    inputs = [array(x) for x in batches]
    results = [net(x) for x in inputs]
    assert len(builds) == 1
    for result, given, x in zip(results, inputs, batches, strict=True):
        assert_allclose(result.data, source(x), atol=1e-5)
        assert_array_equal(given.data, x)
    found = tc.nn.state_dict(net)
    for name, expected in tc.nn.state_dict(source).items():
        assert found[name].dtype == expected.dtype
        assert_allclose(found[name], expected, atol=1e-6)
    assert len(net.get_parameters()) == 4


def test_a_kept_graph_follows_the_weights_the_hooks_and_the_mode():
    net, source = port(small_net(), x := noise(2, 2, 5))
    net(array(x))
    tc.nn.grad_hook(net, "0.weight", tc.neg)
    weights = {name: 2 * weight + 1 for name, weight in tc.nn.state_dict(source).items()}
    for host in (net, source):
        tc.nn.load_state_dict(host, weights)
    for training in (False, True, False):
        assert_allclose(net.train(training)(array(x)).data, source.train(training)(x), atol=1e-4)
    tensors = {**weights, **net.get_parameters(grad_only=False)}
    doubled = {"0.weight": array(2 * tensors["0.weight"].d)}
    expected = source(x, parameters={"0.weight": 2 * weights["0.weight"]})
    assert_allclose(net(array(x), parameters=doubled).data, expected, atol=1e-4)


def test_only_the_latest_graphs_are_kept(builds):
    net, _ = port(tc.nn.Linear(2, 2), noise(2, 2))

    def builds_for(*batches):
        builds.clear()
        for batch in batches:
            net(array(noise(batch, 2)))
        return len(builds)

    assert builds_for(*range(1, 21)) == 20
    assert builds_for(20, 19, 18) == 0
    assert builds_for(1) == 1


def test_each_call_draws_anew():
    net, _ = port(tc.nn.Dropout(0.5), noise(2, 50), training=True)
    first, second = (net(array(np.ones((2, 50), "f"))) for _ in range(2))
    assert (first.data != second.data).any()


def test_a_result_that_is_an_input_or_a_weight_is_a_copy():
    class Echo(tc.nn.Module):
        def __init__(self):
            self.weight = tc.nn.Parameter([1.0, 2.0])

        def forward(self, x):
            return {"x": x, "weight": self.weight, "order": tc.argmax(x, 1)}

    net, _ = port(Echo(), noise(2, 3))
    x = array(noise(2, 3))
    for _ in range(2):
        results = net(x)
        assert tc.dtype_of(results["order"]) == "int64"
        assert_array_equal(results["x"].data, noise(2, 3))
        assert_array_equal(results["weight"].data, [1, 2])
        for result in results.values():
            result.zero()


def test_bad_values_are_refused_as_in_an_eager_call():
    lookup = tc.nn.Sequential(lambda ids: tc.remainder(tc.mul(ids, 1001), 7), tc.nn.Embedding(6, 2))
    net, source = port(lookup, good := np.array([[0, 1], [1, 0]]))
    with pytest.raises(tc.UnsupportedError, match=r"2\*\*24"):
        net(array(good * 100_001))
    assert_allclose(net(array(good)).data, source(good))

    net, source = port(tc.nn.Embedding(6, 2), good)
    net(array(good))
    with pytest.raises(tc.ArgumentError, match="embedding"):
        net(array(good * 6))
    assert_allclose(net(array(good)).data, source(good))


def test_a_written_forward_runs_on_each_call():
    factors = iter([2.0, 3.0])
    net = tc.nn.build(tc.nn.Sequential(lambda x: tc.mul(x, next(factors))), "nnabla")
    assert [net(array([1.0])).data.item() for _ in range(2)] == [2, 3]


@contextlib.contextmanager
def counting_live_values():
    """After each function, how many of the results so far hold memory."""
    results, counts = [], []

    def count(function):
        results.extend(x.data for x in function.outputs)
        counts.append(sum(not x.clear_called for x in results))

    nn.set_function_post_hook("count", count)
    try:
        yield counts
    finally:
        nn.unset_function_post_hook("count")


def test_a_kept_graph_frees_values_as_it_goes():
    net, _ = port(tc.nn.Sequential(*(tc.nn.LayerNorm(4) for _ in range(6))), noise(2, 4))
    with counting_live_values() as counts:
        net(array(noise(40, 4)))
    assert len(counts) > 100
    assert max(counts) < 12


def test_a_written_forward_keeps_no_graph_behind_its_values():
    ranks = []
    layers = [*(tc.nn.Linear(2, 2) for _ in range(3)), lambda x: ranks.append(x.rank) or x]
    tc.nn.build(tc.nn.Sequential(*layers), "nnabla")(array(noise(3, 2)))
    assert ranks == [0]
