"""What a port keeps of a torch source."""

import copy
import math
import types

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from support.torch_sources import (
    TARGETS,
    Net,
    assert_close,
    assert_verified,
    captured,
    parameter,
    run,
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def gradient_of_input(net, x):
    x = x.clone().requires_grad_()
    net(x).sum().backward()
    return x.grad


def test_names_ties_and_roles_are_kept():
    source = Net(
        lambda m, x: m.second(m.first(x) * m.scale + m.shift) * m.plain,
        first=nn.Linear(3, 3),
        second=nn.Linear(3, 3),
        scale=torch.randn(3),
    )
    source.second.weight = source.first.weight
    source.first.bias.requires_grad_(False)
    source.register_buffer("shift", torch.randn(3), persistent=False)
    source.plain = torch.randn(3)
    net = tc.port(source, (torch.randn(2, 3),), to="torch")
    assert list(net.state_dict()) == list(source.state_dict())
    assert net.second.weight is net.first.weight
    assert [(name, p.requires_grad) for name, p in net.named_parameters()] == [
        ("first.weight", True),
        ("first.bias", False),
        ("second.bias", True),
    ]
    assert [name for name, _ in net.named_buffers()] == ["scale", "shift"]


def test_capturing_leaves_the_source_and_its_inputs_as_they_were():
    def forward(m, x):
        m.last = m.norm(m.linear(x.relu_()))
        m.log.append("called")
        return F.dropout(m.last, 0.5, m.training)

    source = Net(forward, linear=nn.Linear(3, 3), norm=nn.BatchNorm1d(3, momentum=None), log=[])
    source.linear.eval()
    source.linear.bias.grad = gradient = torch.ones(3)
    x = torch.randn(4, 3)
    before, example, state = copy.deepcopy(source.state_dict()), x.clone(), torch.get_rng_state()
    report = captured(source, (x,)).verify("numpy")
    assert report.ok
    assert "writes into its input" in str(report)
    assert all(torch.equal(source.state_dict()[name], before[name]) for name in before)
    assert torch.equal(x, example)
    assert torch.equal(torch.get_rng_state(), state)
    assert source.linear.bias.grad is gradient
    assert gradient.tolist() == [1, 1, 1]
    assert source.linear.weight.grad is None
    assert [module.training for module in source.modules()] == [True, False, True]
    assert (source.log, hasattr(source, "last"), source.norm.momentum) == ([], False, None)


def test_detach_and_no_grad_stop_gradients():
    def forward(m, x):
        with torch.no_grad():
            stopped, view, same = x * 2, x[:, :], x.contiguous()
            with torch.enable_grad():
                resumed = x * 4
        return stopped + view.detach() + same + resumed + x.detach() * 8 + x.data * 16

    net = captured(Net(forward), (torch.randn(2, 3),)).build("torch")
    assert gradient_of_input(net, torch.randn(5, 3)).unique().tolist() == [5]


def test_writes_through_views():
    def forward(m, x):
        y = x * m.weight
        row, flipped, twin = y[:, 1], y.transpose(1, 2), y.detach()
        row.mul_(2)
        flipped[:, ::2] += x[:, :1, :3]
        y.view(len(y), -1)[:, 5] = 7
        first, second = y.narrow(-1, 0, 2), y.chunk(2, -1)[1]
        first.copy_(second.clone().sin())
        y.diagonal(0, 1, 2).zero_()
        y[y > 1] = 0.5
        y[:, [0, 2], 1] = x[:, :2, 0]
        twin[:, 0].add_(1)
        out = torch.zeros(len(x), 5)
        out[:, 1:4] = y.sum(-1)
        out.index_put_((torch.tensor([0, 0]),), m.weight[0], accumulate=True)
        torch.add(twin[:, 0], 1, out=(given := torch.empty(len(x), 4)))
        m.seen[1:].add_(twin.mean())
        m.total = m.total + 1
        same = F.dropout(kept := x * 2, 0.5, training=False)
        same.gt_(0)
        return y, row, twin, out, given, kept, (x + 1).unsqueeze_(1).transpose_(0, 2).add_(1)

    source = Net(forward, weight=parameter(4), seen=torch.zeros(3), total=torch.zeros(()))
    model = captured(source, (torch.randn(2, 3, 4),))
    assert_verified(model, TARGETS)
    net, x = model.build("numpy"), torch.randn(6, 3, 4)
    for found, expected in zip(run(net, "numpy", x), source(x), strict=True):
        assert_close(found, expected)
    assert_close(tc.nn.state_dict(net)["seen"], source.seen)
    assert tc.nn.state_dict(net)["total"] == 1


def test_a_write_that_autograd_does_not_see_replaces_infinities():
    def forward(x):
        y = x * 2
        y.data.clamp_(-1, 1)
        return y

    x = torch.tensor([[-torch.inf, 0.25, torch.inf]])
    net = captured(forward, (torch.randn(2, 3),)).build("numpy")
    assert_close(run(net, "numpy", x), forward(x))


def test_as_strided_follows_the_layout():
    def forward(m, x):
        turned = x.transpose(1, 2).sin()
        return (
            x[:, 1:].as_strided((len(x), 2, 3), (12, 1, 1)),
            turned.as_strided((len(x), 5), (12, 2), 1),
            turned.contiguous().as_strided((len(x), 5), (turned[0].numel(), 2)),
            x[:, 1].detach().as_strided((len(x), 6), (12, 1)),
            m.weight.t().as_strided((2, 2), (1, 3)),
        )

    source = Net(forward, weight=nn.Parameter(torch.randn(3, 4).t()))
    net, x = captured(source, (torch.randn(1, 3, 4),)).build("numpy"), torch.randn(6, 3, 4)
    for found, expected in zip(run(net, "numpy", x), source(x), strict=True):
        assert_close(found, expected)


def test_checkpoints_stay_regions():
    def forward(m, x):
        x = checkpoint(m.first, x, use_reentrant=True)
        x = checkpoint(lambda y: m.second(y).view(min(len(y), 99), 3, 1), x, use_reentrant=False)
        return tc.recompute(tc.sin, x).reshape(len(x), 1, 3).expand(len(x), 2, 3).tanh()

    second = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(3))
    source = Net(forward, first=nn.Linear(3, 3), second=second)
    model = captured(source, (torch.randn(6, 3),))
    regions = {node.op: at.regions for _, node, at in model._program.graphs["train"].walk()}
    (one,), (other,), (third,) = (regions[op] for op in ("linear", "dropout", "sin"))
    assert one < other < third and regions["tanh"] == ()
    assert "moves once a step" in str(model.verify("torch"))
    assert_verified(model, TARGETS)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent.neg() * ctx.factor, None


class ClippedSign(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.sign()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, cotangent):
        gradient = cotangent.clone()
        gradient[ctx.saved_tensors[0].abs() > 1] = 0
        return gradient


def test_a_backward_that_scales_each_element_is_kept():
    reverse = Reversed.apply
    doubled = tc.custom_vjp(tc.floor, lambda cotangent, out, x: (tc.mul(cotangent, 2.0),))
    source = Net(lambda m, x: reverse(x, 0.25) + ClippedSign.apply(x) + doubled(x))
    net, x = captured(source, (torch.randn(2, 2),)).build("torch"), torch.tensor([[0.5, 3.0]])
    assert net(x).tolist() == [[1.5, 7.0]]
    assert gradient_of_input(net, x).tolist() == [[2.75, 1.75]]


def test_random_ops_get_the_same_draws():
    def forward(m, x):
        drops = (F.dropout, F.dropout1d, F.alpha_dropout, F.feature_alpha_dropout)
        return (
            *(drop(x, 0.3, m.training) for drop in drops),
            F.dropout(x.transpose(0, 2) * 2, 0.3, m.training, inplace=True),
            x + torch.randn_like(x) * torch.rand(len(x), 1, 1),
            x * torch.empty_like(x).bernoulli_(0.7) + torch.bernoulli(x.sigmoid()),
            x * torch.empty(4).uniform_(1, 2) + torch.normal(x, 2.0),
            x[..., torch.randperm(4)] + torch.randint(2, 9, (4,)),
            F.gumbel_softmax(x),
            x[:, 0].exp().multinomial(2) + torch.randint_like(x[:, 0, :2], len(x)),
            torch.distributions.Categorical(logits=x).sample((3,)),
            F.rrelu(x, training=m.training),
            torch.distributions.Normal(x, x.exp()).rsample(),
        )

    assert_verified(captured(Net(forward), (torch.randn(2, 3, 4),)))


def test_random_integers_keep_their_last_digits():
    def draw(x):
        return torch.randint(2**40, x.shape) % 4, torch.randint(10**9, 10**9 + 4, x.shape) - 10**9

    tc.manual_seed(0)
    for drawn in captured(draw, (torch.zeros(2),)).build("numpy")(np.zeros(400, "float32")):
        assert set(drawn) == {0, 1, 2, 3}


def test_an_unrolled_rnn_with_time_first_fixes_that_axis():
    with pytest.warns(UserWarning, match="number of steps"):
        assert_verified(tc.capture(nn.RNN(3, 2, 1, "relu"), (torch.randn(4, 2, 3),)))


def test_running_statistics_move_as_in_the_source():
    source = nn.Sequential(
        nn.BatchNorm1d(4, momentum=None),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 2, padding="same", groups=2)),
        nn.InstanceNorm1d(4, track_running_stats=True, affine=True),
        nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5)),
        nn.GroupNorm(2, 4),
        nn.BatchNorm1d(4, momentum=0.3),
    )
    net = captured(source, (torch.randn(2, 4, 5),)).build("numpy")
    for x in (torch.randn(3, 4, 5), torch.randn(6, 4, 5) + 2):
        assert_close(run(net, "numpy", x), source(x))
    for name, buffer in source.named_buffers():
        assert_close(tc.nn.state_dict(net)[name], buffer, 1e-3)


def test_recurrent_layers_take_any_batch_and_length():
    def forward(m, x):
        y, (h, c) = m.lstm(x)
        z, last = m.gru(y.transpose(0, 1))
        cell = m.lstm_cell(m.gru_cell(x[:, 0]))
        return z, h, c, last, *m.rnn(x), *cell

    source = Net(
        forward,
        lstm=nn.LSTM(3, 4, 2, batch_first=True, dropout=0.4, bidirectional=True),
        gru=nn.GRU(8, 2, 2, bias=False, dropout=0.2),
        rnn=nn.RNN(3, 2, batch_first=True),
        gru_cell=nn.GRUCell(3, 4),
        lstm_cell=nn.LSTMCell(4, 2),
    ).eval()
    model = captured(source, (torch.randn(1, 4, 3),), {0: 1})
    assert_verified(model)
    x = torch.randn(6, 11, 3)
    for found, expected in zip(run(model.build("numpy"), "numpy", x), source(x), strict=True):
        assert_close(found, expected)


def test_attention_layers_with_masks():
    def forward(m, x, padding):
        causal = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        y = m.encoder(x, causal, padding)
        return m.attention(y, x, x, attn_mask=causal)

    source = Net(
        forward,
        encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True), 1),
        attention=nn.MultiheadAttention(4, 2, dropout=0.2, batch_first=True),
    ).eval()
    padding = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
    model = captured(source, (torch.randn(2, 5, 4), padding), {0: 1, 1: 1})
    x, padding = torch.randn(1, 9, 4), torch.arange(9)[None] > 6
    assert_close(run(model.build("numpy"), "numpy", x, padding)[0], source(x, padding)[0])


def test_a_complex_pipeline():
    def forward(m, x):
        spectrum = torch.stft(x, 8, 2, window=m.window, return_complex=True)
        masked = torch.polar(spectrum.abs() * m.gain, spectrum.angle()).transpose(1, 2).clone()
        masked[:, 0] = 0
        masked.imag.mul_(0.5)
        joined = torch.cat([masked[..., :2].conj(), masked.real[..., 2:]], -1)
        return torch.istft(joined.mT, 8, 2, window=m.window)

    source = Net(forward, gain=parameter(5, 1), window=torch.hann_window(8))
    net, x = captured(source, (torch.randn(1, 20),), {0: 1}).build("numpy"), torch.randn(3, 32)
    assert_close(run(net, "numpy", x), source(x))


def test_sizes_and_values_as_python_numbers():
    def forward(m, x, index):
        scale = math.sqrt(x.shape[1]) / len(x) ** 0.5
        if torch.rand([]) < 0.0 or torch.arange(3).sum() != 3:
            return x
        sizes = torch.tensor([x.shape[1], 2])
        return x * scale / x.abs().max().item() + x[:, index, None] * x[
            ..., x.shape[1] - 2, None
        ] + sizes.sum(), x[x > 0].sum()

    source = Net(forward)
    net = captured(source, (torch.randn(2, 5), torch.tensor(1)), {0: 1}).build("numpy")
    inputs = torch.randn(7, 9), torch.tensor(4)
    for found, expected in zip(run(net, "numpy", *inputs), source(*inputs), strict=True):
        assert_close(found, expected)


def test_functions_methods_and_forward_hooks():
    layer, x = nn.Linear(3, 2).eval(), torch.randn(2, 3)
    layer.register_forward_hook(lambda module, inputs, output: output + 1)
    model = captured(lambda x: {"y": tc.relu(layer(x)), "n": 3}, (x,))
    assert list(model.weights) == ["layer.weight", "layer.bias"]
    found = run(model.build("numpy"), "numpy", x)
    assert found["n"] == 3
    assert_close(found["y"], layer(x).relu())
    assert list(captured(layer.forward, (x,)).weights) == ["weight", "bias"]
    assert np.array_equal(model.weights["layer.bias"], layer.bias.detach())


def test_an_unrolled_rnn_and_pooling_over_a_variable_axis():
    def forward(m, x, y):
        return *m.rnn(x), F.max_pool1d(y, y.size(2)).squeeze(2), F.avg_pool1d(y, y.shape[2:])

    rnn = nn.RNN(3, 2, 2, "relu", batch_first=True, dropout=0.3, bidirectional=True)
    source = Net(forward, rnn=rnn).eval()
    net = captured(source, (torch.randn(2, 2, 3), torch.randn(2, 3, 5)), {1: 2}).build("numpy")
    inputs = torch.randn(6, 2, 3), torch.randn(6, 3, 12)
    for found, expected in zip(run(net, "numpy", *inputs), source(*inputs), strict=True):
        assert_close(found, expected)


def test_a_cache_that_the_source_fills_is_computed_by_the_port():
    def forward(m, x):
        if m.table is None:
            m.table = torch.arange(3.0)
        m.helper.seen.append(x)
        return x * m.table

    source = Net(forward, helper=types.SimpleNamespace(seen=[]))
    source.register_buffer("table", None)
    net = captured(source, (torch.randn(2, 3),)).build("numpy")
    assert run(net, "numpy", torch.ones(1, 3)).tolist() == [[0, 1, 2]]
    assert (source.table, source.helper.seen) == (None, [])


@pytest.mark.parametrize("without_gradients", [torch.no_grad, torch.inference_mode])
def test_capturing_with_gradients_off_and_a_backward_pass_pending(without_gradients):
    source, x = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1)), torch.randn(2, 3)
    loss = source(x).sum()
    with without_gradients():
        assert_verified(captured(source, (x,)), ["torch"])
    loss.backward()
    assert source[1].bias.grad.tolist() == [2]
