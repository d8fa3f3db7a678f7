"""Defects in special functions, and in the derivatives of others of their kind."""

import functools
from math import inf

from tensorcompat_torch.quirks import quirk as of_any_version

quirk = functools.partial(of_any_version, versions=("2.13.0",))


def _slope(function: str, x: str) -> str:
    return f"x = array({x}, requires_grad=True)\ntorch.autograd.grad({function}, x)[0]"


def _curvature(function: str, x: str) -> str:
    return (
        f"x = array({x}, requires_grad=True)\n"
        f"(g,) = torch.autograd.grad({function}, x, create_graph=True)\n"
        "torch.autograd.grad(g, x)[0]"
    )


QUIRKS = [
    quirk(
        ops=("fmod",),
        when="the quotient rounds up to an integer",
        reason="The divisor's gradient is off by one.",
        native=_slope("torch.fmod(array(1.0), x)", "0.1"),
        portable=_slope("tc.fmod(array(1.0), x)", "0.1"),
        right=-9,
    ),
    quirk(
        ops=("logaddexp", "mish"),
        when="a second derivative is taken at a float32, or a difference, above 88",
        reason="An exponential overflows, and gives NaN.",
        native=_curvature("torch.logaddexp(x, array(100.0)) + x * x", "0.0"),
        portable="tc.grad(tc.grad(lambda x: tc.logaddexp(x, 100.0) + x * x))(array(0.0))",
        right=2,
    ),
    quirk(
        ops=("prelu",),
        when="a second derivative is taken at 0",
        reason="It takes the right side, where the first derivative takes the left.",
        native="x, c = array(0.0, requires_grad=True), array(1.0, requires_grad=True)\n"
        "(g,) = torch.autograd.grad(x.prelu(array(0.5)), x, c, create_graph=True)\n"
        "torch.autograd.grad(g, c)[0]",
        portable="tc.jvp(lambda x: tc.prelu(x, array(0.5)), [array(0.0)], [array(1.0)])[1]",
        right=0.5,
    ),
    quirk(
        ops=("erfcx", "log_ndtr"),
        when="a gradient is taken far in the tail",
        reason="Its terms cancel.",
        native=_slope("torch.special.log_ndtr(x)", "-1e4"),
        portable=_slope("tc.log_ndtr(x)", "-1e4"),
        right=1e4,
    ),
    quirk(
        ops=("polygamma", "digamma", "lgamma"),
        when="the slope of `digamma` is taken in float64",
        reason="It has only nine digits.",
        native='1 + 1e7 * (torch.polygamma(1, array(1.0, "float64")) - np.pi**2 / 6)',
        portable='1 + 1e7 * (tc.polygamma(1, array(1.0, "float64")) - np.pi**2 / 6)',
        right=1,
    ),
    quirk(
        ops=("polygamma",),
        when="the order is 1, and the input a negative integer",
        reason="The pole is missed, and the result is finite.",
        native="torch.polygamma(1, array(-1.0))",
        portable="tc.polygamma(1, array(-1.0))",
        right=inf,
    ),
    quirk(
        ops=("sinc",),
        when="the input is large",
        reason="Its product with pi is rounded, which moves the phase.",
        native="torch.sinc(array(4000000.25)) * 4e6",
        portable="tc.sinc(array(4000000.25)) * 4e6",
        right=0.22507908,
    ),
]
