"""Builds the development environment: Python 3.10 with all three frameworks and the test tools.

Two smaller ones have the oldest and the newest torch that is supported.

It runs before anything is installed, so it uses the standard library alone.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
CONSTRAINTS = CHECKOUT / "constraints.txt"
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorcompat-dev"
# An environment holds an editable install, so each checkout has its own. uv links their files.
ENVIRONMENT = HOME / hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:12]
# The Python of each end of torch's range. Each has a constraints file, and a folder in ENVIRONMENT.
TORCH_ENDS = {"torch-oldest": "3.10", "torch-newest": "3.13"}


def run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL).returncode:
        sys.exit(f"Set-up failed in: {' '.join(map(str, command))}")


def provide_uv() -> str:
    """The pinned uv, installed beside the environments."""
    pin = next(line for line in CONSTRAINTS.read_text().split() if line.startswith("uv=="))
    folder = HOME / pin.replace("==", "-")
    uv = folder / "bin" / "uv"
    if not uv.exists():
        if subprocess.run([sys.executable, "-m", "venv", folder], capture_output=True).returncode:
            return shutil.which("uv") or sys.exit(
                "Set-up needs uv on the PATH, or a Python whose venv module works "
                "(on Debian: apt-get install python3-venv)."
            )
        run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", pin)
    return str(uv)


def provide_python(version: str, uv: str) -> str:
    """A Python that is on this machine already, or else one that uv or conda installs."""
    interpreters = runpy.run_path(str(CHECKOUT / "tensorcompat" / "workers" / "interpreters.py"))
    prefix = HOME / f"python-{version}"
    installers = [[uv, "python", "install", "--no-bin", version]]
    for conda in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
        source = ["--override-channels", "--channel", "conda-forge", f"python={version}"]
        installers.append([conda, "create", "--yes", "--quiet", "--prefix", str(prefix), *source])
    while True:
        if (prefix / "bin" / "python").exists():
            return str(prefix / "bin" / "python")
        found: str | None = interpreters["find_python"](version, uv)
        if found:
            return found
        if not installers:
            sys.exit(
                f"Python {version} was not found, and could not be downloaded. Install it, for "
                f"instance with `pyenv install {version}`, and run this again."
            )
        print(f"Installing Python {version} with {Path(installers[0][0]).name}.", flush=True)
        subprocess.run(installers.pop(0), stdin=subprocess.DEVNULL)


def configure_uv() -> None:
    # uv reads none of pip's settings.
    for pip_name, uv_name in (("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), ("PIP_CERT", "SSL_CERT_FILE")):
        if pip_name in os.environ:
            os.environ.setdefault(uv_name, os.environ[pip_name])
    os.environ.setdefault("UV_HTTP_TIMEOUT", "300")


def add_packages(*packages: str, folder: Path = ENVIRONMENT, pins: Path = CONSTRAINTS) -> None:
    target = ("--python", folder / "bin" / "python", "--constraint", pins.name)
    run(provide_uv(), "pip", "install", *target, *packages)


def build(folder: Path, version: str, pins: Path, packages: Sequence[str], notice: str) -> None:
    """Does nothing if the environment was built from the same files."""
    recipe = pins.read_bytes() + (CHECKOUT / "pyproject.toml").read_bytes()
    fingerprint = hashlib.sha256(recipe).hexdigest()
    python, stamp = folder / "bin" / "python", folder / "installed"
    if python.exists() and stamp.exists() and stamp.read_text() == fingerprint:
        return
    print(notice, flush=True)
    uv = provide_uv()
    stamp.unlink(missing_ok=True)
    if not python.exists():
        shutil.rmtree(folder, ignore_errors=True)
        run(uv, "venv", "--quiet", "--python", provide_python(version, uv), folder)
    add_packages("--editable", *packages, folder=folder, pins=pins)
    stamp.write_text(fingerprint)


def install() -> None:
    notice = (
        f"Setting up torch, OneFlow and nnabla in {ENVIRONMENT}.\n"
        "Unless uv has them cached, this downloads up to 5 GB and takes 9 GB of disk."
    )
    build(ENVIRONMENT, "3.10", CONSTRAINTS, (".[all,dask]", "--group", "dev"), notice)


def install_torch_ends() -> None:
    for name, version in TORCH_ENDS.items():
        folder, pins = ENVIRONMENT / name, CHECKOUT / f"constraints-{name}.txt"
        notice = f"Setting up {folder}, which takes up to 7 GB of disk."
        build(folder, version, pins, (".[torch]", "--group", "torch-tests"), notice)


def add_zoo() -> None:
    """Apart from the rest, since flowvision brings top-level packages such as `test`."""
    older_setuptools = ENVIRONMENT / "zoo-build.txt"
    older_setuptools.write_text("setuptools<80\n")  # flowvision builds with no newer one.
    place = ("--target", str(ENVIRONMENT / "zoo"), "--build-constraint", str(older_setuptools))
    add_packages("--no-deps", "--requirement", "benchmarks/zoo-requirements.txt", *place)


def provide_browser() -> None:
    """One test drives the HTML report in Chromium, which only the system's packages offer."""
    if any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))):
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        print("Install Chromium, or the test of the HTML report will fail.", flush=True)
        return
    print("Installing Chromium with apt-get, for the test of the HTML report.", flush=True)
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    # One unreachable source fails the update, though the others may be enough.
    subprocess.run(["apt-get", "update", "-qq"], stdin=subprocess.DEVNULL)
    run("apt-get", "install", "-qq", "--yes", "--no-install-recommends", "chromium")


def main(command: str) -> None:
    if command == "path":
        print(ENVIRONMENT)
        return
    configure_uv()
    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if command == "remove":
            shutil.rmtree(ENVIRONMENT, ignore_errors=True)
        elif command == "browser":
            provide_browser()
        elif command == "torch-ends":
            install_torch_ends()
        elif command == "zoo":
            add_zoo()
        elif command == "bench":
            add_packages("--group", "bench")
        else:
            install()


if __name__ == "__main__":
    main(sys.argv[1])
