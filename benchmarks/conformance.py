"""The conformance suite's speed, memory, power and false alarms. Each part is asked for by name."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tensorcompat.workers.client import Worker

PLANTED = Path(__file__).parent.parent / "tests" / "planted"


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
    counts = (50, options.examples)
    usual, longer = (check(*options.op, "--seed", 1, "--examples", count)[2] for count in counts)
    print(f"peak memory: {usual:.0f} MiB at 50 examples, {longer:.0f} MiB at {options.examples}")
    return longer <= 1.1 * usual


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, faults, alarms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--op", action="append", default=[], help="only these ops")
    parser.add_argument("--seeds", type=int, help="default: 5 for faults, 20 for alarms")
    parser.add_argument("--examples", type=int, default=500, help="of the longer run, for memory")
    options = parser.parse_args()
    held = [parts[name](options) for name in options.parts]
    sys.exit(not all(held))
