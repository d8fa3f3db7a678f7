"""No command replaces what it did not write, and none loses a file when it fails."""

import errno
import os
import resource
import shutil
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcompat as tc
from support.command_fixtures import GOLDEN
from tensorcompat.core import files

MODEL = GOLDEN / "model-1.safetensors"
FACTORY = """
import pathlib, numpy as np, tensorcompat as tc
def factory():
    {}
    net = tc.nn.build(tc.nn.Linear(3, 2), "numpy")
    tc.nn.load_state_dict(net, {{"weight": np.random.rand(2, 3), "bias": np.random.rand(2)}})
    return net, (tc.ones(1, 3),)
"""
CHECK = "check sin --backend numpy --examples 1"
SUFFIXES = [".safetensors", ".npz", ".h5"]


@pytest.fixture(autouse=True)
def inputs(plant):
    Path("mine.py").write_text(FACTORY.format(""))
    np.savez("one.npz", w=np.ones(2**12))
    np.savez("two.npz", w=np.full(2**12, 2.0))


def everything():
    paths = (path for path in Path().rglob("*") if {"home", "__pycache__"}.isdisjoint(path.parts))
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("port mine:factory -o {}", "model.safetensors"),
        ("port mine:factory -o {}", "model.nnp"),
        ("port mine:factory -o {}", "pytorch_model.bin"),
        ("port mine:factory -o .", "weights.safetensors"),
        *(("weights one.npz {}", f"out{suffix}") for suffix in SUFFIXES),
        *((f"{CHECK} --{flag} {{}}", "last.ckpt") for flag in ("json", "junit", "html")),
    ],
)
def test_a_foreign_file_is_kept(command, line, name):
    save_file({"trained": np.ones(2)}, name)
    before = everything()
    assert command(line.format(name)).refused("it exists", "--force")
    assert everything() == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_converted_weights_are_replaced_until_they_change(command, suffix):
    out = Path(f"new/folder/out{suffix}")
    assert command("weights one.npz", out).out.startswith("Wrote")
    out.chmod(0o640)
    assert command("weights two.npz", out).out.startswith("Replaced")
    assert tc.load_weights(out)["w"][0] == 2 and stat.S_IMODE(out.stat().st_mode) == 0o640
    assert command("weights one.npz", shutil.copy(out, f"best{suffix}")).refused("--force")

    shutil.rmtree("home")  # As on another machine.
    assert command("weights one.npz", out).refused("--force")
    assert command("weights two.npz", out).status == 0

    if suffix == ".h5":
        with h5py.File(out, "r+") as file:
            file["w"][0] = 3
    elif suffix == ".npz":
        np.savez(out, w=np.full(2**12, 3.0))
    else:
        out.write_bytes(out.read_bytes().replace(np.float64(2).tobytes(), np.float64(3).tobytes()))
    assert command("weights two.npz", out).refused("--force")
    assert tc.load_weights(out)["w"][0] == 3
    assert command("weights two.npz --force", out).status == 0
    assert tc.load_weights(out)["w"][0] == 2


def test_a_model_file_is_replaced_until_it_is_trained(command):
    line = "port mine:factory -o new/m.safetensors"
    assert command(line).out.startswith("Wrote")
    assert command(line).out.startswith("Replaced")
    model = tc.load("new/m.safetensors")
    model.weights["bias"][:] = 7
    os.chmod("new/m.safetensors", 0o600)
    model.save("new/m.safetensors")
    result = command(line)
    assert result.status == 2 and "--force" in result.err
    assert tc.load_weights("new/m.safetensors")["bias"][0] == 7
    assert command(line, "--force").status == 0
    assert stat.S_IMODE(os.stat("new/m.safetensors").st_mode) == 0o600


def test_one_command_does_not_replace_what_another_wrote(command):
    assert command("weights one.npz m.safetensors").status == 0
    before = everything()
    assert command(f"port {MODEL} -o m.safetensors").status == 2
    assert everything() == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_force_does_not_replace_the_input(command, link):
    link("one.npz", "same.npz")
    link(shutil.copy(MODEL, "m.safetensors"), "same.safetensors")
    assert command("weights one.npz same.npz --force").refused("the file to be read")
    assert command("port m.safetensors -o same.safetensors --force").refused("the source")
    os.rename("mine.py", "model.py")
    assert command("port model:factory -o . --force").refused("the source")


def test_a_link_is_written_through(command):
    os.symlink("store/out.npz", "out.npz")
    assert [command(f"weights {name}.npz out.npz").status for name in ("one", "two")] == [0, 0]
    assert os.path.islink("out.npz") and tc.load_weights("store/out.npz")["w"][0] == 2
    os.symlink("loop.npz", "loop.npz")
    assert command("weights one.npz loop.npz").refused("symbolic links")


@pytest.mark.parametrize(("out", "name"), [("m.safetensors",) * 2, ("./", "weights.safetensors")])
def test_a_file_that_appears_meanwhile_is_kept(command, out, name):
    Path("mine.py").write_text(FACTORY.format(f"pathlib.Path({name!r}).write_text('trained')"))
    before = everything()
    result = command("port mine:factory -o", out)
    assert result.status == 2 and "--force" in result.err
    assert everything() == before | {Path(name): b"trained"}


def test_force_replaces_code_and_leaves_the_rest(command):
    Path("out").mkdir()
    for name in ("model.py", "train.py"):
        Path("out", name).write_text("edited")
    Path("out/model.py").chmod(0o750)
    assert command("port mine:factory -o out --force").status == 0
    assert "def load" in Path("out/model.py").read_text()
    assert stat.S_IMODE(os.stat("out/model.py").st_mode) == 0o750
    assert sorted(os.listdir("out")) == ["model.py", "train.py", "weights.safetensors"]


def test_reports_replace_reports(command):
    line = f"{CHECK} --json a/r.json --junit b/r.xml --html c/r.html --seed"
    assert command(line, 101).status == 0
    shutil.rmtree("home", ignore_errors=True)
    assert command(line, 202).status == 0
    assert all("202" in Path(name).read_text() for name in ("a/r.json", "b/r.xml", "c/r.html"))
    assert command(f"{CHECK} --json mine.py --force").status == 0
    assert Path("mine.py").read_text().startswith("{")


def test_an_edited_case_is_kept(check, plant):
    plant("it raises for a matrix")
    check("sin --dtype float32")
    case = next(Path("home/cases").iterdir())
    case.write_text("edited")
    assert f"{case}, which has been edited" in check("sin --dtype float32")[0].err
    assert case.read_text() == "edited"


@pytest.mark.parametrize("action", ["install", "remove"])
def test_a_folder_that_is_no_environment_is_kept(command, action):
    Path("home/environments/numpy").mkdir(parents=True)
    code = Path("mine.py").rename("home/environments/numpy/mine.py")
    assert command(f"env {action} numpy").refused("did not build it", "--force")
    assert code.exists()
    assert command("env remove numpy --force").status == 0 and not code.exists()


@contextmanager
def files_limited_to(size):
    """Writes fail as on a full disk, here and in workers. Python ignores the signal."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            # Python would keep the part of a .pyc file that fits, and fail on it in later tests.
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            patch.setattr("sys.dont_write_bytecode", True)
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *(("weights one.npz", f"out{suffix}") for suffix in SUFFIXES),
        (f"port {MODEL} -o", "m.safetensors"),
        (f"port {MODEL} -o", "m.nnp"),
    ],
)
def test_a_write_that_finds_no_room_says_so_and_loses_nothing(spawn, line, name):
    Path(name).write_text("precious")
    before = everything()
    with files_limited_to(2000):
        process = spawn("tensorcompat", *line.split(), name, "--force")
    complaint = process.communicate(timeout=300)[1].splitlines()[-1]
    assert complaint == f"tensorcompat: cannot write {name}: {os.strerror(errno.EFBIG)}"
    assert process.returncode == 2 and everything() == before


def test_a_full_disk_is_called_so():
    with pytest.raises(tc.ArgumentError, match="x: the disk is full"), files.writing("x"):
        Path("/dev/full").write_text("a")


def test_ctrl_c_leaves_all_of_the_files_or_none(monkeypatch):
    # A background job ignores SIGINT, and importing OneFlow makes it end the process.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    paths, before = [Path("new/a"), Path("new/b")], everything()

    def write(interrupt):
        with pytest.raises(KeyboardInterrupt), files.replacing_all(paths) as drafts:
            for draft in drafts:
                draft.write_text("new")
            if interrupt:
                signal.raise_signal(signal.SIGINT)

    write(interrupt=True)
    assert everything() == before

    def replace_and_interrupt(*arguments):
        monkeypatch.setattr(os, "replace", replace)
        replace(*arguments)
        signal.raise_signal(signal.SIGINT)

    replace = os.replace
    monkeypatch.setattr(os, "replace", replace_and_interrupt)
    write(interrupt=False)
    assert everything() == before | {Path("new"): False} | dict.fromkeys(paths, b"new")
