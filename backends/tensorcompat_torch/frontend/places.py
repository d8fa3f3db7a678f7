"""Where in the source a call comes from."""

from __future__ import annotations

import itertools
import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

import torch

from tensorcompat.extend import trees
from tensorcompat.porting.frontend import ModuleCall

_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep
    for path in (torch.__file__, os.path.dirname(trees.__file__), os.path.dirname(__file__))
)


class Places:
    def __init__(self, root: Any) -> None:
        self._paths: dict[int, str] = {id(module): path for path, module in root.named_modules()}
        # By its outermost frame, which is kept so that no later call's can be taken for it.
        self._calls: dict[FrameType, ModuleCall] = {}

    def here(self) -> Iterable[tuple[FrameType, int]]:
        """The frames of the source's call, from the innermost outwards."""
        return itertools.takewhile(
            lambda step: step[0].f_globals.get("__name__") != f"{__package__}.recording",
            traceback.walk_stack(sys._getframe()),
        )

    def calls(self, frames: Iterable[tuple[FrameType, int]]) -> tuple[ModuleCall, ...]:
        """Those that are running, outermost first. `frames` start with the innermost."""
        calls, running = {}, ""
        for frame, _ in reversed(list(frames)):
            if frame.f_code.co_varnames[:1] == ("self",):
                module = frame.f_locals.get("self")
                path = self._paths.get(id(module), running)
                if path != running:
                    calls[frame] = self._calls.get(frame) or ModuleCall(path, type(module).__name__)
                    running = path
        self._calls = calls
        return tuple(calls.values())

    def line(self, frames: Iterable[tuple[FrameType, int]]) -> str:
        """The innermost line of the user's code, or else of a module that torch supplies."""
        fallback = ""
        for frame, number in frames:
            file = frame.f_code.co_filename
            if frame.f_globals.get("__name__") == f"{__package__}.recording":
                break
            if not file.startswith(_LIBRARIES):
                return f"{file}:{number}"
            if not fallback and frame.f_code.co_name == "forward":
                fallback = f"{file}:{number}"
        return fallback
