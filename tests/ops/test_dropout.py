import nnabla as nn
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.extend import load_backend

ONES = np.ones(200, np.float32)


def all_differ(masks):
    return len({mask.tobytes() for mask in masks}) == len(masks)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_elements_are_dropped_independently_and_the_rest_scaled(array, p):
    tc.manual_seed(0)
    out = tc.to_numpy(tc.dropout(tc.broadcast_to(array(ONES), (200, 200)), p))
    dropped = out == 0
    assert_allclose(out[~dropped], 1 / (1 - p), rtol=1e-6)
    assert abs(dropped.mean() - p) < 0.015
    assert abs((dropped[1:] & dropped[:-1]).mean() - p * p) < 0.015
    assert abs((dropped[:, 1:] & dropped[:, :-1]).mean() - p * p) < 0.015


def test_a_dropped_element_that_is_not_finite_gives_nan(array):
    assert np.isnan(tc.to_numpy(tc.dropout(array(ONES * np.inf), 0.99))).any()


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_tensors_without_axes_or_elements(array, shape):
    out = tc.to_numpy(tc.dropout(array(np.ones(shape, np.float32))))
    assert out.shape == shape and set(out.flat) <= {0, 2}


def test_masks_follow_the_seed_and_do_not_repeat(array):
    own_seed = {"torch": torch.manual_seed, "oneflow": flow.manual_seed, "nnabla": nn.seed}

    def masks(seed, n):
        seed(n)
        plain = [tc.to_numpy(tc.dropout(array(ONES))) for _ in range(2)]
        slope = tc.grad(lambda x: tc.sum(tc.recompute(tc.dropout, x)))
        return plain + [tc.to_numpy(slope(array(ONES))) for _ in range(3)]

    for seed in (tc.manual_seed, own_seed.get(array.backend, tc.manual_seed)):
        assert_array_equal(masks(seed, 1), masks(seed, 1))
        assert all_differ(masks(seed, 1) + masks(seed, 2))


def squared(x):
    return tc.square(tc.dropout(x))


def nested(x):
    return tc.dropout(tc.recompute(squared, tc.dropout(x, 0.25)), 0.25)


REGIONS = [squared, lambda x: tc.recompute(squared, x), lambda x: tc.recompute(nested, x)]


@pytest.mark.parametrize("f", REGIONS)
def test_derivatives_use_the_mask_of_the_value(array, f):
    # Each function is c * x**2, with a random c.
    out, pullback = tc.vjp(f, array(ONES))
    out, (first,), (again,) = tc.to_numpy((out, pullback(array(ONES)), pullback(array(ONES))))
    assert 0 < np.count_nonzero(out) < 150
    assert_allclose(first, 2 * out, rtol=1e-6)
    assert_array_equal(first, again)

    slope, pullback = tc.vjp(tc.grad(lambda x: tc.sum(f(x))), array(ONES))
    assert_allclose(*tc.to_numpy((slope, *pullback(array(ONES)))), rtol=1e-6)

    if autodiff := load_backend(array.backend).autodiff:
        x = array(ONES, requires_grad=True)
        out = f(x)
        kept = tc.stop_gradient(out)
        loss = tc.sum(tc.sub(out, tc.mul(tc.mul(kept, 2), x)))
        assert_allclose(tc.to_numpy(autodiff.backward(loss, [x])), 0, atol=1e-4)


@pytest.mark.parametrize("f", REGIONS)
def test_a_static_graph_draws_anew_in_each_pass(f):
    x = tc.asarray(ONES, "nnabla", requires_grad=True)
    out, masks = f(x), []
    for _ in range(3):
        x.grad.zero()
        out.forward(clear_no_need_grad=True)
        masks.append(out.d.copy())
        out.backward(clear_buffer=True)
        assert_allclose(x.g, 2 * masks[-1], rtol=1e-6)
    assert all_differ(masks)


def test_on_torch_it_draws_what_torch_does():
    x = torch.ones(50, dtype=torch.bfloat16)
    torch.manual_seed(0)
    expected = torch.nn.functional.dropout(x, 0.3)
    for p in (0.3, np.float64(0.3)):
        torch.manual_seed(0)
        assert torch.equal(tc.dropout(x, p), expected)


def test_oneflow_regions_do_not_fall_into_a_cycle_of_seeds():
    def next_mask(seed):
        flow.manual_seed(seed)
        return tc.to_numpy(tc.recompute(tc.dropout, flow.ones(200)))

    # The generator reads only the lower 32 bits, so this is a seed that has come round again.
    assert all_differ([next_mask(5), next_mask(5 + (60_000 << 32))])
