"""Random results, half precision, long axes, and the names that a backend declares."""

import numpy as np
import pytest
import torch

from support.command_fixtures import failures
from tensorcompat.core import plugins, tolerance
from tensorcompat.core.backend import require_known_names
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES, HALVES
from tensorcompat.core.errors import BackendUnavailableError
from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_conformance.generate.required_inputs import with_long_axes
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.run.plan import Job, Plan
from tensorcompat_conformance.run.runner import JobRun
from tensorcompat_conformance.run.trial import Trial


def test_every_random_op_is_checked_for_its_distribution():
    assert {op for op in OPS if catalog()[op].random} == {x for x in OPS if OPS[x].facts.is_random}


def test_repeated_draws_fail_and_can_be_replayed(check, command, plant):
    plant("uniform gives the same numbers on each call")
    result, report = check("dropout --dtype float32 --examples 1")
    (cell,) = failures(report)
    assert (result.status, cell["check"]) == (1, "distribution")
    assert "1 call apart have the correlation" in cell["detail"]
    assert command("replay", cell["findings"][0]["case"]).status == 1
    exec(cell["script"].replace('"faulty"', '"numpy"'), {})


def test_every_op_gets_a_long_axis():
    def has_one(op):
        return next(with_long_axes(valid_cases(op, DTYPES, 1, "")), None)

    # These have theirs in the calls that are checked for their distribution.
    drawing = {"rand", "rand_like", "randn", "randn_like", "randperm"}
    assert [op for op in OPS if op not in drawing and not has_one(op)] == []


@pytest.mark.parametrize("dtype", HALVES)
def test_rounding_to_a_half_agrees_with_torch(dtype):
    x = np.random.default_rng(0).standard_normal(1000, "float32") * np.logspace(
        -8, 8, 1000, dtype="f"
    )
    x[:4] = np.nan, np.inf, 1 + 2.0**-8, 3.4e38
    right = torch.from_numpy(x).to(getattr(torch, dtype)).float().numpy()
    np.testing.assert_array_equal(tolerance.rounded(x, dtype), right)


@pytest.mark.parametrize(("dtype", "too_much"), [("float16", 0.01), ("bfloat16", 0.08)])
def test_the_tolerance_of_a_half_matches_its_digits(dtype, too_much):
    x = np.array([0.25, -1.25, 2.0], "float32")
    oracle = Oracle(Case("sin", dtype, [{"leaf": 0}], {}, [x], ["plain"], [0]))
    for route in ("value", "vjp"):
        (expected,) = oracle.expected(route)
        assert expected.excess(tolerance.rounded(expected.values, dtype)).max() <= 1
        assert expected.excess(expected.values * (1 + too_much)).max() > 1


def test_halves_pass_on_torch_and_are_said_to_be_missing_on_numpy():
    ops = ["asinh", "binary_cross_entropy", "interpolate", "nan_to_num", "rand", "softmax"]
    plan = Plan(ops=ops, seed=1, examples=20, dtypes=HALVES)
    with Worker("torch", timeout=60) as torch_worker, Worker("numpy", timeout=60) as numpy_worker:
        for op in ops:
            run = JobRun(plan, Job(op, range(20)), [torch_worker, numpy_worker])
            run.complete(lambda *_: None)
            outcomes = {(x.backend, x.dtype, x.outcome) for x in run.report.cells.values()}
            assert outcomes == {
                (backend, dtype, outcome)
                for dtype in HALVES
                for backend, outcome in (("torch", "pass"), ("numpy", "unsupported"))
            }
            assert "Not checked in bfloat16 on numpy, which has no such dtype." in run.report.notes
        for dtype in HALVES:
            case = Case("exp", dtype, [{"leaf": 0}], {}, [np.ones(2, "float32")], ["plain"], [0])
            exec(Trial(case, valid=True).script("backward", torch_worker), {})


def test_a_half_that_no_backend_has_is_refused(command):
    assert command("check sin --backend numpy --dtype bf16").refused("no bfloat16 on numpy")


def test_a_run_over_all_ops_rotates_only_costly_routes():
    def derivatives_of_each_case(op, worker):
        plan = Plan(ops=[op], seed=1, examples=20, dtypes=["float32"], rotates_routes=True)
        run = JobRun(plan, *plan.jobs(), [worker])
        run.complete(lambda *_: None)
        cases = {cell.check: cell.cases for cell in run.report.cells.values()}
        assert cases["value"] == 20 and cases["gradient"] and cases["second_gradient"]
        return (cases["gradient"] + cases["second_gradient"] + cases.get("recompute", 0)) / 20

    with Worker("numpy", timeout=60) as worker:
        assert (
            derivatives_of_each_case("mish", worker)
            <= 1.3
            < derivatives_of_each_case("sin", worker)
        )


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("kernels", {"layernorm": None}, "no kernel named 'layernorm'; did you mean layer_norm"),
        ("dtypes", ("float32", "fp64"), "dtypes must be among .*; got 'fp64'"),
    ],
)
def test_an_outside_backend_cannot_misspell_a_name(plant, monkeypatch, name, value, complaint):
    import faulty_backend

    monkeypatch.setattr(faulty_backend.FaultyBackend, name, value)
    with pytest.raises(BackendUnavailableError, match=complaint):
        plugins.load_backend("faulty")


def test_the_built_in_backends_misspell_none():
    for name in plugins.available_backends():
        require_known_names(plugins.load_backend(name))
