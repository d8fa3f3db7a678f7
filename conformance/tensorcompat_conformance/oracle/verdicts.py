"""Judges what a worker sent back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.tolerance import Expectation, limits
from tensorcompat_conformance.generate.case import name_of

FAILURES = ("mismatch", "crash", "timeout")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")

# A spread is this many times too small for one element in some hundred millions.
_BEYOND_CHANCE = 100


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""
    # The largest error, as a fraction of what is allowed.
    error: float = 0.0
    # Tells one way of failing from another with the same outcome.
    symptom: str = ""
    # The unusual classes of input in the case, where these tell faults apart too.
    traits: frozenset[str] = frozenset()
    # Whether chance or a subnormal number may explain it, so that further noisy runs decide.
    is_narrow: bool = False
    # How many elements were held to a finite tolerance.
    compared: int = 0

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES

    def explains(self, other: Verdict) -> bool:
        """Whether it is the same way of failing, on an input that is no more unusual."""
        return self.failed and self.symptom == other.symptom and self.traits <= other.traits


def judge_results(reply: Mapping[str, Any], expected: Sequence[Expectation]) -> Verdict:
    if "error" in reply:
        return Verdict("mismatch", _raised(reply), symptom="raises")
    if reply["complaint"]:
        return Verdict("mismatch", reply["complaint"], symptom="complaint")
    dtypes = reply.get("dtypes") or [name_of(x.dtype) for x in reply["arrays"]]
    found = [(dtype, x.shape) for dtype, x in zip(dtypes, reply["arrays"], strict=True)]
    wanted = [(x.dtype, x.values.shape) for x in expected]
    if found != wanted:
        detail = f"gave {_listed(found)}; expected {_listed(wanted)}"
        return Verdict("mismatch", detail, symptom="form")
    worst, compared = 0.0, sum(int(np.isfinite(x.allowed).sum()) for x in expected)
    for position, (actual, expectation) in enumerate(zip(reply["arrays"], expected, strict=True)):
        excess = expectation.excess(actual)
        worst = max(worst, float(excess.max(initial=0)))
        if worst > 1:
            index = tuple(int(i) for i in np.unravel_index(excess.argmax(), excess.shape))
            detail = (
                f"result {position}{list(index)} is {actual[index]}; expected "
                f"{expectation.values[index]} within {expectation.allowed[index]:.2g}"
            )
            is_narrow = _is_narrow(
                worst, actual[index], expectation.values[index], expectation.dtype
            )
            return Verdict(
                "mismatch", detail, worst, "value", is_narrow=is_narrow, compared=compared
            )
    return Verdict("pass", error=worst, compared=compared)


def _is_narrow(excess: float, actual: Any, expected: Any, dtype: str) -> bool:
    if actual.dtype.kind != "f":
        return False
    # Later factors magnify a subnormal number that was taken for 0, by any number of tolerances.
    may_underflow = abs(float(actual) - float(expected)) < np.sqrt(limits(dtype).tiny)
    return bool(excess < _BEYOND_CHANCE or may_underflow)


def _listed(forms: Sequence[tuple[str, Shape]]) -> str:
    return ", ".join(f"{dtype}{list(shape)}" for dtype, shape in forms)


def judge_distribution(reply: Mapping[str, Any]) -> Verdict:
    if "error" in reply:
        return Verdict("mismatch", _raised(reply), symptom="raises")
    if reply["problem"]:
        return Verdict("mismatch", reply["problem"], reply["excess"], "distribution")
    return Verdict("pass", error=reply["excess"], compared=reply["draws"])


def judge_refusal(reply: Mapping[str, Any], expected: Mapping[str, Any]) -> Verdict:
    """`expected` is the NumPy backend's reply to the same bad call."""
    if "error" not in reply:
        detail = "a bad call gave a result; expected ArgumentError"
        return Verdict("mismatch", detail, symptom="accepts")
    raised = _raised(reply)
    if reply["error"] != "ArgumentError":
        return Verdict("mismatch", f"{raised}; expected ArgumentError")
    # A static graph sees values only when it runs, and by then the op's name is lost.
    if reply["message"] != expected.get("message") and not reply["from_to_numpy"]:
        return Verdict("mismatch", f"{raised}; on NumPy: {expected.get('message', 'no error')}")
    return Verdict("pass")


def _raised(reply: Mapping[str, Any]) -> str:
    message = _COLOURS.sub("", reply["message"])
    return f"raised {reply['error']}: {message.strip()[:600]}"
