import json
import runpy
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from support.command_fixtures import CHECKOUT
from tensorcompat.core import plugins
from tensorcompat.core.dispatch import OPS
from tensorcompat.extend import KERNELS

EXAMPLE = CHECKOUT / "examples" / "backend"


def test_it_is_short_and_has_just_the_primitives():
    source = EXAMPLE / "tensorcompat_boxes.py"
    assert len(source.read_text().splitlines()) < 300
    primitives = {name for name, kernel in KERNELS.items() if kernel.decomposition is None}
    assert set(runpy.run_path(str(source))["PRIMITIVES"]) == primitives
    page = (CHECKOUT / "docs" / "backends.md").read_text()
    assert [name for name in primitives if f"`{name}" not in page] == []


def test_once_installed_it_passes_every_op(command, monkeypatch):
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--target", "site", EXAMPLE]
    subprocess.run([*install, "--python", sys.executable], check=True)
    monkeypatch.syspath_prepend(Path("site").absolute())
    plugins.outside.cache_clear()
    result = command("check --backend boxes --examples 3 --seed 1 --json report.json")
    assert result.status == 0, result.out
    cells = json.loads(Path("report.json").read_text())["cells"]
    assert {cell["op"] for cell in cells if cell["outcome"] == "pass"} == {*OPS, "programs"}
