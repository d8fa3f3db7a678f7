"""The conformance suite's speed, memory, power and false alarms. Each part is asked for by name."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tensorcompat.quirks import quirks_of
from tensorcompat.workers.client import Worker, WorkerLostError
from tensorcompat_conformance.native.programs import IMPORTS

PLANTED = Path(__file__).parent.parent / "tests" / "planted"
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


def check(*arguments):
    """The report of a run, its seconds, and the peak MiB of the command with its workers."""
    with tempfile.TemporaryDirectory() as folder:
        path, start, peak = Path(folder, "report.json"), time.monotonic(), 0
        command = [sys.executable, "-m", "tensorcompat", "check", *map(str, arguments)]
        process = psutil.Popen([*command, "--json", path], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.5)
        return json.loads(path.read_text()), time.monotonic() - start, peak / 2**20


def failing(report):
    return [cell for cell in report["cells"] if cell["findings"]]


def speed(options):
    report, seconds, _ = check(*options.op, "--seed", 1)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(report['coverage'])} ops on {len(report['backends'])} backends: {seconds:.0f} s "
        f"({used.ru_utime + used.ru_stime:.0f} CPU-s) on {len(os.sched_getaffinity(0))} cores"
    )
    return seconds <= 300


def memory(options):
    ops = options.op or ["conv1d", "layer_norm", "sum"]
    usual, tenfold = (check(*ops, "--seed", 1, "--examples", count)[2] for count in (50, 500))
    print(f"peak memory: {usual:.0f} MiB at 50 examples, {tenfold:.0f} MiB at 500")
    return tenfold <= 1.1 * usual


def faults(options):
    sys.path.insert(0, str(PLANTED))
    from planted_faults import CAUGHT_BY_DEFAULT
    from planted_runs import first_failure

    seeds, caught = range(1, (options.seeds or 5) + 1), 0
    with Worker("faulty", timeout=3) as worker:
        for name in CAUGHT_BY_DEFAULT:
            runs = [first_failure(worker, name, seed) for seed in seeds]
            caught += sum(cell is not None for cell, _ in runs)
            calls = " ".join(f"{count if cell else 'missed':>6}" for cell, count in runs)
            print(f"{name:50} valid calls until caught: {calls}", flush=True)
    total = len(CAUGHT_BY_DEFAULT) * len(seeds)
    print(f"caught {caught} of {total}: {len(CAUGHT_BY_DEFAULT)} faults under {len(seeds)} seeds")
    return caught == total


def alarms(options):
    raised = 0
    for seed in range(1, (options.seeds or 20) + 1):
        report, _, _ = check(*options.op, "--seed", seed)
        places = sorted({f"{cell['op']} on {cell['backend']}" for cell in failing(report)})
        raised += len(places)
        print(f"seed {seed}: {', '.join(places) or 'no failure'}", flush=True)
    return not raised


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


def native(options):
    """A record is found if a finding has its op, check and symptom, and the input that it names."""
    if not options.report.exists():
        options.report.write_text(json.dumps(check("--native", "--seed", 1)[0], indent=1))
    cells, total, found = json.loads(options.report.read_text())["cells"], 0, 0
    sys.path.insert(0, str(PLANTED.parent))
    for name in IMPORTS:
        findings = [cell | x for cell in cells if cell["backend"] == name for x in cell["findings"]]
        with Worker(name, timeout=30) as worker:
            for quirk in quirks_of(name):
                total += 1
                if is_rediscovered(quirk, symptom_of(quirk, worker), findings):
                    found += 1
                else:
                    print(f"not found: {name} {quirk.ops[0]}, when {quirk.when}")
    print(f"{options.report} has a finding for {found} of {total} records")
    return found == total


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, faults, alarms, native)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--op", action="append", default=[], help="only these ops")
    parser.add_argument("--seeds", type=int, help="default: 5 for faults, 20 for alarms")
    parser.add_argument("--report", type=Path, default="native.json", help="is run if absent")
    options = parser.parse_args()
    held = [parts[name](options) for name in options.parts]
    sys.exit(not all(held))
