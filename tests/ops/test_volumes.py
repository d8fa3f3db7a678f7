"""The ops on volumes and patches, against torch's own and where generated cases do not reach."""

from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.core import trees

VOLUME, IMAGE, FILTERS = (2, 4, 5, 6, 7), (2, 8, 6, 4), (4, 2, 2, 3, 2)
# The shapes of the tensors, and the other arguments.
CALLS = {
    "conv3d": ([VOLUME, FILTERS, (4,)], ((2, 1, 2), (1, 0, 1), (1, 2, 1), 2)),
    "conv_transpose3d": ([VOLUME, FILTERS, (4,)], ((2, 1, 2), 1, (1, 0, 0), 2, (2, 1, 1))),
    "max_pool3d": ([VOLUME], ((2, 3, 2), 2, 1, (1, 1, 2), True, True)),
    "avg_pool3d": ([VOLUME], (3, 2, (1, 0, 1), True, False)),
    "adaptive_avg_pool3d": ([VOLUME], ((2, None, 9),)),
    "adaptive_max_pool1d": ([(2, 3, 7)], (4, True)),
    "adaptive_max_pool2d": ([IMAGE], ((3, 2), True)),
    "adaptive_max_pool3d": ([VOLUME], ((2, None, 9), True)),
    "pixel_shuffle": ([IMAGE], (2,)),
    "pixel_unshuffle": ([IMAGE], (2,)),
    "im2col": ([IMAGE], ((2, 3), (2, 1), (1, 0), (1, 2))),
    "col2im": ([(2, 12, 18)], ((6, 7), (2, 3), (2, 1), (1, 0), (1, 2))),
}
TORCH_NAMES = {"im2col": "unfold", "col2im": "fold"}


def tied(*shape):
    return np.random.default_rng(0).integers(-2, 3, shape).astype("float32")


def results_and_gradients(function, arrays, backend):
    tensors = [tc.asarray(x, backend) for x in arrays]
    out, pullback = tc.vjp(lambda *xs: trees.leaves(function(*xs))[0], *tensors)
    gradients = pullback(tc.asarray(tied(*out.shape), backend))
    return tc.to_numpy([*trees.leaves(function(*tensors)), *gradients])


def assert_agree(ours, backend, theirs, arrays):
    found = results_and_gradients(ours, arrays, backend)
    for one, other in zip(found, results_and_gradients(theirs, arrays, "torch"), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        assert_allclose(one, other, atol=1e-5)


def with_options(namespace, op):
    function = getattr(namespace, TORCH_NAMES.get(op, op) if namespace is F else op)
    return lambda *tensors: function(*tensors, *CALLS[op][1])


@pytest.mark.parametrize("op", CALLS)
def test_it_agrees_with_torch(backend, op):
    arrays = [tied(*shape) for shape in CALLS[op][0]]
    assert_agree(with_options(tc, op), backend, with_options(F, op), arrays)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("stride", [1, 2])
def test_unpooling_agrees_with_torch(backend, axes, stride):
    def round_trip(namespace, **options):
        pool, unpool = (getattr(namespace, f"max_{name}{axes}d") for name in ("pool", "unpool"))
        return lambda x: unpool(
            *pool(x, 2, stride, return_indices=True), 2, stride, 0, x.shape, **options
        )

    ours = round_trip(tc, torch_gradient=stride == 1)
    assert_agree(ours, backend, round_trip(F), [tied(*VOLUME[: 2 + axes])])


def test_a_maximum_that_two_windows_share_gets_its_gradient_once(array):
    def total(x):
        return tc.sum(tc.max_unpool1d(*tc.max_pool1d(x, 2, 1, return_indices=True), 2, 1))

    assert_array_equal(tc.to_numpy(tc.grad(total)(array([[1.0, 5, 2]]))), [[0, 1, 0]])


@pytest.mark.parametrize("op", ["max_pool3d", "adaptive_max_pool3d"])
def test_the_index_of_a_maximum_is_torchs_at_nan_and_minus_infinity(backend, op):
    values, shares = np.float32([0, 1, np.nan, -np.inf]), [0.05, 0.05, 0.1, 0.8]
    x = np.random.default_rng(0).choice(values, VOLUME, p=shares)
    found = with_options(tc, op)(tc.asarray(x, backend))
    for one, other in zip(tc.to_numpy(found), with_options(F, op)(torch.tensor(x)), strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("op", CALLS)
def test_half_precision_passes_through_on_torch(op):
    tensors = [torch.tensor(tied(*shape)) for shape in CALLS[op][0]]
    expected = trees.leaves(with_options(tc, op)(*tensors))[0]
    found = trees.leaves(with_options(tc, op)(*(x.bfloat16() for x in tensors)))[0]
    assert found.dtype == torch.bfloat16
    assert_allclose(found.float(), expected, atol=0.02)


@pytest.mark.parametrize("op", [tc.conv3d, tc.conv_transpose3d])
@pytest.mark.parametrize("sizes", [(50_000, 1, 1), (1, 50_000, 1), (1, 1, 50_000), (40, 40, 40)])
def test_the_gradients_of_a_layer_keep_their_digits_over_a_large_volume(backend, op, sizes):
    x = tc.full((1, 2, *sizes), 0.1, backend=backend)
    out, pullback = tc.vjp(
        lambda *own: op(x, *own), tc.ones(2, 2, 1, 1, 1, like=x), tc.ones(2, like=x)
    )
    by_weight, by_bias = tc.to_numpy(pullback(tc.full_like(out, 0.7)))
    assert_allclose(by_weight, 0.07 * np.prod(sizes), rtol=1e-4)
    assert_allclose(by_bias, 0.7 * np.prod(sizes), rtol=1e-4)


def test_large_windows_keep_their_digits(backend):
    x = tc.full((1, 1, 80, 80, 80), 0.1, backend=backend)
    means = tc.avg_pool3d(x, 40), tc.adaptive_avg_pool3d(x, 2), tc.adaptive_avg_pool3d(x, (1, 3, 1))
    for mean in tc.to_numpy(means):
        assert_allclose(mean, 0.1, rtol=2e-5)


def test_a_port_of_torchs_functions_calls_each_once():
    class Source(torch.nn.Module):
        def forward(self, *tensors):
            given = iter(tensors)
            results = [with_options(F, op)(*islice(given, len(CALLS[op][0]))) for op in CALLS]
            return [trees.leaves(result)[0] for result in results]

    tensors = tuple(torch.tensor(tied(*shape)) for shapes, _ in CALLS.values() for shape in shapes)
    net = tc.port(Source().eval(), tensors, to="torch")
    with torch.no_grad(), torch.profiler.profile() as profile:
        net(*tensors)
    calls = [event.name for event in profile.events() if event.cpu_parent is None]
    assert sorted(name for name in calls if name[6:] in CALLS) == sorted(
        f"aten::{op}" for op in CALLS
    )
