"""The PyTorch code that `tensorcompat port --to torch -o FOLDER/` writes."""

import ast
import subprocess
from dataclasses import replace

import pytest
import torch
from numpy.testing import assert_allclose
from ruff.__main__ import find_ruff_bin

import tensorcompat as tc
from support import written_code
from support.written_models import host_of, noise, tagger, tagger_inputs
from tensorcompat.ir.graph import Node
from tensorcompat.porting import exporting
from tensorcompat_torch import emitter
from tensorcompat_torch.emitter.members import MODULE_ATTRIBUTES


def written(model, folder):
    code, net = written_code.written(model, folder)
    for command in (
        ["check", "--select", "E4,E7,E9,F,I,UP,SIM,C4"],
        ["check"],
        ["format", "--check"],
    ):
        subprocess.run([find_ruff_bin(), *command, "--isolated", "-q", folder], check=True)
    assert "tensorcompat" not in code
    return code, net


def test_layers_ties_regions_and_both_modes(tmp_path):
    code, net = written(tc.capture(*tagger()), tmp_path)
    for line in ("self.conv = nn.Conv1d(8, 8, 3, padding=1)", "self.norm = nn.BatchNorm1d(8)"):
        assert line in code
    assert "checkpoint(" in code and "forward_train" not in code and "nn.GRU(" in code
    assert net.training and not net.gain.requires_grad
    found = net.eval()(*tagger_inputs("torch", 4, 3))["logits"].detach()
    expected = tagger()[0].eval()(*tagger_inputs("numpy", 4, 3))["logits"]
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(ValueError, match="side must have shape"):
        net(torch.zeros(2, 5, dtype=torch.long), torch.zeros(2, 5, 1))


def test_modes_that_differ_and_buffers_that_change(tmp_path):
    def forward(self, x, state):
        if self.training:
            self.average = self.average * 0.5 + tc.mean(x, 0)
        first, _, third = tc.chunk(x - self.average, 3, 1)
        return tc.reshape(first * third + state["h"][1], (x.shape[0] * 2,))

    net = host_of(forward, average=tc.nn.Buffer(noise(6)))
    code, _ = written(tc.capture(net, (noise(3, 6), {"h": (None, noise(3, 2))})), tmp_path)
    assert "def forward_train" in code and "def forward_eval" in code


def test_names_from_a_model_never_become_code(tmp_path):
    names = [
        "a/b",
        "a_b",
        "a b",
        "class",
        "__class__",
        "train",
        "0",
        "模型",
        "é",
        'x\n\'""")#',
        "F",
    ]
    names += ["__import__('os').system('touch owned')", "block.0.type", "block.items.w", "-"]

    def forward(self, x):
        for name in names:
            x = tc.linear(tc.tanh(x), vars(self)[name])
        return {names[9]: x}

    members = {name: tc.nn.Parameter(noise(3, 3, seed=at)) for at, name in enumerate(names)}
    model = tc.capture(host_of(forward, **members), {"x": noise(2, 3)})
    model._origin["name"] = names[11] + '"""'
    for graph in model._program.graphs.values():
        path, body = f"{names[9]}.{names[11]}.z", range(len(graph.nodes))
        graph.nodes[:] = [
            replace(n, args=(path, path)) if n.op == "module" else n for n in graph.nodes
        ]
        graph.nodes.append(Node("module", (path, path), blocks=(body,)))
    code, net = written(model, tmp_path)
    assert len(list(net.parameters())) == len(names)
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    assert "__import__" not in used


def test_no_name_of_a_torch_module_is_given_out():
    assert {name for name in dir(torch.nn.ModuleDict()) if name[0] != "_"} <= MODULE_ATTRIBUTES


def test_wrong_code_is_noticed(tmp_path, monkeypatch):
    model = tc.capture(host_of(lambda self, x: tc.sin(x)), (noise(2, 3),))
    emitted = emitter.emit(model)
    emitted.code = emitted.code.replace("torch.sin", "torch.tanh")
    monkeypatch.setattr(emitter, "emit", lambda _: emitted)
    assert not exporting.write(model, "torch", tmp_path).ok
