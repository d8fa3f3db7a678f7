import collections
import copy
import pickle
import warnings

import nnabla as nn
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from support.written_models import host_of, module_of, noise, tagger, tagger_inputs
from tensorcompat.core import trees

X = noise(3, 4)


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return tc.capture(*tagger())


def assert_same(found, expected):
    pairs = zip(trees.leaves(tc.to_numpy(found)), trees.leaves(tc.to_numpy(expected)), strict=True)
    for one, other in pairs:
        if one is not None or other is not None:
            assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def test_both_modes_are_verified_on_each_backend(model, backend):
    report = model.verify(backend)
    assert report.ok, report
    assert report.output_error < 1e-4 and report.gradient_error < 1e-3
    assert "train mode, fresh inputs" in str(report) and "eval mode, the example" in str(report)


def test_a_port_serves_other_sizes_and_keeps_the_structure(model, array):
    source, net = tagger()[0].eval(), model.build(array.backend).eval()
    for size in ((1, 9), (6, 2)):
        ids, side = tagger_inputs("numpy", *size, seed=3)
        found = net(array(ids), side=array(side))
        assert list(found) == ["logits", "state"] and found["state"][1] is None
        assert_same(found, source(ids, side))


def test_names_ties_flags_and_mode_are_kept(model):
    net, source = model.build("torch"), tagger("torch")[0]
    flags = [[(n, p.requires_grad) for n, p in m.named_parameters()] for m in (net, source)]
    assert flags[0] == flags[1]
    assert list(net.state_dict()) == list(source.state_dict())
    assert net.head.weight is net.embed.weight and net.training


def test_a_round_trip_through_every_backend_returns_the_same_weights():
    net = host_of(
        lambda self, x: self.norm(self.a(x)), a=tc.nn.Linear(4, 2), norm=tc.nn.BatchNorm1d(2)
    )
    weights, place = tc.nn.state_dict(net), "numpy"
    for target in ("nnabla", "oneflow", "torch", "numpy"):
        net, place = tc.port(net, (tc.asarray(X, place),), to=target), target
    assert list(tc.nn.state_dict(net)) == list(weights)
    for name, array in tc.nn.state_dict(net).items():
        assert_array_equal(array, weights[name])
    assert net(noise(7, 4)).shape == (7, 2)


def test_the_source_stays_as_it_was(framework):
    net = host_of(lambda self, x: self.norm(x), framework, norm=tc.nn.BatchNorm1d(4))
    before = tc.nn.state_dict(net)
    tc.capture(net, (tc.asarray(X, framework),))
    assert net.training
    assert_same(tc.nn.state_dict(net), before)


def test_a_torch_port_can_be_copied_pickled_and_compiled(model):
    net, inputs = model.build("torch").eval(), tagger_inputs("torch")
    with torch.inference_mode():
        expected = net(*inputs)
    net(*inputs)["logits"].sum().backward()
    assert_same(copy.deepcopy(net)(*inputs), expected)
    assert_same(pickle.loads(pickle.dumps(net))(*inputs), expected)
    assert_same(torch.compile(net, backend="eager", fullgraph=True)(*inputs), expected)


def test_a_region_stays_a_region(model):
    flagged = []
    out = model.build("nnabla")(*tagger_inputs("nnabla"))["logits"]
    out.visit(lambda f: flagged.append(f.info.type_name) if f.outputs[0].recompute else None)
    assert "Sin" in flagged and "Tanh" not in flagged


def test_plain_nnabla_variables_may_hold_the_indices(model):
    ids, side = tagger_inputs("numpy")
    variables = nn.Variable(ids.shape), nn.Variable(side.shape)
    out = model.build("nnabla").eval()(*variables)["logits"]
    variables[0].d, variables[1].d = ids, side
    out.forward()
    assert_same(out.d, tagger()[0].eval()(ids, side)["logits"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net, ids, side: net(ids), "takes ids, side; got no side"),
        (lambda net, ids, side: net(ids, side, 2.0), "takes ids, side; got scale"),
        (lambda net, ids, side: net(ids, side, ids=ids), "2 by position and ids by name"),
        (lambda net, ids, side: net(ids, side[:1]), r"\(batch, ids_1, 8\), with batch = 2"),
        (lambda net, ids, side: net(ids, side[..., :1]), r"side must have shape .*got \(2, 5, 1\)"),
        (lambda net, ids, side: net(ids[:0], side[:0]), "batch must be at least 1"),
        (lambda net, ids, side: net(ids * 1.0, side), "ids must have dtype int64; got float64"),
        (lambda net, ids, side: net(torch.tensor(ids), side), "of numpy; got one of torch"),
        (lambda net, ids, side: net(ids + 11, side), "in embed, embedding: "),
    ],
)
def test_bad_calls_of_a_port(model, call, message):
    with pytest.raises(tc.ArgumentError, match=message):
        call(model.build("numpy"), *tagger_inputs("numpy"))


def test_a_module_cannot_have_a_mode_of_its_own(model):
    net = model.build("torch")
    net.norm.eval()
    with pytest.raises(tc.UnsupportedError, match="norm has another"):
        net(*tagger_inputs("torch"))


def test_a_setting_is_fixed():
    net = tc.port(host_of(lambda self, x, k: x * k), (X, 2), to="numpy")
    assert_same([net(X, 2), net(X, k=2)], [X * 2] * 2)
    with pytest.raises(tc.ArgumentError, match="k was fixed at capture to 2; got 3"):
        net(X, 3)


class TestSizes:
    def test_products_sums_and_quotients_follow_the_sizes(self):
        def forward(self, x):
            rows, columns = x.shape
            return tc.reshape(x, (rows * columns,)) / rows, tc.ones(2 * rows + columns - 1, like=x)

        source = host_of(forward)
        net = tc.port(source, (noise(1, 12),), to="numpy", dynamic={0: [1]})
        assert_same(net(noise(9, 5)), source(noise(9, 5)))

    def test_lengths_that_are_equal_by_chance_vary_apart(self):
        source = host_of(lambda self, a, b: tc.cat([a, b], 1))
        net = tc.port(source, (X, X), to="numpy", dynamic={0: 1, 1: 1})
        assert net(noise(2, 3), noise(2, 7)).shape == (2, 10)

    def test_a_table_as_long_as_the_batch_is_not_taken_for_one(self):
        net = tc.port(host_of(lambda self, x, w: x @ w), (noise(3, 3), X), to="numpy")
        assert net(noise(5, 3), X).shape == (5, 4)

    @pytest.mark.parametrize("batch", [1, 3])
    def test_a_state_may_hold_the_batch_on_axis_1(self, batch):
        source = host_of(lambda self, x, h: self.gru(x, h), gru=tc.nn.GRU(4, 2, batch_first=True))
        net = tc.port(source, (noise(batch, 2, 4), noise(1, batch, 2)), to="numpy")
        assert_same(net(noise(6, 2, 4), noise(1, 6, 2)), source(noise(6, 2, 4), noise(1, 6, 2)))

    def test_a_clamped_size_is_followed_past_its_limit(self):
        net = tc.port(host_of(lambda self, x: x * min(len(x), 10)), (X,), to="numpy")
        assert_same(net(noise(6, 4)), noise(6, 4) * 6)
        assert_same(net(noise(13, 4)), noise(13, 4) * 10)

    def test_results_that_swap_at_a_large_batch_limit_it(self):
        source = host_of(lambda self, x: (tc.sin(x), tc.cos(x))[:: 1 if len(x) < 2000 else -1])
        net = tc.port(source, (X,), to="numpy")
        assert_same(net(noise(1999, 4)), source(noise(1999, 4)))
        with pytest.raises(tc.ArgumentError, match="batch <= 1999"):
            net(noise(2000, 4))

    def test_a_table_limits_the_size_that_slices_it(self):
        source = host_of(lambda self, x: x + self.table[: len(x)], table=tc.nn.Buffer(noise(9, 4)))
        net = tc.port(source, (X,), to="numpy")
        assert_same(net(noise(9, 4)), source(noise(9, 4)))
        with pytest.raises(tc.ArgumentError, match="batch <= 9"):
            net(noise(10, 4))

    def test_a_size_among_the_results_follows_the_input(self):
        net = tc.port(host_of(lambda self, x: (x + 1, max(len(x), 4))), (X,), to="numpy")
        assert [net(noise(rows, 4))[1] for rows in (1, 4, 50)] == [4, 4, 50]

    def test_a_result_whose_length_follows_the_batch_fixes_it(self):
        with pytest.warns(UserWarning, match="batch size is fixed"):
            net = tc.port(host_of(lambda self, x: (x + 1, [0] * len(x))), (X,), to="numpy")
        assert net(X)[1] == [0] * 3

    def test_an_empty_axis_cannot_vary(self):
        source = host_of(lambda self, x, past: tc.cat([past, x], 1))
        with pytest.raises(tc.ArgumentError, match="axis 1 of past is to vary"):
            tc.capture(source, (X, noise(3, 0)), {"past": 1})

    def test_a_loop_over_the_batch_fixes_it(self):
        source = host_of(lambda self, x: tc.stack([row * at for at, row in enumerate(x)]))
        with pytest.warns(UserWarning, match="batch size is fixed"):
            net = tc.port(source, (X,), to="numpy")
        assert_same(net(X + 1), source(X + 1))
        with pytest.raises(tc.ArgumentError, match=r"shape \(3, 4\)"):
            net(noise(2, 4))

    @pytest.mark.parametrize("batch", [1, 3])
    def test_a_size_of_one_that_differs_is_never_miscomputed(self, batch):
        source = host_of(lambda self, x: x * (2.0 if x.shape[0] == 1 else 3.0))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            net = tc.port(source, (X[:batch],), to="numpy")
        assert_same(net(X[:batch]), source(X[:batch]))
        with pytest.raises(tc.ArgumentError, match=r"at least 2|shape \(1, 4\)"):
            net(X[: 4 - batch])

    def test_an_axis_that_cannot_vary_is_an_error(self):
        with pytest.raises(tc.PortError, match="x_1 cannot vary"):
            tc.capture(host_of(lambda self, x: self.a(x), a=tc.nn.Linear(4, 2)), (X,), {0: 1})


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x: x * 2 if tc.sum(x) > 0 else x, r"control flow.*test_capturing.py:\d+"),
        (lambda self, x: tc.grad_hook(x, tc.neg)[0], "a custom gradient"),
        (lambda self, x: x + tc.to_numpy(x), "differs from its source"),
        (lambda self, x: x + np.random.random(), "NumPy's or Python's generator"),
        (lambda self, x: 1 / 0, "the source fails in train mode.*ZeroDivisionError"),
        (lambda self, x: (x, float(tc.to_numpy(x).max())), "differs from its source"),
        (lambda self, x: "text", "must return a tensor"),
    ],
)
def test_what_cannot_be_ported_is_refused(forward, message):
    with pytest.raises(tc.PortError, match=message):
        tc.capture(host_of(forward), (X,))
    assert tc.sin(np.zeros(1)) == 0


def test_a_native_method_in_a_written_model_is_refused():
    with pytest.raises(tc.PortError, match=r"write it in ops.*test_capturing.py:\d+"):
        tc.capture(host_of(lambda self, x: x.relu(), "torch"), (torch.tensor(X),))


def test_a_host_without_forward_is_refused():
    with pytest.raises(tc.PortError, match="defines no forward"):
        tc.capture(tc.nn.build(tc.nn.ModuleList(), "numpy"), (X,))


def test_state_in_a_plain_attribute_is_refused(backend):
    def forward(self, x):
        self.calls += 1
        return x * self.calls

    source = host_of(lambda self, x: self.a(x), backend, a=module_of(forward, calls=0))
    with pytest.raises(tc.PortError, match=r"earlier calls, through a\.calls"):
        tc.capture(source, (tc.asarray(np.zeros_like(X), backend),))


def test_a_counter_that_is_never_read_does_no_harm():
    def forward(self, x):
        self.steps, self.width, self.last = self.steps + 1, x.shape[1], x
        self.level = self.level + 1
        return x * self.level

    source = host_of(forward, steps=0, level=tc.nn.Buffer(1.0))
    assert_same(tc.port(source, (X,), to="numpy")(X), source(X))


def test_a_port_that_returns_a_named_tuple_can_be_pickled():
    pair = collections.namedtuple("Pair", "low high")
    net = tc.port(host_of(lambda self, x: pair(x - 1, x + 1)), (X,), to="numpy")
    result = pickle.loads(pickle.dumps(net))(X)
    assert_same(pickle.loads(pickle.dumps(result)).high, X + 1)


def test_a_module_of_a_port_cannot_be_replaced(model):
    net = model.build("torch")
    net.conv = torch.nn.Conv1d(8, 8, 3, padding=1)
    with pytest.raises(tc.UnsupportedError, match="conv only holds weights"):
        net(*tagger_inputs("torch"))


def test_a_gradient_hook_is_refused(backend):
    net = host_of(lambda self, x: self.a(x), backend, a=tc.nn.Linear(4, 2))
    tc.nn.grad_hook(net, "a.bias", tc.neg)
    with pytest.raises(tc.PortError, match=r"hook on a\.bias"):
        tc.capture(net, (tc.asarray(X, backend),))


def test_a_mode_that_cannot_be_captured_is_refused_when_it_is_used():
    source = host_of(lambda self, x: -x if self.training and tc.sum(x) > 0 else x + 1).eval()
    with pytest.warns(UserWarning, match="no train mode"):
        net = tc.port(source, (X,), to="numpy")
    assert_same(net(X), X + 1)
    with pytest.raises(tc.UnsupportedError, match="no train mode, because control flow"):
        net.train()(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: tc.port(3, (X,), to="numpy"), "source must be a model or a function"),
        (lambda net: tc.port(np.sin, (X,), to="numpy"), "source must be a torch module, a OneF"),
        (lambda net: tc.port(tc.nn.Linear(4, 2), (X,), to="numpy"), "only a description"),
        (lambda net: tc.port(net, (X,), to="jax"), "backend must be one of"),
        (lambda net: tc.capture(net), "inputs must be a tuple or dict"),
        (lambda net: tc.capture(net, ()), "must hold a tensor"),
        (lambda net: tc.capture(net, (X, object())), "a tensor or a plain value"),
        (lambda net: tc.capture(net, (X.astype("uint8"),)), "got uint8"),
        (lambda net: tc.capture(net, (X,), [1]), "dynamic must map"),
        (lambda net: tc.capture(net, (X,), {"y": 1}), "dynamic must name x"),
        (lambda net: tc.capture(net, (X,), {0: 2}), r"dynamic\[0\]"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(tc.ArgumentError, match=message):
        call(host_of(lambda self, x: x + 1))
