"""How to get a backend that is missing or broken."""

from __future__ import annotations

import importlib.util
import shlex
import sys

# The same as the extras in pyproject.toml. The project is in no registry, so a remedy cannot
# name an extra.
REQUIREMENTS = {
    "numpy": ("numpy>=1.26",),
    "torch": ("torch>=2.13",),
    "oneflow": (
        "oneflow==0.9.0",
        "nvidia-cudnn-cu11==8.5.0.96",
        "nvidia-cublas-cu11==11.10.3.66",
        "numpy<2",
    ),
    "nnabla": ("nnabla==1.39.0",),
}
NEEDS_PYTHON_310 = ("oneflow", "nnabla")


def remedy(backend: str) -> str:
    if backend not in REQUIREMENTS:
        return "Reinstall the package that provides it."
    packages = shlex.join(REQUIREMENTS[backend])
    if backend in NEEDS_PYTHON_310 and sys.version_info >= (3, 11):
        return (
            "It needs Python 3.10. Run `make check` in a checkout of tensorcompat, or install "
            f"tensorcompat under Python 3.10 and run: python3.10 -m pip install {packages}"
        )
    python = shlex.quote(sys.executable)
    if importlib.util.find_spec("pip") is None:
        return f"Run: uv pip install --python {python} {packages}"
    return f"Run: {python} -m pip install {packages}"
