"""Refuses to capture from a version of a framework that its frontend does not support."""

from __future__ import annotations

import re
import warnings

from tensorcompat.core.errors import PortError
from tensorcompat.core.plugin_record import Plugin


def require_supported(plugin: Plugin, version: str) -> None:
    if plugin.versions is None:
        return
    oldest, newest, found = map(_major_and_minor, (*plugin.versions, version))
    if oldest <= found <= newest:
        return
    span = " to ".join(dict.fromkeys(plugin.versions))
    problem = f"capture supports {plugin.name} {span}, and this is version {version}"
    if found < oldest or not plugin.tries_newer:
        raise PortError(f"{problem}; install a supported version")
    warnings.warn(f"{problem}, which is untested", stacklevel=4)


def _major_and_minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
