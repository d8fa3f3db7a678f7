"""Defaults, caches, modes and notes: none is dropped or frozen in silence."""

import functools
import warnings

import nnabla as nn
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.written_models import host_of, noise

X = noise(3, 4)


def scaled(x, temperature=1.0, axes=(0, 1), **options):
    return x / temperature


class TorchScaled(torch.nn.Module):
    forward = staticmethod(scaled)


class OneFlowScaled(flow.nn.Module):
    forward = staticmethod(scaled)


class NnablaScaled(nn.Module):
    def call(self, x, temperature=1.0, axes=(0, 1), **options):
        return x / temperature


class WrittenScaled(tc.nn.Module):
    def forward(self, x, temperature=1.0, axes=(0, 1), **options):
        return x / temperature


@pytest.mark.parametrize(
    ("make", "backend"),
    [
        (lambda: scaled, "torch"),
        (TorchScaled, "torch"),
        (OneFlowScaled, "oneflow"),
        (NnablaScaled, "nnabla"),
        (lambda: tc.nn.build(WrittenScaled(), "numpy"), "numpy"),
    ],
)
def test_only_an_argument_that_has_its_default_may_be_left_out(make, backend, tmp_path):
    inputs = {"x": tc.asarray(X, backend), "temperature": 0.5, "axes": (0, 1), "other": None}
    tc.capture(make(), inputs).save(tmp_path / "model")
    net = tc.load(tmp_path / "model").build("numpy")
    for port in (net, tc.port(net, {**inputs, "x": X}, to="numpy")):
        assert_allclose(port(X, 0.5, other=None), X * 2)
        with pytest.raises(tc.ArgumentError, match=r"pass temperature=0\.5"):
            port(X, other=None)
        with pytest.raises(tc.ArgumentError, match="pass other=None"):
            port(X, 0.5)


def test_the_default_of_a_partial_counts():
    source = functools.partial(scaled, temperature=0.5)
    assert_allclose(tc.port(source, {"x": torch.tensor(X), "temperature": 0.5}, "numpy")(X), X * 2)


def set_bias(net, value):
    weights = {"bias": np.full(4, value, "float32")}
    if hasattr(net, "_runner"):
        tc.nn.load_state_dict(net, weights)
    else:
        net.load_state_dict(weights)


def doubled(m):
    return tc.stop_gradient(m.bias * 2.0)


def in_attribute(m):
    if m.cache is None:
        m.cache = doubled(m)
    return m.cache


def in_new_attribute(m):
    if not hasattr(m, "made"):
        m.made = doubled(m)
    return m.made


def in_dict(m):
    return m.table.setdefault("cpu", doubled(m))


def caching_source(kind, cached, *, in_training=False):
    def forward(m, x):
        return x + (m.bias * 2.0 if m.training and not in_training else cached(m)) * m.mask

    attributes = {"cache": None, "table": {}, "mask": tc.ones(4, backend=kind.rpartition(" ")[2])}
    if kind != "oneflow":
        bias = tc.nn.Parameter(np.ones(4, "float32"))
        return host_of(forward, kind.rpartition(" ")[2], bias=bias, **attributes).eval()
    source = type("Net", (flow.nn.Module,), {"forward": forward})()
    source.bias = flow.nn.Parameter(flow.ones(4))
    vars(source).update(attributes)
    return source.eval()


@pytest.fixture(params=["oneflow", "tc.nn numpy", "tc.nn torch"])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    ("cached", "is_filled"),
    [(in_attribute, True), (in_new_attribute, True), (in_dict, True), (in_dict, False)],
)
def test_a_value_cached_from_a_parameter_follows_the_ports_weights(kind, cached, is_filled):
    source, x = caching_source(kind, cached), tc.asarray(X, kind.rpartition(" ")[2])
    if is_filled:
        source(x)
    net = tc.port(source, (x,), to="numpy")
    set_bias(net, 5)
    assert_allclose(net(X), X + 10)
    # The source's own cache is as it was.
    set_bias(source, 3)
    assert_allclose(tc.to_numpy(source(x)), X + (2 if is_filled else 6))


def test_a_cache_from_other_weights_is_refused(kind):
    source, x = caching_source(kind, in_attribute), tc.asarray(X, kind.rpartition(" ")[2])
    source(x)
    set_bias(source, 0)
    with pytest.raises(tc.PortError, match="cache was cached from other weights"):
        tc.capture(source, (x,))


def test_a_cache_that_would_go_stale_in_training_costs_that_mode(kind):
    source = caching_source(kind, in_attribute, in_training=True)
    with pytest.warns(UserWarning, match="no train mode.*earlier calls, through cache"):
        tc.capture(source, (tc.asarray(X, kind.rpartition(" ")[2]),))


class Renewing(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = flow.nn.Parameter(flow.ones(4))

    @flow.no_grad()
    def train(self, mode=True):
        self.table = None if mode else self.bias * 2
        return super().train(mode)

    def forward(self, x):
        return x + (self.bias * 2 if self.training else self.table)


class Marking(Renewing):
    is_fresh = False

    def train(self, mode=True):
        self.is_fresh &= not mode
        return flow.nn.Module.train(self, mode)

    def forward(self, x):
        if not (self.training or self.is_fresh):
            self.table, self.is_fresh = self.bias.detach() * 2, True
        return super().forward(x)


@pytest.mark.parametrize("kind", [Renewing, Marking])
def test_what_a_oneflow_modules_train_renews_follows_the_ports_weights(kind):
    source, x = kind().eval(), flow.tensor(X)
    source(x)
    net = tc.port(source, (x,), to="numpy")
    set_bias(net, 5)
    assert_allclose(net(X), X + 10)


@pytest.mark.parametrize("first", [None, False])
def test_a_oneflow_source_whose_first_call_is_special_is_refused(first):
    class Net(flow.nn.Module):
        def forward(self, x):
            earlier, self.last = self.last, x.detach().mean() if first is None else True
            return x * 1 if earlier is first else x + earlier

    source = Net()
    source.last = first
    with pytest.raises(tc.PortError, match="earlier calls, through last"):
        tc.capture(source, (flow.tensor(X),))


def test_a_function_brings_the_oneflow_modules_that_it_uses():
    layers = {"norm": flow.nn.BatchNorm1d(4).eval(), "drop": flow.nn.Dropout().eval()}
    net = tc.port(lambda x: layers["drop"](layers["norm"](x)), (flow.tensor(X),), to="numpy")
    x = noise(200, 4)
    assert_allclose(net(x), x, rtol=1e-4)
    assert 0.4 < (net.train()(x) == 0).mean() < 0.6
    assert tc.nn.state_dict(net)["layers_norm.running_mean"].any()
    assert not layers["drop"].training


def test_a_method_brings_its_oneflow_module():
    source = flow.nn.Linear(4, 2)
    assert list(tc.capture(source.forward, (flow.tensor(X),)).weights) == ["weight", "bias"]


@pytest.mark.parametrize("layers", [flow.nn, tc.nn])
def test_a_frozen_batch_norm_stays_frozen_also_in_a_port_of_the_port(layers):
    source = layers.Sequential(layers.BatchNorm1d(4), layers.Dropout())
    source = tc.nn.build(source, "oneflow") if layers is tc.nn else source
    source._modules["0"].eval()
    first, x = tc.port(source, (flow.tensor(X),), to="numpy"), noise(200, 4) + 5
    for net in (first, tc.port(first.eval(), (X,), to="numpy")):
        y = net.train()(x)
        assert 0.4 < (y == 0).mean() < 0.6
        assert_allclose(y[y != 0], 2 * x[y != 0], rtol=1e-4)
        assert_allclose(net.eval()(x), x, rtol=1e-4)


@pytest.mark.parametrize("function", [tc.capture, functools.partial(tc.port, to="numpy")])
def test_each_note_of_the_report_is_one_warning_at_the_callers_line(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(lambda x: x.fmod(2) + (x * 9).long() // 2, (flow.tensor(X),))
    model = result if function is tc.capture else tc.capture(result, (X,))
    notes = [line[8:] for line in str(model.verify("numpy")).split("\n") if "note: " in line]
    assert notes and [(str(each.message), each.filename) for each in caught] == [
        (note, __file__) for note in notes
    ]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_port_in_half_precision_gives_its_dtype_and_keeps_long_ranges(dtype):
    layer, norm = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)

    def source(x):
        return norm(layer(x + torch.arange(5000.0, 5004.0).sin().to(x.dtype)))

    x = torch.tensor(noise(16, 4))
    net = tc.port(source, (x,), to="torch").to(dtype)
    found = net(x.to(dtype))
    found.sum().backward()
    assert found.dtype == net.norm.running_mean.dtype == net.layer.weight.grad.dtype == dtype
    assert_allclose(tc.to_numpy(found), tc.to_numpy(source(x)), atol=8 * torch.finfo(dtype).eps)


ON_A_GPU = [
    lambda x: flow.ones(4).to("cuda"),
    lambda x: flow.ones(4).to(flow.device("cuda", 1), flow.float32),
    lambda x: flow.ones(4).to(device="cuda:0"),
    lambda x: flow.ones(4).cuda(),
    lambda x: flow.ones(4).cuda(0),
    lambda x: flow.ones(4, device="cuda"),
    lambda x: flow.tensor([1.0] * 4, device="cuda"),
    lambda x: flow.Tensor([1.0] * 4, device=flow.device("cuda")),
    lambda x: flow.eye(4, device="cuda").sum(0),
    lambda x: flow.arange(4, device="cuda") * 0 + 1,
    lambda x: flow.rand(4, device="cuda") * 0 + 1,
    lambda x: flow.empty(4, device="cuda").fill_(1),
    lambda x: x.new_ones(4, device="cuda"),
    lambda x: flow.cuda.FloatTensor([1.0] * 4),
    lambda x: flow.ones(4).type(flow.cuda.FloatTensor),
    lambda x: flow.ones(4).type("oneflow.cuda.FloatTensor"),
    lambda x: flow.ones(4).pin_memory(),
    lambda x: flow.tensor([1.0] * 4, pin_memory=True),
    lambda x: (flow.Generator("cuda"), flow.ones(4))[1],
    lambda x: tc.ones(4, backend="oneflow", device="cuda"),
]


def test_a_oneflow_source_that_asks_for_a_gpu_is_captured_on_the_cpu():
    def source(x):
        return x.cuda() * sum(make(x) for make in ON_A_GPU)

    assert_allclose(tc.port(source, (flow.tensor(X),), to="numpy")(X), X * len(ON_A_GPU))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda x, where: x.to_global(**where), "global tensor"),
        (lambda x, where: flow.ones(4, **where), "global tensor"),
        (lambda x, where: flow.randint(3, (4,), **where), "global tensor"),
        (lambda x, where: flow.tensor([1.0], **where), "global tensor"),
        (lambda x, where: flow.cuda.get_device_name(0), "uses no GPU"),
        (lambda x, where: flow.cuda.manual_seed_all(0), "inside forward"),
        (lambda x, where: flow.nn.Linear(4, 4).to("cuda")(x), "cannot be ported"),
    ],
)
def test_what_needs_a_gpu_or_a_placement_is_refused(ask, message):
    where = {"placement": flow.placement("cuda", [0]), "sbp": flow.sbp.broadcast}
    with pytest.raises(tc.PortError, match=message):
        tc.capture(lambda x: (ask(x, where), x * 2)[1], (flow.tensor(X),))


@pytest.mark.parametrize("framework", [torch, flow], ids=["torch", "oneflow"])
def test_a_mask_that_is_drawn_once_is_refused(framework):
    class Net(framework.nn.Module):
        mask = None

        def forward(self, x):
            if self.mask is None:
                self.mask = framework.rand(4)
            return x * self.mask

    with pytest.raises(tc.PortError, match="mask"):
        tc.capture(Net(), (framework.tensor(X),))


@pytest.mark.parametrize("framework", [torch, flow], ids=["torch", "oneflow"])
def test_state_that_only_a_larger_input_leaves_is_refused(framework):
    class Net(framework.nn.Module):
        rows = 0

        def forward(self, x):
            self.rows = max(self.rows, x.shape[0])
            return x / self.rows

    with pytest.raises(tc.PortError, match="earlier calls, through rows"):
        tc.capture(Net(), (framework.tensor(X),))
