"""Tells the ways in which one op fails apart, by the message and by what is unusual in the case."""

from __future__ import annotations

import math
import re

from tensorcompat.core import trees
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.native import arguments

# The classes of input that a crash is put down to.
DEADLY = frozenset(("empty", "0-d", "high rank"))
FAR_SLICE = "slice past the axis"
# The traits that tell results of the wrong shape or dtype apart.
SHAPING = frozenset(("empty", "integers", "bools", "boolean mask", FAR_SLICE))
# The trait that each unusual class of input gives a wrong result.
_TRAITS = {
    **{name: name for name in ("empty", "NaN", "infinities", "long reduction", "high rank")},
    **{
        name: name for name in ("large mean", "large integers", "integers", "bools", "boolean mask")
    },
    **dict.fromkeys(("wide", "large", "huge"), "large"),
    **dict.fromkeys(("tiny", "minute"), "tiny"),
}
# Options that act after the op's own work, and would only repeat each finding.
_INCIDENTAL = ("dtype", "keepdim", "reduction")
# Two errors are one if they begin alike, but for their numbers, dtypes, lists and paths.
_PARTICULARS = re.compile(
    r"/\S+|\([^()]*\)|\[.*?\]|(?<=indexing):.*|-?\d+|\bk?(float|double|int|long|bool)\d*\b", re.I
)
_TELLING_WORDS = 9


def gist(message: str) -> str:
    return " ".join(_PARTICULARS.sub("", message).split()[:_TELLING_WORDS])


def rule_of(refusal: str) -> str:
    """The rule that the message of an `ArgumentError` names."""
    return gist(refusal.partition(": ")[2].partition(";")[0])


def of_error(detail: str) -> str:
    return f"raises: {gist(detail.removeprefix('raised '))}"


def of_crash(detail: str) -> str:
    how, (_, check, words) = re.findall(r"\((.*?)\)", detail), detail.partition("Check failed")
    return " ".join(["crash:", *how[:1], *gist(check + words).split()[:3]])


def traits_of(case: Case) -> set[str]:
    """Of a wrong result."""
    traits = {_TRAITS[name] for name in classes_of(case) if name in _TRAITS}
    for name, value in arguments.named(case).items():
        parameter = arguments.parameters_of(case.op).get(name)
        default = parameter.default if parameter else value
        is_option = type(value) in (bool, str) and type(default) in (type(value), type(None))
        if is_option and value != default and name not in _INCIDENTAL:
            traits.add(f"{name}={value!r}")
    for value in trees.leaves([case.args, case.kwargs]):
        if isinstance(value, slice):
            longest = max(case.viewed()[0].shape, default=0)
            traits |= {FAR_SLICE for x in (value.start, value.stop) if x and abs(x) > longest}
        elif arguments.is_negative_zero(value):
            traits.add("negative zero")
        elif type(value) is float and math.isnan(value):
            traits.add("NaN number")
        elif type(value) in (int, float) and abs(value) >= (100 if type(value) is float else 2**24):
            traits.add("large number")
    return traits
