"""`tensorcompat verify`."""

from __future__ import annotations

from argparse import Namespace

from tensorcompat.cli import names
from tensorcompat.cli.steps import printable, steps
from tensorcompat.porting import remote
from tensorcompat.porting.model import load
from tensorcompat.registry import backend_names
from tensorcompat.workers import pool


def run(arguments: Namespace) -> int:
    pythons = names.interpreters(arguments.python)
    usable = pool.usable_backends(pythons)
    backends = names.resolve(arguments.backend or usable, [*backend_names(), *pythons], "backend")
    for backend in backends:
        pool.require(backend, pythons.get(backend))
    model, held = load(arguments.file), True
    with steps() as progress:
        for backend in backends:
            report = remote.verify(model, backend, pythons.get(backend), progress)
            print(printable(report), flush=True)
            held &= report.ok
    absent = [name for name in backend_names() if name not in usable]
    if absent and not arguments.backend:
        print(f"Not installed, so not verified: {', '.join(absent)}. See `tensorcompat doctor`.")
    return int(not held)
