import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.command_fixtures import GOLDEN
from support.written_models import tagger, tagger_inputs

MODEL = GOLDEN / "model-1.safetensors"
FACTORIES = """
import os
import numpy as np
import tensorcompat as tc

def small():
    print("chatter")
    return tc.nn.build(tc.nn.Linear(3, 2), "numpy"), (np.ones((2, 4, 3), "float32"),), {0: 1}

def branching():
    return tc.nn.build(tc.nn.Sequential(lambda x: x if tc.sum(x) else -x), "numpy"), (np.ones(2),)

def failing():
    raise KeyError("weights")

def dying():
    os.abort()

def lacking():
    import not_installed_anywhere

def alone():
    return small()[0]

net = tc.nn.build(tc.nn.Linear(3, 2), "numpy")
"""
FOR_NNABLA = """
import nnabla, nnabla.functions

def factory():
    return lambda x: nnabla.functions.relu(x), (nnabla.Variable((2, 3)),)
"""
RUN_NNP = """
import sys, numpy as np
from nnabla.utils.nnp_graph import NnpLoader
net = NnpLoader("m.nnp").get_network("runtime")
for name, x in np.load("inputs.npz").items():
    net.inputs[name].d = x
net.outputs["output.logits"].forward()
np.save("logits.npy", net.outputs["output.logits"].d)
assert "tensorcompat" not in sys.modules
"""


@pytest.fixture
def port(command):
    Path("models.py").write_text(FACTORIES)
    return lambda line: command(f"port {line}")


def written():
    return {path.name for path in Path().iterdir()} - {"models.py", "__pycache__", "home"}


def test_port_inspect_and_verify(port, command):
    result = port("models:small -o m.safetensors --to NumPy")
    assert result.status == 0 and "matches its source" in result.out
    assert "Recording train mode" in result.err and "chatter" not in result.out
    described = command("inspect m.safetensors").out
    assert (
        "x: float32 (batch, x_1, 3)" in described and "weight: float32 (2, 3), trained" in described
    )
    assert "8 module calls, 1 recompute regions" in command(f"inspect {MODEL}").out
    result = command("verify m.safetensors --backend nnabla")
    assert (result.status, "Verifying on nnabla" in result.err) == (0, True)


def test_a_replaced_file_is_called_so_and_a_note_is_given_once(port, command):
    Path("old.py").write_text(FOR_NNABLA)
    Path("m.safetensors").touch()
    assert port("old:factory -o m.safetensors").out == "Replaced m.safetensors\n"
    out = command("verify m.safetensors --backend numpy,nnabla").out
    assert (out.count("matches its source"), out.count("ReLU drops a NaN")) == (2, 1)


def test_a_named_interpreter_comes_before_this_one(port):
    Path("old.py").write_text(f"import os\nassert os.environ['NAMED']\n{FOR_NNABLA}")
    Path("python").write_text(f'#!/bin/sh\nNAMED=1 exec "{sys.executable}" "$@"\n')
    Path("python").chmod(0o755)
    assert port("old:factory -o m.safetensors --python nnabla=./python").status == 0
    lacking = port("models:lacking -o m.safetensors --python nnabla=./python")
    assert "not found in nnabla's interpreter" in lacking.err
    assert "--python nnabla=PATH" in lacking.err


def test_verify_exits_with_1_and_names_the_node(command):
    model = tc.load(MODEL)
    model.weights["conv.bias"][0] += 0.1
    model.save("m.safetensors")
    result = command("verify m.safetensors --backend numpy")
    assert result.status == 1 and "diverges is conv1d in conv" in result.out
    assert command("port m.safetensors -o n.safetensors --to numpy").status == 1
    assert written() == {"m.safetensors"}


def test_plain_nnabla_runs_the_nnp(port):
    assert port(f"{MODEL} --to nnabla -o m.nnp").status == 0
    ids, side = tagger_inputs("numpy", seed=5)
    np.savez("inputs.npz", ids=ids, side=side)
    subprocess.run([sys.executable, "-c", RUN_NNP], check=True, timeout=300)
    assert_allclose(np.load("logits.npy"), tagger()[0].eval()(ids, side)["logits"], 1e-4, 1e-5)


def test_code_is_written_once_and_never_overwritten(port):
    assert port(f"{MODEL} --to torch -o out/").status == 0
    assert {path.name for path in Path("out").iterdir()} == {"model.py", "weights.safetensors"}
    assert isinstance(runpy.run_path("out/model.py")["load"]().conv, torch.nn.Conv1d)
    assert port(f"{MODEL} --to torch -o out").refused("model.py: it exists")


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("models:branching", 1, "models.py:11"),
        ("models.py:failing", 2, "raised KeyError: 'weights' (at "),
        ("models:dying", 1, "the process died (Aborted)"),
        ("models:lacking", 2, "needs the module not_installed_anywhere"),
        ("models:alone", 2, "must return (model, inputs)"),
        ("modles:small", 2, "there is no module modles"),
        ("models:net", 2, "must be a function without arguments"),
        ("models:absent", 2, "has no function 'absent'"),
    ],
)
def test_a_failed_port_leaves_nothing_and_overwrites_nothing(port, source, status, message):
    Path("m.safetensors").write_text("precious")
    result = port(f"{source} -o m.safetensors --force")
    assert result.status == status and message in result.err and "Traceback" not in result.err
    assert written() == {"m.safetensors"} and Path("m.safetensors").read_text() == "precious"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("port models:small -o models.py/m.safetensors", "cannot write"),
        ("port models:small -o m.nnp --to torch", "an .nnp is for nnabla"),
        ("port models:small -o out/ --to oneflow", "a folder gets PyTorch code"),
        ("port models:small -o m --to jax", "there is no backend 'jax'"),
        ("port models:small -o m --to nnabla --python nnabla=/no/python", "no interpreter"),
        ("port models.py -o m", "package.module:factory"),
        ("port models.py:small -o models.py", "OUT must be a .safetensors file"),
        ("port models:small -o m.onnx", "OUT must be a .safetensors file"),
        ("port absent.py:small -o m", "absent.py: it is missing"),
        ("port :small -o m", "must be named as"),
        ("port ./models:small -o m", "must be named as"),
        ("port models:small() -o m", "must be named as"),
        ("port absent.nnp -o m", "absent.nnp: it is missing"),
        ("port models -o m", "models is none"),
        (f"port {MODEL} -o {MODEL}", "it is the source"),
        ("verify absent", "missing"),
        ("verify models.py", "not a model file"),
    ],
)
def test_wrong_calls_are_refused_at_once(port, command, line, words):
    assert command(line).refused(words)
