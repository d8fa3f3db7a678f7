import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorcompat as tc
from support.command_fixtures import CHECKOUT, failures, run_script
from tensorcompat.core import plugins
from tensorcompat_conformance.implementation import signatures

F = torch.nn.functional
KERNELS = """
import os, pathlib
import numpy as np

pathlib.Path("imported").touch()
CONSTANT = 1

def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

def crashing(x):
    return os.abort() if x.size > 3 else np.negative(x)
"""


def leaky_relu(slope_at_zero):
    class LeakyRelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, input, slope):
            ctx.save_for_backward(input)
            ctx.slope = slope
            return F.leaky_relu(input, slope)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return torch.where(x > 0 if slope_at_zero else x >= 0, g, g * ctx.slope), None

    return LeakyRelu


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        tc.check_implementation(*args, **options)
    return str(caught.value)


def test_an_autograd_function_is_held_to_the_gradient_at_a_kink():
    assert tc.check_implementation("leaky_relu", leaky_relu(True).apply, "torch") == []
    details, _, script = failure("leaky_relu", leaky_relu(False), "torch").partition("\n\n")
    assert "float32, gradient" in details and ", value" not in details
    exec(script, {"function": leaky_relu(True)})
    with pytest.raises(AssertionError, match="expected"):
        exec(script, {"function": leaky_relu(False)})


def test_a_function_with_fewer_options_gets_only_calls_that_it_takes():
    shapes = []

    def layer_norm(x, weight, eps=1e-5):
        shapes.append(x.shape)
        return tc.layer_norm(x, x.shape[-1:], weight, eps=eps)

    notes = tc.check_implementation("layer_norm", layer_norm, "torch", examples=12)
    assert len(shapes) >= 12
    assert [re.search(r"no (\w+)", note)[1] for note in notes] == ["normalized_shape", "bias"]
    assert "value" in failure("gelu", lambda x: F.gelu(x, approximate="tanh"), "torch", examples=12)


@pytest.mark.parametrize(
    ("op", "function", "call", "arranged"),
    [
        ("gelu", lambda x, block=8: x, ("x",), (["x"], {})),
        ("softmax", lambda t, axis=-1: t, ("x", 0), (["x"], {"axis": 0})),
        ("matmul", lambda a, x: a, ("a", "b"), (["a", "b"], {})),
        ("elu", lambda x, *, alpha: x, ("x",), (["x"], {"alpha": 1.0})),
        ("elu", lambda *args: args, ("x", 2), (["x", 2], {})),
        ("elu", F.elu, ("x", 2), (["x"], {"alpha": 2})),
        ("gelu", F.gelu, ("x", "tanh"), (["x"], {"approximate": "tanh"})),
        ("gelu", torch.nn.GELU(), ("x",), (["x"], {})),
        ("einsum", lambda spec, a, b: a, ("i,i", "a", "b"), (["i,i", "a", "b"], {})),
    ],
)
def test_arguments_are_matched_by_name_and_else_by_place(op, function, call, arranged):
    assert signatures.rearranged(op, signatures.slots_of(function, op), call, {}) == arranged


def test_a_dtype_that_is_always_refused_is_named_and_fails_only_if_asked_for():
    def sine(x):
        assert x.dtype == torch.float32, "float32 only"
        return x.sin()

    notes = tc.check_implementation("sin", sine, "torch", examples=10)
    assert any("float64" in note and "float32 only" in note for note in notes)
    assert "float32 only" in failure("sin", sine, "torch", dtypes="float64", examples=2)


def test_calls_may_be_declined_but_not_all():
    def on_matrices(x):
        return -x if x.ndim == 2 else NotImplemented

    (note,) = tc.check_implementation("neg", on_matrices, "numpy", dtypes="int32", examples=20)
    assert re.search(r"the value of \d+ calls", note)
    with pytest.raises(tc.ArgumentError, match="on no call"):
        tc.check_implementation("neg", lambda x: NotImplemented, "numpy", examples=2)


def test_a_changed_input_a_cut_gradient_and_a_wrong_mask_fail():
    options = {"dtypes": "float32", "examples": 8}
    assert "x0 was modified" in failure("neg", lambda x: np.negative(x, x), "numpy", **options)
    assert "gradient" in failure("sin", lambda x: x.detach().sin(), "torch", **options)

    def shared_mask(x, p, training):
        is_random = training and 0 < p < 1 and x.ndim
        return (
            x * F.dropout(x.new_ones(x.shape[-1:]), p) if is_random else tc.dropout(x, p, training)
        )

    assert tc.check_implementation("dropout", tc.dropout, "torch", **options) == []
    details, _, script = failure("dropout", shared_mask, "torch", **options).partition("\n\n")
    assert "the mask's draws" in details
    with pytest.raises(AssertionError, match="the mask's draws"):
        exec(script, {"function": shared_mask})


def when_random(function):
    """A dropout that is right in every call whose result is certain."""
    return lambda x, p, training: (
        function(x, p) if training and 0 < p < 1 else tc.dropout(x, p, training)
    )


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, p: F.dropout(x, p).detach() + F.dropout(x - x.detach(), p), "another mask"),
        (lambda x, p: F.dropout(x, p).detach() + (x - x.detach()) / (1 - p), "another mask"),
        (lambda x, p: (y := F.dropout(x, p)).detach() + (y - y.detach()) * (1 - p), "another mask"),
        (lambda x, p: F.dropout(x, p).bfloat16(), "gave the dtype bfloat16"),
    ],
    ids=["drawn again", "no mask", "no scale", "dtype"],
)
def test_a_dropout_is_held_to_its_gradient_and_dtype_under_a_mask(function, words):
    wrong = when_random(function)
    text = failure("dropout", wrong, "torch", dtypes="float32", examples=2)
    with pytest.raises(AssertionError, match=words):
        exec(text.partition("\n\n")[2], {"function": wrong})


def test_a_dropout_that_always_trains_raises_no_false_alarm():
    notes = tc.check_implementation("dropout", lambda x, p: tc.dropout(x, p), "numpy", examples=20)
    assert notes == ["The function takes no training, so that was checked only at its default."]


def test_declined_draws_and_a_dtype_that_the_backend_lacks_are_named():
    function, dtypes = when_random(lambda x, p: NotImplemented), ["float32", "float16"]
    lacking, declined = tc.check_implementation("dropout", function, "numpy", dtypes=dtypes)
    assert "numpy has no float16" in lacking and "the distribution of" in declined


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("geloo", F.gelu, "torch"), "name of an op"),
        (("gelu", "gelu", "torch"), "must be callable"),
        (("gelu", F.gelu, "pytorch"), "backend must be"),
        (("gelu", torch.nn.GELU, "torch"), "is a class"),
        (("gelu", lambda x, approximate, block: x, "torch"), "needs 'block'"),
        (("matmul", lambda x: x, "torch"), "needs 'other'"),
    ],
)
def test_a_wrong_call_is_refused(arguments, words):
    with pytest.raises(tc.ArgumentError, match=words):
        tc.check_implementation(*arguments)


@pytest.fixture
def own(command):
    Path("kernels.py").write_text(KERNELS)
    common = "--backend numpy --dtype float32 --seed 1 --json report.json --implementation"
    return lambda op, function: command(f"check {op} {common} {function}")


def test_a_saved_case_runs_the_function_only_if_the_command_line_names_it(own, command):
    result = own("softmax", "kernels:softmax")
    assert result.status == 1
    assert "Not checked on numpy: the gradient" in result.out
    (cell,) = failures(json.loads(Path("report.json").read_text()))
    assert cell["findings"][0]["shrunk"] and "function(x0)" in cell["script"]
    assert "AssertionError" in run_script(cell["script"]).stderr

    path, *flags = shlex.split(re.search(r"tensorcompat replay (.*)", result.out)[1])
    Path("imported").unlink()
    assert command("replay", path).refused("kernels:softmax", "--implementation")
    assert not Path("imported").exists()
    assert command("replay", path, *flags).status == 1
    assert command("replay", path, "--implementation", "tensorcompat:softmax").status == 0


def test_a_crash_is_a_finding(own):
    result = own("neg --examples 6", "kernels.py:crashing")
    assert result.status == 1
    assert "neg on numpy, float32, value: crash" in result.out


@pytest.mark.parametrize(
    ("op", "function", "words"),
    [
        ("softmax", "kernel:softmax", "did you mean kernels?"),
        ("softmax", "kernels:softmx", "did you mean softmax?"),
        ("sin", "elsewhere/numpy.py:sin", "because numpy stands for"),
        ("softmax", "kernels:CONSTANT", "must be a function"),
        ("softmax", "kernels.softmax", "must be module:function"),
        ("sin cos", "kernels:softmax", "the one op"),
        ("sin --native", "kernels:softmax", "--native cannot"),
    ],
)
def test_a_wrong_command_gets_one_line(own, op, function, words):
    result = own(op, function)
    assert result.refused(words), result


def test_an_outside_backend_supplies_native_calls(command, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "examples" / "backend")
    Path("site/boxes-1.dist-info").mkdir(parents=True)
    Path("site/boxes-1.dist-info/METADATA").write_text("Name: boxes\nVersion: 1\n")
    entry_points = Path("site/boxes-1.dist-info/entry_points.txt")
    entry_points.write_text("[tensorcompat.backends]\nboxes = tensorcompat_boxes:backend\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    plugins.outside.cache_clear()
    line = "check abs softplus sin --native --backend boxes --examples 20 --seed 1 --json a.json"
    result = command(line)
    assert re.search(r"abs +pass *\n +sin +unsupported *\n +softplus +mismatch", result.out)
    finding = failures(json.loads(Path("a.json").read_text()))[0]["findings"][0]
    assert "native_calls['softplus']" in finding["script"]
    assert command("replay", finding["case"]).status == 1

    Path("site/misspelt.py").write_text(
        "from tensorcompat_boxes import backend\nbackend.native_calls['sine'] = None"
    )
    entry_points.write_text("[tensorcompat.backends]\nboxes = misspelt:backend\n")
    assert command(line).refused("'sine', which is no op")
