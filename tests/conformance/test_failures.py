"""What happens when a backend is wrong, dies or hangs."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import tensorcompat as tc
from support.command_fixtures import failures, run_script
from tensorcompat.core.dispatch import OPS
from tensorcompat.extend import KERNELS
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.routes import EXTRA_ROUTE_MIX
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.report.script import call_source
from tensorcompat_conformance.run.trial import Trial


@pytest.mark.parametrize(
    ("fault", "op", "failing_check"),
    [
        ("wrong only with groups and dilation together", "conv1d", "value"),
        ("the input is modified", "relu", "value"),
        ("float32 comes back as float64", "tanh", "value"),
        ("a gradient is off by 0.1%", "log", "gradient"),
        ("a second-order term of matmul is dropped", "matmul", "second_gradient"),
        ("indices are not checked", "index_select", "invalid_input"),
    ],
)
def test_the_printed_script_is_shrunk_and_reproduces(check, plant, fault, op, failing_check):
    plant(fault)
    result, report = check(f"{op} --dtype float32 --examples 25")
    assert result.status == 1
    assert failing_check in {cell["check"] for cell in failures(report)}
    (shrunk,) = [x for cell in failures(report) for x in cell["findings"] if x["shrunk"]]
    assert shrunk["script"] in result.out
    assert result.out.count("import tensorcompat") == 1
    assert "AssertionError" in run_script(shrunk["script"]).stderr
    plant("")
    assert run_script(shrunk["script"]).returncode == 0


def test_shrinking_reaches_the_smallest_case(check, plant):
    plant("it raises for a matrix")
    for seed in (1, 2):
        result, _ = check(f"sin --dtype float32 --seed {seed}")
        assert re.search(r'x0 = tc.asarray\(np.array\(\[\[-?\d\.0\]\], "float32"\)', result.out)
        assert "results = tc.sin(x0)\n" in result.out


def test_a_worker_that_dies_is_restarted(check, plant):
    plant("it aborts for a matrix")
    result, report = check("sin exp --dtype int64")
    assert result.status == 1
    (cell,) = failures(report)
    assert (cell["op"], cell["outcome"]) == ("sin", "crash")
    assert cell["detail"] == "the process died (Aborted): Check failed: planted"
    assert [x["cases"] for x in report["cells"] if (x["op"], x["check"]) == ("exp", "value")] == [
        12
    ]
    assert run_script(cell["script"]).returncode == -6


def test_a_worker_that_hangs_is_restarted(check, plant):
    plant("it hangs for a matrix")
    result, report = check("sin exp --timeout 5")
    assert result.status == 1
    assert [(cell["op"], cell["outcome"]) for cell in failures(report)] == [("sin", "timeout")]
    assert {cell["outcome"] for cell in report["cells"] if cell["op"] == "exp"} == {"pass"}


def sine(**changes):
    x = np.array([0.3, -1.2, 2.0], "float32")
    return Case("sin", "float32", [{"leaf": 0}], {}, [x], ["plain"], [0], **changes)


def test_the_script_of_every_route_passes_on_a_sound_backend():
    with Worker("nnabla", timeout=60) as worker:
        for variant, route in enumerate(["value", "vjp", "backward", *sorted({*EXTRA_ROUTE_MIX})]):
            script = Trial(sine(variant=variant), valid=True).script(route, worker)
            assert "assert close.all()" in script
            exec(script, {})


@pytest.mark.parametrize(("error", "passes"), [(1e-6, True), (1e-4, False), (1e-3, False)])
def test_the_tolerance_is_tight(error, passes):
    (expected,) = Oracle(sine()).expected("value")
    found = (expected.values * (1 + error)).astype("float32")
    assert (expected.excess(found).max() <= 1) == passes


@pytest.mark.parametrize("found", [-np.inf, np.inf, np.nan, -3e38, 5.0])
def test_only_that_infinity_passes_for_an_infinity(found):
    case = Case("amax", "float32", [{"leaf": 0}], {}, [np.full(2, -np.inf, "float32")], ["plain"])
    (expected,) = Oracle(case).expected("value")
    assert (expected.excess(np.array(found, "float32")) <= 1) == (found == -np.inf)


def test_further_runs_lift_only_the_spreads_that_chance_made_small():
    x = np.ones(50000, "float32")
    oracle = Oracle(Case("sub", "float32", [{"leaf": 0}, 1.0], {}, [x], ["plain"]))
    noise = 32 * np.finfo("float32").eps
    (before,) = oracle.expected("value")
    oracle.resample("value")
    (after,) = oracle.expected("value")
    assert before.allowed.min() < 0.2 * noise < 0.35 * noise < after.allowed.min()
    assert np.median(after.allowed) == np.median(before.allowed)


def test_an_unstable_decomposition_does_not_excuse_itself(monkeypatch):
    def by_squares(x, dims, correction):
        mean = tc.mean(x, dims, keepdim=True)
        return tc.sub(tc.mean(tc.square(x), dims, keepdim=True), tc.square(mean))

    monkeypatch.setitem(vars(KERNELS["var"]), "decomposition", by_squares)
    x = np.array([9999.0, 10001.0], "float32")
    oracle = Oracle(Case("var", "float32", [{"leaf": 0}], {"correction": 0}, [x], ["plain"]))
    oracle.resample("value")
    (expected,) = oracle.expected("value")
    assert expected.values == 1 and expected.allowed < 0.5


def test_a_long_product_keeps_the_allowance_for_running_sums():
    x = np.full(50000, 1000, "float32")
    case = Case("matmul", "float32", [{"leaf": 0}, {"leaf": 1}], {}, [x, x], ["plain"] * 2)
    (expected,) = Oracle(case).expected("value")
    assert expected.excess(np.float32(5e10 * (1 + 1e-5))) < 1
    assert expected.excess(np.float32(5e10 * (1 + 1e-3))) > 1


def test_the_expectation_of_a_long_float64_sum_keeps_its_digits():
    x = np.full((50000, 2), 0.1)
    case = Case("sum", "float64", [{"leaf": 0}, 0], {}, [x], ["plain"], labels=["long reduction"])
    np.testing.assert_allclose(case.reference()[0], 5000, rtol=2e-15)
    np.testing.assert_allclose(tc.sum(x, 0), 5000, rtol=2e-15)


@pytest.mark.parametrize(
    ("route", "rule"),
    [
        ("vjp", lambda g, out, x: tc.mul(g, tc.mul(tc.cos(x), 1.001))),
        ("vjp_of_vjp", lambda g, out, x: tc.mul(g, tc.cos(tc.stop_gradient(x)))),
    ],
)
def test_finite_differences_catch_a_wrong_rule(monkeypatch, route, rule):
    assert Oracle(sine()).self_check(route) is None
    monkeypatch.setitem(vars(KERNELS["sin"]), "vjp", (rule,))
    assert "finite differences" in Oracle(sine()).self_check(route)


def test_a_wrong_reference_fails_the_run(command, monkeypatch):
    monkeypatch.setattr(OPS["sin"], "reference", np.sinh)
    result = command("check sin --backend numpy --dtype float64 --examples 12 --seed 1")
    assert result.status == 1
    assert "finite differences" in result.out


def test_a_script_passes_one_view_twice_as_the_case_does():
    both = [{"leaf": 0}, {"leaf": 0}]
    case = Case("add", "float32", both, {}, [np.ones((2, 3), "float32")], ["transposed"])
    calls = []
    tc = SimpleNamespace(permute=np.transpose, add=lambda *args: calls.append(args))
    eval(call_source(case, "numpy"), {"tc": tc, "x0": case.leaves[0]})
    assert calls[0][0] is calls[0][1] and calls[0][0].shape == (3, 2)


@pytest.mark.parametrize("seed", range(20))
def test_the_allowance_for_a_long_sum_does_not_rest_on_chance(seed):
    x = np.tile(np.float32([1, -1]), 2**18)
    case = Case("mean", "float32", [{"leaf": 0}], {}, [x], ["plain"], seed=seed)
    (expected,) = Oracle(case).expected("value")
    half_steps = np.finfo("float32").eps / 2
    assert 0.9 < expected.allowed / half_steps < 1.5
