"""A host is the framework's own kind of model, and its tools work on it."""

import copy
import io
import pickle
import subprocess
import sys

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers
import numpy as np
import oneflow as flow
import pytest
import torch
from nnabla.utils.save import save

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, loss_and_gradients, noise


def small(backend, seed=0):
    first, last = tc.nn.Linear(3, 3), tc.nn.Linear(3, 3)
    last.weight = first.weight
    first.bias.requires_grad = False
    layers = tc.nn.Sequential(first, tc.nn.BatchNorm1d(3), tc.tanh, last)
    return tc.nn.build(layers, backend, seed=seed)


@pytest.mark.parametrize("framework", [torch, flow], ids=["torch", "oneflow"])
def test_it_nests_in_a_native_model_that_trains_converts_and_copies(framework):
    name = framework.__name__
    net = small(name)
    outer = framework.nn.Sequential(framework.nn.Linear(3, 3), net)
    assert isinstance(net, framework.nn.Module)
    assert list(outer.state_dict())[2:] == [f"1.{key}" for key in tc.nn.state_dict(net)]
    before, x = tc.nn.state_dict(net), tc.asarray(noise(5, 3), name)
    optimizer = framework.optim.SGD([p for p in outer.parameters() if p.requires_grad], lr=0.1)
    outer(x).sin().sum().backward()
    optimizer.step()
    after = tc.nn.state_dict(net)
    assert [key for key in after if np.array_equal(before[key], after[key])] == ["0.bias"]

    outer.eval()
    expected = tc.to_numpy(net(x))
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert_close(twin(x), expected, 0)
        assert len(list(twin.parameters())) == 5
        tc.nn.load_state_dict(twin, before)
        assert not np.array_equal(tc.to_numpy(twin(x)), expected)
    assert_all_close(tc.nn.state_dict(net), after, 0)

    outer.double()
    assert_close(net(x.double()), expected)
    assert tc.dtype_of(net.train()(x.double())) == "float64"


@pytest.mark.parametrize("framework", [torch, flow], ids=["torch", "oneflow"])
def test_inner_layers_take_native_hooks_and_replacements(framework):
    name = framework.__name__
    net, x = small(name), tc.asarray(noise(5, 3), name)
    layers = dict(net.named_children())
    layers["1"].register_forward_hook(lambda layer, inputs, out: out * 0 + 1)
    net.add_module("3", framework.nn.Identity())
    assert_close(net(x), np.full((5, 3), np.tanh(1)))


class Saving(tc.nn.Module):
    def __init__(self):
        self.conv, self.norm = tc.nn.Conv1d(2, 4, 3), tc.nn.BatchNorm1d(4)
        self.attention = tc.nn.MultiheadAttention(4, 2, batch_first=True)
        self.calls = tc.nn.Buffer(0)

    def body(self, x):
        return tc.sin(self.norm(self.conv(x)))

    def forward(self, x):
        self.calls = tc.add(self.calls, 1)
        x = tc.transpose(tc.recompute(self.body, x), 1, 2)
        return self.attention(x, x, x)[0]


def test_functional_call_reaches_into_recompute_regions():
    net, other = (tc.nn.build(Saving(), "torch", seed=seed) for seed in range(2))
    x, before = torch.tensor(noise(3, 2, 6)), tc.nn.state_dict(net)
    given = {**dict(other.named_parameters()), **copy.deepcopy(dict(other.named_buffers()))}
    _, expected = loss_and_gradients(other, lambda other: other(x).sin().sum())
    _, found = loss_and_gradients(
        other, lambda _: torch.func.functional_call(net, given, x).sin().sum()
    )
    assert_all_close(found, expected, 0)
    assert_all_close(tc.nn.state_dict(net), before, 0)
    assert_close(given["norm.running_var"], other.norm.running_var)


@pytest.mark.parametrize(
    ("tool", "training"), [("compile", True), ("export", True), ("export", False)]
)
def test_torch_traces_it_whole(tool, training):
    net, eager = (tc.nn.build(Saving(), "torch", seed=0).train(training) for _ in range(2))
    if tool == "compile":
        traced = torch.compile(net, fullgraph=True, backend="aot_eager")
    else:
        dynamic = {"x": {0: torch.export.Dim("batch")}}
        example = (torch.tensor(noise(4, 2, 6)),)
        net = traced = torch.export.export(net, example, dynamic_shapes=dynamic).module()
    for seed in range(2):
        x = torch.tensor(noise(3, 2, 6, seed=seed))
        loss, found = loss_and_gradients(net, lambda _, x=x: traced(x).sin().sum())
        expected_loss, expected = loss_and_gradients(eager, lambda _, x=x: eager(x).sin().sum())
        assert_close(loss, expected_loss)
        assert_all_close({name: found[name] for name in expected}, expected)
    for name, expected in eager.state_dict().items():
        assert_close(net.state_dict()[name], expected, name=name)


def test_models_do_not_use_up_each_others_compilations():
    with torch._dynamo.config.patch(recompile_limit=1):
        for layer in (tc.nn.Linear(2, 2), tc.nn.LayerNorm(2)):
            net, x = tc.nn.build(layer, "torch"), torch.tensor(noise(3, 2))
            assert_close(torch.compile(net, fullgraph=True, backend="eager")(x), net(x), 0)


def test_torch_devices_autocast_and_files():
    assert tc.nn.build(Saving(), "torch", device="meta")(torch.ones(3, 2, 6, device="meta")).is_meta
    net, x = small("torch"), torch.tensor(noise(5, 3))
    with torch.autocast("cpu"):
        assert net(x).dtype == torch.bfloat16
    assert tc.nn.state_dict(net)["1.running_mean"].dtype == np.float32
    torch.save(net, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert_close(loaded(x), net(x), 0)


def test_nnabla_nests_it_and_keeps_its_parameter_scope():
    with nn.parameter_scope("", {}):
        net, x = small("nnabla"), nn.Variable((5, 3))
        loss = F.sum(F.sin(net(PF.affine(x, 3))))
        assert list(nn.get_parameters(grad_only=False)) == ["affine/W", "affine/b"]
        solver = nnabla.solvers.Sgd(0.1)
        solver.set_parameters({**nn.get_parameters(), **net.get_parameters()})
    before, x.d = tc.nn.state_dict(net), noise(5, 3)
    loss.forward()
    solver.zero_grad()
    loss.backward()
    solver.update()
    after = tc.nn.state_dict(net)
    assert [key for key in after if np.array_equal(before[key], after[key])] == ["0.bias"]


def test_nnabla_graphs_are_built_once_and_fed_again():
    net, twin = (tc.nn.build(Saving(), name, seed=0) for name in ("nnabla", "torch"))
    x = nn.Variable((3, 2, 6))
    training, evaluating = net(x), net.eval()(x)
    assert_all_close(tc.nn.state_dict(net), twin.state_dict(), 0)
    for seed in range(2):
        x.d = noise(3, 2, 6, seed=seed)
        for graph in (training, evaluating):
            graph.forward(clear_buffer=True)
            assert_close(graph.d, twin.train(graph is training)(torch.tensor(x.d)))
    assert_all_close(tc.nn.state_dict(net), twin.state_dict())


def test_nnabla_arrays_give_arrays():
    x = noise(5, 3)
    out = small("nnabla")(nn.NdArray.from_numpy_array(x))
    assert isinstance(out, nn.NdArray)
    assert_close(out, small("numpy")(x))


@pytest.mark.parametrize("eager", [False, True])
def test_a_hook_reaches_an_nnabla_graph_that_exists(eager):
    layers = tc.nn.Sequential(tc.nn.Linear(3, 3), tc.nn.LSTM(3, 2))
    net = tc.nn.build(layers, "nnabla", seed=0)
    own = net.get_parameters()

    def gradients():
        for x in own.values():
            x.grad.zero()
        if not eager:
            loss.forward()
        loss.backward()
        return {name: x.g.copy() for name, x in own.items()}

    with nn.auto_forward(eager):
        loss = tc.sum(net(tc.asarray(noise(4, 2, 3), "nnabla"))[0])
    plain = gradients()
    for _ in range(2):
        handles = [tc.nn.grad_hook(net, name, tc.neg) for name in own]
        assert_all_close(gradients(), {name: -x for name, x in plain.items()})
        for handle in handles:
            handle.remove()
        assert_all_close(gradients(), plain)


RUN_NNP = """
import sys
import numpy as np
from nnabla.utils.nnp_graph import NnpLoader

network = NnpLoader("net.nnp").get_network("net")
network.inputs["x"].d = np.load("x.npy")
network.outputs["y"].forward()
np.save("y.npy", network.outputs["y"].d)
assert "tensorcompat" not in sys.modules
"""


def test_plain_nnabla_runs_a_saved_nnp(tmp_path):
    class Framing(tc.nn.Module):
        def __init__(self):
            self.conv = tc.nn.Conv1d(2, 4, 3, padding=1, padding_mode="reflect")
            self.norm, self.gru = tc.nn.BatchNorm1d(4), tc.nn.GRU(3, 2, bidirectional=True)
            self.offset = tc.nn.Buffer([1.0, 2.0, 3.0, 4.0])

        def forward(self, x):
            frames = tc.sum(tc.unfold(self.norm(self.conv(x)), 2, 3, 2), 2)
            table = tc.asarray([3.0, 1.0, 2.0], like=x)
            return tc.add(self.gru(tc.mul(frames, table))[0], self.offset)

    net, x = tc.nn.build(Framing(), "nnabla", seed=0), tc.asarray(noise(3, 2, 8), "nnabla")
    tc.to_numpy(net(x))
    y = net.eval()(x)
    net(x)  # A later graph must not displace the tables of this one.
    network = {"name": "net", "batch_size": 3, "outputs": {"y": y}, "names": {"x": x}}
    with nn.parameter_scope("", net.get_parameters(grad_only=False)):
        save(str(tmp_path / "net.nnp"), {"networks": [network]}, variable_batch_size=False)
    x.d = noise(3, 2, 8, seed=1)
    np.save(tmp_path / "x.npy", x.d)
    subprocess.run([sys.executable, "-c", RUN_NNP], cwd=tmp_path, check=True, timeout=300)
    assert_close(np.load(tmp_path / "y.npy"), y, 1e-6)


def test_nnabla_forgets_the_tables_of_dropped_graphs():
    shift = tc.nn.Sequential(lambda x: tc.add(x, tc.asarray([1.0], like=x)))
    net, x = tc.nn.build(shift, "nnabla"), nn.Variable((1,))
    graphs = [net(x), net(x)]
    assert (len(net.get_parameters(grad_only=False)), net.get_parameters()) == (2, {})
    graphs.pop()
    assert len(net.get_parameters(grad_only=False)) == 1
