"""Sampling, resizing and suppression against PyTorch's and torchvision's own functions."""

import itertools
import sys

import nnabla as nn
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_torch.kernels import sampling

PADDINGS = ("zeros", "border", "reflection")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def observed(function, arrays, backend):
    out, pullback = tc.vjp(function, *(tc.asarray(x, backend) for x in arrays))
    cotangent = tc.asarray(normal(*out.shape), like=out, dtype=tc.dtype_of(out))
    return tc.to_numpy([out, *pullback(cotangent)])


def assert_agrees(op, native, arrays, backend="numpy", **options):
    found = observed(lambda *xs: op(*xs, **options), arrays, backend)
    expected = observed(lambda *xs: native(*xs, **options), arrays, "torch")
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=5e-5, err_msg=str(options))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_agrees_with_torch_also_on_ties_and_borders(mode):
    for padding, aligned, spatial in itertools.product(PADDINGS, (False, True), (2, 3)):
        if spatial == 3 and mode == "bicubic":
            continue
        x, grid = normal(2, 3, *(3, 4, 5)[:spatial]), normal(2, *[7] * spatial, spatial) * 1.5
        grid[0] = np.round(grid[0] * 4) / 4
        options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        assert_agrees(tc.grid_sample, F.grid_sample, [x, grid], **options)


def test_a_point_that_is_not_finite_spoils_no_other(backend):
    x = tc.asarray([[[[0.0, 4.0]]]], backend)
    grid = tc.asarray([[[[np.nan, 0], [np.inf, 0], [0, -np.inf], [0.25, 0]]]], backend)
    for padding in PADDINGS:
        assert tc.to_numpy(tc.grid_sample(x, grid, padding_mode=padding))[0, 0, 0, 3] == 3


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_affine_grid_agrees_with_torch():
    for size, aligned in itertools.product([(2, 3, 4, 5), (2, 1, 3, 1, 4)], (False, True)):
        theta = normal(2, len(size) - 2, len(size) - 1)
        assert_agrees(tc.affine_grid, F.affine_grid, [theta], size=size, align_corners=aligned)


@pytest.mark.parametrize(
    "options",
    [
        {"size": (31, 5), "mode": "bicubic"},
        {"size": (5, 31), "mode": "bicubic", "align_corners": True},
        {"scale_factor": (1.05, 0.6), "mode": "bicubic"},
        {"size": (4, 20), "mode": "bicubic", "antialias": True},
        {"size": (4, 20), "mode": "bicubic", "antialias": True, "align_corners": True},
        {"scale_factor": (0.3, 1.7), "mode": "lanczos", "antialias": True},
        {"scale_factor": (0.3, 1.7), "mode": "area"},
        {"size": (3, 17, 6), "mode": "area"},
        {"scale_factor": (1.1, 0.4, 2), "mode": "trilinear"},
        {"size": (3, 17, 6), "mode": "trilinear", "align_corners": True},
    ],
    ids=str,
)
def test_interpolate_agrees_with_torch(options):
    if options["mode"] == "lanczos" and not hasattr(torch._C._nn, "_upsample_lanczos2d_aa"):
        pytest.skip("this torch has no Lanczos filter")
    spatial = len(options.get("size") or options["scale_factor"])
    x = normal(1, 2, *(4, 13, 14)[-spatial:])
    assert_agrees(tc.interpolate, F.interpolate, [x], **options)


def test_gradients_keep_their_digits_over_many_points(backend):
    theta, pixel = tc.zeros(1, 2, 3, backend=backend), tc.ones(1, 1, 1, 1, backend=backend)
    for function, x in (
        (lambda theta: tc.affine_grid(theta, (1, 1, 500, 500)), theta),
        (lambda x: tc.grid_sample(x, tc.zeros(1, 500, 500, 2, like=x)), pixel),
    ):
        out, pullback = tc.vjp(function, x)
        (gradient,) = tc.to_numpy(pullback(tc.full_like(out, 0.1)))
        assert_allclose(gradient.flat[-1], 25_000, rtol=1e-4)


def deformed(function):
    return lambda x, offset, weight, bias, mask: function(
        x, offset, weight, bias, (2, 1), (1, 2), (1, 2), mask
    )


def test_deform_conv2d_agrees_with_torchvision_also_on_whole_offsets(backend):
    offset = normal(2, 36, 3, 6) * 2
    offset[0] = np.round(offset[0] / 2)
    arrays = [normal(2, 6, 5, 4), offset, normal(4, 3, 3, 2), normal(4), normal(2, 18, 3, 6)]
    assert_agrees(
        deformed(tc.deform_conv2d), deformed(torchvision.ops.deform_conv2d), arrays, backend
    )


def by_backward(case):
    leaves = [torch.tensor(x, requires_grad=True) for x in case.leaves]
    out = case.call(leaves, "torch")
    out.backward(torch.tensor(normal(*out.shape)))
    return tc.to_numpy([out, *(x.grad for x in leaves)])


def test_torchvisions_kernel_gives_what_the_definition_does(monkeypatch):
    cases = valid_cases("deform_conv2d", ["float64"], 40, "tests").cases()
    cases = [case for case in cases if {"ordinary", "small integers"} & {*case.labels}]
    found = [by_backward(case) for case in cases]
    monkeypatch.delitem(sys.modules, "torchvision.ops")
    assert len(cases) > 10
    for results, case in zip(found, cases, strict=True):
        count = 1 if np.isnan(results[0]).any() else None
        for one, other in zip(results[:count], by_backward(case)[:count], strict=True):
            assert_allclose(one, other, atol=1e-9)


def test_kernels_without_a_second_derivative_get_that_of_the_definition(monkeypatch):
    monkeypatch.setattr(sampling, "_HAS_SECOND_DERIVATIVE", False)
    x = torch.tensor(normal(1, 2, 2, 2), dtype=torch.float64, requires_grad=True)
    weight = torch.tensor(normal(1, 2, 1, 1), dtype=torch.float64, requires_grad=True)
    for function in (lambda x, _: tc.grid_sample(x, x), lambda x, w: tc.deform_conv2d(x, x, w)):
        assert torch.autograd.gradcheck(function, (x, weight))
        assert torch.autograd.gradgradcheck(function, (x, weight))


def detections(count, seed=0):
    """Whole corners and rounded scores, which tie with each other and with the thresholds."""
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 12, (count, 2))
    boxes = np.concatenate([starts, starts + rng.integers(0, 6, (count, 2))], 1)
    return boxes.astype("float32"), rng.random(count).round(1).astype("float32")


def kept_by_torchvision(boxes, scores, threshold):
    return torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold).numpy()


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7])
def test_nms_agrees_with_torchvision(backend, threshold):
    arrays = detections(150)
    expected = kept_by_torchvision(*arrays, threshold)
    tensors = [tc.asarray(x, backend) for x in arrays]
    assert_array_equal(tc.to_numpy(tc.nms(*tensors, threshold)), expected)
    mask = tc.to_numpy(tc.nms_mask(*tensors, threshold))
    assert_array_equal(np.flatnonzero(mask), np.sort(expected))


def test_a_static_graph_suppresses_the_boxes_that_it_is_fed():
    # The first boxes do not overlap. Each of the later ones decides on its neighbour.
    apart, chain = (np.float32(np.arange(9)[:, None] * [n, 0, n, 0] + [0, 0, 3, 1]) for n in (9, 1))
    with nn.auto_forward(False):
        boxes, scores = tc.asarray(apart, "nnabla"), tc.zeros(9, backend="nnabla")
        mask, indices = tc.nms_mask(boxes, scores, 0.25), tc.nms(boxes, scores, 0.25)
        boxes.d = chain
        assert tc.to_numpy(mask).tolist() == [True, False] * 4 + [True]
        with pytest.raises(tc.ArgumentError, match="must keep the 9"):
            tc.to_numpy(indices)
