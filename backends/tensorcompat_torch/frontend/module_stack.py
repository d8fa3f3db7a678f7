"""Finds on Python's stack which of the source's modules are running."""

from __future__ import annotations

from collections.abc import Iterable
from types import FrameType
from typing import Any

from tensorcompat.porting.frontend import ModuleScope


class ModuleStack:
    def __init__(self, root: Any) -> None:
        self._paths: dict[int, str] = {id(module): path for path, module in root.named_modules()}
        # By its outermost frame, which is kept so that no later call's can be taken for it.
        self._calls: dict[FrameType, ModuleScope] = {}

    def calls(self, frames: Iterable[tuple[FrameType, int]]) -> tuple[ModuleScope, ...]:
        """Those that are running, outermost first. `frames` start with the innermost."""
        calls, running = {}, ""
        for frame, _ in reversed(list(frames)):
            if frame.f_code.co_varnames[:1] == ("self",):
                module = frame.f_locals.get("self")
                path = self._paths.get(id(module), running)
                if path != running:
                    calls[frame] = self._calls.get(frame) or ModuleScope(
                        path, type(module).__name__
                    )
                    running = path
        self._calls = calls
        return tuple(calls.values())
