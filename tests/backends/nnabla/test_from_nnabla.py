"""Functions and Modules of nnabla as sources."""

import functools

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
import torch
from nnabla.experimental.parametric_function_class import batch_normalization, convolution, module

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, values, variable

pytestmark = pytest.mark.filterwarnings("error:the port")
scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def trained(net):
    return [name for name, parameter in net.named_parameters() if parameter.requires_grad]


def cnn(x, test=False):
    h = PF.convolution(x, 3, (3, 3), pad=(1, 1), with_bias=False, name="first")
    h = F.max_pooling(F.relu(PF.batch_normalization(h, batch_stat=not test, name="first")), (2, 2))
    return PF.affine(F.reshape(h, (h.shape[0], -1)), 2, name="head")


def test_a_function_keeps_its_names_layouts_and_statistics(framework):
    net = tc.port(cnn, (variable(2, 2, 4, 4),), to=framework)
    parameters, state = nn.get_parameters(grad_only=False), tc.nn.state_dict(net)
    assert sorted(state) == sorted(parameters)
    assert all(np.array_equal(state[name], x.d) for name, x in parameters.items())
    x = values(6, 2, 4, 4, seed=1)
    assert_close(net(tc.asarray(x, framework)), native(cnn, x))
    assert_close(tc.nn.state_dict(net)["first/bn/var"], parameters["first/bn/var"].d)
    assert not np.allclose(parameters["first/bn/var"].d, 1)


def test_a_round_trip_returns_the_same_weights():
    x = variable(2, 2, 4, 4)
    net = tc.port(functools.partial(cnn, test=True), (x,), to="torch")
    back = tc.port(net, (torch.tensor(x.d),), to="nnabla").get_parameters(grad_only=False)
    assert {name: (p.d.tolist(), p.need_grad) for name, p in back.items()} == {
        name: (p.d.tolist(), p.need_grad) for name, p in nn.get_parameters(grad_only=False).items()
    }


@pytest.mark.parametrize("eager", [False, True])
def test_capturing_leaves_no_trace(scope, eager):
    x = variable(2, 2, 4, 4)
    cnn(x)
    parameters = nn.get_parameters(grad_only=False)
    parameters["head/affine/b"].need_grad = False
    for parameter in parameters.values():
        parameter.g = 7

    def state():
        return [(p.d.tolist(), p.g.tolist(), p.need_grad) for p in (x, *parameters.values())]

    x.g, constructor = 3, nn.function.ReLU
    before = state()
    with nn.auto_forward(eager):
        net = tc.port(cnn, (x,))
        assert nn.get_auto_forward() == eager
    assert state() == before
    assert nn.get_current_parameter_scope() is scope
    assert nn.function.ReLU is constructor
    assert trained(net) == ["first/conv/W", "first/bn/beta", "first/bn/gamma", "head/affine/W"]
    assert [name for name, _ in net.named_buffers()] == ["first/bn/mean", "first/bn/var"]


@pytest.mark.filterwarnings("ignore:the source never reads the parameters inner/affine/W")
def test_weights_are_found_wherever_the_function_keeps_them():
    own, gain, table = {}, variable(1, 2, need_grad=True), variable(1, 2, seed=1)
    PF.affine(variable(1, 5), 5, name="inner")

    def model(x):
        with nn.parameter_scope("", own):
            h = PF.affine(x, 2, name="inner")
        shift = nn.Variable.from_numpy_array(np.float32([[1, 2]]), need_grad=True)
        return PF.affine(h * gain + table + shift, 2, name="fixed", fix_parameters=True)

    net = tc.port(model, (variable(2, 3),))
    assert trained(net) == ["inner/affine/W", "inner/affine/b", "gain"]
    frozen = set(tc.nn.state_dict(net)) - set(trained(net))
    assert frozen == {"fixed/affine/W", "fixed/affine/b", "table"}


class Block(nn.Module):
    def call(self, x):
        h = PF.batch_normalization(PF.affine(x, 3), batch_stat=self.training)
        return F.dropout(h, 0.5) if self.training else h


class Net(nn.Module):
    def __init__(self):
        self.first, self.second = Block(), Block()

    def call(self, features):
        return {"hidden": (hidden := self.first(features)), "out": self.second(F.tanh(hidden))}


def test_a_module_has_both_modes():
    model, x = Net(), values(4, 2, seed=1)
    model.training = False
    net = tc.port(model, {"features": variable(4, 2)})
    assert not (net.training or model.training or model.first.training)
    assert sorted(tc.nn.state_dict(net)) == sorted(model.get_parameters())
    assert_close(net(features=torch.tensor(x))["out"], native(lambda x: model(x)["out"], x))
    assert (net.train()(torch.tensor(values(50, 2)))["out"] == 0).sum() > 40
    assert net.state_dict()["@first/bn/mean"].any()


def test_a_module_of_parametric_function_classes():
    class Layers(module.Module):
        def __init__(self):
            self.conv, self.norm = (
                convolution.Conv2d(2, 3, (2, 2)),
                batch_normalization.BatchNorm2d(3),
            )
            self.training = True

        def __call__(self, x):
            return self.norm(self.conv(x), test=not self.training)

    model, x = Layers(), values(3, 2, 3, 3, seed=1)
    net = tc.port(model, (variable(2, 2, 3, 3),))
    assert net.training
    assert sorted(tc.nn.state_dict(net)) == sorted(model.get_parameters(grad_only=False))
    model.training = False
    assert_close(net.eval()(torch.tensor(x)), native(model, x))


def test_a_function_may_use_ops_and_hosts():
    host = tc.nn.build(tc.nn.Sequential(tc.nn.Linear(3, 4), tc.nn.BatchNorm1d(4)), "nnabla", seed=0)

    host.eval()

    def model(x):
        h = tc.gelu(tc.layer_norm(host(PF.affine(x, 3)), (4,)))
        return tc.softmax(tc.flip(h, (1,)), -1), tc.argmax(h, 1)

    x, captured = variable(9, 2), tc.capture(model, (variable(5, 2),))
    assert "layer_norm" in [node.op for node in captured._program.graphs["eval"].nodes]
    found = captured.build("torch")(torch.tensor(x.d))
    expected = tc.to_numpy(model(x))
    assert_close(found[0], expected[0])
    assert found[1].dtype == torch.int64
    assert found[1].tolist() == expected[1].tolist()


def test_inputs_without_values_get_valid_indices():
    def model(tokens, labels):
        logits = PF.affine(PF.embed(F.transpose(tokens, (0, 1))[:, 1:], 7, 3), 4)
        return F.mean(F.softmax_cross_entropy(logits, labels))

    tokens, labels = nn.Variable((2, 5)), nn.Variable((2, 1))
    net = tc.port(model, (tokens, labels))
    arrays = np.arange(15).reshape(3, 5) % 7, np.array([[0], [3], [-1]])
    assert_close(net(*map(torch.tensor, arrays)), native(model, *arrays))
    assert tokens.data.modification_count == 0


def _flag(h):
    return F.identity(h).apply(need_grad=False)


def _unlink(h):
    return h.get_unlinked_variable(need_grad=False)


def _evaluate_and_unlink(h):
    h.forward()
    return _unlink(h)


def _eager_no_grad(h):
    with nn.auto_forward(), nn.no_grad():
        return F.identity(h)


@pytest.mark.parametrize("cut", [_flag, _unlink, _evaluate_and_unlink, _eager_no_grad, F.unlink])
def test_gradients_stop_at_a_cut(cut):
    net = tc.port(lambda x: cut(F.sin(x)) * x, (variable(2, 3),))
    x = torch.tensor(values(4, 3), requires_grad=True)
    net(x).sum().backward()
    assert_close(x.grad, np.sin(values(4, 3)))


def test_recompute_flags_become_regions():
    def model(x):
        h = PF.affine(x, 3, name="before")
        with nn.recompute():
            h = F.exp(F.tanh(PF.affine(h, 3, name="inside")))
        return F.sin(h + 1)

    captured = tc.capture(model, (variable(2, 3),))
    nodes = captured._program.graphs["eval"].walk()
    inside = [node.op for _, node, place in nodes if place.regions and node.op != "weight"]
    assert inside == ["transpose", "linear", "tanh", "exp", "add"]
    assert captured.verify("torch").ok


def test_state_that_is_written_twice_or_read_after_a_write():
    count = nn.Variable.from_numpy_array(np.ones((1, 1), "float32"))

    def model(x):
        twice = PF.batch_normalization(F.sin(PF.batch_normalization(x)))
        return PF.batch_normalization(twice, batch_stat=False) * F.assign(count, count + 1) * count

    net = tc.port(model, (variable(4, 3),))
    for seed in (1, 2):
        x = values(5, 3, seed=seed)
        assert_close(net(torch.tensor(x)), native(model, x))


def test_quantised_layers_keep_their_stored_weights():
    def model(x):
        h = PF.fixed_point_quantized_convolution(x, 2, (2, 2), delta_w=0.25, name="first")
        h = PF.min_max_quantized_affine(F.average_pooling(h, h.shape[2:]), 3)
        return PF.pow2_quantized_affine(h, 2, name="head")

    net, x = tc.port(model, (variable(2, 1, 4, 4),), dynamic={0: [2, 3]}), values(3, 1, 6, 7)
    assert_close(net(torch.tensor(x)), native(model, x))
    for name, parameter in nn.get_parameters(grad_only=False).items():
        assert_close(net.state_dict()[name], parameter.d)


def test_assignment_to_elements():
    def model(x):
        y = F.constant(1, (x.shape[0], 4))
        y[:, 1:3] = PF.affine(x, 2)
        return F.tanh(y)

    x = values(6, 3)
    assert_close(tc.port(model, (variable(2, 3),))(torch.tensor(x)), native(model, x))


def test_assignment_to_elements_of_a_result_that_has_a_gradient():
    def model(x):
        y = PF.affine(x, 3)
        y[:, 0] = 0.5
        y[:, 1:2] = x[:, :1] * x[:, 2:]
        return F.tanh(y)

    x, captured = values(6, 3), tc.capture(model, (variable(2, 3),))
    assert "passes the gradient to the old values" in str(captured.verify("numpy"))
    assert_close(captured.build("numpy")(x), native(model, x))


def test_inverse_hyperbolic_functions_of_huge_values():
    def model(x):
        return F.stack(F.asinh(x), F.acosh(x), axis=1)

    x = np.float32([[1e20, 3e37, 2]])
    example = nn.Variable.from_numpy_array(np.abs(values(2, 3)) + 2)
    assert_close(tc.port(model, (example,), to="numpy")(x), native(model, x))


def test_a_recurrent_network_serves_other_batches_and_lengths():
    def model(x):
        state = F.constant(0, (2, 2, x.shape[0], 3))
        options = {"num_layers": 2, "bidirectional": True, "dropout": 0.5, "training": False}
        y, _, _ = PF.lstm(F.transpose(x, (1, 0, 2)), state, state, **options)
        attended, _ = PF.multi_head_attention(y, y, y, num_heads=2)
        return PF.layer_normalization(attended, batch_axis=(0, 1))[-1]

    x = values(1, 9, 2)
    net = tc.port(model, (variable(2, 4, 2),), dynamic={"x": [1]})
    assert_close(net(torch.tensor(x)), native(model, x))
