"""What generated cases do not reach on OneFlow: large shapes, and cotangents that are slices."""

import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import tensorcompat as tc
from tensorcompat_oneflow.kernels.normalization import Channels


def conv2d(**options):
    return lambda api, *operands: api.conv2d(*operands, **options)


def plain(api):
    return tc if api is tc else torch


def batch_norm(api, x, weight, bias):
    return api.batch_norm(x, None, None, weight, bias, training=True)


IMAGES = (2, 64, 12, 11)
CALLS = {
    "one pixel": (conv2d(), IMAGES, (5, 64, 1, 1)),
    "one pixel-one image": (conv2d(), (1, 64, 16, 16), (1, 64, 1, 1)),
    "one pixel-no batch": (conv2d(), (64, 16, 16), (5, 64, 1, 1)),
    "one pixel-dilated": (conv2d(dilation=2), IMAGES, (5, 64, 1, 1)),
    "one pixel-bias": (conv2d(), IMAGES, (5, 64, 1, 1), (5,)),
    "one pixel-strided": (conv2d(stride=(1, 2)), IMAGES, (5, 64, 1, 1)),
    "one pixel-padded": (conv2d(padding=(0, 1)), IMAGES, (5, 64, 1, 1)),
    "one pixel-groups": (conv2d(groups=2), IMAGES, (6, 32, 1, 1)),
    "one pixel-small images": (conv2d(), (3, 1024, 2, 3), (7, 1024, 1, 1)),
    "one pixel-images of one": (conv2d(), (16, 1024, 1, 1), (2, 1024, 1, 1)),
    "two pixels": (conv2d(), IMAGES, (5, 64, 1, 2)),
    "batch_norm": (batch_norm, IMAGES, (64,), (64,)),
}


def noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(found, right):
    right = right.detach().numpy()
    assert_allclose(tc.to_numpy(found), right, rtol=0, atol=1e-5 * np.abs(right).max())


def two_orders(framework, api, function, leaves):
    """The result, the gradients of a loss, and the gradients of their squares."""
    out = function(api, *leaves)
    cotangent = framework.tensor(noise(tuple(out.shape), 9), dtype=out.dtype)
    first = framework.autograd.grad((out.sin() * cotangent).sum(), leaves, create_graph=True)
    sum((x * x).sum() for x in first).backward()
    return [out, *first, *(x.grad for x in leaves)]


@pytest.mark.parametrize("name", CALLS)
def test_values_and_two_derivatives_match_torch_in_float64(name):
    function, *shapes = CALLS[name]
    arrays = [noise(shape, seed) / 4 for seed, shape in enumerate(shapes)]
    exact = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    leaves = [flow.tensor(x, requires_grad=True) for x in arrays]
    expected = two_orders(torch, functional, function, exact)
    for found, right in zip(two_orders(flow, tc, function, leaves), expected, strict=True):
        assert_close(found, right)


VIEWS = {
    "reshape": (lambda api, x: plain(api).reshape(x, (3, 2)), (2, 3)),
    "permute": (lambda api, x: plain(api).permute(x, (1, 0)), (2, 3)),
    "new axis": (lambda api, x: plain(api).broadcast_to(x, (1, 2, 3)), (2, 3)),
    "broadcast": (lambda api, x: plain(api).broadcast_to(x, (2, 2, 3)), (2, 1)),
    "linear": (lambda api, *operands: api.linear(*operands), (2, 2, 3), (4, 3), (4,)),
    "layer_norm": (lambda api, x: api.layer_norm(x, (5,)), (2, 3, 5)),
    "group_norm": (lambda api, x: api.group_norm(x, 2), (2, 4, 5)),
}


@pytest.mark.parametrize("name", CALLS | VIEWS)
def test_operands_and_a_cotangent_that_are_detached_slices(name):
    def sliced(array):
        return flow.tensor(np.concatenate([-array, array]))[len(array) :].detach()

    function, *shapes = (CALLS | VIEWS)[name]
    arrays = [noise(shape, seed) for seed, shape in enumerate(shapes)]
    exact = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    leaves = [sliced(x).requires_grad_() for x in arrays]
    out, expected = function(tc, *leaves), function(functional, *exact)
    cotangent = noise(tuple(out.shape), 9)
    out.backward(sliced(cotangent))
    expected.backward(torch.tensor(cotangent).double())
    assert_close(out, expected)
    for found, right in zip(leaves, exact, strict=True):
        assert_close(found.grad, right.grad)


def test_a_layer_finds_its_moments_once_and_keeps_none_for_later(monkeypatch):
    calls, statistics = [], Channels.statistics
    monkeypatch.setattr(Channels, "statistics", lambda *args: calls.append(1) or statistics(*args))
    net = tc.nn.build(tc.nn.BatchNorm1d(1, eps=1e-12, momentum=1.0), "oneflow")
    x = flow.tensor([[10000.0], [10001.0], [10002.0]], requires_grad=True)
    assert_allclose(tc.to_numpy(net(x)).ravel(), [-(1.5**0.5), 0, 1.5**0.5], rtol=1e-6)
    assert (len(calls), net.running_mean.item(), net.running_var.item()) == (1, 10001, 1)
    with flow.no_grad():
        x.sub_(10000)
    out = tc.batch_norm(x, None, None, training=True, eps=1e-12)
    assert_allclose(tc.to_numpy(out).ravel(), [-(1.5**0.5), 0, 1.5**0.5], rtol=1e-6)
