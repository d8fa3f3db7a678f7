"""Differences between a torch source and its graph that the example alone would not show."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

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
from support.written_models import rewrite
from tensorcompat.cli import main

ZEROS = (torch.zeros(2, 3),)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: x * 2 if len(x) == 1 else x,
        lambda m, x: x * (x.detach() if len(x) == 1 else x),
    ],
)
def test_a_batch_of_one_is_tried_with_fresh_values_and_gradients(forward):
    net = captured(Net(forward), ZEROS).build("numpy")
    with pytest.raises(tc.ArgumentError, match="batch must be at least 2"):
        run(net, "numpy", torch.ones(1, 3))


def test_an_example_of_zeros_does_not_vouch_for_its_own_batch_of_one():
    source = Net(lambda m, x: x * x * (2 if len(x) == 1 else 3))
    with pytest.warns(UserWarning, match="batch size is fixed.*another way if batch is 1"):
        net = tc.port(source, (torch.zeros(1, 3),), to="numpy")
    assert_close(run(net, "numpy", torch.ones(1, 3)), torch.full((1, 3), 2.0))


def test_sizes_of_one_are_tried_together():
    source = Net(lambda m, x: x * 2 if x.numel() == 1 else x)
    net = captured(source, (torch.randn(2, 3),), {0: 1}).build("numpy")
    assert_close(run(net, "numpy", torch.ones(1, 5)), torch.ones(1, 5))
    with pytest.raises(tc.ArgumentError, match="at least 2"):
        run(net, "numpy", torch.ones(1, 1))


def test_a_mode_that_only_looks_like_the_other_is_refused():
    source = Net(lambda m, x: x * 2 if m.training and not torch.compiler.is_compiling() else x)
    with pytest.warns(UserWarning, match="no train mode"):
        tc.capture(source.eval(), ZEROS)


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_state_is_found_from_an_example_of_zeros_and_in_tiny_results(scale):
    def forward(m, x):
        previous, m.previous = m.previous, x.detach().mean()
        return (x - previous) * scale

    with pytest.raises(tc.PortError, match="earlier calls, through previous"):
        tc.capture(Net(forward, previous=0.0), ZEROS)


@pytest.mark.parametrize("target", ["numpy", "torch", "oneflow"])
def test_writing_into_a_result_changes_nothing_else(target):
    def forward(m, x):
        y = x + 1
        return x.clone(), torch.tensor([1, 2]), m.p.clone()[1:], m.flags.clone(), y, y.clone()

    source = Net(forward, p=parameter(3), flags=torch.tensor([False]))
    net, x = captured(source, ZEROS).build(target), tc.zeros(2, 3, backend=target)
    *written, untouched = net(x)
    for result in written:
        result[...] = 1
    assert_close(untouched, ZEROS[0] + 1)
    for found, expected in zip(net(x), source(*ZEROS), strict=True):
        assert tc.dtype_of(found) == tc.dtype_of(expected)
        np.testing.assert_array_equal(tc.to_numpy(found), tc.to_numpy(expected))


def test_a_converted_port_makes_its_own_tensors_in_the_new_dtype():
    source = Net(lambda m, x: m.rnn(x)[0] @ x.new_tensor([1.0, 2.0]), rnn=nn.LSTM(3, 2))
    net, x = captured(source, ZEROS).build("torch"), torch.randn(4, 3)
    assert_close(net.double()(x.double()), source.double()(x.double()), 1e-12)
    again = tc.port(net, (x.double(),), to="numpy")
    assert_close(run(again, "numpy", x.double()), source(x.double()), 1e-12)
    assert_close(net.float()(x), source.float()(x))


def test_a_float64_source_comes_back_from_nnabla():
    source, x = nn.LSTM(3, 2).double(), torch.randn(2, 3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "nnabla computes in float32")
        net = captured(source, (x.double(),)).build("nnabla")
    back = tc.port(net, (tc.asarray(x, "nnabla"),), to="torch")
    assert_close(back(x)[0], source(x.double())[0])


def test_a_source_that_takes_pairs_takes_more_of_them():
    net = captured(Net(lambda m, x: x.view(-1, 2, 3).sum(1)), ZEROS).build("numpy")
    assert_close(run(net, "numpy", torch.ones(14, 3)), torch.full((7, 3), 2.0))
    with pytest.raises(tc.ArgumentError, match="got batch = 3"):
        run(net, "numpy", torch.ones(3, 3))


def test_inspect_lists_the_rules_on_sizes(tmp_path, capsys):
    captured(Net(lambda m, x: x * 2 if len(x) < 30 else x), ZEROS).save(tmp_path / "m")
    assert main(["inspect", str(tmp_path / "m")]) == 0
    assert "only if batch < 30" in capsys.readouterr().out


def test_a_square_matrix_beside_the_batch_stays_as_it_is():
    net = captured(torch.matmul, (torch.randn(3, 3), torch.randn(3, 3))).build("numpy")
    assert run(net, "numpy", torch.ones(5, 3), torch.ones(3, 3)).shape == (5, 3)


def test_each_warning_comes_once_and_numpy_results_are_no_tensors():
    source = Net(lambda m, x: (F.dropout(F.softmax(x), 0.5, m.training), np.ones(2), np.int32(3)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        net = tc.port(source, ZEROS, to="numpy")
    assert sorted(str(each.message)[:9] for each in caught) == ["Implicit ", "output[1]"]
    assert run(net, "numpy", *ZEROS)[1:] == (None, 3)


def test_a_result_that_is_all_noise_is_blamed_on_the_example():
    """No fresh inputs can be made from one index."""
    source = nn.Sequential(nn.Embedding(5, 3), nn.Flatten(0, 1), nn.BatchNorm1d(3))
    model = tc.capture(source, (torch.full((1, 25), 2),))
    assert "a more realistic example" in str(model.verify("nnabla"))


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_a_constant_example_may_end_in_a_norm(fill, tmp_path):
    source = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3))
    captured(source, (torch.full((1, 2, 7, 7), fill),)).save(tmp_path / "m")
    assert_verified(model := tc.load(tmp_path / "m"), TARGETS)
    model.weights["1.bias"][0] += 0.02
    failed = {c.trial for c in model.verify("numpy")._comparisons if not c.ok}
    assert {"train mode, the example", "train mode, fresh inputs, batch = 2"} <= failed


def test_an_example_of_zeros_shows_a_wrong_gradient_at_a_kink():
    model = captured(torch.relu, ZEROS)
    rewrite(model, "relu", lambda node: replace(node, op="maximum", args=(*node.args, 0.0)))
    assert "the gradient of" in str(model.verify("numpy"))


@pytest.mark.parametrize(("seed", "channels"), [(0, 3), (2, 1), (8, 1)])
def test_a_norm_before_a_norm_raises_no_alarm_and_hides_no_error(seed, channels):
    torch.manual_seed(seed)
    source = nn.Sequential(nn.BatchNorm1d(channels), nn.InstanceNorm1d(channels)).eval()
    assert_verified(model := captured(source, (torch.randn(2, channels, 9),)), TARGETS)
    # As if the shift reached the result, by a thousandth of what the input does.
    trial = model._trials[1]
    found = trial.expected["gradient", "0.bias"]
    trial.expected["gradient", "0.bias"] = found._replace(sketch=found.sketch + 1e-3)
    assert "the gradient of 0.bias is off" in str(model.verify("numpy"))


def test_a_result_that_an_op_may_give_back_is_no_weight():
    def forward(m, x):
        return x + 1, torch.cat([m.p]), torch.einsum("ij->ji", m.p).clone(), m.n.round()

    source = Net(forward, p=parameter(2, 3), n=torch.tensor([1, 2]))
    net = captured(source, ZEROS).build("numpy")
    for result in run(net, "numpy", *ZEROS):
        result[...] = 9
    for name, array in tc.nn.state_dict(net).items():
        assert_close(array, source.state_dict()[name])


def test_integer_products_cut_fractional_factors():
    source = Net(
        lambda m, x: (x.baddbmm(x, x, alpha=2.5, beta=1.5), x[0].addmm(x[0], x[0], alpha=0.5))
    )
    x = torch.randint(9, (2, 3, 3))
    for found, expected in zip(tc.port(source, (x,), "torch")(x), source(x), strict=True):
        assert found.dtype == torch.int64 and torch.equal(found, expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (nn.Linear, "not its class"),
        ("m.pt", "one of .nnp"),
        ("m.safetensors", "tc.load"),
    ],
)
def test_what_is_no_source_is_told_apart(source, message):
    with pytest.raises(tc.ArgumentError, match=message):
        tc.capture(source, ZEROS)
