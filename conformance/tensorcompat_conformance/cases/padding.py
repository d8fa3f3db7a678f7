"""Calls that pad and crop."""

from __future__ import annotations

from tensorcompat_conformance.cases.shapes import shape_of_any_rank
from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


def _pair(d: Draw, mode: str, size: int) -> tuple[int, int]:
    # Two of the modes need an entry to copy.
    spare = size - (mode in ("reflect", "replicate"))
    before = d.integer(0, spare) if d.one_in(4) else 0
    after = d.integer(0, spare - before) if d.one_in(4) else 0
    limit = {"reflect": size - 1, "circular": size - before - after}.get(mode, 4)
    return -before or d.integer(0, limit), -after or d.integer(0, limit)


@cases("pad")
def pad(d: Draw) -> Arguments:
    mode = d.choice("constant", "reflect", "replicate", "circular")
    shape = list(shape_of_any_rank(d) if d.one_in(3) else d.shape(min_rank=1))
    widths: list[int] = []
    for axis in range(min(d.choice(1, 2, 1, 2, 3, 4), len(shape))):
        shape[-1 - axis] = max(shape[-1 - axis], int(mode in ("reflect", "replicate")))
        widths += _pair(d, mode, shape[-1 - axis])
    x = d.tensor(shape)
    if mode != "constant":
        return call(x, tuple(widths), mode)
    value = -float("inf") if d.dtype.startswith("float") and d.one_in(5) else d.number()
    return call(x, tuple(widths), **d.options(value=value))


invalid(
    "pad",
    lambda d: call(d.tensor((3,)), d.choice((1,), (1, 1, 1, 1), (-2, -2), (-4, 3), (1.0, 1))),
    lambda d: call(d.tensor((1, 3)), d.choice((3, 0), (0, 4), (-2, -1)), "reflect"),
    lambda d: call(d.tensor((1, 3)), d.choice((4, 0), (-2, 2)), "circular"),
    lambda d: call(d.tensor((1, 0)), (1, 1), d.choice("reflect", "replicate", "circular")),
    lambda d: call(d.tensor((1, 3)), (1, 1), *d.choice(("edge",), ("reflect", 1.0))),
    lambda d: call(d.tensor((1, 3)), (0, 10**14), d.choice("constant", "replicate")),
)
