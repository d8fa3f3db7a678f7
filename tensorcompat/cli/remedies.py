"""How to get a backend that is missing or broken."""

from __future__ import annotations

import importlib.util
import os
import shlex
import sys

from tensorcompat.core.errors import Error
from tensorcompat.workers.environments import folder_of, installable
from tensorcompat.workers.pool import NotLoadedError


def remedy(backend: str) -> str:
    if (plugin := installable().get(backend)) is None:
        return "Reinstall the package that provides it."
    managed = f"tensorcompat env install {backend}"
    if os.path.exists(folder_of(backend)):
        return f"Rebuild its environment: {managed}"
    if plugin.pythons and "{}.{}".format(*sys.version_info) not in plugin.pythons:
        needed = " or ".join(plugin.pythons)
        return f"It needs Python {needed}, so give it an environment of its own: {managed}"
    python, packages = shlex.quote(sys.executable), shlex.join(plugin.requirements)
    installer = f"{python} -m pip install"
    if importlib.util.find_spec("pip") is None:
        installer = f"{python} -m uv pip install"
    return f"Run `{managed}`, or to import it here: {installer} {packages}"


def with_remedy(error: Error) -> str:
    return f"{error}. {remedy(error.backend)}" if isinstance(error, NotLoadedError) else str(error)
