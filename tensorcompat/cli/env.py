"""`tensorcompat env`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence

from tensorcompat.cli import names
from tensorcompat.core.errors import ArgumentError
from tensorcompat.workers import environments


def run(arguments: Namespace) -> int:
    known = list(environments.installable())
    backends = names.resolve(arguments.backends, known, "installable backend")
    if arguments.action == "list":
        _list(backends or known)
        return 0
    if not backends:
        raise ArgumentError(f"name a backend to {arguments.action}: {', '.join(known)}")
    for backend in backends:
        folder = environments.folder_of(backend)
        if arguments.action == "install":
            is_new = environments.install(backend, _say, force=arguments.force)
            done = "Installed" if is_new else "Already installed:"
            print(f"{done} {backend} {environments.version_in(backend)} in {folder}")
        elif environments.remove(backend, _say, force=arguments.force):
            print(f"Removed {folder}")
        else:
            print(f"There is no environment for {backend}.")
    return 0


def _list(backends: Sequence[str]) -> None:
    present = [name for name in backends if environments.folder_of(name).exists()]
    for name in present:
        state = environments.python_of(name) and environments.version_in(name)
        print(f"{name:10} {state or 'broken':10} {environments.folder_of(name)}")
    if not present:
        print("There are no managed environments. Make one with `tensorcompat env install B`.")


def _say(step: str) -> None:
    print(f"{step}...", file=sys.stderr, flush=True)
