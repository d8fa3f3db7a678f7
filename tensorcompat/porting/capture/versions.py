"""The versions of each framework that capture was tested on."""

from __future__ import annotations

import re
import warnings

from tensorcompat.core.errors import PortError

# The oldest and the newest, as (major, minor).
SUPPORTED = {
    "torch": ((2, 8), (2, 14)),
    "oneflow": ((0, 9), (0, 9)),
    "nnabla": ((1, 39), (1, 39)),
}


def require_supported(framework: str, version: str) -> None:
    """A port rests on the framework's gradients at kinks, which only torch's adapter measures."""
    oldest, newest = SUPPORTED[framework]
    found = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if oldest <= found <= newest:
        return
    span = " to ".join(f"{major}.{minor}" for major, minor in sorted({oldest, newest}))
    problem = f"capture supports {framework} {span}, and this is version {version}"
    if framework != "torch" or found < oldest:
        raise PortError(f"{problem}; install a supported version")
    warnings.warn(f"{problem}, which is untested", stacklevel=4)
