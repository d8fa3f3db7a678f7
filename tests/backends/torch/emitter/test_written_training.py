"""Written code has its source's modes, and an optimiser moves it as it moves the source."""

import copy

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.nnabla_helpers import fresh_scope, values, variable
from support.written_code import written
from support.written_models import host_of, noise, tagger, tagger_inputs

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


class Pinned(torch.nn.Module):
    """Each part is in the mode that `rule` makes of the model's."""

    def __init__(self, rule):
        super().__init__()
        self.rule, self.drop = rule, torch.nn.Dropout(0.5)
        self.norm, self.other = torch.nn.BatchNorm1d(4, momentum=0.3), torch.nn.BatchNorm1d(4)
        self.rnn = torch.nn.GRU(4, 4, 2, dropout=0.5, batch_first=True)
        self.attention = torch.nn.MultiheadAttention(4, 1, dropout=0.5, batch_first=True)

    def train(self, mode=True):
        super().train(mode)
        for part in (self.drop, self.norm, self.rnn, self.attention):
            part.train(self.rule(mode))
        return self

    def forward(self, x):
        attended = self.attention(x, x, x, need_weights=False)[0]
        return self.norm(x), self.other(x * 2), self.drop(x), self.rnn(x)[0], attended


@pytest.mark.parametrize("rule", [lambda _: True, lambda _: False, lambda mode: not mode])
def test_parts_that_do_not_follow_the_mode(tmp_path, rule):
    torch.manual_seed(0)
    source, x = Pinned(rule).eval(), torch.randn(6, 4, 4) + 2
    code, net = written(tc.capture(source, (x,)), tmp_path)
    assert "self.norm = nn.BatchNorm1d(" in code and "self.rnn = nn.GRU(" in code
    assert type(net)().norm.training == rule(True)
    for mode in (True, False):
        # A parent's call reaches it too.
        torch.nn.Sequential(net, source).train(mode)
        (first, second), (expected, _) = ((model(x), model(x)) for model in (net, source))
        torch.testing.assert_close(first[:2], expected[:2])
        assert [not torch.equal(*pair) for pair in zip(first, second, strict=True)][2:] == [
            rule(mode)
        ] * 3
        torch.testing.assert_close(dict(net.named_buffers()), dict(source.named_buffers()))


@pytest.mark.parametrize("batch_stat", [False, True])
def test_a_source_with_one_graph_does_the_same_in_both_modes(tmp_path, batch_stat):
    def forward(self, x):
        y = tc.batch_norm(x, self.mean, self.var, self.scale, self.shift, training=batch_stat)
        return y, tc.dropout(x, 0.5)

    buffers = {"mean": tc.nn.Buffer(noise(3)), "var": tc.nn.Buffer(noise(3) ** 2)}
    weights = {"scale": tc.nn.Parameter(noise(3)), "shift": tc.nn.Parameter(noise(3))}
    source, x = host_of(forward, **buffers, **weights), noise(200, 3) + 1
    code, net = written(tc.capture(source, (x[:4],)), tmp_path)
    assert "forward_train" not in code
    for mode in (True, False, True):
        y, dropped = net.train(mode)(torch.tensor(x))
        assert_allclose(y.detach(), source(x)[0], rtol=1e-4, atol=1e-5)
        assert 0.4 < (dropped == 0).float().mean() < 0.6


class Block(torch.nn.Sequential):
    def __init__(self, extra=0):
        super().__init__(torch.nn.Linear(3, 50), torch.nn.BatchNorm1d(50), torch.nn.Dropout())
        self.extra = extra

    def forward(self, x):
        return super().forward(x) + self.extra * self.training


def test_a_submodules_own_mode_takes_effect_or_raises(tmp_path):
    source, x = torch.nn.Sequential(Block()), torch.randn(4, 3)
    _, net = written(tc.capture(source, (x,)), tmp_path)
    for model in (source, net):
        next(model.children()).eval()
    torch.testing.assert_close(net(x), source(x))

    _, net = written(tc.capture(torch.nn.Sequential(Block(extra=1)), (x,)), tmp_path)
    next(net.children()).eval()
    with pytest.raises(NotImplementedError, match="mode of its own"):
        net(x)


@pytest.mark.parametrize("lacking", ["train", "eval"])
def test_a_mode_that_the_port_lacks_raises(tmp_path, lacking):
    class Net(torch.nn.LSTM):
        def forward(self, x):
            y = super().forward(x)[0]
            return torch.special.zeta(y, 2) if self.training == (lacking == "train") else y

    source, x = Net(3, 2, batch_first=True).train(lacking == "eval"), torch.randn(2, 4, 3)
    with pytest.warns(UserWarning, match=f"no {lacking} mode"):
        model = tc.capture(source, (x,))
    _, net = written(model, tmp_path)
    torch.testing.assert_close(net(x), source(x))
    assert net.lstm.training, "cuDNN would have no backward pass"
    with pytest.raises(NotImplementedError, match=f"no {lacking} mode, because .*zeta"):
        net.train(lacking == "train")(x)


# The rate, the weight decay, and whether it is Adam.
OPTIMISERS = [(0.1, 0, False), (0.1, 0.2, False), (0.05, 0.2, True)]
# The frameworks add Adam's eps at different points, which must not show.
EPS = 1e-12


def trained(framework, net, x, rate, decay, is_adam):
    """The output after two steps, and the float buffers. OneFlow has torch's interface."""
    kind, options = (framework.optim.Adam, {"eps": EPS}) if is_adam else (framework.optim.SGD, {})
    parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
    optimizer = kind(parameters, lr=rate, weight_decay=decay, **options)
    for _ in range(2):
        optimizer.zero_grad()
        framework.sin(net(framework.tensor(x))).mean().backward()
        optimizer.step()
    return tc.to_numpy(net(framework.tensor(x))), tc.to_numpy(dict(net.named_buffers()))


def speech(x):
    def zeros(layers, directions):
        return F.constant(0, (layers, directions, x.shape[0], 2))

    h = PF.batch_normalization(x, axes=[2], decay_rate=0.7, name="norm")
    h = F.transpose(PF.affine(h, 3, base_axis=2, fix_parameters=True, name="fixed"), (1, 0, 2))
    h = PF.gru(h, zeros(2, 2), num_layers=2, bidirectional=True, name="gru")[0]
    h = PF.lstm(h, zeros(1, 1), zeros(1, 1), name="lstm")[0]
    h = F.transpose(PF.rnn(h, zeros(1, 1), name="rnn")[0], (1, 0, 2))
    for _ in range(2):
        h = PF.affine(F.tanh(h), 2, base_axis=2, name="shared")
    return h


def test_optimisers_move_it_as_they_move_an_nnabla_source(tmp_path):
    x = values(4, 3, 3)
    y = speech(nn.Variable.from_numpy_array(x)).apply(persistent=True)
    for seed, parameter in enumerate(nn.get_parameters().values()):
        parameter.d = np.random.default_rng(seed).normal(0, 0.7, parameter.shape)
    everything = nn.get_parameters(grad_only=False)
    start = {name: parameter.d.copy() for name, parameter in everything.items()}
    _, net = written(tc.capture(speech, (variable(4, 3, 3),)), tmp_path)
    assert isinstance(net.gru, torch.nn.GRU)
    loss = F.mean(F.sin(y))
    for rate, decay, is_adam in OPTIMISERS:
        solver = S.Adam(rate, eps=EPS) if is_adam else S.Sgd(rate)
        solver.set_parameters({n: p for n, p in nn.get_parameters().items() if "fixed" not in n})
        for name, parameter in everything.items():
            parameter.d = start[name]
        for _ in range(2):
            loss.forward()
            solver.zero_grad()
            loss.backward()
            solver.weight_decay(decay)
            solver.update()
        y.forward()
        found, buffers = trained(torch, copy.deepcopy(net), x, rate, decay, is_adam)
        assert_allclose(found, y.d, rtol=1e-4, atol=1e-5)
        assert_allclose(buffers["norm.running_mean"], everything["norm/bn/mean"].d.ravel(), 1e-4)
        assert_allclose(buffers["norm.running_var"], everything["norm/bn/var"].d.ravel(), 1e-4)


def flow_tagger():
    class Tagger(flow.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.out = flow.nn.Embedding(5, 2, padding_idx=1), flow.nn.Linear(2, 5)
            self.norm, self.frozen = flow.nn.BatchNorm1d(3, momentum=0.3), flow.nn.BatchNorm1d(3)
            self.gru = flow.nn.GRU(2, 2, batch_first=True)
            self.lstm = flow.nn.LSTM(2, 2, batch_first=True)
            self.out.weight, self.out.bias.requires_grad = self.words.weight, False
            self.frozen.eval()

        def forward(self, tokens):
            h = self.frozen(self.norm(self.words(tokens)))
            return self.out(self.lstm(self.gru(h)[0])[0])

    flow.manual_seed(0)
    return Tagger()


def test_optimisers_move_it_as_they_move_a_oneflow_source(tmp_path):
    x = np.array([[1, 2, 0], [4, 3, 1]])
    _, net = written(tc.capture(flow_tagger(), (flow.tensor(x),)), tmp_path)
    for optimiser in OPTIMISERS:
        found = trained(torch, copy.deepcopy(net), x, *optimiser)
        expected = trained(flow, flow_tagger(), x, *optimiser)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_two_norms_of_one_tensor_move_their_own_statistics(tmp_path):
    norms = {"fast": tc.nn.BatchNorm1d(3, momentum=0.5, affine=False)}
    norms["slow"] = tc.nn.BatchNorm1d(3, affine=False)
    source, x = host_of(lambda self, x: self.fast(x) * self.slow(x), **norms), noise(4, 3)
    _, net = written(tc.capture(source, (x,)), tmp_path)
    net(torch.tensor(x))
    assert_allclose(net.fast.running_mean, 0.5 * x.mean(0), rtol=1e-5)
    assert_allclose(net.slow.running_mean, 0.1 * x.mean(0), rtol=1e-5)


def test_a_replayed_region_reads_the_buffer_that_the_call_read(tmp_path):
    def forward(self, x):
        gain = self.gain
        y = tc.recompute(lambda x: tc.sin(x * gain), x)
        self.gain = gain * 2.0
        return y

    source = host_of(forward, gain=tc.nn.Buffer(np.ones(3, "float32")))
    _, net = written(tc.capture(source, (noise(2, 3),)), tmp_path)
    x = torch.tensor(noise(2, 3), requires_grad=True)
    net(x).sum().backward()
    assert_allclose(x.grad, np.cos(noise(2, 3)), rtol=1e-5)


def test_a_write_into_an_input_or_output_reaches_no_weight(tmp_path):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Parameter(torch.ones(2, 3))
            self.register_buffer("last", torch.zeros(3))

        def forward(self, x):
            self.last.copy_(x[0].detach())
            return self.table[0].clone(), torch.cat([x, x])

    code, net = written(tc.capture(Net(), (torch.randn(2, 3),)), tmp_path)
    x = torch.ones(2, 3)
    with torch.no_grad():
        for tensor in (*net(x), x):
            tensor.zero_()
    assert net.table.all() and net.last.all() and code.count("clone") == 2


def maker(self, x):
    """Makes float tensors in each way."""
    count = x.shape[1]
    ramp = tc.linspace(0, 1, count, like=x) + tc.arange(0, count * 0.1 - 0.05, 0.1, like=x)
    ramp = ramp + tc.astype(tc.arange(count, like=x), "float32") / 3 + tc.hann_window(count, like=x)
    mixed = tc.matmul(tc.full((count, count), 0.1, like=x), tc.eye(count, like=x))
    return tc.matmul(tc.maximum(x, 0.1), mixed) + tc.setitem(ramp, [0, 0], 0.3)


def test_it_runs_in_float64_and_on_another_device(tmp_path):
    _, net = written(tc.capture(host_of(maker), (noise(2, 4),)), tmp_path)
    x, places = noise(2, 4).astype("float64"), np.arange(4)
    ramp = 2 * places / 3 + places / 10 + np.sin(np.pi * places / 4) ** 2
    expected = np.maximum(x, 0.1).sum(1, keepdims=True) / 10 + np.where(places, ramp, 0.3)
    assert_allclose(net(torch.tensor(x)), expected, rtol=1e-13)
    assert net(torch.tensor(x, device="meta")).is_meta

    _, net = written(tc.capture(*tagger()), tmp_path)
    ids, side = tagger_inputs("torch")
    for mode in (True, False):
        assert net.double().train(mode)(ids, side.double())["logits"].dtype == torch.float64
    for mode in (True, False):
        logits = net.to("meta").train(mode)(ids.to("meta"), side.double().to("meta"))["logits"]
        logits.sum().backward()
        assert all(x.is_meta for x in (logits, net.conv.weight.grad, *net.buffers()))
