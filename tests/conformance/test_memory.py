"""What keeps a long run's memory flat must not change what it finds."""

import numpy as np
import psutil

from tensorcompat.workers.client import Worker
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.oracle.expectations import Oracle

HOARDER = """
import os

kept = []


def hoard(backend, mebibytes, replies):
    kept.append(b"x" * (mebibytes << 20))
    yield from [os.getpid()] * replies
"""


def test_only_a_worker_that_has_grown_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "hoarder.py").write_text(HOARDER)
    monkeypatch.syspath_prepend(tmp_path)
    with Worker("numpy", timeout=60) as worker:

        def process_after(mebibytes, replies=1):
            worker.send("hoarder:hoard", mebibytes=mebibytes, replies=replies)
            (pid,) = {worker.receive() for _ in range(replies)}
            worker.renew_if_grown()
            return pid

        first = process_after(60, replies=200)
        assert process_after(10) == first
        assert process_after(60) == first
        assert not psutil.pid_exists(first)
        assert process_after(0) != first


def test_a_large_case_gets_the_same_room_as_a_small_one():
    def median_room(size):
        x = np.full(size, 1.5, "float32")
        case = Case("sin", "float32", [{"leaf": 0}], {}, [x], ["plain"], [0])
        (expected,) = Oracle(case).expected("vjp")
        return case.is_large(), np.median(expected.allowed / np.abs(expected.values))

    (small_is_large, small), (large_is_large, large) = median_room(2**14), median_room(2**16 + 1)
    assert large_is_large and not small_is_large
    np.testing.assert_allclose(large, small, rtol=0.05)
