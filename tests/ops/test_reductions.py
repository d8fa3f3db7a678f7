"""Reductions, rankings and products, where generated cases are too small or too rare to tell."""

import numpy as np
import pytest
import torch

import tensorcompat as tc
from tensorcompat.extend import load_backend


def native_gradient(backend, function, values):
    x = tc.asarray(values, backend, requires_grad=True)
    (gradient,) = load_backend(backend).autodiff.backward(tc.sum(function(x)), [x])
    return tc.to_numpy(gradient)


def test_long_sums_keep_their_digits(backend):
    x = tc.full((100_003, 2), 0.1, backend=backend)
    np.testing.assert_allclose(tc.to_numpy(tc.sum(x, 0)), 10_000.3, rtol=4e-6)
    np.testing.assert_allclose(tc.to_numpy(tc.mean(x)), 0.1, rtol=4e-6)
    expected = 0.1 * np.arange(1, 100_004)
    np.testing.assert_allclose(tc.to_numpy(tc.cumsum(x, 0))[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(100_003, 2), (300, 400, 2)])
@pytest.mark.parametrize("op", [tc.add, tc.mul])
def test_the_native_gradient_of_a_long_broadcast_keeps_its_digits(framework, op, shape):
    ones = tc.ones(shape, backend=framework)
    gradient = native_gradient(framework, lambda x: tc.mul(op(ones, x), 0.1), [1.0, 2.0])
    np.testing.assert_allclose(gradient, 0.05 * np.prod(shape), rtol=1e-5)


def test_ties_at_infinity_share_the_native_gradient(framework):
    gradient = native_gradient(framework, tc.amax, [np.inf, 1.0, np.inf, -np.inf])
    assert gradient.tolist() == [0.5, 0, 0.5, 0]


def test_the_lowest_integer_is_the_minimum():
    for backend in ("numpy", "torch", "oneflow"):
        x = tc.asarray([0, -(2**63), 2**63 - 1], backend)
        assert tc.to_numpy(tc.amin(x)) == -(2**63)
        assert tc.to_numpy(tc.argmin(x)) == 1


@pytest.mark.parametrize(
    ("values", "row_sums"),
    [([2.0, 3.0, 5.0], [8, 7, 5]), ([0.0, 3.0, 5.0], [8, 5, 3]), ([0.0, 0.0, 5.0], [5, 5, 0])],
)
def test_the_second_derivative_of_prod_with_zeros(array, values, row_sums):
    found = tc.grad(lambda x: tc.sum(tc.grad(tc.prod)(x)))(array(values))
    assert tc.to_numpy(found).tolist() == row_sums


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("size", [40, 5000, 70_000])
def test_sort_and_topk_match_a_stable_torch_sort(backend, size, descending):
    rng = np.random.default_rng(0)
    pool = [*rng.standard_normal(size // 4), 0.0, -0.0, *[np.nan, np.inf, -np.inf] * 3]
    values = rng.choice(pool, (2, size)).astype("float32")
    expected = torch.tensor(values).sort(descending=descending, stable=True).indices.numpy()
    x = tc.asarray(values, backend)
    np.testing.assert_array_equal(tc.to_numpy(tc.sort(x, -1, descending).indices), expected)
    found = tc.topk(x, 9, largest=descending).indices
    np.testing.assert_array_equal(tc.to_numpy(found), expected[:, :9])


def test_topk_without_ties_is_torchs_own_and_can_be_mapped():
    x = torch.tensor(np.random.default_rng(0).standard_normal((3, 50)))
    for found in (tc.topk(x, 4), torch.vmap(lambda row: tuple(tc.topk(row, 4)))(x)):
        torch.testing.assert_close(tuple(found), tuple(torch.topk(x, 4)), rtol=0, atol=0)


def test_std_of_equal_values_has_no_gradient(array):
    assert not tc.to_numpy(tc.grad(tc.std)(array([0.1] * 7))).any()


@pytest.mark.parametrize("dim", [None, (), 0, (0, 1)])
@pytest.mark.parametrize("op", ["any", "all", "sum"])
def test_the_axes_that_dim_names_are_torchs(op, dim):
    x = torch.tensor([[0, 2], [3, 4]])
    np.testing.assert_array_equal(getattr(tc, op)(x.numpy(), dim), getattr(torch, op)(x, dim))


def test_einsum_takes_an_ellipsis_in_lists_of_labels(backend):
    a, b = np.arange(12).reshape(2, 2, 3), np.arange(6).reshape(3, 2)
    found = tc.einsum(tc.asarray(a, backend), [..., 0], tc.asarray(b, backend), [0, 1], [1, ...])
    np.testing.assert_array_equal(tc.to_numpy(found), np.moveaxis(a @ b, -1, 0))


def test_einsum_does_not_multiply_unrelated_operands_first():
    x = np.ones(10**6)
    assert tc.einsum("i,j,i,j", x, x, x, x) == 1e12


def test_a_long_integer_product_on_oneflow_is_exact():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**27), 2**27, (2, 170, 170))
    found = tc.matmul(tc.asarray(a, "oneflow"), tc.asarray(b, "oneflow"))
    np.testing.assert_array_equal(tc.to_numpy(found), a @ b)


@pytest.mark.parametrize("order", [200, 1e39, -200, -1e39])
def test_a_norm_of_high_order_stays_in_range(framework, order):
    values = [3e3, -4e-3]
    norm = tc.vector_norm(tc.asarray(values, framework), order)
    np.testing.assert_allclose(tc.to_numpy(norm), 3e3 if order > 0 else 4e-3, rtol=1e-6)
    gradient = native_gradient(framework, lambda x: tc.vector_norm(x, order), values)
    np.testing.assert_allclose(gradient, [1, 0] if order > 0 else [0, -1], atol=1e-6)


def test_a_norm_of_many_halves_stays_in_range():
    norm = tc.vector_norm(torch.full((10**6,), 2.0, dtype=torch.float16), 3)
    assert (norm.dtype, norm.item()) == (torch.float16, 200)


@pytest.mark.parametrize("form", ["classes", "probabilities", "log_softmax"])
def test_the_gradient_of_a_smoothed_loss_over_many_classes_keeps_its_digits(framework, form):
    classes = 16_000
    label = tc.asarray([0], framework)
    certain = tc.astype(tc.one_hot(label, classes), "float32")
    smoothed = tc.add(tc.mul(certain, 0.7), 0.3 / classes)
    losses = {
        "classes": lambda x: tc.cross_entropy(x, label, label_smoothing=0.3),
        "probabilities": lambda x: tc.cross_entropy(x, smoothed),
        "log_softmax": lambda x: tc.neg(tc.mul(tc.log_softmax(x, 1), smoothed)),
    }
    gradient = native_gradient(framework, losses[form], np.zeros((1, classes), "float32"))
    np.testing.assert_allclose(gradient[0, 1:], 0.7 / classes, rtol=4e-6)


@pytest.mark.parametrize("smoothing", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("weight", [[0, 0, 1], [0, 0, 0], [1, -1, 1], [-1, 1, 1], [1, -1, -9]])
def test_a_mean_loss_over_no_weight_is_that_of_torch(backend, weight, smoothing):
    logits = np.array([[0, -1, 3], [2, 1, 0], [1, 1, 1]], "float32")
    operands = logits, np.array([0, 1, -100]), np.array(weight, "float32")
    expected = torch.nn.functional.cross_entropy(
        *map(torch.from_numpy, operands), label_smoothing=smoothing
    )
    loss = tc.cross_entropy(*(tc.asarray(x, backend) for x in operands), label_smoothing=smoothing)
    np.testing.assert_array_equal(tc.to_numpy(loss), expected.numpy())


@pytest.mark.parametrize("length", [128, 500, 1024, 4099])
@pytest.mark.parametrize("op", ["broadcast_to", "log_softmax"])
def test_a_sum_of_equal_cotangents_keeps_its_digits(framework, op, length):
    weights = np.random.default_rng(0).uniform(1, 2, (100, 1)).astype("float32")
    cotangent = tc.asarray(np.repeat(weights, length, 1), framework)
    if op == "broadcast_to":
        width, argument, expected, scale = 1, (100, length), length, length
    else:
        width, argument, expected, scale = length, 1, 0, 1
    zeros = np.zeros((100, width), "float32")
    gradient = native_gradient(
        framework, lambda x: tc.mul(getattr(tc, op)(x, argument), cotangent), zeros
    )
    allowed = 32 * np.finfo("float32").eps * scale
    np.testing.assert_allclose(gradient / weights, expected, rtol=0, atol=allowed)
