"""For how many quirk records the JSON report of a `check --native` has a matching finding."""

import argparse
import json
import re
import sys
from pathlib import Path

from tensorcompat.quirks import quirks_of
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.native.programs import IMPORTS

TESTS = Path(__file__).parent.parent / "tests"
# The trait that a finding must have, if a record's `when` has these words.
NAMED_TRAITS = {
    "NaN": r"NaN",
    "infinities": r"value is infinite",
    "long reduction": r"is long|many times",
    "large mean": r"mean is much larger",
    "large integers": r"above 2\*\*53|int32",
    "integers": r"an integer tensor|are integers",
    "large": r"1e\d|is large|a large|is high",
    "high rank": r"8 axes",
}


def check_of(quirk):
    if quirk.right == "ArgumentError":
        return "invalid_input"
    if "third derivative" in quirk.when:
        return "third_gradient"
    if "create_graph" in quirk.native or "nn.grad" in quirk.native:
        return "second_gradient"
    return "gradient" if re.search(r"backward\(|autograd\.grad", quirk.native) else "value"


def symptom_of(quirk, worker):
    """How the symptom of a finding begins, if it fails as the record's own reproducer does."""
    worker.send("quirk_probe:evaluate", script=quirk.native)
    try:
        return ("raises",) if "error" in worker.receive() else ("value", "form", "accepts")
    except WorkerLostError:
        return ("crash",)


def is_rediscovered(quirk, symptom, findings):
    traits = {trait for trait, words in NAMED_TRAITS.items() if re.search(words, quirk.when)}
    # Errors and crashes are told apart by their messages, and have no traits of value.
    traits = traits if "value" in symptom and check_of(quirk) != "invalid_input" else set()
    return any(
        finding["op"] in quirk.ops
        and finding["check"] == check_of(quirk)
        and finding["symptom"].startswith(symptom)
        and traits <= set(finding["traits"])
        for finding in findings
    )


def main(report):
    """A record is found if a finding has its op, check and symptom, and the input that it names."""
    cells, total, found = json.loads(report.read_text())["cells"], 0, 0
    sys.path.insert(0, str(TESTS))
    for name in IMPORTS:
        findings = [cell | x for cell in cells if cell["backend"] == name for x in cell["findings"]]
        with Worker(name, timeout=30) as worker:
            for quirk in quirks_of(name):
                total += 1
                if is_rediscovered(quirk, symptom_of(quirk, worker), findings):
                    found += 1
                else:
                    print(f"not found: {name} {quirk.ops[0]}, when {quirk.when}")
    print(f"{report} has a finding for {found} of {total} records")
    return found == total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    sys.exit(not main(parser.parse_args().report))
