"""What is imported, and when. Most of it only a new process can show."""

import re
import subprocess
import sys
from pathlib import Path


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def test_the_import_loads_numpy_and_nothing_heavier():
    code = """
import sys, numpy
before = set(sys.modules)
import tensorcompat as tc
assert tc.available_backends()[:4] == ["numpy", "torch", "oneflow", "nnabla"]
tc.sin(numpy.ones(1))
new = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(new - sys.stdlib_module_names))
"""
    records = [f"tensorcompat_{name}" for name in ("nnabla", "numpy", "oneflow", "torch")]
    assert python(code).stdout.split() == ["tensorcompat", *records]


def test_loading_a_framework_is_quiet_and_changes_no_settings():
    code = """
import logging, os, tensorcompat as tc
# This process inherits them from the tests, which import OneFlow themselves.
for name in ("RANK", "MASTER_ADDR", "MASTER_PORT"):
    os.environ.pop(name, None)
root = logging.getLogger()
before = root.level, root.handlers[:]
for name in ("nnabla", "oneflow"):
    tc.to_numpy(tc.sin(tc.asarray([1.0], name)))
assert (root.level, root.handlers) == before
assert not {"RANK", "MASTER_ADDR", "MASTER_PORT"} & set(os.environ)
"""
    done = python(code)
    assert done.stdout + done.stderr == ""


def test_the_first_call_may_be_inside_torch_compile():
    python("""
import torch, tensorcompat as tc
compiled = torch.compile(lambda x: tc.add(tc.sin(x), 1), fullgraph=True, backend="eager")
assert compiled(torch.zeros(2)).tolist() == [1, 1]
""")


def test_a_missing_framework_is_a_clear_error():
    python("""
import sys, pytest, tensorcompat as tc
sys.modules["oneflow"] = None
assert "oneflow" not in tc.available_backends()
with pytest.raises(tc.BackendUnavailableError, match="oneflow is not installed.*doctor"):
    tc.asarray([1], "oneflow")
""")


def test_a_seed_reaches_a_backend_that_is_loaded_later():
    python("""
import tensorcompat as tc
def draw():
    tc.manual_seed(3)
    return tc.to_numpy(tc.dropout(tc.ones(64, backend="nnabla"))).tolist()
assert draw() == draw()
""")


def test_no_adapter_reaches_a_private_module_through_ops():
    """import-linter cannot see `ops.windows.windows_of`, which is no import."""
    sources = list((Path(__file__).parents[2] / "backends").rglob("*.py"))
    reach = re.compile(r"(?<![\w.])ops\.\w+\.\w+")
    assert sources
    assert [(path.name, *x) for path in sources if (x := reach.findall(path.read_text()))] == []
