"""Devices other than the CPU, as far as the meta device and the settings can show them."""

import contextlib

import pytest
import torch
from torch import nn

import tensorcompat as tc
from support.torch_sources import Net, assert_close, captured
from support.written_models import Tagger, tagger_inputs
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_torch import tf32
from tensorcompat_torch.frontend.devices import require_movable


@contextlib.contextmanager
def default_device(device):
    torch.set_default_device(device)
    try:
        yield
    finally:
        torch.set_default_device(None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("op", sorted(OPS))
def test_an_op_stays_on_the_device_of_its_operands(op):
    for case in valid_cases(op, DTYPES, 3, "devices").cases():
        on_cpu = [*map(torch.tensor, case.leaves)]
        if not on_cpu or "boolean mask" in case.labels:  # Values decide the shape.
            continue
        expected = trees.leaves(case.call(on_cpu, "torch"))
        found = trees.leaves(case.call([x.to("meta") for x in on_cpu], "torch"))
        for x, wanted in zip(found, expected, strict=True):
            assert (x.device.type, x.shape, x.dtype) == ("meta", wanted.shape, wanted.dtype)


def test_one_hot_needs_values_only_to_count_the_classes():
    labels = torch.zeros(2, dtype=torch.int64, device="meta")
    assert tc.one_hot(labels, 3).is_meta
    with pytest.raises(tc.ArgumentError, match="has no values"):
        tc.one_hot(labels)


def test_a_built_model_and_its_port_train_on_another_device():
    host, inputs = tc.nn.build(Tagger(), "numpy", seed=0), tagger_inputs("numpy")
    built = tc.nn.build(Tagger(), "torch", device="meta")
    for net in (built, tc.capture(host, inputs).build("torch", device="meta")):
        logits = net(*(x.to("meta") for x in tagger_inputs("torch")))["logits"]
        logits.sum().backward()
        assert logits.shape == (2, 5, 11)
        assert all(x.is_meta for x in (logits, net.conv.weight.grad, *net.state_dict().values()))


def offset(m, x):
    return m.norm(nn.functional.dropout(m.linear(x), 0.5, m.training)) + torch.arange(2.0)


@pytest.mark.parametrize("setting", [default_device, torch.device])
def test_capture_ignores_the_default_device(setting):
    source = Net(offset, linear=nn.Linear(3, 2), norm=nn.BatchNorm1d(2)).eval()
    x = torch.randn(4, 3)
    with setting("meta"):
        model = captured(source, (x,))
        assert model.verify("torch").ok
        assert model.build("torch")(x.to("meta")).is_meta
        assert torch.empty(0).is_meta
    assert_close(model.build("torch")(x), source(x))


def test_a_source_that_names_a_gpu_is_captured_on_the_cpu():
    def source(x):
        moved = x.cuda() + x.to("cuda:1") + x.to(torch.device("cuda"), torch.float64).float()
        return moved + x.to(device=0) + torch.ones(3, device="cuda")

    x = torch.randn(2, 3)
    assert_close(tc.port(source, (x,), to="torch")(x), 4 * x + 1)


def test_data_parallel_is_captured_as_the_module_inside():
    source, x = nn.DataParallel(nn.Linear(3, 2)), torch.randn(4, 3)
    # As on a machine with two GPUs.
    source.device_ids, source.src_device_obj = [0, 1], torch.device("cuda", 0)
    net = tc.port(source, (x,), to="torch")
    assert list(net.state_dict()) == ["module.weight", "module.bias"]
    assert_close(net(x), source.module(x))
    assert "forward" not in vars(source)


def test_distributed_training_goes_on_after_a_capture(tmp_path, monkeypatch):
    def averaged(_, bucket):
        steps.append(torch.futures.Future())
        steps[-1].set_result(bucket.buffer())
        return steps[-1]

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(
        "gloo", (tmp_path / "store").as_uri(), world_size=1, rank=0
    )
    try:
        source, x = nn.parallel.DistributedDataParallel(nn.Linear(3, 2)), torch.randn(4, 3)
        steps = []
        source.register_comm_hook(None, averaged)
        assert_close(tc.port(source, (x,), to="torch")(x), source.module(x))
        source(x).sum().backward()
        assert len(steps) == 1
        with pytest.raises(tc.PortError, match="distributed training"):
            require_movable(nn.Linear(3, 2, device="meta").parameters())
    finally:
        torch.distributed.destroy_process_group()


def test_tf32_is_off_in_each_derivative_and_on_again_afterwards():
    def settings():
        return [getattr(layer, tf32._SETTING) for layer in tf32._LAYERS]

    def cubed(x, unused):
        y = x**3
        if y.requires_grad:
            y.register_hook(lambda _: seen.append(settings()))
        seen.append(settings())
        return y

    before, seen, x = settings(), [], torch.tensor(2.0, requires_grad=True)
    (y,) = tf32.unrounded(cubed, x, None)
    slopes = []
    for _ in range(3):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
        slopes.append(y.item())
    assert slopes == [12, 12, 6]
    assert {setting for each in seen for setting in each} == {tf32._OFF}
    assert settings() == before == [tf32._ON] * len(before)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (
            lambda x, w, b: tc.conv2d(x, w, b, padding="same").relu_(),
            [(2, 2, 4, 4), (3, 2, 2, 2), (3,)],
        ),
        (lambda x, w: tc.conv_transpose1d(x, w, stride=2), [(2, 2, 4), (2, 3, 2)]),
        (lambda x, w: tc.recompute(tc.conv1d, x, w, None, 1, "same"), [(2, 2, 4), (3, 2, 2)]),
        (lambda x, *w: tc.gru(x, None, list(w))[0], [(4, 2, 3), (6, 3), (6, 2)]),
        (lambda x, *w: tc.lstm(x, None, list(w))[1][1], [(4, 2, 3), (8, 3), (8, 2)]),
    ],
)
def test_the_route_without_tf32_gives_the_same_derivatives(function, shapes, monkeypatch):
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def derivatives():
        y = function(*operands)
        first = torch.autograd.grad(y.sin().sum(), operands, create_graph=True)
        return y, first, torch.autograd.grad(sum(x.square().sum() for x in first), operands)

    expected, calls, unrounded = derivatives(), [], tf32.unrounded
    monkeypatch.setattr(tf32, "would_round", lambda x: True)
    monkeypatch.setattr(tf32, "unrounded", lambda *args: calls.append(1) or unrounded(*args))
    torch.testing.assert_close(derivatives(), expected)
    assert calls
