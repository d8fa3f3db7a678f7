"""Tells the frames of a user's model from those of the libraries that it calls."""

from __future__ import annotations

import functools
import itertools
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterable, Iterator
from types import FrameType

from tensorcompat.core import plugins

# Each with its line, from the innermost outwards.
Frames = Iterable[tuple[FrameType, int]]

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
# Every capture starts here, so the frames further out are not the model's.
_CAPTURING = "tensorcompat.porting.api"


def package_of(frame: FrameType) -> str:
    """Empty for code that was made at run time and has no module."""
    return _module_of(frame).partition(".")[0]


def is_library(frame: FrameType, frameworks: Collection[str] | None = None) -> bool:
    """Of Python, NumPy, tensorcompat or `frameworks`. By default, those are the plug-ins'."""
    package = package_of(frame)
    if package.startswith(("tensorcompat", "namedtuple_")) or package == "numpy":
        return True
    if package in (_frameworks() if frameworks is None else frameworks):
        return True
    # A user's own file may be called code.py or test.py.
    return package in sys.stdlib_module_names and frame.f_code.co_filename.startswith(_STANDARD)


def is_users(frame: FrameType) -> bool:
    return bool(package_of(frame)) and not is_library(frame)


def is_layer(frame: FrameType) -> bool:
    """Whether it runs the `forward` of one of a framework's own layers."""
    is_forward = frame.f_code.co_name == "forward" and ".nn.modules." in _module_of(frame)
    return is_forward and package_of(frame) in _frameworks()


def running_frames() -> Iterator[tuple[FrameType, int]]:
    """Those inside the present capture."""
    frames = traceback.walk_stack(sys._getframe(1))
    return itertools.takewhile(lambda step: _module_of(step[0]) != _CAPTURING, frames)


def frames_of(error: BaseException) -> Frames:
    return list(traceback.walk_tb(error.__traceback__))[::-1]


def source_line(frames: Frames | None = None) -> str:
    """The `file:line` that is innermost in the user's code, or else in a framework's layer."""
    in_layer = ""
    for frame, number in running_frames() if frames is None else frames:
        if is_users(frame):
            return f"{frame.f_code.co_filename}:{number}"
        if not in_layer and is_layer(frame):
            in_layer = f"{frame.f_code.co_filename}:{number}"
    return in_layer


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


@functools.cache
def _frameworks() -> frozenset[str]:
    return plugins.framework_packages().union(*(x.helper_packages for x in plugins.all_plugins()))
