"""Ten seconds of audio, beyond any generated case: a position found in float32 is off there."""

import numpy as np
import pytest
import torch.nn.functional as F

import tensorcompat as tc

LENGTH = 160_001
CALLS = [
    ("adaptive_avg_pool1d", (1499,), {}),
    ("adaptive_avg_pool1d", (50_021,), {}),
    ("adaptive_avg_pool2d", ((1, 4099),), {}),
    ("avg_pool1d", (7, 3, 2, True, False), {}),
    ("max_pool1d", (7, 3, 2), {"ceil_mode": True}),
    ("interpolate", (110_251,), {}),
    ("interpolate", (110_251,), {"mode": "nearest-exact"}),
    ("interpolate", (), {"scale_factor": 2.7}),
    ("pad", ((70_001, 3), "reflect"), {}),
    ("pad", ((70_001, 3), "circular"), {}),
]


def noise(*shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def value_and_gradient(function, x):
    out, pullback = tc.vjp(function, x)
    return tc.to_numpy([function(x), pullback(tc.asarray(noise(*out.shape), like=x))[0]])


@pytest.mark.parametrize(("op", "args", "options"), CALLS, ids=str)
def test_it_reads_the_elements_that_torch_does(backend, op, args, options):
    x = noise(1, 2, LENGTH)
    found, expected = (
        value_and_gradient(lambda x, f=f: f(x, *args, **options), tc.asarray(x, name))
        for f, name in ((getattr(tc, op), backend), (getattr(F, op), "torch"))
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("name", ["numpy", "oneflow", "torch"])
def test_linear_interpolation_is_exact_in_float64(name):
    x = noise(1, 1, LENGTH, dtype="float64")
    found = tc.interpolate(tc.asarray(x, name), 110_251, mode="linear")
    places = (np.arange(110_251) + 0.5) * LENGTH / 110_251 - 0.5
    expected = np.interp(places, np.arange(LENGTH), x[0, 0])
    np.testing.assert_allclose(tc.to_numpy(found)[0, 0], expected, atol=1e-9)
