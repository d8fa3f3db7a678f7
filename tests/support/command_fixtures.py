"""Fixtures for the tests of the command line and of the suite."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tensorcompat.cli import main
from tensorcompat.core import plugins

PLANTED = Path(__file__).parents[1] / "planted"
CHECKOUT = PLANTED.parent.parent
GOLDEN = PLANTED.parent / "golden"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Whether it ended with status 2 and one line that has these words, and did nothing."""
        one_line = self.err.count("\n") == 1 and all(word in self.err for word in words)
        return self.status == 2 and one_line and not self.out


@pytest.fixture
def plant(monkeypatch, tmp_path):
    """Installs the backend "faulty", in a working directory and a cache of the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORCOMPAT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(PLANTED), prepend=os.pathsep)
    monkeypatch.syspath_prepend(PLANTED)
    plugins.outside.cache_clear()
    yield lambda fault: monkeypatch.setenv("PLANTED_FAULT", fault)
    plugins.outside.cache_clear()
    plugins.loaded.pop("faulty", None)


@pytest.fixture
def command(plant, capfd):
    """Runs a command line in this process, which spares each test a second of imports."""

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capfd.readouterr())

    return run


@pytest.fixture
def check(command):
    """Checks the faulty backend. Gives the result and the JSON report."""

    def run(line, *more):
        common = "--backend faulty --examples 12 --seed 1 --json report.json"
        result = command(f"check {common} {line}", *more)
        return result, json.loads(Path("report.json").read_text())

    return run


@pytest.fixture
def spawn():
    """Starts `python -m MODULE ...`, and ends it with the test."""
    started = []

    def start(module, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", module, *map(str, arguments)]
        started.append(psutil.Popen(command, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def failures(report):
    return [cell for cell in report["cells"] if cell["findings"]]


def run_script(script, python=sys.executable):
    return subprocess.run([python, "-c", script], capture_output=True, text=True, timeout=300)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
