"""Calls of poolings."""

from __future__ import annotations

from typing import Any

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.convolution import per_axis
from tensorcompat_conformance.generate.catalog import NUMERIC, Generator, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call

_MAX = "max_pool1d max_pool2d max_pool3d"
_AVERAGE = "avg_pool1d avg_pool2d avg_pool3d"
_ADAPTIVE_MAX = "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
_ADAPTIVE_AVERAGE = "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d"


def _leading(d: Draw) -> tuple[int, ...]:
    channels = d.integer(1, 2)
    return (channels,) if d.one_in(4) else (min(d.size(), 2), channels)


def _windowed(d: Draw, dilation: list[int], /, **options: Any) -> Arguments:
    axes = range(len(dilation))
    taps = [d.choice(2, 1, 2, 3, 3, 4, 5) for _ in axes]
    stride = [d.choice(1, 2, 2, 3, 4) for _ in axes] if d.integer(0, 3) else None
    pads = [d.integer(0, count // 2) for count in taps]
    ceil_mode = d.flag()
    lengths, spare = [], 6 if len(axes) < 3 else 3
    for i in axes:
        overhang = (stride or taps)[i] - 1 if ceil_mode and d.one_in(4) else 0
        shortest = dilation[i] * (taps[i] - 1) + 1 - 2 * pads[i] - overhang
        # With fewer elements than the dilation, a window could hold only padding.
        more = d.or_long(d.integer(0, spare))
        lengths.append(max(shortest, dilation[i] if pads[i] else 1) + more)
    return call(
        d.tensor((*_leading(d), *lengths)),
        per_axis(d, taps),
        stride and per_axis(d, stride),
        per_axis(d, pads),
        ceil_mode=ceil_mode,
        **options,
    )


@cases(_MAX, NUMERIC)
def max_pool(d: Draw) -> Arguments:
    dilation = [d.choice(1, 1, 1, 1, 2, 3) for _ in range(int(d.op[-2]))]
    return _windowed(d, dilation, dilation=per_axis(d, dilation), return_indices=d.one_in(3))


@cases(_AVERAGE, FLOATS)
def avg_pool(d: Draw) -> Arguments:
    if d.one_in(25):
        window = (*[1] * (int(d.op[-2]) - 1), d.long_size())
        return call(d.tensor((1, 2, *window)), window)
    options = d.options(count_include_pad=d.choice(False, False, True))
    if d.op != "avg_pool1d" and d.one_in(4):
        options["divisor_override"] = d.choice(1, 3, -2)
    return _windowed(d, [1] * int(d.op[-2]), **options)


@cases(f"{_ADAPTIVE_MAX} {_ADAPTIVE_AVERAGE}", FLOATS)
def adaptive_pool(d: Draw) -> Arguments:
    spatial = int(d.op[-2])
    options = {"return_indices": d.one_in(3)} if "max" in d.op else {}
    if d.one_in(12):
        return call(d.tensor((1, 1, *[1] * (spatial - 1), d.long_size())), 1, **options)
    sizes: list[Any] = [d.size() for _ in range(spatial)]
    divisible = d.one_in(3)
    most = 3 if spatial < 3 else 2
    lengths = [
        max(size, 1) * d.integer(1, most) if divisible else d.or_long(d.integer(1, 8))
        for size in sizes
    ]
    x = d.tensor((*_leading(d), *lengths))
    if spatial > 1 and d.one_in(5):
        sizes[d.integer(0, spatial - 1)] = None
    return call(x, per_axis(d, sizes), **options)


def _on(shape: tuple[int, ...], *args: Any, dtype: str | None = None, **options: Any) -> Generator:
    """A call on a tensor of `shape`, whose last axis is repeated for an op on several."""

    def generator(d: Draw) -> Arguments:
        more = shape[-1:] * (int(d.op[-2]) - 1)
        return call(d.tensor(shape + more, dtype, regime="small integers"), *args, **options)

    return generator


invalid(
    f"{_MAX} {_AVERAGE} {_ADAPTIVE_MAX} {_ADAPTIVE_AVERAGE}",
    _on((4,), 2),
    _on((1, 1, 1, 4), 2),
    _on((1, 2, 0), 2),
    _on((1, 0, 4), 2),
    _on((1, 2, 4), -1),
    _on((1, 2, 4), 2.0),
    _on((1, 2, 4), (2, 2, 2, 2)),
    _on((1, 2, 4), 10**13),
    _on((1, 2, 4), 2, dtype="bool"),
)
invalid(
    f"{_MAX} {_AVERAGE}",
    _on((1, 2, 4), 0),
    _on((1, 2, 4), 5),
    _on((1, 2, 4), 6, 2, ceil_mode=True),
    _on((1, 2, 4), 2, 0),
    _on((1, 2, 4), 2, padding=-1),
    _on((1, 2, 4), 3, padding=2),
    _on((1, 2, 4), 2, ceil_mode=None),
)
invalid(
    _MAX,
    _on((1, 2, 4), 2, dilation=0),
    _on((1, 2, 4), 2, dilation=4),
    _on((1, 2, 2), 2, 1, 1, 3),
)
invalid(
    f"{_AVERAGE} {_ADAPTIVE_MAX} {_ADAPTIVE_AVERAGE}",
    _on((1, 2, 4), 2, dtype="int64"),
)
invalid("avg_pool2d avg_pool3d", _on((1, 2, 4), 2, divisor_override=0))
invalid(_ADAPTIVE_MAX, _on((1, 2, 4), 2, return_indices=1))
invalid(f"{_ADAPTIVE_MAX} {_ADAPTIVE_AVERAGE}", _on((40, 50, 1), 2**30))
