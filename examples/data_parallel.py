"""Two ranks average their gradients with the framework's own DistributedDataParallel.

It needs torch or OneFlow. OneFlow's ranks listen on every interface, so there the job first moves
into a network namespace of its own, which takes Linux and `unshare`.
"""

from __future__ import annotations

import fcntl
import importlib
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import tensorcompat as tc

RANKS, STEPS, RATE, TIME_LIMIT = 2, 3, 0.1, 240


class Regressor(tc.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = tc.nn.Sequential(tc.nn.Linear(3, 4), tc.nn.LayerNorm(4), tc.tanh)
        self.head = tc.nn.Linear(4, 1)
        self.bonus = tc.nn.Linear(4, 1)  # Only rank 0 uses it.
        self.spare = tc.nn.Linear(4, 1)  # No rank does.

    def forward(self, x: Any, with_bonus: bool) -> Any:
        features = self.body(x)
        out = self.head(features)
        return tc.add(out, self.bonus(features)) if with_bonus else out


def shard(step: int, rank: int) -> tuple[Any, Any]:
    x = np.random.default_rng((step, rank)).standard_normal((5, 3), "float32")
    return x, x.prod(1, keepdims=True)


def run_rank(backend: str, folder: str) -> None:
    framework, rank = importlib.import_module(backend), int(os.environ["RANK"])
    # The seeds differ, and the engine gives every rank the weights of the first.
    net = tc.nn.build(Regressor(), backend, seed=rank)
    options = {}
    if backend == "torch":
        meeting = Path(folder, "meeting").as_uri()
        framework.distributed.init_process_group("gloo", meeting, rank=rank, world_size=RANKS)
        options = {"find_unused_parameters": True}
    parallel = framework.nn.parallel.DistributedDataParallel(net, **options)
    optimizer = framework.optim.SGD(parallel.parameters(), lr=RATE)
    for step in range(STEPS):
        x, y = (tc.asarray(array, backend) for array in shard(step, rank))
        optimizer.zero_grad()
        tc.mean(tc.square(tc.sub(parallel(x, rank == 0), y))).backward()
        optimizer.step()
    np.savez(Path(folder, f"{rank}.npz"), **tc.nn.state_dict(net))
    if backend == "torch":
        framework.distributed.destroy_process_group()


def run_ranks(backend: str, folder: str) -> None:
    """Ends every rank once one fails, or at the time limit: the others would wait for ever."""
    job = {
        "WORLD_SIZE": str(RANKS),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, __file__, "--rank", backend, folder]
    ranks = [
        subprocess.Popen(command, env={**os.environ, **job, "RANK": rank, "LOCAL_RANK": rank})
        for rank in map(str, range(RANKS))
    ]
    deadline = time.monotonic() + TIME_LIMIT
    try:
        while (codes := [rank.poll() for rank in ranks]) != [0] * RANKS:
            if any(codes) or time.monotonic() > deadline:
                raise RuntimeError(f"the ranks did not finish; their exit codes are {codes}")
            time.sleep(0.1)
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def bring_up_loopback() -> None:
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def train(backend: str) -> list[dict[str, Any]]:
    """The final weights of each rank."""
    if backend not in ("torch", "oneflow"):
        raise SystemExit(f"{backend} has no data-parallel engine on a CPU; use torch or oneflow")
    with tempfile.TemporaryDirectory() as folder:
        if backend == "torch":
            run_ranks(backend, folder)
        else:
            unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
            job = [sys.executable, __file__, "--isolated", backend, folder]
            subprocess.run([*unshare, *job], check=True)
        return [dict(np.load(Path(folder, f"{rank}.npz"))) for rank in range(RANKS)]


def main(backend: str = "torch") -> None:
    for rank, weights in enumerate(train(backend)):
        print(f"rank {rank}: bonus.weight is", np.round(weights["bonus.weight"], 4))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        run_rank(*sys.argv[2:])
    elif sys.argv[1:2] == ["--isolated"]:
        bring_up_loopback()
        run_ranks(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
