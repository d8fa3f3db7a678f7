"""The project as a user installs it, away from the checkout."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[2]
UV = find_uv_bin()
provide_python = runpy.run_path(str(CHECKOUT / "scripts" / "environment.py"))["provide_python"]


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    # Managed environments of the machine's user must not stand in for missing frameworks.
    environment["TENSORCOMPAT_HOME"] = str(cwd / "home")
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, version, *requirements):
    interpreter = provide_python(version, UV)
    run(UV, "venv", "--python", interpreter, "venv", cwd=folder)
    run(UV, "pip", "install", "--python", "venv", *requirements, cwd=folder)
    return folder / "venv" / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which must therefore be whole too."""
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--out-dir", folder, CHECKOUT, cwd=folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_packages_and_nothing_else(wheel):
    packages = [CHECKOUT / "tensorcompat", *CHECKOUT.glob("[bc]*/tensorcompat_*")]
    sources = {
        str(path.relative_to(package.parent))
        for package in packages
        for path in package.rglob("*")
        if path.suffix in (".py", ".css", ".js")
    }
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == sources | {f"{package.name}/py.typed" for package in packages}


def test_a_users_mypy_sees_the_types(wheel, tmp_path):
    tools = install(tmp_path, "3.10", wheel)
    shutil.copy(Path(__file__).with_name("typed_program.py"), tmp_path / "program.py")
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", tools / "python")
    assert "Success" in run(*mypy, "program.py", cwd=tmp_path)


def test_the_newest_python_and_numpy_pass_every_op(wheel, tmp_path):
    tools = install(tmp_path, "3.13", wheel, "numpy>=2")
    table = run(tools / "tensorcompat", "check", "--examples", "6", "--seed", "1", cwd=tmp_path)
    assert " 0 failed" in table
    assert "torch, oneflow, nnabla" in table
    assert sorted(path.name for path in tmp_path.iterdir() if path.name != "home") == ["venv"]


def test_the_oldest_python_and_numpy_work_from_a_git_url(tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (("init",), ("add", "."), ("commit", "--message", "All")):
        run(*git, *command, cwd=repository)
    tools = install(tmp_path, "3.10", f"tensorcompat @ git+{repository.as_uri()}", "numpy==1.26.0")
    assert " 0 failed" in run(
        tools / "tensorcompat", "check", "conv1d", "--seed", "1", cwd=tmp_path
    )
    assert "oneflow==0.9.0" in run(tools / "tensorcompat", "doctor", cwd=tmp_path)


@pytest.mark.parametrize("extra", ["torch", "oneflow", "nnabla"])
def test_each_extra_is_enough_for_its_framework(wheel, tmp_path, extra):
    shutil.copy(CHECKOUT / "constraints.txt", tmp_path)
    tools = install(tmp_path, "3.10", f"{wheel}[{extra}]", "--constraint", "constraints.txt")
    arguments = ("check", "unfold", "--backend", extra, "--examples", "5", "--seed", "1")
    assert " 0 failed" in run(tools / "tensorcompat", *arguments, cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")
