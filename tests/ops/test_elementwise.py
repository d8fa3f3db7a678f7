"""What generated cases cannot show about elementwise and creation ops."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tensorcompat as tc
from tensorcompat.extend import load_backend

DIVISIONS = {
    "floor_divide": tc.floor_divide,
    "trunc": lambda a, b: tc.div(a, b, rounding_mode="trunc"),
    "remainder": tc.remainder,
}
STEPS = {
    "floor": tc.floor,
    "ceil": tc.ceil,
    "round": tc.round,
    "decimals": lambda x: tc.round(x, decimals=1),
    "sign": tc.sign,
    "floor_divide": lambda x: tc.floor_divide(x, 2),
    "trunc": lambda x: tc.div(7, x, rounding_mode="trunc"),
}
EAGER_INTEGERS = ["numpy", "torch", "oneflow"]


@pytest.mark.parametrize("name", ["torch", "oneflow"])
@pytest.mark.parametrize("step", STEPS)
def test_backward_runs_through_a_step_and_gives_zeros(name, step):
    x = tc.asarray([1.25, -2.5], name, requires_grad=True)
    STEPS[step](x).sum().backward()
    assert tc.to_numpy(x.grad).tolist() == [0, 0]


@pytest.mark.parametrize("name", EAGER_INTEGERS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_ends_of_the_integer_range_divide_exactly(name, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    pairs = [(a, b) for a in (low, low + 1, high, 5) for b in (1, 2, -3, low, high)]
    a, b = (tc.asarray(column, name, dtype=dtype) for column in zip(*pairs, strict=True))
    assert tc.to_numpy(tc.floor_divide(a, b)).tolist() == [x // y for x, y in pairs]
    assert tc.to_numpy(tc.remainder(a, b)).tolist() == [x % y for x, y in pairs]
    for divisor in (-1, tc.full_like(a, -1)):
        assert not tc.to_numpy(tc.remainder(a, divisor)).any()
        for division in ("floor_divide", "trunc"):
            with pytest.raises(tc.ArgumentError, match=f"divided by -1 does not fit in {dtype}"):
                DIVISIONS[division](a, divisor)


@pytest.mark.parametrize("division", DIVISIONS)
def test_a_static_graph_refuses_a_zero_divisor_that_is_fed_later(division):
    divisor = tc.asarray([2, 3], "nnabla")
    positive = tc.gt(DIVISIONS[division](7, divisor), 0)
    assert tc.to_numpy(positive).all()
    divisor.d = [2, 0]
    with pytest.raises(tc.ArgumentError):
        tc.to_numpy(positive)
    with pytest.raises(RuntimeError):
        positive.forward()


def test_a_compiled_division_refuses_a_zero_divisor():
    torch.compiler.reset()
    compiled = torch.compile(tc.floor_divide, fullgraph=True, backend="aot_eager")
    assert compiled(torch.tensor([-7]), torch.tensor([2])).tolist() == [-4]
    with pytest.raises(RuntimeError, match="must not be 0"):
        compiled(torch.tensor([-7]), torch.tensor([0]))


def test_nnabla_refuses_an_integer_that_it_would_round():
    with pytest.raises(tc.UnsupportedError, match=r"2\*\*24"):
        tc.add(tc.asarray([-5], "nnabla"), 2**24 + 1)


def test_an_integer_zero_has_no_sign(array):
    zero = tc.mul(array([0]), -3)
    assert tc.to_numpy(tc.div(1, zero)).tolist() == [math.inf]


@pytest.mark.parametrize("name", EAGER_INTEGERS)
def test_a_number_keeps_its_digits_beside_float64(name):
    x = tc.asarray([1.0], name, dtype="float64")
    found = [tc.add(x, 0.1), tc.mul(x, 0.1), tc.div(0.1, x), tc.pow(0.1, x), tc.clamp(x, max=0.1)]
    assert [y.item() for y in tc.to_numpy(found)] == [1.1, 0.1, 0.1, 0.1, 0.1]


def test_a_number_is_compared_in_the_dtype_of_the_tensor(array):
    x = array([0.1])
    assert tc.to_numpy([tc.eq(x, 0.1), tc.le(x, 0.1), tc.ge(0.1, x)]) == [True] * 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_erf_on_numpy_is_accurate_to_the_last_places(dtype):
    x = np.concatenate([np.linspace(-7, 7, 20001), np.logspace(-30, 0, 200)]).astype(dtype)
    expected = [math.erf(value) for value in x.tolist()]
    np.testing.assert_allclose(tc.erf(x), expected, rtol=4 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "sigmoid", "leaky_relu", "elu"])
def test_a_result_that_its_own_gradient_reads_survives_recompute(name):
    def function(x):
        return tc.mul(tc.add(getattr(tc, name)(tc.mul(x, 1.5)), 1), 2)

    values = np.array([-0.7, 0.2, 0.9], "float32")
    x = tc.asarray(values, "nnabla", requires_grad=True)
    (found,) = load_backend("nnabla").autodiff.backward(tc.sum(tc.recompute(function, x)), [x])
    expected = tc.grad(lambda x: tc.sum(function(x)))(values)
    np.testing.assert_allclose(tc.to_numpy(found), expected, rtol=1e-5)


class UsesSizes(torch.nn.Module):
    def forward(self, x):
        n = x.shape[0]
        positions = tc.arange(n, like=x)
        return [
            tc.add(positions, n),
            tc.arange(n, 3 * n, 2, like=x),
            tc.arange(n - 1, -1, -1, dtype="float32", like=x),
            tc.remainder(positions, n - 1),
            tc.div(x, n),
            tc.full((n,), n, like=x),
            tc.linspace(0, 1, n, like=x),
            tc.eye(n, like=x),
            tc.hann_window(n, like=x),
        ]


def test_traced_sizes_stay_symbolic():
    dynamic = ({0: torch.export.Dim("n", min=3, max=1000)},)
    exported = torch.export.export(UsesSizes(), (torch.ones(5),), dynamic_shapes=dynamic).module()
    torch.compiler.reset()
    compiled = torch.compile(UsesSizes(), fullgraph=True, dynamic=True, backend="eager")
    for x in (torch.ones(7), torch.ones(12)):
        torch.testing.assert_close(exported(x), UsesSizes()(x))
        torch.testing.assert_close(compiled(x), UsesSizes()(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_torch_kernels_of_several_steps_match_the_native_functions(dtype):
    x = torch.linspace(-4, 4, 33, dtype=dtype).requires_grad_()
    base, exponent = x.abs() + 0.5, x / 2
    pairs = [
        (tc.hardsigmoid(x), F.hardsigmoid(x)),
        (tc.softplus(x, 2, 100), F.softplus(x, 2, 100)),
        (tc.round(x / 3, decimals=1), torch.round(x / 3, decimals=1)),
        (tc.round(x * 70, decimals=-1), torch.round(x * 70, decimals=-1)),
        (tc.pow(base, exponent), torch.pow(base, exponent)),
        (tc.floor_divide(x, 0.75), torch.floor_divide(x, 0.75)),
        (tc.add(x, base, alpha=2), torch.add(x, base, alpha=2)),
        (tc.linspace(x[0], x[-1], 9, dtype=dtype), torch.linspace(-4, 4, 9, dtype=dtype)),
    ]
    tolerance = 2 * torch.finfo(dtype).eps
    for found, expected in pairs:
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=0)


def test_a_mask_value_beyond_half_precision_becomes_infinite():
    x = torch.ones(2, dtype=torch.float16)
    assert tc.masked_fill(x, torch.tensor([True, False]), -1e9).tolist() == [-math.inf, 1]


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 1, 1)])
def test_nan_has_no_order_beside_a_number(backend, shape):
    for compare in (tc.lt, tc.le, tc.gt, tc.ge):
        for element, number in ((math.nan, 1.0), (1.0, math.nan)):
            x = tc.full(shape, element, backend=backend)
            assert not np.any(tc.to_numpy([compare(x, number), compare(number, x)]))


def test_a_number_keeps_the_sign_of_its_zero(backend):
    x = tc.asarray([-1.0], backend)
    for zero in (0.0, -0.0, 0.0):
        results = [tc.full_like(x, zero), tc.atan2(zero, x), tc.pow(zero, x)]
        results += [tc.neg(tc.div(x, zero)), tc.neg(tc.div(zero, x))]
        assert (np.signbit(tc.to_numpy(results)) == np.signbit(zero)).all()


def test_alpha_scales_a_number_before_it_is_rounded(array):
    assert tc.to_numpy(tc.add(array([0.0]), 2.0**130, alpha=2.0**-129)).tolist() == [2]


def test_an_integer_beyond_every_float_is_refused(array):
    with pytest.raises(tc.ArgumentError, match="mul: other must fit in float64"):
        tc.mul(array([1.0]), 10**400)


@pytest.mark.parametrize("exponent", [1e-50, -1e-50, 1 + 1e-10, 3 - 1e-9, 2**24 + 1, 1e39])
def test_an_exponent_is_not_rounded_first(array, exponent):
    bases = [-math.inf, -2.0, -1.0, 0.0, 0.5, 2.0, math.inf, math.nan]
    with np.errstate(all="ignore"):
        expected = np.power(bases, exponent)
    np.testing.assert_allclose(tc.to_numpy(tc.pow(array(bases), exponent)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("base", "exponents"),
    [
        (1e-50, [0.0, 0.5, -0.25, 2.0, math.inf]),
        (1e50, [0.0, 0.5, -0.25, -math.inf, math.nan]),
        (0.999, [1.0, 10_000.0]),
        (1 + 1e-10, [1e10, -1e10]),
        (-0.999, [10_000.0, 10_001.0, 0.5]),
    ],
)
def test_a_base_is_not_rounded_first(array, base, exponents):
    with np.errstate(all="ignore"):
        expected = np.power(base, exponents).astype("float32")
    np.testing.assert_allclose(tc.to_numpy(tc.pow(base, array(exponents))), expected, rtol=7e-6)


def test_the_slope_of_a_high_even_power_keeps_its_sign(array):
    slope = tc.grad(lambda x: tc.pow(x, 2**24 + 2))(array(-1.0))
    assert tc.to_numpy(slope) == -(2**24 + 2)
