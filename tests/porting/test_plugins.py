"""Frontends and emitters from outside the core, by entry point."""

import functools
import math
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from uv import find_uv_bin

import tensorcompat as tc
from support.command_fixtures import CHECKOUT, command, plant  # noqa: F401
from tensorcompat import extend
from tensorcompat.core import plugins

EXAMPLE = CHECKOUT / "examples" / "porting_plugins"
X = np.float32([[0, 0], [0, 1], [1, 0], [1, 1], [2, 3]])
XOR = np.tanh([[0], [1], [1], [0], [-3]])

pytestmark = pytest.mark.filterwarnings("ignore:the source has no gradients")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--target", folder, EXAMPLE]
    subprocess.run([*install, "--python", sys.executable], check=True)
    return folder


@pytest.fixture(autouse=True)
def cli(site, command, monkeypatch):  # noqa: F811
    monkeypatch.syspath_prepend(site)
    plugins.outside.cache_clear()
    shutil.copy(EXAMPLE / "xor.mlp", "xor.mlp")
    return command


@pytest.fixture
def register(monkeypatch):
    """Adds the entry point `mine`, to the record `plugin` in a module with this code."""

    def add(code):
        Path("mine/mine-1.dist-info").mkdir(parents=True)
        Path("mine/mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
        entry = f"[{plugins.PLUGIN_GROUP}]\nmine = mine:plugin\n"
        Path("mine/mine-1.dist-info/entry_points.txt").write_text(entry)
        Path("mine/mine.py").write_text(f"from tensorcompat.extend import *\n{code}")
        monkeypatch.syspath_prepend(Path("mine").absolute())
        plugins.outside.cache_clear()

    yield add
    sys.modules.pop("mine", None)
    plugins.loaded.pop("mine", None)


def test_a_file_without_gradients_ports_and_trains():
    with pytest.warns(UserWarning, match="the source has no gradients"):
        net = tc.port("xor.mlp", to="torch")
    y = net(torch.tensor(X))
    assert_allclose(y.detach(), XOR, atol=1e-6)
    y.sum().backward()
    assert_allclose(net.get_parameter("1.bias").grad, (1 - XOR**2).sum(0), rtol=1e-5)


def test_its_model_file_says_that_gradients_were_not_compared():
    tc.capture("xor.mlp").save("m.safetensors")
    model = tc.load("m.safetensors")
    assert repr(model) == "<xor from mlp, taking x (batch, 2)>"
    for report in (model.verify("torch"), extend.emit(model, "torch", "out")):
        assert report.ok and math.isnan(report.gradient_error)
        assert "gradients not compared" in str(report)
    model.weights["1.bias"] += 0.01
    assert not model.verify("numpy").ok


def test_a_wrong_translation_is_refused(monkeypatch):
    monkeypatch.setitem(plugins.resolved("tensorcompat_mlp.frontend:ACTIVATIONS"), "tanh", np.sin)
    with pytest.raises(tc.PortError, match="differs from its source"):
        tc.capture("xor.mlp")


def test_a_source_that_is_no_backend_may_have_gradients(monkeypatch):
    def run(self, mode, weights, x):
        hidden = tc.relu(tc.linear(x, weights["0.weight"], weights["0.bias"]))
        return tc.tanh(tc.linear(cut(hidden), weights["1.weight"], weights["1.bias"]))

    source = plugins.resolved("tensorcompat_mlp.frontend:MlpSource")
    monkeypatch.setattr(source, "has_gradients", True)
    monkeypatch.setattr(source, "run", run)
    cut = tc.relu
    assert tc.capture("xor.mlp").verify("torch").gradient_error < 1e-5
    cut = tc.stop_gradient
    with pytest.raises(tc.PortError, match=r"gradient of 0\.weight"):
        tc.capture("xor.mlp")


def test_a_source_updates_a_buffer_by_replacing_it(monkeypatch):
    class Summing(extend.Source):
        name, has_gradients, step = "summing", False, 1

        def weights(self, call):
            return {"total": extend.Weight(np.ones(2, "float32"), "buffer")}

        def run(self, mode, weights, x):
            weights["total"] = weights["total"] + self.step * x.sum(0)
            return -x

        def record(self, mode, examples):
            g = extend.Builder(examples.signature)
            return g.finish(-g.input(0), {"total": g.weight("total") + g.sum(g.input(0), 0)})

    frontend = plugins.resolved("tensorcompat_mlp.frontend:MlpFrontend")
    monkeypatch.setattr(frontend, "open", lambda self, path: Summing())
    net = tc.port("xor.mlp", (X,), to="numpy")
    net(X)
    assert tc.nn.state_dict(net)["total"].tolist() == [5, 6]
    Summing.step = 2
    with pytest.raises(tc.PortError, match="buffer total is off"):
        tc.capture("xor.mlp", (X,))


@pytest.mark.parametrize(
    ("member", "value", "words"),
    [
        ("modes", ("train",), "is in eval mode, but its modes are"),
        ("weights", lambda *_: {"w": extend.Weight(X, "trainable")}, "has the role 'trainable'"),
        ("record", lambda *_: (g := extend.Builder()).finish(g.weight("w")), "no weight named w"),
        ("record", lambda *_: extend.Builder().call("swish"), "there is no op 'swish'"),
    ],
)
def test_a_mistake_in_a_source_is_named(monkeypatch, member, value, words):
    monkeypatch.setattr(plugins.resolved("tensorcompat_mlp.frontend:MlpSource"), member, value)
    with pytest.raises(tc.PortError, match=words):
        tc.capture("xor.mlp")


def test_the_command_shows_the_line_at_which_a_plugin_raised(cli, register):
    register(
        "plugin = Plugin(name='mine', frontend='mine:Reader')\n"
        "class Reader(Frontend):\n"
        "    suffixes = ('.mine',)\n"
        "    def open(self, path): return {}['layers']"
    )
    Path("a.mine").touch()
    result = cli("port a.mine -o m.safetensors")
    assert result.status == 1
    assert re.search(r"tensorcompat: KeyError: 'layers' \(.*mine\.py:5\)", result.err)


def test_written_outputs_are_compared_by_name(monkeypatch):
    def record(self, mode, examples):
        g = extend.Builder(examples.signature)
        return g.finish({"a": g.relu(g.input(0)), "b": g.tanh(g.input(0))})

    source = plugins.resolved("tensorcompat_mlp.frontend:MlpSource")
    monkeypatch.setattr(source, "record", record)
    monkeypatch.setattr(source, "run", lambda s, m, w, x: {"b": np.tanh(x), "a": np.maximum(x, 0)})
    assert extend.emit(tc.capture("xor.mlp", (X,)), "npcode", "out").ok


def test_a_partial_is_named_after_its_function():
    model = tc.capture(functools.partial(torch.cumsum, dim=1), (torch.tensor(X),))
    assert repr(model).startswith("<cumsum from torch")


def test_an_emitter_writes_from_python_and_replaces_nothing():
    source = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh())
    model = tc.capture(source, (torch.ones(2, 2),))
    assert "gradients not compared" in str(extend.emit(model, "npcode", "out"))
    (found,) = runpy.run_path("out/model.py")["forward"](X)
    assert_allclose(found, source(torch.tensor(X)).detach(), atol=1e-6)
    Path("out/model.py").write_text("edited")
    with pytest.raises(tc.ArgumentError, match="it exists"):
        extend.emit(model, "npcode", "out")
    assert Path("out/model.py").read_text() == "edited"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda x: f"np.sin({x})", "differs from its source"),
        (lambda x: f"np.tanh({x})[:2]", "differs from its source"),
        (lambda x: "absent", "cannot run .* NameError"),
        (None, "NumPy code cannot be written for tanh"),
    ],
)
def test_wrong_code_is_refused_and_leaves_nothing(monkeypatch, expression, words):
    table = plugins.resolved("tensorcompat_mlp.emitter:EXPRESSIONS")
    monkeypatch.setitem(table, "tanh", expression)
    if expression is None:
        del table["tanh"]
    with pytest.raises(tc.PortError, match=words):
        extend.emit(tc.capture("xor.mlp"), "npcode", "out")
    assert not Path("out").exists()


def test_the_command_ports_through_both(cli):
    result = cli("port xor.mlp --to npcode -o out")
    assert result.status == 0, result.err
    assert "gradients not compared" in result.out and "Wrote out/model.py" in result.out
    assert "tensorcompat" not in Path("out/model.py").read_text()
    assert_allclose(runpy.run_path("out/model.py")["forward"](X)[0], XOR, atol=1e-6)
    assert cli("port xor.mlp --to npcode -o out").refused("it exists")
    assert cli("port xor.mlp --to npcode -o m.safetensors").refused("so name a folder")
    assert cli("port xor.mlp --to mlp -o out").refused("no backend 'mlp'")
    assert cli("port xor.mlp -o m.safetensors --executor a").refused("--executor is for")
    assert cli(f"check sin --backend mlp --python mlp={sys.executable}").refused("no backend")


def test_another_interpreter_is_lent_the_plugins(cli):
    """Its path has no PYTHONPATH, and nothing that this process added."""
    pythons = f"--python mlp={sys.executable} --python npcode={sys.executable}"
    result = cli(f"port xor.mlp --to npcode -o out/ {pythons}")
    assert result.status == 0, result.err


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("plugin = Plugin(name='other')", "nor a Plugin of that name"),
        ("plugin = Plugin(name='mine', frontend='absent:A', emitter='absent:B')", "'absent'"),
    ],
)
def test_a_broken_plugin_stops_no_other_and_doctor_names_it(
    cli, register, monkeypatch, code, words
):
    register(code)
    assert extend.emit(tc.capture("xor.mlp"), "npcode", "out").ok
    for name in plugins.BUILT_IN[1:]:
        monkeypatch.setitem(sys.modules, name, None)
    doctor = cli("doctor")
    assert doctor.status == 1
    assert re.search(f"\nmine .*{words}", doctor.out) and "\nmlp        works\n" in doctor.out


def test_a_record_under_another_name_is_not_taken_for_a_backend(register):
    register("plugin = Plugin(name='other')")
    with pytest.raises(tc.BackendUnavailableError, match="nor a Plugin of that name"):
        tc.zeros(1, backend="mine")
    with pytest.raises(tc.ArgumentError, match="must be a tensor"):
        tc.relu(type("Unseen", (), {})())


def test_a_record_tells_what_to_install(cli, register):
    register(
        "plugin = Plugin(name='mine', frontend='tensorcompat_mlp.frontend:MlpFrontend',"
        " imports=('absent',), requirements=('absent>=2',), pythons=('3.99',))"
    )
    plugins.outside().pop("mlp")
    with pytest.raises(tc.BackendUnavailableError, match="mine is not installed"):
        tc.capture("xor.mlp")
    assert cli("port xor.mlp -o out/").refused("needs Python 3.99", "env install mine")


def test_an_outside_plugin_runs_in_its_managed_environment(cli, register, monkeypatch):
    register(
        "plugin = Plugin(name='mine', emitter='tensorcompat_mlp.emitter:NumpyEmitter',"
        " imports=('iniconfig',), requirements=('iniconfig>=2',))"
    )
    monkeypatch.setitem(sys.modules, "iniconfig", None)
    assert cli("port xor.mlp --to mine -o out/").refused("env install mine")
    assert re.match(r"Installed mine \d", cli("env install mine").out)
    assert cli("port xor.mlp --to mine -o out/").status == 0


def test_a_backend_without_a_backward_pass_is_verified_through_vjp(register, monkeypatch):
    register("plugin = Plugin(name='mine', backend='functional_backend:backend')")
    model = tc.capture(tc.nn.build(tc.nn.Linear(2, 3), "numpy"), (X,))
    report = model.verify("mine")
    assert report.ok and report.gradient_error < 1e-5
    kernels = plugins.load_backend("mine").kernels
    linear = kernels["matmul"]
    monkeypatch.setitem(kernels, "matmul", lambda a, b: linear(tc.stop_gradient(a), b))
    assert "the gradient of" in str(model.verify("mine"))


def test_the_guide_shows_the_example_and_the_core_does_not_name_it():
    page = (CHECKOUT / "docs" / "backends.md").read_text()
    for path in (EXAMPLE / "tensorcompat_mlp").glob("*.py"):
        assert path.read_text().split('"""\n\n', 1)[1] in page
    for path in (CHECKOUT / "tensorcompat").rglob("*.py"):
        assert not re.search(r"\bmlp\b|npcode", path.read_text())
