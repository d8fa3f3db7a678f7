"""Follows the guides to leaving a framework literally, from a Python that cannot import it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tensorcompat.workers import interpreters

CHECKOUT = Path(__file__).parents[2]
# What each guide's reader has already.
BELONGINGS = {
    "nnabla": """
import nnabla as nn, my_model
from nnabla.utils.save import save
x = nn.Variable((2, 1, 12, 12))
network = {"name": "net", "batch_size": 2, "outputs": {"y": my_model.network(x)}, "names": {"x": x}}
executor = {"name": "runtime", "network": "net", "data": ["x"], "output": ["y"]}
save("model.nnp", {"networks": [network], "executors": [executor]})
nn.save_parameters("trained.h5")
""",
    "oneflow": """
import oneflow as flow, my_model
flow.save(my_model.Classifier().state_dict(), "checkpoint")
""",
}
CAPTURE = """
import torch, transformers, tensorcompat as tc
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
model = transformers.BertModel(transformers.BertConfig(vocab_size=9, **sizes))
tc.capture(model, {"input_ids": torch.tensor([[1, 5, 2]])}, {"input_ids": 1}).save("m.safetensors")
"""
LOAD = """
import tensorcompat as tc
assert tc.available_backends() == ["numpy", "nnabla"]
model = tc.load("m.safetensors")
assert model.verify("nnabla").ok
out = model.build("nnabla")(input_ids=tc.asarray([[1, 2, 3, 4]] * 3, "nnabla"))
assert tc.to_numpy(out.last_hidden_state).shape == (3, 4, 8)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["TENSORCOMPAT_HOME"] = str(tmp_path_factory.mktemp("home"))

    def run(*command, cwd=None):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def installed(run, folder, version, *requirements):
    uv = find_uv_bin()
    run(uv, "venv", "--no-project", "--python", interpreters.find_python(version, uv), folder)
    run(uv, "pip", "install", "--python", folder, *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def newer(run, tmp_path_factory):
    """A later Python, with the newest torch and transformers that it can have."""
    folder = tmp_path_factory.mktemp("newer")
    yield installed(run, folder, "3.11", f"{CHECKOUT}[torch]", "transformers", "numpy>=2")
    run("rm", "-r", folder)


@pytest.mark.parametrize("framework", BELONGINGS)
def test_the_guide_works(run, newer, framework, tmp_path):
    page = (CHECKOUT / "docs" / f"leaving-{framework}.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (module,) = [block for block in blocks if block[1].startswith("# my_model.py")]
    (tmp_path / "my_model.py").write_text(module[1])
    run(sys.executable, "-c", BELONGINGS[framework], cwd=tmp_path)
    (preparation,) = re.findall(r"first run `(.*)`", page)
    for language, text in [("sh", preparation), *(block for block in blocks if block != module)]:
        lines = (
            map(shlex.split, text.splitlines()) if language == "sh" else [["python", "-c", text]]
        )
        for program, *arguments in lines:
            run(newer / program, *arguments, cwd=tmp_path)
    assert "nn.BatchNorm2d(4" in (tmp_path / "classifier" / "model.py").read_text()
    run(newer / "tensorcompat", "env", "remove", framework)


def test_a_model_from_a_later_python_loads_with_nnabla_alone(run, newer, tmp_path):
    run(newer / "python", "-c", CAPTURE, cwd=tmp_path)
    older = installed(run, tmp_path / "older", "3.10", f"{CHECKOUT}[nnabla]")
    run(older / "python", "-c", LOAD, cwd=tmp_path)
