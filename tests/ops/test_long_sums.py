"""Equal terms drift most in a running sum. Values and gradients must stay near float64's."""

import numpy as np
import pytest
import torch

import tensorcompat as tc

N = 60_000


def first(count, like):
    return tc.zeros(count, dtype="int64", like=like)


def with_a_peak(x):
    return tc.add(x, tc.eq(tc.arange(x.shape[-1], like=x), x.shape[-1] // 2))


def affine(norm):
    """The input is constant for the gradient, whose true value would be rounding noise."""

    def call(x, weight, bias):
        ramp = tc.reshape(tc.arange(4, like=x), (4, *[1] * (len(x.shape) - 2)))
        return norm(tc.mul(tc.stop_gradient(x), ramp), weight, bias)

    return call


def attention(query, key, value):
    return tc.scaled_dot_product_attention(tc.stop_gradient(query), tc.stop_gradient(key), value)


CALLS = {
    "scatter_add": (lambda x, src: tc.scatter_add(x, 0, first(N, x), src), (1,), (N,)),
    "gather": (lambda x: tc.gather(x, 0, first(N, x)), (2,)),
    "index_select": (lambda x: tc.index_select(x, 0, first(N, x)), (2,)),
    "embedding": (lambda x: tc.embedding(first(N, x), x, 1), (2, 2)),
    "getitem": (lambda x: tc.getitem(x, (first(N, x), first(N, x))), (2, 2)),
    "nearest": (lambda x: tc.interpolate(x, N), (1, 1, 2)),
    "linear": (lambda x: tc.interpolate(x, N, mode="linear"), (1, 1, 2)),
    "replicate": (lambda x: tc.pad(x, (N, 0), "replicate"), (1, 1, 2)),
    "max_pool": (lambda x: tc.max_pool1d(with_a_peak(x), 2000, 1), (1, 1, 4000)),
    "avg_pool": (lambda x: tc.avg_pool1d(x, 4096, 256), (1, 1, 16_000)),
    "adaptive_avg_pool": (lambda x: tc.adaptive_avg_pool1d(x, N), (1, 1, 2)),
    "scattered sum": (lambda x: tc.sum(x, (0, 2)), (N, 3, 2)),
    "mean of a slice": (lambda x: tc.mean(tc.getitem(x, (..., slice(2)))), (N, 3)),
    "broadcast": (tc.mul, (N, 3, 2), (3, 1)),
    "broadcast_to": (lambda x: tc.broadcast_to(x, (N, 3, 2)), (3, 1)),
    "vector product": (tc.matmul, (N,), (N, 3)),
    "long window": (tc.conv1d, (1, 1, N + 2), (1, 1, N), (1,)),
    "long signal": (tc.conv1d, (1, 1, N), (4, 1, 5), (4,)),
    "long batch": (tc.conv1d, (N // 2, 2, 3), (2, 2, 3), (2,)),
    "transposed": (tc.conv_transpose1d, (1, 2, N), (2, 2, 3), (2,)),
    "layer_norm": (affine(lambda x, *rest: tc.layer_norm(x, (4,), *rest)), (N, 4), (4,), (4,)),
    "group_norm": (affine(lambda x, *rest: tc.group_norm(x, 1, *rest)), (N, 4, 2), (4,), (4,)),
    "many keys": (attention, (1, 1, 2, 4), (1, 1, N, 4), (1, 1, N, 4)),
    "many queries": (attention, (1, 1, N, 4), (1, 1, 3, 4), (1, 1, 3, 4)),
}


def arguments(name):
    return [
        np.full(shape, level, "float32")
        for shape, level in zip(CALLS[name][1:], (0.1, 1.3, 0.3), strict=False)
    ]


def results(name, tensors):
    out, pullback = tc.vjp(CALLS[name][0], *tensors)
    return [CALLS[name][0](*tensors), *pullback(tc.full_like(out, 0.7))]


def assert_near_float64(found, name):
    expected = results(name, [x.astype("float64") for x in arguments(name)])
    for one, other in zip(tc.to_numpy(found), expected, strict=False):
        np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(other).max())


@pytest.mark.parametrize("backend", ["numpy", "torch", "oneflow"])
@pytest.mark.parametrize("name", CALLS)
def test_eagerly(name, backend):
    assert_near_float64(results(name, [tc.asarray(x, backend) for x in arguments(name)]), name)


@pytest.mark.parametrize(
    "name", ["scatter_add", "embedding", "vector product", "long signal", "layer_norm", "many keys"]
)
def test_compiled(name):
    torch.compiler.reset()
    tensors = [torch.tensor(x, requires_grad=True) for x in arguments(name)]
    out = torch.compile(CALLS[name][0], backend="eager", fullgraph=True, dynamic=True)(*tensors)
    gradients = torch.autograd.grad(out, tensors, torch.full_like(out, 0.7), materialize_grads=True)
    assert_near_float64([out, *gradients], name)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(1, 4, 20_001), (3, 4, 131, 97), (1, 4, 3, 17_000)])
def test_a_weight_gradient_in_pieces_is_that_of_the_whole(shape, transposed):
    name = f"conv{'_transpose' * transposed}{len(shape) - 2}d"
    options = {"stride": 2, "padding": 2, "dilation": 2, "groups": 2}
    options |= {"output_padding": 1} if transposed else {}
    tensors = [torch.randn(size) for size in (shape, (4, 2, *[3] * (len(shape) - 2)), (4,))]

    def derivatives(convolve, tensors):
        tensors = [x.requires_grad_() for x in tensors]
        loss = convolve(*tensors, **options).sin().sum()
        slopes = torch.autograd.grad(loss, tensors, create_graph=True)
        return *slopes, *torch.autograd.grad(sum(x.square().mean() for x in slopes), tensors)

    expected = derivatives(getattr(torch.nn.functional, name), [x.double() for x in tensors])
    for one, other in zip(derivatives(getattr(tc, name), tensors), expected, strict=True):
        assert (one - other).abs().max() < 1e-4 * other.abs().max()
