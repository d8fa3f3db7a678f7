"""Cases that a check once failed, by the fault of an adapter or of the oracle."""

from contextlib import ExitStack, nullcontext
from pathlib import Path

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.workers import pool
from tensorcompat_conformance.cases.arithmetic import _has_dense_steps
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.oracle.expectations import Oracle

FOUND = sorted(Path(__file__).with_name("found").glob("*.json"))
LONG = np.random.default_rng(0).integers(-3, 4, (200_000, 2))


@pytest.fixture(scope="module")
def shared_workers():
    """Starting a framework costs far more than replaying a case."""
    running, started = pool.running, {}

    def shared(backends, *args, **options):
        if backends[0] not in started:
            started[backends[0]] = stack.enter_context(running(backends, *args, **options))
        return nullcontext(started[backends[0]])

    with ExitStack() as stack:
        yield shared


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_it_passes(command, path, shared_workers, monkeypatch):
    monkeypatch.setattr(pool, "running", shared_workers)
    result = command("replay", path)
    assert result.status == 0, result.out


def test_the_reference_sums_integers_exactly_for_a_float64_result():
    case = Case("log_softmax", "int64", [{"leaf": 0}, 0], {"dtype": "float64"}, [LONG], ["plain"])
    case.labels.append("long reduction")
    values, counts = np.unique(LONG[:, 0], return_counts=True)
    right = LONG[0, 0] - np.log(np.sum(counts * np.exp(values)))
    assert abs(case.reference()[0][0, 0] - right) < 1e-14


def test_a_long_float64_variance_keeps_its_digits_on_torch():
    exact = np.sort(LONG, 0) * 0.1
    found = tc.to_numpy(tc.var(tc.asarray(exact, "torch"), 0, correction=0))
    np.testing.assert_allclose(found, exact.astype(np.longdouble).var(0).astype(float), rtol=7e-15)


def test_noise_that_overflows_leaves_room_for_rounding_large_integers():
    x = np.array([2**26 - 1, 2**26 - 100_000], "int32")
    case = Case("log_softmax", "int32", [{"leaf": 0}, 0], {"dtype": "float32"}, [x], ["plain"])
    for case.seed in range(40):
        (expected,) = Oracle(case).expected("value")
        assert expected.excess(tc.log_softmax(x, 0, "float32")).max() <= 1


def test_forward_mode_does_not_hide_a_singularity():
    def second_derivative(x):
        leaves = [np.array([x], "float32")]
        case = Case("pow", "float32", [{"leaf": 0}] * 2, {}, leaves, ["plain"], [0])
        return Oracle(case).expected("jvp_of_jvp")

    assert second_derivative(0.0) is None
    assert second_derivative(2.0) is not None


def test_the_gradient_of_a_class_weight_keeps_its_digits_over_many_samples(array):
    x, target = array(np.zeros((50_000, 2), "float32")), array(np.zeros(50_000, "int64"))
    slope = tc.grad(lambda w: tc.cross_entropy(x, target, w, reduction="sum"))(array([1.0, 1.0]))
    np.testing.assert_allclose(tc.to_numpy(slope), [50_000 * np.log(2), 0], rtol=4e-6)


def test_the_gradient_of_a_transposed_column_with_channels_last_on_torch():
    def gradient(backend):
        rng = np.random.default_rng(0)
        x, weight, cotangent = (
            tc.asarray(rng.integers(-3, 4, shape), backend, dtype="float32")
            for shape in ((3, 2, 4, 1), (2, 2, 4, 1), (3, 1, 5, 4))
        )
        weight = tc.permute(weight, (0, 3, 1, 2))
        _, pullback = tc.vjp(lambda x: tc.conv_transpose2d(x, weight, stride=(1, 3)), x)
        return tc.to_numpy(pullback(cotangent)[0])

    np.testing.assert_array_equal(gradient("torch"), gradient("numpy"))


def test_a_gradient_may_leave_out_an_infinity_that_reaches_no_result():
    leaves = [np.array([[-np.inf, 2, 3]], "float32"), np.ones((1, 1, 1), "float32")]
    args = [{"leaf": 0}, {"leaf": 1}]
    case = Case("conv_transpose1d", "float32", args, {"padding": 1}, leaves, ["plain"] * 2, [0, 1])
    oracle = Oracle(case)
    by_input, by_weight = oracle.expected("vjp")
    assert by_weight.excess(2 * oracle.cotangents[0][None]).max() <= 1
    assert by_input.excess(np.full((1, 3), np.nan, "float32")).min() > 1


@pytest.mark.parametrize(
    ("loss", "x", "target"),
    [
        (tc.mse_loss, [1e15, 1e15], [0.0, 0.0]),
        (tc.l1_loss, [1e30, 1e30], [0.0, 0.0]),
        (tc.cross_entropy, [[0.0, 1e30], [1e30, 0.0]], [0, 1]),
    ],
)
def test_large_weights_do_not_overflow_a_mean(array, loss, x, target):
    mean = loss(array(x), array(target), weight=array([1e12, 3e12]))
    np.testing.assert_allclose(tc.to_numpy(mean), 1e30, rtol=1e-6)


def test_the_infinite_weight_of_an_absent_class_leaves_the_mean_alone(array):
    mean = tc.cross_entropy(array([[0.0, 0.0]]), array([0]), array([2.0, np.inf]))
    np.testing.assert_allclose(tc.to_numpy(mean), np.log(2), rtol=1e-6)


def test_a_remainder_by_a_tiny_divisor_is_known_to_have_dense_steps():
    assert _has_dense_steps(1.0, 6e-5)
    assert not _has_dense_steps(3.0, 0.01)


def test_a_nan_pivot_reaches_every_result(array):
    x = array([[np.nan, 1.0], [-2.0, 0.5]])
    assert np.isnan(tc.to_numpy(tc.solve(x, array([[1.0], [2.0]])))).all()
