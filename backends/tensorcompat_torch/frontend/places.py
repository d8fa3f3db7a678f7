"""Where in the source a call comes from."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

import torch

from tensorcompat.extend import trees

_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep
    for path in (torch.__file__, os.path.dirname(trees.__file__), os.path.dirname(__file__))
)


class Places:
    def __init__(self, root: Any) -> None:
        self._paths: dict[int, str] = {id(module): path for path, module in root.named_modules()}

    def here(self) -> Iterable[tuple[FrameType, int]]:
        return traceback.walk_stack(sys._getframe())

    def module(self, frames: Iterable[tuple[FrameType, int]]) -> str:
        """The path of the innermost module. `frames` start with the innermost."""
        for frame, _ in frames:
            if frame.f_code.co_varnames[:1] == ("self",):
                path = self._paths.get(id(frame.f_locals.get("self")))
                if path is not None:
                    return path
        return ""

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
