import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.attention import SDPBackend, sdpa_kernel

import tensorcompat as tc

native = torch.nn.functional.scaled_dot_product_attention
MASK = torch.tensor([[True, False, True], [False] * 3, [True] * 3])
OPTIONS = [
    {},
    {"is_causal": True},
    {"is_causal": True, "scale": -0.5},
    {"attn_mask": MASK},
    {"attn_mask": torch.where(MASK, 0.5, -torch.inf), "scale": 2.0},
]


def operands(dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(2, heads, 3, 4, dtype=dtype, generator=generator).requires_grad_()
        for heads in (4, 2, 2)
    ]


def derivatives(out, inputs, count):
    found = [out]
    for _ in range(count):
        loss = sum(x.sin().sum() for x in found)
        found = torch.autograd.grad(loss, inputs, create_graph=True)
    return found


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_native_derivatives_are_those_of_torchs_math_kernel(options, count):
    inputs = operands()
    with sdpa_kernel(SDPBackend.MATH):
        expected = derivatives(native(*inputs, enable_gqa=True, **options), inputs, count)
    out = tc.scaled_dot_product_attention(*inputs, enable_gqa=True, **options)
    torch.testing.assert_close(derivatives(out, inputs, count), expected)


@pytest.mark.parametrize("wrap", [lambda f, *xs: f(*xs), tc.recompute])
def test_it_stays_fused_until_a_second_derivative(wrap):
    def loss(x):
        return wrap(tc.scaled_dot_product_attention, x, x, x).sum()

    def is_fused(run):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            run(operands()[0])
        return not any("softmax" in event.name for event in profile.events())

    assert is_fused(lambda x: loss(x).backward())
    assert is_fused(tc.grad(loss))
    assert not is_fused(lambda x: tc.grad(loss)(x).sum().backward())


def test_a_second_derivative_under_autocast():
    inputs = operands(torch.float32)

    def second(enabled):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            out = tc.scaled_dot_product_attention(*inputs, MASK, enable_gqa=True)
        assert out.dtype == (torch.bfloat16 if enabled else torch.float32)
        return derivatives(out, inputs, 2)

    torch.testing.assert_close(second(True), second(False), rtol=0.1, atol=0.2)


def test_dropout_acts_on_the_weights_and_the_gradient_uses_its_mask(array):
    tc.manual_seed(0)
    zeros, identity = array(np.zeros((64, 1), np.float32)), array(np.eye(64, dtype=np.float32))
    out, pullback = tc.vjp(
        lambda value: tc.scaled_dot_product_attention(zeros, zeros, value, dropout_p=0.25), identity
    )
    weights, (gradient,) = tc.to_numpy((out, pullback(identity)))
    assert abs((weights == 0).mean() - 0.25) < 0.03
    assert_allclose(weights[weights != 0], 1 / 48, rtol=1e-6)
    assert_allclose(gradient, weights.T, rtol=1e-6)


@pytest.mark.parametrize("masking", ["causal", "rows", "keys"])
def test_high_scores_get_their_gradients_from_a_few_queries_at_a_time(monkeypatch, masking):
    tc.asarray(0.0, "torch")
    monkeypatch.setattr("tensorcompat_torch.kernels.attention._SCORES_AT_ONCE", 20)
    rng = np.random.default_rng(0)
    query, key, value = (rng.standard_normal((1, 2, n, 4)) for n in (7, 5, 5))
    # One large feature that all keys share raises every score, and changes no weight.
    query[..., 0] = key[..., 0] = 30
    mask = rng.random((7 if masking == "rows" else 1, 5)) < 0.8

    def derivatives(backend):
        options = {"attn_mask": tc.asarray(mask, backend)}
        options = {"is_causal": True} if masking == "causal" else options
        operands = [tc.asarray(x, backend) for x in (query, key, value)]
        out, pullback = tc.vjp(
            lambda *xs: tc.scaled_dot_product_attention(*xs, **options), *operands
        )
        return tc.to_numpy([out, *pullback(out)])

    with torch.profiler.profile() as profile:
        found = derivatives("torch")
    assert sum(event.name == "aten::_softmax" for event in profile.events()) == 8
    for result, right in zip(found, derivatives("numpy"), strict=True):
        np.testing.assert_allclose(result, right, atol=1e-10)


@pytest.mark.parametrize("keys", [3, 20])
@pytest.mark.parametrize("causal", [False, True])
def test_a_nan_query_or_scale_gives_nan_and_not_zeros(array, keys, causal):
    x = np.ones((1, 1, keys, 2), "float32")
    query = x.copy()
    query[0, 0, 1, 0] = np.nan
    out = tc.scaled_dot_product_attention(array(query), array(x), array(x), is_causal=causal)
    assert np.isnan(tc.to_numpy(out)[0, 0]).all(1).tolist() == [row == 1 for row in range(keys)]
    out = tc.scaled_dot_product_attention(*[array(x)] * 3, is_causal=causal, scale=np.nan)
    assert np.isnan(tc.to_numpy(out)).all()
