"""Calls of softmax and its relatives."""

from __future__ import annotations

from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases import reductions
from tensorcompat_conformance.generate.catalog import NUMERIC, cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, call


@cases("softmax log_softmax", NUMERIC)
def softmax(d: Draw) -> Arguments:
    x, options = reductions.reduction(d, several=False)
    dtype = {"dtype": d.choice(*FLOATS)} if d.dtype not in FLOATS or d.one_in(6) else {}
    return call(x, options.get("dim", -1), **dtype)


@cases("logsumexp")
def logsumexp(d: Draw) -> Arguments:
    x, options = reductions.reduction(d)
    return call(x, **{"dim": -1, **options})


invalid("softmax log_softmax logsumexp", reductions.missing_axis, reductions.repeated_axis)
invalid("softmax log_softmax", reductions.integral, lambda d: call(d.given([1, 2]), 0, "int64"))
invalid("logsumexp", reductions.bad_keepdim, reductions.huge_result)
