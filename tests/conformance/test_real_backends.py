"""The main job: every op on all four real backends."""

import json
import subprocess
import sys

from tensorcompat.core.dispatch import OPS

BACKENDS = ["numpy", "torch", "oneflow", "nnabla"]


def test_every_op_passes_on_every_backend(tmp_path):
    named = [word for backend in BACKENDS for word in ("--backend", backend)]
    command = [
        "check",
        *named,
        "--examples",
        "8",
        "--seed",
        "0",
        "--json",
        tmp_path / "report.json",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "tensorcompat", *command], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    cells = json.loads((tmp_path / "report.json").read_text())["cells"]
    passed = {
        (x["op"], x["backend"]) for x in cells if (x["check"], x["outcome"]) == ("value", "pass")
    }
    assert passed == {(op, backend) for op in OPS for backend in BACKENDS}
    assert {x["backend"] for x in cells if x["op"] == "programs" and x["cases"]} == {*BACKENDS}
    others = {(x["backend"], x["dtype"], x["outcome"]) for x in cells if x["outcome"] != "pass"}
    assert others == {("nnabla", "float64", "unsupported")}
