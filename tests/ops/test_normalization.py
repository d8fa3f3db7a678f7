"""Normalisations, softmax and losses against torch's, at sizes that reach each kernel's paths."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensorcompat as tc
from tensorcompat.extend import load_backend


def batch_norm(api, x, weight, bias):
    return api.batch_norm(x, None, None, weight, bias, training=True)


def layer_norm(api, x, weight, bias):
    return api.layer_norm(x, tuple(weight.shape), weight, bias)


# Each function, and the shapes of its arguments.
CALLS = {
    "batch_norm-matrix": (batch_norm, (20, 3), (3,), (3,)),
    "batch_norm-long batch": (batch_norm, (3000, 2), (2,), (2,)),
    "batch_norm-prime batch": (batch_norm, (4099, 2), (2,), (2,)),
    "batch_norm-large images": (batch_norm, (2, 2, 90, 100), (2,), (2,)),
    "group_norm": (lambda api, x, w, b: api.group_norm(x, 2, w, b), (2, 4, 3000), (4,), (4,)),
    "instance_norm": (lambda api, x, w: api.instance_norm(x, weight=w), (2, 3, 5), (3,)),
    "layer_norm-long rows": (layer_norm, (2, 6000), (6000,), (6000,)),
    "layer_norm-many rows": (layer_norm, (30, 40, 8), (8,), (8,)),
    "rms_norm": (lambda api, x, w: api.rms_norm(x, (6000,), w), (2, 6000), (6000,)),
    "softmax-short": (lambda api, x: api.softmax(x, -1), (2, 5)),
    "softmax-long": (lambda api, x: api.softmax(x, -1), (2, 20000)),
    "log_softmax-short": (lambda api, x: api.log_softmax(x, -1), (2, 5)),
    "log_softmax-long": (lambda api, x: api.log_softmax(x, -1), (2, 20000)),
    "linear": (lambda api, x, w, b: api.linear(x, w, b), (40, 50, 3), (2, 3), (2,)),
}


@pytest.mark.parametrize("recomputed", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_native_gradients_match_torch_in_float64(framework, name, recomputed):
    function, *shapes = CALLS[name]
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    exact = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    expected = function(functional, *exact) + 1
    cotangent = rng.standard_normal(tuple(expected.shape), np.float32)
    expected.backward(torch.tensor(cotangent).double())

    def shifted(*inputs):
        # The gradient of the sum does not read the op's result, so a region may drop that.
        return tc.add(function(tc, *inputs), 1)

    leaves = [tc.asarray(x, framework, requires_grad=True) for x in arrays]
    out = tc.recompute(shifted, *leaves) if recomputed else shifted(*leaves)
    values = tc.to_numpy(out)
    loss = tc.sum(tc.mul(out, tc.asarray(cotangent, framework)))
    gradients = tc.to_numpy(list(load_backend(framework).autodiff.backward(loss, leaves)))
    for found, right in zip(
        [values, *gradients], [expected, *(x.grad for x in exact)], strict=True
    ):
        right = right.detach().numpy()
        np.testing.assert_allclose(found, right, rtol=0, atol=1e-5 * np.abs(right).max())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_default_eps_of_rms_norm_is_torchs(dtype):
    x = torch.tensor([1e-8, -2e-8], dtype=dtype)
    np.testing.assert_allclose(tc.rms_norm(x.numpy(), 2), functional.rms_norm(x, (2,)), rtol=1e-6)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("op", ["mse_loss", "l1_loss"])
def test_weighted_distances_match_torch(op, reduction):
    x, target, weight = torch.tensor(np.random.default_rng(0).random((3, 4, 5)))
    torch.testing.assert_close(
        getattr(tc, op)(x, target, reduction=reduction, weight=weight),
        getattr(functional, op)(x, target, reduction=reduction, weight=weight),
    )


def test_running_statistics_are_not_written(array):
    x, mean, var = array([[[1.0, 5.0]], [[2.0, 9.0]]]), array([0.5]), array([2.0])
    tc.to_numpy((tc.batch_norm(x, mean, var, training=True), tc.instance_norm(x, mean, var)))
    assert [value.tolist() for value in tc.to_numpy((mean, var))] == [[0.5], [2.0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda api, x, w: api.linear(x, w.expand(3, 4), w[:3]),
        lambda api, x, w: api.layer_norm(x, (4,), w, w),
        lambda api, x, w: api.group_norm(x, 2, w, w),
        lambda api, x, w: api.batch_norm(x, w, w, w, w),
        lambda api, x, w: api.cross_entropy(x, torch.tensor([0, 3]), w),
        lambda api, x, w: api.mse_loss(x, w.expand(2, 4)),
        lambda api, x, w: api.binary_cross_entropy_with_logits(x, w.expand(2, 4), pos_weight=w),
    ],
)
def test_autocast_gives_what_it_gives_for_torchs_own(call):
    x, w = torch.linspace(-2, 2, 8).reshape(2, 4).bfloat16(), torch.linspace(0.1, 0.9, 4)
    with torch.autocast("cpu"):
        torch.testing.assert_close(call(tc, x, w), call(functional, x, w))
