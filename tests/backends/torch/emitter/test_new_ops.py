"""An op that the emitter has never heard of is written from its definition, or refused by name."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import tensorcompat as tc
from support.written_code import written
from support.written_models import host_of, noise
from tensorcompat_torch import emitter

PACKAGE = Path(tc.__file__).parent
PORTING = """
import numpy as np
from safetensors.numpy import save_file
import tensorcompat as tc
from tensorcompat.porting import exporting

class Net(tc.nn.Module):
    def __init__(self):
        self.first, self.norm = tc.nn.Linear(3, 4), tc.nn.BatchNorm1d(4)

    def forward(self, x):
        y = tc.softsign(self.first(x))
        return tc.softsign(tc.reshape(self.norm(y), (x.shape[0], 2, 2)))

net = tc.nn.build(Net(), "numpy", seed=0).eval()
model = tc.capture(net, (np.random.default_rng(0).normal(size=(2, 3)).astype("float32"),))
report = exporting.write(model, "torch", "out")
assert report.ok, report
save_file(tc.to_numpy(dict(tc.nn.state_dict(net))), "source.safetensors")
"""


def test_the_op_of_the_guide_is_written_with_no_other_file_touched(tmp_path):
    guide = (Path(__file__).parents[4] / "docs/architecture.md").read_text()
    declaration = next(x for x in re.findall(r"```py\n(.*?)```", guide, re.S) if "@op(" in x)
    family = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name) / "ops/activations.py"
    text = family.read_text().replace("__all__ = [", '__all__ = ["softsign",')
    family.write_text(f"{text}\n\n{textwrap.dedent(declaration)}")
    (tmp_path / "out").mkdir()
    path = os.pathsep.join([str(tmp_path), *sys.path])
    command, environment = [sys.executable, "-c", PORTING], {**os.environ, "PYTHONPATH": path}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    script = tmp_path / "out/model.py"
    assert "softsign" not in script.read_text() and "nn.BatchNorm1d(4)" in script.read_text()
    net = runpy.run_path(str(script))["load"]()
    first, softsign = torch.nn.Linear(3, 4), torch.nn.functional.softsign
    by_hand = torch.nn.ModuleDict({"first": first, "norm": torch.nn.BatchNorm1d(4)}).eval()
    weights = load_file(tmp_path / "source.safetensors")
    by_hand.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
    for batch in (1, 7):
        x = torch.tensor(noise(batch, 3), requires_grad=True)
        found, expected = net(x), softsign(by_hand.norm(softsign(first(x))).view(batch, 2, 2))
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            torch.autograd.grad(found.square().sum(), [x, *net.parameters()]),
            torch.autograd.grad(expected.square().sum(), [x, *by_hand.parameters()]),
        )


def test_a_definition_that_reads_sizes_is_written_for_all_of_them(tmp_path, monkeypatch):
    monkeypatch.setattr(emitter, "WRITTEN_OPS", emitter.WRITTEN_OPS - {"mean", "vector_norm"})
    source = host_of(lambda self, x: tc.vector_norm(x, dim=1) + tc.mean(x))
    code, net = written(tc.capture(source, (noise(2, 5),), {0: 1}), tmp_path)
    assert ".mean(" not in code and "norm(" not in code
    x = noise(3, 9)
    np.testing.assert_allclose(
        net(torch.tensor(x)), np.linalg.norm(x, axis=1) + x.mean(), rtol=1e-5
    )


def test_an_op_with_neither_code_nor_a_decomposition_is_refused(monkeypatch):
    monkeypatch.setattr(emitter, "WRITTEN_OPS", emitter.WRITTEN_OPS - {"erf"})
    model = tc.capture(host_of(lambda self, x: tc.erf(x)), (noise(2, 3),))
    with pytest.raises(tc.PortError, match="erf cannot be written"):
        emitter.emit(model)
