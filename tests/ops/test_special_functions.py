"""What generated cases cannot show about special functions, activations and operations on bits."""

import functools
import itertools
import operator

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from torch import special

import tensorcompat as tc
from tensorcompat.core.kernel import KERNELS

ANYWHERE = np.array([[-3.7, -1, -0.3], [0, 0.2, 1], [1.6, 4.5, 12.25]])
INSIDE = np.array([1e-4, 0.1, 0.3, 0.5, 0.8, 0.999])
OFF_POLES = np.array([-6.3, -0.5, 0.01, 1, 1.4, 2, 9.9, 40])
ODD = np.array([np.nan, np.inf, -np.inf, -0.0, 2.5])
WHOLE = np.array([-9, -1, 0, 5, 62, 64])

# An op, torch's function, and the arguments of both.
CALLS = [
    *((op, getattr(torch, op), ANYWHERE) for op in ("erfc", "asinh", "trunc", "sinc")),
    *((op, getattr(special, op), ANYWHERE) for op in ("erfcx", "log_ndtr")),
    *((op, getattr(F, op), ANYWHERE) for op in ("mish", "selu", "hardtanh")),
    *((op, getattr(torch, op), INSIDE * [-1, 1, -1, 1, -1, 1]) for op in ("erfinv", "atanh")),
    *((op, getattr(torch, op), OFF_POLES) for op in ("lgamma", "digamma")),
    *(("polygamma", torch.polygamma, n, OFF_POLES) for n in (0, 1, 2, 5)),
    *((op, getattr(torch, op), ODD) for op in ("nan_to_num", "isfinite")),
    *((op, getattr(torch, op), ANYWHERE, np.array([1, -0.7, 3])) for op in ("fmod", "logaddexp")),
    *(
        (op, getattr(torch, op), WHOLE[:, None], WHOLE)
        for op in (f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift"))
    ),
    ("bitwise_not", torch.bitwise_not, WHOLE),
    ("logical_xor", torch.logical_xor, WHOLE[:, None], WHOLE),
    ("ndtri", special.ndtri, INSIDE),
    ("acosh", torch.acosh, 1 + INSIDE),
    ("nan_to_num", torch.nan_to_num, ODD, 1, 2, 3),
    ("hardtanh", F.hardtanh, WHOLE, -1.5, 5.5),
    ("prelu", F.prelu, ANYWHERE[..., None] * [1, -1], np.array([0.5, -2, 0])),
]


@pytest.mark.parametrize("call", CALLS, ids=operator.itemgetter(0))
def test_values_and_gradients_are_those_of_plain_torch(call):
    op, native, *args = call
    floats = [at for at, x in enumerate(args) if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    tensors = [
        torch.tensor(x, requires_grad=at in floats) if isinstance(x, np.ndarray) else x
        for at, x in enumerate(args)
    ]
    expected, found = native(*tensors), getattr(tc, op)(*args)
    assert found.dtype == tc.to_numpy(expected).dtype
    assert_allclose(found, expected.detach(), rtol=1e-8)
    if expected.requires_grad:
        expected.sum().backward()
        slopes = tc.grad(lambda *xs: tc.sum(getattr(tc, op)(*xs)), floats)(*args)
        for at, slope in zip(floats, slopes, strict=True):
            assert_allclose(slope, tensors[at].grad, rtol=1e-8, atol=1e-14)


SMALL = np.geomspace(1e-300, 0.9, 200)
NEAR_ZEROS = np.array([1, 2])[:, None] + [-1e-3, 0, 1e-3]
# The conformance suite allows more where terms could cancel, and draws few values in the tails.
RANGES = {
    "erfc": (np.linspace(-6, 26, 300), 2e-13),
    "erfcx": (np.r_[np.linspace(-3, 8, 200), np.geomspace(8, 1e300, 200)], 1e-14),
    "log_ndtr": (np.r_[np.linspace(-30, 30, 200), -np.geomspace(30, 1e150, 50)], 4e-13),
    "erfinv": (np.r_[SMALL, -SMALL, np.linspace(-0.99, 0.99, 100)], 1e-14),
    "ndtri": (np.r_[SMALL, 1 - SMALL[-11:], np.linspace(0.01, 0.99, 100)], 1e-14),
    "gammaln": (np.r_[SMALL, 1 / SMALL, NEAR_ZEROS.ravel(), np.linspace(1.1, 12, 100)], 1e-13),
}


@pytest.mark.parametrize("name", RANGES)
def test_a_function_keeps_its_digits_over_its_whole_range(name):
    x, tolerance = RANGES[name]
    found = getattr(tc, name.replace("gammaln", "lgamma"))(x)
    assert_allclose(found, getattr(special, name)(torch.tensor(x)), rtol=tolerance)


@pytest.mark.parametrize("op", ["asinh", "acosh", "atanh", "trunc", "logaddexp", "isfinite"])
def test_a_decomposition_is_right_at_the_ends_of_the_range(op):
    x = np.float32([*ODD, 0, 1, -1, -1e-30, 0.5, 3e38, -3e38, -7])
    operands = [x, x[:, None]] if op == "logaddexp" else [x]
    with np.errstate(all="ignore"):
        expected = getattr(tc, op)(*operands)
    assert_allclose(KERNELS[op].decompose(operands, {}), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_bits_are_exact_at_the_ends_of_the_integer_range(dtype):
    """OneFlow has no function for any of these."""
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.min + 1, -1, 0, 1, limits.bits - 1, limits.bits, limits.max]
    a, b = np.array(list(itertools.product(numbers, repeat=2)), dtype).T
    for op in ("and", "or", "xor", "left_shift", "right_shift"):
        function = getattr(tc, f"bitwise_{op}")
        found = function(tc.asarray(a, "oneflow"), tc.asarray(b, "oneflow"))
        assert_array_equal(tc.to_numpy(found), function(a, b), op)


def test_a_static_graph_shifts_what_it_is_fed_and_refuses_what_it_would_round():
    x, count = tc.asarray([1, -1], "nnabla"), tc.asarray([1, 1], "nnabla")
    shifted = tc.bitwise_xor(tc.bitwise_left_shift(x, count), x)
    x.d, count.d = [3, -5], [22, 64]
    assert tc.to_numpy(shifted).tolist() == [(3 << 22) ^ 3, -5]
    count.d = [23, 0]
    with pytest.raises(tc.UnsupportedError, match=r"2\*\*24"):
        tc.to_numpy(shifted)


def test_an_infinity_becomes_the_largest_number_of_its_dtype():
    for backend in ("numpy", "torch", "oneflow"):
        found = tc.nan_to_num(tc.asarray(np.array([np.inf, -np.inf]), backend))
        assert tc.to_numpy(found).tolist() == [np.finfo(float).max, np.finfo(float).min]


def test_half_precision_is_rounded_once():
    x = torch.tensor([0.1, 0.4, 0.9], dtype=torch.bfloat16)
    for function in (tc.erfcx, tc.log_ndtr, tc.ndtri, tc.sinc, functools.partial(tc.polygamma, 2)):
        assert torch.equal(function(x), function(x.float()).bfloat16())
