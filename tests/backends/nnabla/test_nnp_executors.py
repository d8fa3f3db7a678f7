"""Which network of a file is ported, how often it runs, and what fills its buffers."""

import subprocess
import sys

import nnabla as nn
import nnabla.parametric_functions as PF
import numpy as np
import pytest

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, saved, values

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def encode(x):
    return PF.affine(x, 2, name="encoder")


def generate(x):
    return PF.affine(x, 5, name="generator")


def test_an_executor_that_is_left_out_is_named_and_can_be_picked(tmp_path):
    path, x = saved(tmp_path / "two.nnp", (2, 3), encode=encode, generate=generate), values(4, 3)
    with pytest.warns(UserWarning) as said:
        assert_close(tc.port(path, to="numpy")(x), native(encode, x))
    for words in ("and not 'generate'", "never reads the parameters generator/affine/W"):
        assert any(words in str(warning.message) for warning in said)
    with pytest.warns(UserWarning, match="encoder/affine/W"):
        assert_close(tc.port(path, to="numpy", executor="generate")(x), native(generate, x))
    with pytest.raises(tc.ArgumentError, match="'encode', 'generate'; got 'decode'"):
        tc.capture(path, executor="decode")
    with pytest.raises(tc.ArgumentError, match="has executors"):
        tc.capture(encode, (nn.Variable((2, 3)),), executor="encode")


def test_the_command_picks_an_executor_of_an_nntxt_beside_its_parameters(tmp_path):
    path = saved(tmp_path / "net.nntxt", (2, 3), encode=encode, generate=generate)
    nn.save_parameters(str(tmp_path / "parameters.h5"))
    out = tmp_path / "model.safetensors"
    words = ["port", path, "--executor", "generate", "-o", out]
    subprocess.run([sys.executable, "-m", "tensorcompat", *words], check=True)
    assert_close(tc.load(out).build("numpy")(values(4, 3)), native(generate, values(4, 3)))


NETWORK = """
network {
  name: "main" batch_size: 2
  variable { name: "x" type: "Buffer" shape { dim: -1 dim: 300 } }
  variable { name: "m" type: "Buffer" shape { dim: %(rows)s dim: 300 } %(initializer)s }
  variable { name: "h" type: "Buffer" shape { dim: -1 dim: 300 } }
  variable { name: "y" type: "Buffer" shape { dim: -1 dim: 300 } }
  function { name: "drop" type: "Dropout" input: "x" output: "h" dropout_param { p: %(p)s } }
  function { name: "add" type: "Add2" input: "h" input: "m" output: "y" }
}
executor {
  name: "runtime" network_name: "main" %(executor)s
  data_variable { variable_name: "x" data_name: "x" }
  output_variable { variable_name: "y" data_name: "y" }
}
"""


def port_of(path, *, rows=-1, initializer="", executor="", p=1e-9):
    fields = {"rows": rows, "initializer": initializer, "executor": executor, "p": p}
    (path / "net.nntxt").write_text(NETWORK % fields)
    return tc.capture(path / "net.nntxt").build("numpy")


def initializer(kind):
    return f'initializer {{ type: "{kind}" multiplier: 5 }}'


def generator(kind):
    return f'generator_variable {{ variable_name: "m" type: "{kind}" multiplier: 5 }}'


ZEROS = np.zeros((7, 300), "float32")


@pytest.mark.parametrize("rows", [1, -1])
@pytest.mark.parametrize(("kind", "row"), [("Constant", 5), ("Range", 5 * np.arange(300))])
def test_constants_and_ranges(tmp_path, kind, row, rows):
    for given in ({"initializer": initializer(kind)}, {"executor": generator(kind)}):
        assert_close(port_of(tmp_path, rows=rows, **given)(ZEROS), ZEROS + row)


@pytest.mark.parametrize("kind", ["Normal", "Uniform", "NormalAffineHe", "UniformAffineGlorot"])
def test_a_random_initializer_gives_what_nnabla_loads(tmp_path, kind):
    net = port_of(tmp_path, rows=1, initializer=initializer(kind))
    loaded = nn.graph_def.load(str(tmp_path / "net.nntxt"))
    network = loaded.default_graph()
    network()
    assert_close(net(ZEROS), ZEROS + network.variables["m"].variable_instance.d)


@pytest.mark.parametrize(("kind", "spread"), [("Normal", 5), ("Uniform", 5 / 3**0.5)])
def test_a_random_generator_draws_in_each_call(tmp_path, kind, spread):
    net = port_of(tmp_path, executor=generator(kind))
    found = net(ZEROS)
    assert found.std() == pytest.approx(spread, rel=0.1)
    assert (found != net(ZEROS)).any() and (found[0] != found[1]).any()


@pytest.mark.parametrize(("kind", "mean", "spread"), [("mean", 6, 0.25), ("std", 0.97, 0.05)])
def test_several_evaluations(tmp_path, kind, mean, spread):
    executor = f'num_evaluations: 16 repeat_evaluation_type: "{kind}"'
    found = port_of(tmp_path, initializer=initializer("Constant"), executor=executor, p=0.5)(
        ZEROS + 1
    )
    assert found.mean() == pytest.approx(mean, abs=0.03)
    assert found.std() == pytest.approx(spread, abs=0.03)
