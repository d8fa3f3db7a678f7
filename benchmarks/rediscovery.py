"""For how many quirk records the JSON report of a `check --native` has a matching finding.

It reads the findings' saved cases, so run it where the report was made.
"""

import argparse
import json
import re
import sys
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np

from tensorcompat.core.dispatch import OPS
from tensorcompat.core.quirks import quirks_of
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.generate.coverage import classes_of
from tensorcompat_conformance.native import arguments, failure_kinds
from tensorcompat_conformance.native.trial import execute
from tensorcompat_conformance.oracle.verdicts import judge_results
from tensorcompat_conformance.report import saved

TESTS = Path(__file__).parent.parent / "tests"
# A finding of a wrong result has each of these traits if, and only if, the record's `when` says so.
TRAITS = {
    "NaN": r"^(?!a bound).*NaN",
    "NaN number": r"bound is NaN",
    "infinities": r"value is infinite",
    "long reduction": r"is long|many times",
    "high rank": r"8 axes",
    "negative zero": r"-0\.0",
    "sliced": r"input is a slice$",
    "transposed": r"input is (transposed|permuted)",
    "empty": r"empty",
    "slice past the axis": r"starts before the axis",
}
# So has any finding.
WAYS = {
    "detached": r"detached",
    "intermediate": r"intermediate",
    "transposed cotangent": r"result is permuted",
    "nn.grad": r"built as a graph",
    "third derivative": r"third derivative",
}
# If `when` has these words, one of these facts must hold for the finding's case.
FACTS = {
    r"mean is much larger": ("large mean",),
    r"above 2\*\*53|are integers": ("above 2**53",),
    r"int32": ("int32",),
    r"an integer (tensor|type|quotient)": ("int32", "int64"),
    r"float64": ("float64",),
    r"float32 (above|value|gradient)": ("float32",),
    r"above 1e\d|below -1e\d|is large|a large": ("large",),
    r"beyond 1e\d": ("large", "tiny"),
    r"underflows": ("tiny",),
    r"order is high|exponent is a number|near 2\*\*|below -2\*\*|overflows int64": (
        "large number",
    ),
    r"threshold is high": ("threshold=200", "threshold=inf", "large number"),
    r"(input|value) is 0|operands are 0|exponent are 0|tensor of 0": ("exact zeros",),
    r"tie$": ("ties", "equal operands"),
    r"is a half": ("halves",),
    r"axis is negative": ("negative axis",),
    r"has no axis": ("0-d",),
    r"empty": ("empty",),
    r"8 axes": ("high rank",),
    r"both the input and the weight": ("same tensor twice",),
    r"end of a slice": ("offset", "gapped"),
    r"starts before the axis": ("early slice",),
    r"not both|no weight": ("one affine parameter",),
    r"two axes are padded": ("several pads",),
    r"no area": ("flat box",),
    r'"same"': ("padding='same'",),
    r"ceil_mode": ("ceil_mode=True",),
    r"antialias": ("antialias=True",),
    r"causal": ("is_causal=True",),
    r"scale_grad_by_freq": ("scale_grad_by_freq=True",),
    r"align_corners is not given": ("no align_corners",),
    r"shrinks to one element": ("an axis of one",),
    r"smoothing,": ("label_smoothing", "op log_softmax"),
    r"mode nearest": ("mode='nearest'",),
    r"factor is 0": ("exact zeros",),
    r"norm is 0": ("a result of 0",),
    r"is a vector": ("a vector",),
    r"named twice": ("an axis twice",),
    r"slice comes before an index": ("a slice before an index",),
    # No case has a second device, or a second call.
    r"meta device|is written to": (),
}


def facts_of(finding):
    case = saved.load(saved.folder() / f"{finding['case']}.json").case
    given = {name: x for name, x in arguments.named(case).items() if x is not None}
    arrays = case.viewed()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        results = [] if finding["check"] == "invalid_input" else case.reference()
    first = arrays[0] if arrays else np.zeros(0)
    key, axes = (
        x if isinstance(x, tuple) else (x,) for x in (given.get("key", ()), given.get("dims", ()))
    )
    boxes = arrays[1].reshape(-1, 5) if case.op == "roi_align" and len(arrays) == 2 else None
    computed = {
        "above 2**53": any(
            x.dtype.kind == "i" and (abs(1.0 * x) > 2**53).any() for x in (*arrays, *results)
        ),
        "equal operands": case.op in ("maximum", "minimum")
        and len(arrays) == 2
        and bool(results)
        and np.equal(*arrays).any(),
        "halves": (first[np.isfinite(first)] % 1 == 0.5).any(),
        "early slice": any(
            isinstance(part, slice) and type(part.start) is int and part.start < -size
            for part, size in zip(key, first.shape, strict=False)
        ),
        "one affine parameter": ("weight" in given) != ("bias" in given),
        "several pads": len(given.get("pad", ())) > 2,
        "flat box": boxes is not None and (boxes[:, 3:] <= boxes[:, 1:3]).any(),
        "no align_corners": "align_corners" not in given and "linear" in given.get("mode", ""),
        "a result of 0": any((x == 0).any() for x in results),
        "a vector": first.ndim == 1,
        "an axis twice": len({axis % max(first.ndim, 1) for axis in axes}) < len(axes),
        "a slice before an index": any(
            isinstance(a, slice) and isinstance(b, (dict, list)) for a, b in combinations(key, 2)
        ),
        "an axis of one": "align_corners" in given and any(1 in x.shape[2:] for x in results),
        "label_smoothing": given.get("label_smoothing"),
    }
    return {
        *(name for name, holds in computed.items() if holds),
        *(f"{name}={value!r}" for name, value in given.items()),
        *classes_of(case) - {"large", "tiny", "halves"},
        *failure_kinds.traits_of(case),
        *case.layouts,
        case.dtype,
        f"op {case.op}",
    }


def quoted_names(quirk):
    return re.findall(r"`(\w+)`", quirk.when)


def is_about_an_op(quirk):
    """Not if it lists none, or if `when` names another function, which its reproducer calls."""
    others = (name for name in quoted_names(quirk) if name not in OPS)
    return OPS.keys() & quirk.ops and not any(f"{name}(" in quirk.native for name in others)


def check_of(quirk):
    if quirk.right == "ArgumentError":
        return "invalid_input"
    if re.search(r"recompute|checkpoint", quirk.native):
        return "recompute"
    if "create_graph" in quirk.native:
        return "second_gradient"
    return "gradient" if re.search(r"backward\(|(autograd|nn)\.grad\(", quirk.native) else "value"


def outcome_of(script, worker):
    worker.send("support.quirk_probe:evaluate", script=script)
    try:
        return worker.receive()
    except WorkerLostError as lost:
        return {"lost": str(lost)}


def symptoms_of(quirk, worker):
    """Those of a finding that fails as the record's own reproducer does."""
    found = outcome_of(quirk.native, worker)
    if quirk.right == "ArgumentError":
        rule = failure_kinds.rule_of(outcome_of(quirk.portable, worker)["message"])
        return [f"{'crash' if 'lost' in found else 'accepts'}: {rule}"]
    if "lost" in found:
        return [failure_kinds.of_crash(found["lost"])]
    # Where a term is dropped the graph ends early, which a finding's script reads as zeros.
    if re.search("does not require grad|not have been used", found.get("message", "")):
        return ["value"]
    if "error" in found:
        return [failure_kinds.of_error(judge_results(found, []).detail)]
    misshapen = found["value"].shape != np.shape(quirk.right)
    return ["form" if misshapen or "result is float32" in quirk.reason else "value"]


def matches(quirk, finding):
    """Given that the op, the check and the symptom agree."""
    told = WAYS | (TRAITS if finding["symptom"] == "value" else {})
    named = {trait for trait, words in told.items() if re.search(words, quirk.when)}
    if named != told.keys() & finding["traits"]:
        return False
    if not all(name in finding["script"] for name in quoted_names(quirk)):
        return False
    facts = facts_of(finding)
    return all(facts & {*any_of} for words, any_of in FACTS.items() if re.search(words, quirk.when))


def still_fails(finding, worker):
    """Whether its script does, in a process that is no fork."""
    reply = execute(worker, f"results = []\n{finding['script']}", forked=False)
    if finding["outcome"] != "mismatch":
        return "lost" in reply
    wrong_result = not finding["symptom"].startswith("raises")
    return "error" in reply and (reply["error"] == "AssertionError" or not wrong_result)


def assigned(candidates):
    """The most records that can each have a finding of their own, by augmenting paths."""
    owners = {}

    def place(record, tried):
        for finding in candidates[record]:
            if finding not in tried:
                tried.add(finding)
                if finding not in owners or place(owners[finding], tried):
                    owners[finding] = record
                    return True
        return False

    for record in range(len(candidates)):
        place(record, set())
    return {record: finding for finding, record in owners.items()}


def rediscovered(quirks, findings, worker):
    """For the position of each record that is found, its finding."""
    candidates = []
    for quirk in quirks:
        signs = symptoms_of(quirk, worker)
        alike = (
            (position, x)
            for position, x in enumerate(findings)
            if x["op"] in quirk.ops and x["check"] == check_of(quirk) and x["symptom"] in signs
        )
        candidates.append([position for position, x in alike if matches(quirk, x)])
    failing = set()
    while True:
        found = assigned(candidates)
        passing = {x for x in {*found.values()} - failing if not still_fails(findings[x], worker)}
        if not passing:
            return {record: findings[position] for record, position in found.items()}
        failing |= {*found.values()} - passing
        candidates = [[x for x in positions if x not in passing] for positions in candidates]


def main(path, verbose):
    report, total, found = json.loads(path.read_text()), 0, 0
    sys.path.insert(0, str(TESTS))
    for name in report["backends"]:
        cells = [cell for cell in report["cells"] if cell["backend"] == name]
        findings = [cell | x for cell in cells for x in cell["findings"]]
        records = quirks_of(name)
        for quirk in records:
            if not is_about_an_op(quirk):
                print(f"about no op: {name} {quirk.ops[0]}, when {quirk.when}")
        quirks = [x for x in records if is_about_an_op(x) and report["coverage"].keys() & x.ops]
        with Worker(name, timeout=60) as worker:
            matched = rediscovered(quirks, findings, worker)
        for position, quirk in enumerate(quirks):
            if position not in matched:
                print(f"not found: {name} {quirk.ops[0]}, when {quirk.when}")
            elif verbose:
                print(f"{matched[position]['case']}: when {quirk.when}")
        total, found = total + len(quirks), found + len(matched)
    print(f"{path} has a finding for {found} of the {total} records about its ops")
    return found == total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--verbose", action="store_true", help="also name each record's finding")
    options = parser.parse_args()
    sys.exit(not main(options.report, options.verbose))
