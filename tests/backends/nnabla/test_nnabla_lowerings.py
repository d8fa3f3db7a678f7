"""What nnabla's kernels do only for large shapes, which generated cases do not reach."""

import nnabla as nn
import numpy as np
import pytest
import torch
from nnabla.utils.nnp_graph import NnpLoader
from nnabla.utils.save import save
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import tensorcompat as tc
from tensorcompat.extend import load_backend


def stft(n_fft, hop, **options):
    def call(api, x, window):
        if api is tc:
            return tc.stft(x, n_fft, hop, window=window, **options)
        spectrum = torch.stft(x, n_fft, hop, window=window, return_complex=True, **options)
        return torch.view_as_real(spectrum)

    return call


def linear(api, *operands):
    return api.linear(*operands)


def layer_norm(api, x, weight, *bias):
    return api.layer_norm(x, tuple(weight.shape), weight, *bias)


def attention(api, *operands):
    return api.scaled_dot_product_attention(*operands)


def batch_norm(api, x, weight, bias):
    return api.batch_norm(x, None, None, weight, bias, training=True)


def frozen_batch_norm(api, x, weight, bias):
    def statistic(*values):
        return tc.asarray(values, like=x, dtype=tc.dtype_of(x))

    return api.batch_norm(x, statistic(0.5, -1.0), statistic(2.0, 0.25), weight, bias)


CALLS = {
    "stft": (stft(1024, 256), (2, 3000), (1024,)),
    "stft-no batch": (stft(400, 160), (1500,), (400,)),
    "stft-odd": (stft(385, 50, center=False), (2, 600), (385,)),
    "stft-both sides": (stft(512, 300, onesided=False, normalized=True), (1, 900), (512,)),
    "stft-one frame": (stft(256, 64, center=False), (256,), (256,)),
    "stft-prime": (stft(257, 64), (400,), (257,)),
    "gelu-exact": (lambda api, x: api.gelu(x), (5000,)),
    "gelu-tanh": (lambda api, x: api.gelu(x, approximate="tanh"), (50, 100)),
    "linear-many rows": (linear, (4, 300, 5), (6, 5), (6,)),
    "linear-one sequence": (linear, (1, 40, 70), (80, 70), (80,)),
    "linear-few rows": (linear, (2, 70), (80, 70), (80,)),
    "linear-no bias": (linear, (200, 30), (3, 30)),
    "layer_norm": (layer_norm, (4, 10, 12), (12,), (12,)),
    "layer_norm-one sequence": (layer_norm, (1, 100, 50), (50,), (50,)),
    "layer_norm-wide": (layer_norm, (2, 20, 130), (130,), (130,)),
    "layer_norm-two axes": (layer_norm, (1, 40, 3, 4), (3, 4)),
    "layer_norm-long columns": (layer_norm, (4000, 6), (6,), (6,)),
    "layer_norm-long rows": (layer_norm, (32, 3300), (3300,), (3300,)),
    "rms_norm": (lambda api, x, w: api.rms_norm(x, (5,), w, 1e-6), (40, 5), (5,)),
    "batch_norm": (batch_norm, (3, 20, 7, 5), (20,), (20,)),
    "frozen batch_norm": (frozen_batch_norm, (2, 2, 56, 56), (2,), (2,)),
    "frozen batch_norm-blocks": (frozen_batch_norm, (1, 2, 60, 60), (2,), (2,)),
    "attention": (attention, (2, 3, 4), (2, 600, 4), (2, 600, 5)),
    "attention-uneven blocks": (attention, (2, 2, 3, 4), (2, 2, 521, 4), (2, 2, 521, 5)),
    "attention-masked": (attention, (2, 3, 4), (2, 521, 4), (2, 521, 5), (3, 521)),
    "attention-few keys": (attention, (2, 3, 4), (2, 7, 4), (2, 7, 5)),
    "attention-very long": (attention, (2, 4), (20000, 4), (20000, 3)),
    "attention-batch of values": (attention, (1, 3, 4), (1, 600, 4), (2, 600, 5)),
}


def noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(found, right):
    right = right.detach().numpy() if isinstance(right, torch.Tensor) else right
    assert_allclose(found, right, rtol=0, atol=4e-6 * np.abs(right).max())


def native_gradients(out, cotangent, leaves):
    loss = tc.sum(tc.mul(out, tc.asarray(cotangent, "nnabla")))
    return tc.to_numpy(list(load_backend("nnabla").autodiff.backward(loss, leaves)))


@pytest.mark.parametrize("route", ["static", "auto_forward", "recompute", "vjp", "ndarray"])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_match_torch_in_float64(name, route):
    function, *shapes = CALLS[name]
    arrays = [noise(shape, seed) for seed, shape in enumerate(shapes)]
    exact = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    expected = -function(functional, *exact)
    cotangent = noise(tuple(expected.shape), 9)
    expected.backward(torch.tensor(cotangent).double())

    def negated(*inputs):
        # Its gradient does not read the op's result, so a region may drop that.
        return tc.neg(function(tc, *inputs))

    if route == "ndarray":
        assert_close(tc.to_numpy(negated(*map(nn.NdArray.from_numpy_array, arrays))), expected)
        return
    with nn.auto_forward(route == "auto_forward"):
        leaves = [tc.asarray(x, "nnabla", requires_grad=True) for x in arrays]
        if route == "vjp":
            out, pullback = tc.vjp(negated, *leaves)
            values, gradients = tc.to_numpy((out, pullback(tc.asarray(cotangent, "nnabla"))))
        else:
            out = tc.recompute(negated, *leaves) if route == "recompute" else negated(*leaves)
            values, gradients = tc.to_numpy(out), native_gradients(out, cotangent, leaves)
    for found, right in zip(
        [values, *gradients], [expected, *(x.grad for x in exact)], strict=True
    ):
        assert_close(found, right)


@pytest.mark.parametrize("name", CALLS)
def test_a_saved_graph_gives_the_same_values(name, tmp_path):
    function, *shapes = CALLS[name]

    class Call(tc.nn.Module):
        def forward(self, *inputs):
            return function(tc, *inputs)

    net = tc.nn.build(Call(), "nnabla")
    inputs = {f"x{at}": tc.asarray(noise(shape, at), "nnabla") for at, shape in enumerate(shapes)}
    y, path = net(*inputs.values()), str(tmp_path / "net.nnp")
    network = {"name": "net", "batch_size": 1, "outputs": {"y": y}, "names": inputs}
    with nn.parameter_scope("", net.get_parameters(grad_only=False)):
        save(path, {"networks": [network]}, variable_batch_size=False)
    with nn.parameter_scope("", {}):
        loaded = NnpLoader(path).get_network("net")
    for key, x in inputs.items():
        loaded.inputs[key].d = x.d
    loaded.outputs["y"].forward()
    assert_array_equal(loaded.outputs["y"].d, tc.to_numpy(y))


def test_the_tanh_gelu_of_a_large_input_over_its_whole_bend():
    values = np.linspace(-25, 25, 20001, dtype="f")
    exact = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    expected = functional.gelu(exact, approximate="tanh")
    expected.sum().backward()
    x = tc.asarray(values, "nnabla", requires_grad=True)
    out = tc.gelu(x, "tanh")
    assert_allclose(tc.to_numpy(out), expected.detach(), rtol=3e-7, atol=5e-7)
    assert_allclose(native_gradients(out, np.ones_like(values), [x])[0], exact.grad, atol=2e-6)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_at_zero_and_at_the_ends_of_the_range(approximate):
    magnitudes = np.float32([0, 1e-35, 2**-30, 1e-7, 1e-3, 30, 1e10, 1e30])
    values = np.resize(np.concatenate([magnitudes, -magnitudes, [np.nan]]), 5000).astype("f")
    exact = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    expected = functional.gelu(exact, approximate=approximate)
    expected.sum().backward()
    x = tc.asarray(values, "nnabla", requires_grad=True)
    out = tc.gelu(x, approximate)
    assert_allclose(tc.to_numpy(out), expected.detach(), rtol=1e-6)
    assert_allclose(native_gradients(out, np.ones_like(values), [x])[0], exact.grad, atol=1e-6)


def test_long_attention_with_equal_weights_and_a_query_that_attends_nowhere():
    query, key, value = (
        tc.asarray(np.full(shape, 0.1, "f"), "nnabla", requires_grad=True)
        for shape in ((2, 1), (700, 1), (700, 1))
    )
    mask = np.zeros((2, 700), "f")
    mask[0, 1:], mask[1] = -1.2, -np.inf
    out = tc.scaled_dot_product_attention(query, key, value, tc.asarray(mask, "nnabla"))
    assert_allclose(tc.to_numpy(out), [[0.1], [0]], rtol=4e-6)
    gradients = native_gradients(out, np.ones((2, 1), "f"), [query, key, value])
    assert gradients[0][1] == 0
    assert_allclose(gradients[2].sum(dtype="d"), 1, rtol=1e-6)


@pytest.mark.parametrize("masked", [False, True])
def test_long_attention_with_extreme_scores(masked):
    scores = np.tile(noise((600,), 0), (6, 1))
    scores[0] = np.finfo("f").min
    scores[1] -= 1e9 * np.arange(1, 601)
    scores[2, -1], scores[3, 300], scores[4, 400], scores[5, :500] = 1e30, np.nan, np.inf, -np.inf
    value = noise((6, 600, 2), 1)
    query, key = np.ones((6, 1, 1), "f"), scores[:, :, None]
    operands = (
        (query, np.zeros_like(key), value, scores[:, None]) if masked else (query, key, value)
    )
    out = attention(tc, *(tc.asarray(x, "nnabla") for x in operands))
    weights = torch.tensor(scores[:, None]).double().softmax(-1)
    assert_allclose(tc.to_numpy(out), weights.numpy() @ value, rtol=0, atol=1e-6)


def test_two_batch_norms_of_one_input_keep_their_backward_passes_apart():
    class Both(tc.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = tc.nn.BatchNorm2d(2), tc.nn.BatchNorm2d(2)

        def forward(self, x):
            return self.first(x), self.second(x)

    x = tc.asarray(noise((2, 2, 3, 3), 0), "nnabla", requires_grad=True)
    outputs = tc.nn.build(Both(), "nnabla")(x)
    nn.forward_all(outputs, clear_no_need_grad=True)
    gradients = []
    for out in outputs:
        x.grad.zero()
        out.backward(noise(x.shape, 1), clear_buffer=True)
        gradients.append(x.g.copy())
    assert_array_equal(*gradients)
