import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.command_fixtures import CHECKOUT, eventually
from tensorcompat.core import plugins
from tensorcompat.workers import environments, interpreters, pool
from tensorcompat.workers.client import Worker, WorkerLostError

UV = find_uv_bin()


def leftovers():
    return [path.name for path in Path("home/environments").glob(".*-*")]


def virtual_environment(folder, version, *requirements):
    interpreter = interpreters.find_python(version, UV)
    assert interpreter, f"Python {version} is needed"
    subprocess.run([UV, "venv", "-q", "--no-project", "-p", interpreter, folder], check=True)
    if requirements:
        subprocess.run([UV, "pip", "install", "-q", "-p", folder, *requirements], check=True)
    return Path(folder).absolute() / "bin"


@pytest.fixture
def without_frameworks(monkeypatch):
    """As a base install is. The commands' own process never imports a framework."""
    for name in plugins.BUILT_IN[1:]:
        monkeypatch.setitem(sys.modules, name, None)


def test_an_environment_is_installed_listed_rebuilt_and_removed(command):
    assert "no managed environments" in command("env list").out
    installed = command("env install NumPy")
    assert installed.status == 0
    assert "Installing numpy" in installed.err
    assert re.match(r"numpy +\d\.\d+", command("env list").out)
    assert "Already installed" in command("env install numpy").out

    shutil.rmtree(next(Path("home/environments/numpy").glob("lib/*/site-packages/numpy")))
    assert command("env install numpy").out.startswith("Installed numpy")
    assert command("env remove numpy").out.startswith("Removed")
    assert "no environment" in command("env remove numpy").out
    assert (environments.python_of("numpy"), leftovers()) == (None, [])


def test_killed_and_concurrent_installs_leave_nothing_broken(command, spawn):
    killed = spawn("tensorcompat", "env", "install", "numpy", start_new_session=True)
    eventually(leftovers)
    os.killpg(killed.pid, 9)
    killed.wait()
    assert "no managed environments" in command("env list").out

    rivals = [spawn("tensorcompat", "env", "install", "numpy") for _ in range(2)]
    said = sorted(rival.communicate(timeout=300)[0].split()[0] for rival in rivals)
    assert said == ["Already", "Installed"]
    assert leftovers() == []


def test_an_install_that_fails_leaves_nothing(command, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", os.path.abspath("empty"))
    result = command("env install nnabla")
    assert result.status == 2
    assert result.err.endswith("tensorcompat: uv could not install nnabla; its reason is above\n")
    assert (environments.python_of("nnabla"), leftovers()) == (None, [])


def test_nothing_is_installed_unasked(command, without_frameworks):
    assert command("check sin --backend nnabla").refused("tensorcompat env install nnabla")
    doctor = command("doctor")
    assert doctor.status == 0
    assert re.search(r"numpy +works, version \d", doctor.out)
    assert re.search(r"oneflow +not installed\n.*env install oneflow", doctor.out)
    assert not Path("home").exists()


def test_doctor_fails_for_a_backend_that_is_installed_and_broken(
    command, plant, without_frameworks
):
    plant("no such fault")
    doctor = command("doctor")
    assert doctor.status == 1
    assert re.search(r"faulty +faulty failed to load \(KeyError.*\n +Reinstall", doctor.out)


@pytest.mark.parametrize(
    "target", ["tensorcompat_numpy.backend:backend", "tensorcompat.extend:Backend"]
)
def test_a_plugin_must_be_an_instance_with_its_own_name(command, monkeypatch, target):
    record = Path("site/mine-1.dist-info")
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[{plugins.BACKEND_GROUP}]\nmine = {target}\n")
    monkeypatch.syspath_prepend(record.parent.absolute())
    assert command("check sin --backend mine").refused("Backend", "that name")


def test_a_framework_that_is_broken_here_runs_in_its_managed_environment(command, monkeypatch):
    for name in ("torch", "oneflow"):
        monkeypatch.setitem(sys.modules, name, None)
    assert command("env install nnabla").status == 0
    Path("broken").mkdir()
    Path("broken/nnabla.py").write_text("raise ImportError('a library is missing')")
    monkeypatch.syspath_prepend("broken")
    assert command("check sin --backend nnabla --examples 3").status == 0
    assert "Your own code cannot import from them" in command("doctor").out
    assert command("env remove nnabla").status == 0
    assert command("check sin --backend nnabla").refused("a library is missing", "env install")


def test_another_interpreter_sees_none_of_the_hosts_packages(command):
    tools = virtual_environment("bare", "3.13")
    line = "check sin --backend numpy --examples 3 --python numpy=bare"
    assert command(line).refused("bare/bin/python", "No module named 'numpy'")

    subprocess.run([UV, "pip", "install", "-q", "-p", "bare", "numpy>=2"], check=True)
    Path("json.py").write_text("raise ImportError('the working directory hides a module')")
    assert command(line, "--json", "report.json").status == 0
    assert json.loads(Path("report.json").read_text())["backends"]["numpy"]["python"][:4] == "3.13"
    with Worker("numpy", timeout=60, python=pool.interpreter(str(tools / "python"))) as worker:
        for module in ("hypothesis", "faulty_backend"):
            worker.send(f"{module}:anything")
            with pytest.raises(WorkerLostError, match=f"No module named '{module}'"):
                worker.receive()


def test_a_base_install_with_numpy_2_checks_all_four_backends(plant, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    tools = virtual_environment("host", "3.13", CHECKOUT, "numpy>=2")

    def run(line):
        done = subprocess.run([tools / "tensorcompat", *line.split()], capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.decode()

    run("env install oneflow nnabla")
    flags = f"--python torch={sys.executable} --json report.json --html report.html"
    run(f"check unfold conv1d --examples 6 --seed 1 {flags}")
    report = json.loads(Path("report.json").read_text())
    assert {name: about["python"][:4] for name, about in report["backends"].items()} == {
        "numpy": "3.13",
        "torch": "3.10",
        "oneflow": "3.10",
        "nnabla": "3.10",
    }
    passed = {cell["backend"] for cell in report["cells"] if cell["outcome"] == "pass"}
    assert passed == set(report["backends"])
    assert "oneflow 0.9.0" in Path("report.html").read_text()
    run("env remove oneflow")
    assert "nnabla     works, version 1.39.0, in its managed environment" in run("doctor")
    run("env remove nnabla")


def test_an_inactive_shim_is_passed_over(tmp_path, monkeypatch):
    shim = tmp_path / "python3.10"
    shim.write_text("#!/bin/sh\nexit 127\n")
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    assert interpreters.find_python("3.10", None) is None

    version = tmp_path / "versions" / "3.10.0" / "bin" / "python3.10"
    version.parent.mkdir(parents=True)
    version.symlink_to(sys.executable)
    assert interpreters.find_python("3.10", None) == str(version)


def test_the_requirements_are_those_of_the_extras():
    declared = (CHECKOUT / "pyproject.toml").read_text()
    wanted = [name for plugin in plugins.built_in().values() for name in plugin.requirements]
    assert [name for name in wanted if not re.search(f'"{re.escape(name)}[";]', declared)] == []
