"""Calls of the Fourier transforms.

All values are finite. Which results an infinity or NaN reaches depends on the order of the sums.
"""

from __future__ import annotations

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call
from tensorcompat_conformance.generate.values import EXTREMES, finite

# Two and three steps of small factors, primes beyond the largest step, and a multiple of one.
_LONG = (65, 128, 67, 134, 400, 257, 4225)
_ALL = "fft ifft rfft irfft"


@cases("rfft")
@cases("fft ifft irfft", FLOATS)
def transform(d: Draw) -> Arguments:
    is_long = d.one_in(5)
    shape = list(d.shape(1, 2 if is_long else 4))
    options = d.options(dim=d.axis(len(shape)), norm=d.choice("ortho", "forward", "backward", None))
    dim = options.get("dim", -1)
    length = d.choice(*_LONG) if is_long else d.choice(4, 5, 8, 3, 6, 7, 2, 1, 12)
    is_half = d.op == "irfft"
    if not d.one_in(8):
        shape[dim] = length // 2 + 1 if is_half else length
    if shape[dim] <= is_half or d.flag():
        options["n"] = length if d.flag() else max(length + d.integer(-3, 3), 1)
    regime = d.choice(*EXTREMES) if d.one_in(12) else None
    x = d.tensor((*shape, *[2] * (d.op != "rfft")), regime=regime, transform=finite)
    return call(x, **options)


invalid(
    _ALL,
    lambda d: call(d.tensor((3, 2)), d.choice(0, -1, 2.0, 10**14)),
    lambda d: call(d.tensor((3, 2)), dim=d.choice(2, -3, None)),
    lambda d: call(d.tensor((3, 2)), norm=d.choice("none", True)),
    lambda d: call(d.tensor((0, 2)), dim=0),
    lambda d: call(d.tensor(())),
)
invalid(
    "fft ifft irfft",
    lambda d: call(d.tensor(d.choice((2,), (4, 3), (4, 1)))),
    lambda d: call(d.tensor((3, 2)), dim=d.choice(1, -2)),
    lambda d: call(d.tensor((3, 2), "int64", regime="ordinary")),
)
invalid("irfft", lambda d: call(d.tensor((1, 2))))
