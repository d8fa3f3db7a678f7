"""How to get a backend that is missing or broken."""

from __future__ import annotations

import importlib.util
import os
import shlex
import sys

from tensorcompat.core.errors import Error
from tensorcompat.workers.environments import REQUIREMENTS, folder_of
from tensorcompat.workers.pool import NotLoadedError

NEEDS_PYTHON_310 = ("oneflow", "nnabla")


def remedy(backend: str) -> str:
    if backend not in REQUIREMENTS:
        return "Reinstall the package that provides it."
    managed = f"tensorcompat env install {backend}"
    if os.path.exists(folder_of(backend)):
        return f"Rebuild its environment: {managed}"
    if backend in NEEDS_PYTHON_310 and sys.version_info >= (3, 11):
        return f"It needs Python 3.10, so give it an environment of its own: {managed}"
    python, packages = shlex.quote(sys.executable), shlex.join(REQUIREMENTS[backend])
    installer = f"{python} -m pip install"
    if importlib.util.find_spec("pip") is None:
        installer = f"{python} -m uv pip install"
    return f"Run `{managed}`, or to import it here: {installer} {packages}"


def with_remedy(error: Error) -> str:
    return f"{error}. {remedy(error.backend)}" if isinstance(error, NotLoadedError) else str(error)
