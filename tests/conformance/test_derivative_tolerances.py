"""A derivative's tolerance owes nothing to the way in which its rule is written."""

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.core.plugins import load_backend
from tensorcompat.extend import KERNELS
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.oracle import probes
from tensorcompat_conformance.oracle.expectations import Oracle
from tensorcompat_conformance.oracle.verdicts import judge_results

X = np.array([0.3, 1.2, 2.0], "float32")


def passes(case, route, backend="numpy"):
    oracle = Oracle(case)
    reply = probes.observe(load_backend(backend), case, route, oracle.cotangents, oracle.tangents)
    oracle.resample(route)
    return not judge_results(reply, oracle.expected(route)).failed


def adds_and_subtracts(gradient):
    return tc.sub(tc.add(gradient, 1e6), 1e6)


def overflows(gradient):
    return tc.div(tc.div(tc.mul(tc.mul(gradient, 1e30), 1e30), 1e30), 1e30)


def cancels_in_the_second_order(gradient):
    def steep_zero():
        return tc.mul(tc.sub(gradient, tc.stop_gradient(gradient)), 1e6)

    return tc.sub(tc.add(gradient, steep_zero()), steep_zero())


@pytest.mark.parametrize("op", ["sin", "log", "tanh", "sigmoid"])
@pytest.mark.parametrize(
    ("route", "spoil"),
    [
        ("vjp", adds_and_subtracts),
        ("vjp", overflows),
        ("vjp_of_vjp", cancels_in_the_second_order),
    ],
)
def test_an_unstable_rule_does_not_excuse_itself(monkeypatch, op, route, spoil):
    case = Case(op, "float32", [{"leaf": 0}], {}, [X], ["plain"], [0])
    assert passes(case, route)
    (right,) = KERNELS[op].vjp
    monkeypatch.setattr(KERNELS[op], "vjp", (lambda g, out, x: spoil(right(g, out, x)),))
    assert not passes(case, route)


def test_a_rule_that_gives_nan_is_not_its_own_witness(monkeypatch):
    def doubt(op, x):
        return Oracle(Case(op, "float32", [{"leaf": 0}], {}, [x], ["plain"], [0])).self_check("vjp")

    assert doubt("sqrt", X - X[0]) is None
    monkeypatch.setattr(KERNELS["sin"], "vjp", (lambda g, out, x: tc.mul(g, np.nan),))
    assert "the rules give NaN" in doubt("sin", X)


def test_fused_attention_may_round_its_two_products_apart():
    """One key takes nearly all the weight, and the cotangent is at right angles to its value."""
    rng = np.random.default_rng(0)
    query, key = np.zeros((1, 1, 1, 16), "float32"), np.zeros((1, 1, 2, 16), "float32")
    query[..., 0], key[..., 0, 0] = 6, 8
    args = [{"leaf": i} for i in range(3)]
    for seed in range(8):
        leaves = [query, key, rng.standard_normal(key.shape, "float32")]
        case = Case("scaled_dot_product_attention", "float32", args, {}, leaves, ["plain"] * 3)
        case.wrt, case.seed = [0, 1], seed
        cotangent, value = Oracle(case).cotangents[0].ravel(), leaves[2][0, 0, 0]
        value -= cotangent * (value @ cotangent) / (cotangent @ cotangent)
        assert passes(case, "backward", "torch")


@pytest.mark.parametrize("backend", ["numpy", "torch", "oneflow", "nnabla"])
def test_the_gradient_of_atan2_where_squares_leave_the_range(backend):
    leaves = [np.array([n * 1e-30, n * 1e30, n, 0], "float32") for n in (3, 4)]
    case = Case("atan2", "float32", [{"leaf": 0}, {"leaf": 1}], {}, leaves, ["plain"] * 2, [0, 1])
    route = "vjp" if backend == "numpy" else "backward"
    reply = probes.observe(load_backend(backend), case, route, [np.ones(4, "float32")])
    right = np.outer([0.16, -0.12], [1e30, 1e-30, 1, 0])
    np.testing.assert_allclose(reply["arrays"], right, rtol=1e-5)


def test_elements_that_were_not_compared_are_reported(check):
    result, report = check("sin --dtype float32 --examples 24 --html report.html")
    left_out = {cell["check"]: cell["not_compared"] for cell in report["cells"]}
    assert left_out["value"] == 0 < left_out["gradient"] <= report["not_compared"]
    total = report["compared"] + report["not_compared"]
    told = f"{report['not_compared']:,} of {total:,} elements"
    with open("report.html") as page:
        assert told in result.out and told in page.read()
