"""A real Dask cluster, on loopback and with no dashboard."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from support.command_fixtures import eventually, failures, has_ended
from tensorcompat_conformance.schedulers import cluster

LOOPBACK = "127.0.0.1"
OPS = "cos exp log sin sqrt tanh"


@pytest.fixture
def scheduler(plant):
    options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": 100}
    with LocalCluster(n_workers=0, scheduler_port=0, **options, **quiet) as local:
        yield local.scheduler_address


@pytest.fixture
def join(scheduler, spawn):
    """Adds a worker to the cluster."""
    flags = f"--host {LOOPBACK} --dashboard-address {LOOPBACK}:0 --no-dashboard --no-nanny"
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return lambda: spawn(
        "distributed.cli.dask_worker", scheduler, *flags.split(), "--nthreads", 2, **silent
    )


def wait_for(scheduler, count):
    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=120)


def test_the_report_is_the_same_though_a_worker_is_killed(
    check, plant, spawn, scheduler, join, monkeypatch
):
    plant("sin is off by 0.1%")
    _, local = check(OPS)
    assert failures(local)

    survivor = join()
    # This worker stalls in the middle of its first job, which is where it is killed.
    with monkeypatch.context() as patch:
        patch.setenv("PLANTED_HANG_MARK", "hanging")
        patch.setenv("PLANTED_STALL_AFTER", "30")
        victim = join()
    wait_for(scheduler, 2)
    line = f"check {OPS} --backend faulty --examples 12 --seed 1 --json spread.json"
    client = spawn("tensorcompat", *line.split(), "--scheduler", scheduler)
    eventually(Path("hanging").exists)
    (orphan,) = victim.children()
    victim.kill()
    _, err = client.communicate(timeout=300)
    assert client.returncode == 1, err
    assert json.loads(Path("spread.json").read_text()) == local
    eventually(lambda: has_ended(orphan) and not survivor.children())


def test_errors_and_ctrl_c_leave_the_cluster_clean(
    command, plant, spawn, scheduler, join, monkeypatch
):
    plant("it hangs for a matrix")
    monkeypatch.setenv("PLANTED_HANG_MARK", "hanging")
    worker = join()
    wait_for(scheduler, 1)
    missing = command("check --backend numpy --python numpy=absent --scheduler", scheduler)
    assert missing.refused("no interpreter at absent")

    line = "check cos sin --backend faulty --examples 12 --seed 1 --json part.json"
    client = spawn("tensorcompat", *line.split(), "--scheduler", scheduler)
    eventually(Path("hanging").exists)
    client.send_signal(signal.SIGTERM)
    _, err = client.communicate(timeout=120)
    assert client.returncode == 130, err
    assert not json.loads(Path("part.json").read_text())["complete"]
    eventually(lambda: not worker.children(), seconds=30)


def test_a_cluster_that_cannot_work_is_refused(command, scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    assert command("check --scheduler", scheduler).refused("no worker")
    # The port is ours, and nothing listens on it.
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{unused.getsockname()[1]}"
        assert command("check --scheduler", address).refused("cannot reach the scheduler", address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert command("check --scheduler", scheduler).refused("dask extra")
