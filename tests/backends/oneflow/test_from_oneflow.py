"""Whole OneFlow models: what a port keeps, what is refused, and what a capture leaves behind."""

import functools
import re
import threading
import types

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn, tanh
from oneflow.nn import functional as F
from oneflow.utils.checkpoint import checkpoint

import tensorcompat as tc
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.porting.capture import axes
from tensorcompat_oneflow.frontend.source import source_for

OFFSET = flow.tensor([0.5, 1.5, -1, 2])


def normal(*shape):
    return flow.tensor(np.random.default_rng(0).standard_normal(shape, np.float32))


class Net(nn.Module):
    """Runs `body(self, x)`, with a layer, a buffer and whatever else it is given."""

    def __init__(self, body, **attributes):
        super().__init__()
        flow.manual_seed(0)
        self.body, self.linear = body, nn.Linear(4, 4)
        self.register_buffer("total", flow.zeros(4))
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.body(self, x)


def recorded(model, x=None):
    examples = axes.examples_from(normal(3, 4) if x is None else x, ())
    return source_for(model).record("train", examples)


def ops_of(graph):
    return [graph.nodes[at].op for at in graph.computed()]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        flow.manual_seed(0)
        self.conv, self.norm = nn.Conv2d(2, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2)
        self.head, self.twin, self.drop = nn.Linear(2, 2), nn.Linear(2, 2), nn.Dropout(0.3)
        self.twin.weight = self.head.weight
        self.head.bias.requires_grad = False
        self.register_buffer("gain", flow.tensor([1.0, 2.0]), persistent=False)

    def forward(self, x):
        y = self.norm(self.conv(x))
        if self.training:
            y = y * x.new_empty((x.shape[0], 1, 1, 1)).bernoulli_(0.7).div_(0.7)
        y += x
        y = F.relu(y, inplace=True).view(x.size(0), 2, -1).mean(2)
        return {"scores": self.twin(self.drop(self.head(y))) * self.gain}


@pytest.fixture(scope="module")
def residual():
    model = Residual()
    model(normal(2, 2, 4, 4))["scores"].sum().backward()
    model.eval()
    before = state_of(model)
    return model, before, tc.capture(model, (normal(1, 2, 4, 4),))


def state_of(model):
    gradients = {f"{n}.grad": x.grad for n, x in model.named_parameters() if x.grad is not None}
    arrays = tc.to_numpy({**model.state_dict(), **gradients})
    return {n: x.tolist() for n, x in arrays.items()}, [m.training for m in model.modules()]


@pytest.mark.parametrize("backend", ["torch", "nnabla", "numpy"])
def test_a_port_matches_in_both_modes_and_at_another_batch_size(residual, backend):
    model, _, captured = residual
    report = captured.verify(backend)
    assert report.ok and "train mode" in str(report), report
    x = normal(6, 2, 4, 4)
    found = captured.build(backend)(tc.asarray(x, backend))["scores"]
    np.testing.assert_allclose(tc.to_numpy(found), model(x)["scores"].numpy(), atol=1e-5)


def test_names_ties_and_flags_are_kept(residual):
    model, _, captured = residual
    net = captured.build("torch")
    assert set(net.state_dict()) == set(model.state_dict())
    assert net.twin.weight is net.head.weight
    assert [name for name, x in net.named_parameters() if not x.requires_grad] == ["head.bias"]
    assert "gain" in dict(net.named_buffers())


def test_a_capture_leaves_weights_gradients_buffers_and_modes_alone(residual):
    model, before, _ = residual
    assert state_of(model) == before


def test_layers_are_single_nodes_under_their_paths():
    layers = nn.Linear(4, 4), nn.LayerNorm(4), nn.GroupNorm(1, 3), nn.Dropout(0), nn.GRU(4, 2)
    graph = recorded(nn.Sequential(*layers), normal(2, 3, 4))
    nodes = [
        (at.module, n.op) for _, n, at in graph.walk() if n.op not in ("input", "weight", "item")
    ]
    assert nodes == [
        ("0", "linear"),
        ("1", "layer_norm"),
        ("2", "group_norm"),
        ("4", "full"),
        ("4", "gru"),
    ]


def test_functions_and_constants_are_found_wherever_the_model_keeps_them():
    shift, hidden = flow.ones(4), flow.sin

    def body(self, x, default=flow.cos):
        y = self.table["first"][0](self.settings.act(self.softmax(tanh(hidden(default(x))))))
        return self.shared(y) + shift + OFFSET + self.scale

    kind = type("Holder", (Net,), {"shared": flow.exp})
    model = kind(
        body,
        table={"first": (flow.sigmoid,)},
        settings=types.SimpleNamespace(act=F.gelu),
        softmax=functools.partial(F.softmax, dim=1),
        scale=flow.arange(4.0),
    )
    graph = recorded(model)
    assert ops_of(graph)[:7] == ["cos", "sin", "tanh", "softmax", "gelu", "sigmoid", "exp"]
    assert len(graph.constants) == 2
    assert model.table["first"][0] is flow.sigmoid and model.softmax.func is F.softmax


def _random_calls(self, x):
    return [
        x * flow.rand(x.shape[0], 1) + flow.randn_like(x) + flow.normal(1.0, 2.0, (4,)),
        x * flow.bernoulli(x.sigmoid()) + flow.randint(2, 9, (4,)) + flow.randperm(4),
        x + flow.empty(4).uniform_(1, 2) + flow.empty(4).normal_() + flow.empty(4).exponential_(),
        F.dropout(self.linear(x), 0.4, inplace=True),
        F.gumbel_softmax(x, tau=2.0, hard=True),
        flow.multinomial(x.exp(), 2) + flow.randint_like(x[:, :2], 5),
        self.rnn(x[None])[0],
    ]


def test_random_calls_share_their_draws_with_the_port():
    model = Net(_random_calls, rnn=nn.LSTM(4, 2, 2, dropout=0.4))
    assert tc.capture(model, (normal(3, 4),)).verify("numpy").ok


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: flow.bernoulli(x * 0.3),
        lambda x: x.clone().uniform_(1, 3) + x.clone().normal_(2, 3),
        lambda x: x.clone().exponential_(2.0),
        lambda x: flow.randint(2, 5, x.shape).float(),
        lambda x: F.dropout(x, 0.3),
        lambda x: flow.multinomial(x.view(-1, 4) * flow.arange(4.0), 4, True).float(),
        lambda x: F.gumbel_softmax(x.view(-1, 2) * flow.tensor([0.0, 1]), tau=0.5)[:, 0],
        lambda x: F.gumbel_softmax(x.view(2, -1, 5))[0],
        lambda x: x.long().uniform_(-2, 2).float(),
        lambda x: (flow.randint(2**40, x.shape) % 4).float(),
        lambda x: (flow.randint(10**9, 10**9 + 5, x.shape) - 10**9).float(),
    ],
)
def test_a_random_call_keeps_its_distribution(draw):
    x = flow.ones(20_000)
    tc.manual_seed(0)
    context = Context(lambda _, name: graph.constants.get(name, x.numpy()), np.zeros(()))
    graph = recorded(draw, x)
    found, expected = Interpreter(graph).run(context)[0], draw(x).numpy()
    assert abs(found.mean() - expected.mean()) < 0.07 * expected.std()
    assert abs(found.std() - expected.std()) < 0.07 * expected.std()


def _stateful(self, x):
    y = checkpoint(lambda z: self.norm(self.linear(z)).sin(), x)
    y = tc.recompute(lambda z: tc.mul(tc.gelu(z), tc.ones(4, like=z)), y)
    with flow.no_grad():
        self.total[:2].add_(y.mean(0)[:2])
    self.last = self.last * 0.5 + y.detach().sum(0)
    self.moved.data = self.moved + 1
    first, second = tc.chunk(self.host(y), 2, 1)
    return first * tc.stop_gradient(second) + self.total.sum()


def test_regions_tc_ops_and_buffer_updates_come_across():
    model = Net(_stateful, norm=nn.BatchNorm1d(4), host=tc.nn.build(tc.nn.Linear(4, 4), "oneflow"))
    for name in ("last", "moved"):
        model.register_buffer(name, flow.ones(4))
    captured = tc.capture(model, (normal(3, 4),))
    graph = captured._program.graphs["train"]
    regions = {node.op: place.regions for _, node, place in graph.walk()}
    assert () != regions["sin"] != regions["gelu"] != () == regions["chunk"]
    assert {"total", "last", "moved", "norm.running_var"} <= set(graph.updates)
    assert "moves the statistics once" in str(captured.verify("numpy"))
    assert model.last.tolist() == model.moved.tolist() == [1] * 4


class Switching(Net):
    """Computes with its weights, and freezes some, when its mode changes."""

    def train(self, mode=True):
        self.scale = self.linear.bias.exp()
        self.linear.weight.requires_grad = not mode
        return super().train(mode)


def test_what_a_models_own_train_does_is_recorded_and_undone():
    model = Switching(lambda self, x: self.linear(x) * self.scale)
    model.training, model.scale = False, flow.ones(4)
    assert ops_of(recorded(model)) == ["exp", "stop_gradient", "linear", "mul"]
    assert model.linear.weight.requires_grad and model.scale.tolist() == [1] * 4
    model.training = True
    assert ops_of(recorded(model)) == ["exp", "linear", "mul"]


def test_tensors_that_only_share_memory_are_refused():
    model = Net(lambda self, x: self.linear(x) @ self.mirror)
    model.mirror = model.linear.weight.detach().t()
    with pytest.raises(tc.PortError, match=r"shares its memory with linear\.weight"):
        recorded(model)
    model.mirror = nn.Parameter(model.mirror)
    with pytest.raises(tc.PortError, match=r"mirror and linear\.weight are two tensors in one"):
        recorded(model)


def test_a_capture_under_no_grad_still_proves_the_gradients():
    with flow.no_grad():
        captured = tc.capture(nn.Linear(4, 2), (normal(3, 4),))
        assert not flow.is_grad_enabled()
    assert captured.verify("numpy").ok


class Reversed(flow.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: -gradient)


def halve(gradient):
    return gradient / 2


def _carrying(self, x):
    self.state = self.state + x.sum(0).detach()
    return x


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda self, x: x if x.sum() > 0 else -x, r"bool\(\) reads values"),
        (lambda self, x: x * self.linear.bias[0].item(), r"item\(\) reads values"),
        (lambda self, x: flow.tensor(x.numpy()), r"numpy\(\) reads values"),
        (lambda self, x: x * self.total.tolist()[0], r"tolist\(\) reads values"),
        (lambda self, x: x * float(flow.rand(1)), r"float\(\) reads values"),
        (lambda self, x: flow.argwhere(x), "shape of its result depends"),
        (lambda self, x: x[: x[0].argmax()], "depends on the values"),
        (lambda self, x: Reversed.apply(x), "a custom Function Reversed"),
        (lambda self, x: tc.custom_vjp(tc.sin, lambda g, *_: (g,))(x), "a custom gradient"),
        (lambda self, x: (x.register_hook(halve), x), "the gradient hook halve"),
        (lambda self, x: x + next(self.stream), "a tensor of unknown origin"),
        (lambda self, x: x * self.loose[0], "is no parameter of the model"),
        (lambda self, x: x * self.linear.bias.data.mul_(2), "write to the parameter linear.bias"),
        (lambda self, x: x * self.state.add_(1), "write to a tensor that is no buffer"),
        (lambda self, x: x[1:].detach().reshape(-1), "reshape of a detached slice"),
        (lambda self, x: x[:, 0].zero_(), "fills the wrong elements"),
        (lambda self, x: x.to(flow.uint8), "the dtype uint8"),
        (lambda self, x: (flow.manual_seed(1), F.dropout(x))[1], "manual_seed inside forward"),
        (lambda self, x: (self.own.manual_seed(1), x)[1], "manual_seed inside forward"),
        (lambda self, x: x + flow.rand(4, generator=self.own), "a generator of its own"),
        (lambda self, x: x + flow.rand(4, generator=flow.Generator()), "the same in each call"),
        (lambda self, x: nn.Dropout()(x), "the same in each call"),
    ],
)
def test_a_refusal_gives_the_reason_and_the_line(body, reason):
    stream = (x for x in [flow.ones(4)])
    model = Net(body, stream=stream, state=flow.ones(4), loose=[nn.Parameter(flow.ones(4))])
    model.own, before = flow.Generator(), state_of(model)
    with pytest.raises(tc.PortError, match=f"{reason}.*{__file__}:{body.__code__.co_firstlineno}"):
        recorded(model)
    assert state_of(model) == before and model.state.tolist() == [1] * 4


def _observing(self, x):
    return x * nn.MinMaxObserver()(x.detach())[0]


def test_all_refusals_come_at_once_with_their_modules():
    first, second = Net(_observing), Net(_carrying, state=flow.ones(4))
    first.linear.weight.register_hook(halve)
    with pytest.raises(tc.PortError) as caught:
        recorded(nn.Sequential(first, second))
    for part in (r"observer: .* \(in 0, at", "1.state carries", "hook on the parameter 0.linear.w"):
        assert re.search(part, str(caught.value))


@pytest.mark.parametrize(
    ("body", "note"),
    [
        (lambda self, x: F.layer_norm(x, (4,), self.linear.bias), "ignores a weight or bias"),
        (lambda self, x: (x * 9).long() // 2, "towards zero"),
        (lambda self, x: (x[0].mul_(2), x), "autograd misses"),
        (lambda self, x: x.relu().add_(1), "backward pass of relu may read"),
        (lambda self, x: x.log().amax(1), "drop a NaN"),
        (lambda self, x: F.batch_norm(x + 1e4, None, None, training=True), "variance's digits"),
        (lambda self, x: flow.nansum(x), "passes a gradient to a NaN"),
        (lambda self, x: x[None].diagonal(0, 1, 2), "diagonal can have a wrong gradient"),
    ],
)
def test_a_defect_that_the_model_meets_is_noted(body, note):
    assert any(note in text for text in recorded(Net(body)).notes)


def test_an_ordinary_model_gets_no_note(residual):
    assert "note:" not in str(residual[2].verify("numpy"))


def patchable():
    owners = flow, flow._C, F, flow.Tensor, nn.Module, nn.Linear, flow.autograd.Function, tc
    return [{name: id(x) for name, x in vars(owner).items()} for owner in owners], id(tanh)


def test_everything_is_restored_after_an_error():
    def body(self, x):
        self.extra = self.linear(x)
        with flow.no_grad():
            raise KeyError("inside")

    model, before = Net(body), patchable()
    with pytest.raises(tc.PortError, match="KeyError: 'inside'"):
        tc.capture(model, (normal(3, 4),))
    assert patchable() == before and not hasattr(model, "extra")
    assert flow.is_grad_enabled()


def test_other_threads_are_left_alone():
    seen = []

    def elsewhere():
        seen.append(bool(flow.rand(9).type(flow.DoubleTensor).erfinv().sum() > 0))

    def body(self, x):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return x.sin()

    assert ops_of(recorded(Net(body))) == ["sin"]
    assert set(seen) == {True}


def test_a_size_that_would_end_the_process_only_fixes_the_batch():
    model = Net(lambda self, x: x @ self.keys, keys=normal(3, 4, 2)).eval()
    net = tc.port(model, (normal(3, 2, 4),), to="numpy")
    with pytest.raises(tc.ArgumentError):
        net(np.ones((2, 2, 4), "float32"))


@pytest.mark.parametrize(
    "body",
    [
        lambda self, x: F.conv1d(x[None], flow.ones(1, 3, 5)),
        lambda self, x: F.max_pool2d(x[None], 2),
        lambda self, x: x[None] @ x[0],
        lambda self, x: x + None,
        lambda self, x: flow.cat([x, None]),
        lambda self, x: x[flow.tensor([3])],
        lambda self, x: F.embedding(flow.tensor([3]), x),
        lambda self, x: x.gather(1, flow.zeros(4, 1).long()),
        lambda self, x: F.cross_entropy(x, flow.tensor([0, 1, 4])),
        lambda self, x: x.long() // flow.zeros(4).long(),
        lambda self, x: x.unfold(2, 2, 1),
        lambda self, x: flow.gather_nd(x, flow.tensor([[3, 0]])),
    ],
)
def test_a_call_that_would_end_the_process_raises(body):
    with pytest.raises(tc.PortError, match="would end the process"):
        recorded(Net(body))


def test_a_frozen_transposed_convolution_survives_its_backward_pass():
    model = nn.ConvTranspose1d(2, 1, 2, bias=False).eval()
    model.weight.requires_grad = False
    assert tc.capture(model, (normal(2, 2, 3),)).verify("numpy").ok


def test_nearest_interpolation_picks_the_same_elements_at_other_sizes():
    model = Net(lambda _, x: F.interpolate(x, 22))
    port = tc.port(model, normal(1, 2, 9), to="numpy", dynamic={"x": [2]})
    x = normal(1, 2, 26)
    np.testing.assert_array_equal(port(x.numpy()), model(x).numpy())
