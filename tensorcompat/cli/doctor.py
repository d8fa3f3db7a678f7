"""`tensorcompat doctor`."""

from __future__ import annotations

import platform
from argparse import Namespace
from contextlib import ExitStack

from tensorcompat import __version__
from tensorcompat.cli.remedies import remedy
from tensorcompat.core import plugins
from tensorcompat.core.errors import BackendUnavailableError
from tensorcompat.workers import environments, pool
from tensorcompat.workers.client import Worker
from tensorcompat.workers.smoke_test import trouble_with


def run(arguments: Namespace) -> int:
    """Exits with 1 if a plug-in is installed and does not work. A missing one is no failure."""
    print(f"tensorcompat {__version__}, Python {platform.python_version()}\n")
    broken = False
    with ExitStack() as stack:
        names = [plugin.name for plugin in plugins.all_plugins()]
        workers = {
            name: stack.enter_context(pool.worker_for(name, timeout=60))
            for name in names
            if plugins.is_installed(name) or environments.python_of(name)
        }
        for name in names:
            problem = _problem(workers[name]) if name in workers else "not installed"
            if problem is None:
                print(f"{name:10} works{_about(workers[name])}")
            else:
                print(f"{name:10} {problem}\n{'':10} {remedy(name)}")
                broken |= name in workers
    if any(worker.python for worker in workers.values()):
        print("\nManaged environments serve the commands. Your own code cannot import from them.")
    return int(broken)


def _problem(worker: Worker) -> str | None:
    plugin = plugins.find(worker.backend)
    assert plugin is not None
    try:
        with plugins.loading(plugin.name):
            for target in filter(None, (plugin.frontend, plugin.emitter)):
                plugins.resolved(target)
        pool.load(worker)
    except BackendUnavailableError as error:
        return str(error).removesuffix("; run `tensorcompat doctor`")
    return trouble_with(worker)


def _about(worker: Worker) -> str:
    where = f", in its managed environment (Python {worker.info['python']})"
    version = worker.info["version"] and f", version {worker.info['version']}"
    return f"{version}{where if worker.python else ''}"
