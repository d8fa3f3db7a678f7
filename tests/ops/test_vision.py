"""Convolution, pooling and resampling, where generated cases do not reach."""

import itertools
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.ops import regions
from tensorcompat_conformance.generate.case_stream import valid_cases

BOXES = np.float32(
    [[1, 0.3, 1.1, 17.2, 9.4], [0, -6.1, -3.2, 4.7, 30.3], [1, 5.2, 5.1, 5.4, 4.3], [0, 2, 2, 9, 7]]
)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def value_and_gradient(function, x):
    out, pullback = tc.vjp(function, x)
    return tc.to_numpy(
        (out, pullback(tc.asarray(normal(*out.shape), dtype=tc.dtype_of(out), like=x))[0])
    )


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=3e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"size": (22, 46)},
        {"scale_factor": (1.7, 0.6)},
        {"scale_factor": (1.02, 2.03)},
        {"size": (11, 31), "mode": "nearest-exact"},
        {"size": (70, 5), "mode": "bilinear"},
        {"size": (9, 33), "mode": "bilinear", "align_corners": True},
        {"scale_factor": (0.3, 2.5), "mode": "bilinear"},
        {"scale_factor": 0.3, "mode": "bilinear", "recompute_scale_factor": True},
        {"size": (5, 20), "mode": "bilinear", "antialias": True},
    ],
    ids=str,
)
def test_interpolate_agrees_with_torch_on_longer_axes(backend, options):
    x = normal(1, 2, 26, 14)
    assert_close(
        value_and_gradient(lambda x: tc.interpolate(x, **options), tc.asarray(x, backend)),
        value_and_gradient(lambda x: F.interpolate(x, **options), torch.tensor(x)),
    )


def test_linear_weights_keep_their_digits_on_a_long_axis():
    x = normal(1, 1, 100_003)
    exact = np.interp(
        (np.arange(70_001) + 0.5) * 100_003 / 70_001, np.arange(100_003) + 0.5, x[0, 0]
    )
    assert_allclose(tc.interpolate(x, 70_001, mode="linear")[0, 0], exact, atol=1e-4)


@pytest.mark.parametrize(("ratio", "aligned"), [*itertools.product((-1, 2), (False, True))])
def test_roi_align_agrees_with_torchvision(backend, ratio, aligned):
    def pooled(function, backend):
        x, boxes = tc.asarray(normal(2, 2, 9, 12), backend), tc.asarray(BOXES, backend)
        return value_and_gradient(lambda x: function(x, boxes, (2, 3), 0.7, ratio, aligned), x)

    assert_close(pooled(tc.roi_align, backend), pooled(torchvision.ops.roi_align, "torch"))


def test_a_box_that_is_widened_to_a_pixel_is_sampled_once(array):
    # Rounding takes some of these sides past one pixel, where a second sample would be due.
    starts = np.linspace(0.01, 2, 60, dtype="f4")
    boxes = np.stack([0 * starts, starts, starts, starts + 0.1, starts + 0.1], 1)
    x = normal(1, 1, 4, 4)
    expected = torchvision.ops.roi_align(torch.tensor(x), torch.tensor(boxes), 1)
    assert_allclose(tc.to_numpy(tc.roi_align(array(x), array(boxes), 1)), expected, atol=1e-5)


def test_torchvisions_kernel_is_right_on_the_generated_cases():
    # The suite's workers do not import torchvision, so they check the decomposition.
    for case in valid_cases("roi_align", ["float64"], 300, "tests").cases():

        def pooled(backend, case=case):
            x, *boxes = (tc.asarray(leaf, backend) for leaf in case.leaves)
            return value_and_gradient(lambda x: case.call([x, *boxes], backend), x)

        for found, expected in zip(pooled("torch"), pooled("numpy"), strict=True):
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            assert_allclose(found, expected, atol=1e-9 * largest)


def test_torchvisions_kernel_gains_a_second_derivative():
    x = torch.tensor(normal(2, 1, 3, 4)).double().requires_grad_()
    boxes = torch.tensor(BOXES).double()
    assert torch.autograd.gradgradcheck(lambda x: tc.roi_align(x, boxes, 2) ** 2, x)


def test_roi_align_exports_without_torchvision(monkeypatch):
    monkeypatch.delitem(sys.modules, "torchvision.ops")

    class Pool(torch.nn.Module):
        def forward(self, x, boxes):
            return tc.roi_align(x, boxes, 2)

    x, boxes, auto = torch.tensor(normal(2, 2, 9, 12)), torch.tensor(BOXES), torch.export.Dim.AUTO
    program = torch.export.export(Pool(), (x, boxes), dynamic_shapes=({2: auto}, {0: auto}))
    x, boxes = torch.tensor(normal(2, 2, 20, 12)), boxes[:3]
    expected = torchvision.ops.roi_align(x, boxes, 2)
    assert_close([program.module()(x, boxes)], [expected])


def test_roi_align_gives_the_same_a_few_boxes_at_a_time(monkeypatch):
    x = normal(2, 2, 9, 12)
    expected = value_and_gradient(lambda x: tc.roi_align(x, BOXES, 3), x)
    monkeypatch.setattr(regions, "_GATHER_LIMIT", 1)
    assert_close(value_and_gradient(lambda x: tc.roi_align(x, BOXES, 3), x), expected)


@pytest.mark.parametrize("ratio", [-1, 2])
def test_nan_outside_a_box_stays_outside(array, ratio):
    x = np.full((2, 1, 12, 12), np.nan, np.float32)
    x[1, :, 2:9, 2:9] = 3
    out = tc.roi_align(array(x), array([[1.0, 4, 4, 6, 7]]), 2, sampling_ratio=ratio)
    assert_allclose(tc.to_numpy(out), np.full((1, 1, 2, 2), 3), rtol=1e-6)


def test_a_vast_box_costs_no_more_than_the_image(array):
    out = tc.roi_align(array(np.ones((1, 1, 4, 4), "f4")), array([[0.0, 0, 0, 1e6, 1e6]]), 1)
    if array.backend == "nnabla" and hasattr(out, "info") and not out.info.computed_eagerly:
        with pytest.raises(tc.ArgumentError, match="needs a sampling_ratio"):
            tc.to_numpy(out)
    else:
        assert_allclose(tc.to_numpy(out), [[[[16e-12]]]], rtol=1e-4)


def test_a_vast_window_costs_no_more_than_the_input(array):
    x, geometry = array([[[1.0, 5, 3]]]), (2**20, 2**20, 2**19)
    assert_array_equal(tc.to_numpy(tc.max_pool1d(x, *geometry)), [[[5]]])
    assert_array_equal(tc.to_numpy(tc.avg_pool1d(x, *geometry, count_include_pad=False)), [[[3]]])


def test_the_index_of_a_maximum_is_torchs_at_ties_nan_and_minus_infinity(backend):
    x = np.random.default_rng(0).choice(
        [0, 1, np.nan, -np.inf], (3, 2, 7, 8), p=[0.1, 0.1, 0.1, 0.7]
    )
    x = x.astype(np.float32)
    found = tc.max_pool2d(tc.asarray(x, backend), 3, 2, 1, ceil_mode=True, return_indices=True)
    expected = F.max_pool2d(torch.tensor(x), 3, 2, 1, ceil_mode=True, return_indices=True)
    for one, other in zip(tc.to_numpy(found), expected, strict=True):
        assert_array_equal(one, other)


def test_an_exported_image_network_takes_other_sizes():
    class Network(torch.nn.Module):
        def forward(self, x, weight):
            x = tc.max_pool2d(tc.conv2d(x, weight, stride=2, padding="same"), 3, 2, 1)
            x = tc.avg_pool2d(tc.conv_transpose2d(x, weight, stride=2, output_padding=1), 2)
            x = tc.interpolate(tc.interpolate(x, scale_factor=2), scale_factor=1.5, mode="bilinear")
            return x, tc.adaptive_avg_pool2d(x, 1)

    weight, sizes = (
        torch.tensor(normal(2, 2, 3, 3)),
        dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),
    )
    example = (torch.tensor(normal(2, 2, 32, 40)), weight)
    program = torch.export.export(Network(), example, dynamic_shapes=(sizes, None))
    x = torch.tensor(normal(3, 2, 23, 17))
    assert_close(program.module()(x, weight), Network()(x, weight))


@pytest.mark.parametrize("stranger", range(3))
def test_a_convolution_refuses_operands_on_two_devices(stranger):
    operands = [torch.ones(1, 1, 3), torch.ones(1, 1, 2), torch.ones(1)]
    operands[stranger] = operands[stranger].to("meta")
    with pytest.raises(tc.ArgumentError, match="one device"):
        tc.conv1d(*operands)


@pytest.mark.parametrize(("op", "length"), [(tc.conv1d, 3), (tc.conv_transpose1d, 1)])
def test_a_stride_that_is_never_taken_may_be_of_any_length(backend, op, length):
    def results(name, stride):
        x, weight = tc.asarray(normal(2, 2, length), name), tc.asarray(normal(2, 2, 2), name)
        return value_and_gradient(lambda weight: op(x, weight, stride=stride), weight)

    assert_close(results(backend, 2**31 - 1), results("numpy", 2))
