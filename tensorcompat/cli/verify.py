"""`tensorcompat verify`."""

from __future__ import annotations

from argparse import Namespace

from tensorcompat.cli import names
from tensorcompat.cli.steps import printable, steps
from tensorcompat.core.plugins import backend_names
from tensorcompat.porting import remote
from tensorcompat.porting.model import load
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python, arguments.backend or ())
    usable = pool.usable_backends(pythons)
    backends = names.backends(arguments.backend or usable, pythons)
    for backend in backends:
        pool.require(backend, pythons.get(backend))
    model, held = load(arguments.file), True
    noted: set[str] = set()
    with steps() as progress:
        for backend in backends:
            report = remote.verify(model, backend, pythons.get(backend), progress)
            # Most are about the source, and so the same for each backend.
            report._notes = [note for note in report._notes if note not in noted]
            noted.update(report._notes)
            print(printable(report), flush=True)
            held &= report.ok
    absent = [name for name in backend_names() if name not in usable]
    if absent and not arguments.backend:
        print(f"Not installed, so not verified: {', '.join(absent)}. See `tensorcompat doctor`.")
    return int(not held)
