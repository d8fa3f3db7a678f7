"""Each line is compared with eager torch, in value, dtype and gradient, at other sizes."""

import pytest

from support.aten_cases import assert_ports, lines, recorded
from tensorcompat_torch.frontend.aten import covered

ARITHMETIC = """
    x + y, x - v, 2 - x, torch.add(x, y, alpha=2), torch.rsub(x, y, alpha=3), x * y, x / p, -x
    i + 0.5, i * j, i / 3, mask + mask, mask * x, x.double() + x[0, 0], i.int() + i[0, 0]
    x / x.shape[0], x * x.shape[0] ** -0.5, i + i.shape[0], x.clamp(max=x.shape[0] - 1)
    i // 3, i % -3, i.fmod(3), i.div(4, rounding_mode="trunc"), x % p, x.fmod(-p), t.fmod(0.75)
    x**2, p**y, 2**x, j**2, p.reciprocal(), x.square(), torch.float_power(p, 2), x.ldexp(j)
    t.abs(), t.sign(), t.sgn(), t.floor(), t.ceil(), t.round(), t.trunc(), t.frac(), i.trunc()
    x.round(decimals=1), x.deg2rad(), x.rad2deg(), t.angle(), x.hypot(y), x.copysign(-t)
    t.clamp(-1, 1), t.clamp_min(0), t.clamp_max(0.5), t.clip(u), t.clamp_max(u), i.clamp(0.5)
    t.maximum(u), t.minimum(u), torch.max(t, u), torch.min(t, u)
    t.fmax(u), u.fmin(t), odd.detach().fmax(u), u.fmin(odd.detach())
    x.addcmul(y, p, value=2), x.addcdiv(y, p), x.lerp(y, 0.7), x.lerp(y, p), x.lerp(y, 0.2)
    odd.nan_to_num(1, 2, 3), (-t).signbit(), t.detach().heaviside(u.detach())
    odd.nan_to_num().log1p().isfinite()
    x.clone().add_(y).mul_(2).clamp_(-1, 1).sigmoid_(), i.clone().__iand__(j)
"""
FUNCTIONS = """
    x.exp(), x.expm1(), x.exp2(), p.log(), p.log2(), p.log10(), p.log1p(), p.sqrt(), p.rsqrt()
    x.sin(), x.cos(), p.tan(), p.asin(), p.arccos(), x.atan(), x.atan2(y), i.sin(), j.sqrt()
    x.sinh(), x.cosh(), x.tanh(), t.asinh(), (x * 1e15).asinh(), (p + 1).acosh(), p.atanh()
    t.sinc(), x.sinc(), p.logit(), x.logit(0.1), t.logaddexp(u), x.logaddexp2(v), special.entr(p)
    t.xlogy(p), torch.xlogy(2, p), special.xlog1py(t, p), torch.xlogy(t.relu(), t.relu().detach())
    x.erf(), (3 * x).erfc().log(), special.erfcx(2 * x + 2).log(), special.ndtr(x), i.erfc()
    special.log_ndtr(8 * x), special.log_ndtr(t)
    (2 * p - 1).erfinv(), (t / 2).erfinv(), special.ndtri(p), special.ndtri(p**8)
    (5 * p).lgamma(), (50 * p).lgamma(), (p - 3).lgamma(), (p + 2).mvlgamma(3), j.lgamma()
    (5 * p).digamma(), (p - 3).digamma(), (p + 1).polygamma(2), (p + 1).polygamma_(1)
"""
ACTIVATIONS = """
    t.relu(), F.relu6(6 * t), F.leaky_relu(t, 0.2), F.elu(t, 2), F.selu(t), F.celu(t, 0.5)
    F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), x.sigmoid(), F.glu(x)
    F.hardtanh(t), F.hardtanh(6 * t, 0, 6), F.hardsigmoid(3 * t), F.hardswish(3 * t), F.rrelu(t)
    F.softplus(t, 2, 1), F.logsigmoid(30 * t), F.softsign(t), F.tanhshrink(x), F.hardtanh(i)
    F.threshold(t, 0.5, 3), F.hardshrink(t), F.softshrink(t), F.relu(t.clone(), inplace=True)
    F.prelu(t, v), F.prelu(tied, v[:4]), F.prelu(t[0], v[:1]), F.prelu(tied, v[0])
    x.softmax(-1), x.log_softmax(0), F.softmin(x, 1), i.softmax(1, torch.float32)
    torch._safe_softmax(x.masked_fill(x[:, :1] > x[:, 0].mean(), -inf), 1)
"""
LOGIC = """
    t == u, t != 0, t < u, t <= 0.5, i > 0.5, t >= j, odd.isnan(), odd.isinf(), i.isfinite()
    odd.isfinite(), odd.isposinf(), odd.isneginf(), odd.isclose(odd), t.isclose(u, atol=0.5)
    odd.isclose(odd, equal_nan=True), torch.isin(i, j), torch.isin(j, 2, invert=True)
    mask & (t > 0), mask | (t > 0), mask ^ (t > 0), ~mask, mask & True, t.logical_xor(j)
    t.logical_and(j), t.logical_or(mask), t.logical_not()
    i & i.flip(1), i | -5, i.int() ^ j.int(), i & mask, i & 7, ~i, i << 2, i >> j
    i >> (j + 60), 3 << j, i.int().__ior__(j)
    torch.where(mask, x, y), torch.where(mask, 1.0, i), torch.where(mask, 1, 0), x.where(mask, 0)
    x.masked_fill(mask, -3), i.masked_fill(mask[0], 2.5), x.masked_fill(mask, y[0, 0])
"""


@pytest.mark.parametrize("expression", lines(ARITHMETIC + FUNCTIONS + ACTIVATIONS + LOGIC))
def test_matches_torch(expression):
    assert_ports(expression)


def test_an_op_is_listed_under_its_family():
    assert {"relu", "mish"} <= set(covered()["activations"])


def test_a_function_that_is_an_op_becomes_one_node():
    calls = {
        **{op: f"p.{op}()" for op in ("erfc", "erfinv", "lgamma", "digamma", "sinc", "trunc")},
        **{op: f"p.{op}()" for op in ("asinh", "acosh", "atanh", "nan_to_num", "isfinite")},
        **{op: f"special.{op}(p)" for op in ("erfcx", "log_ndtr", "ndtri")},
        **{op: f"x.{op}(p)" for op in ("fmod", "logaddexp", "logical_xor")},
        **{op: f"F.{op}(x)" for op in ("mish", "selu", "hardtanh")},
        "bitwise_and": "i & j",
        "bitwise_or": "i | 3",
        "bitwise_xor": "i ^ j",
        "bitwise_not": "~i",
        "bitwise_left_shift": "i << j",
        "prelu": "F.prelu(x, v)",
    }
    graph = recorded(", ".join(calls.values())).graph("eval")
    assert [graph.nodes[at].op for at in graph.computed()] == list(calls)
