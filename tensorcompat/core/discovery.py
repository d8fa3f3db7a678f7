"""Folders in which each file registers its own part, so that adding one edits no list."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType


def import_folder(package: str) -> list[ModuleType]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [importlib.import_module(module.name) for module in found]
