"""Captures the model that a command names. These functions run in a worker."""

from __future__ import annotations

import importlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorcompat.core.errors import ArgumentError
from tensorcompat.porting.api import captured, source_for
from tensorcompat.porting.model import Model
from tensorcompat.porting.verify.report import Progress


def capture_file(path: str, executor: str | None, progress: Progress) -> Model:
    return captured(source_for(path, None, executor), None, None, progress)


def capture_factory(name: str, folders: Sequence[str], progress: Progress) -> Model | str:
    """The model, or the name of a package that the factory needs and this interpreter lacks."""
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        folders, module = [str(Path(module).parent), *folders], Path(module).stem
    sys.path[:0] = folders[:1]
    sys.path += folders[1:]
    progress(f"Calling {name}")
    try:
        factory: Any = getattr(importlib.import_module(module), attribute, None)
        is_factory = _takes_no_arguments(factory)
        made = factory() if is_factory else None
    except ModuleNotFoundError as error:
        return error.name or module
    except (Exception, SystemExit) as error:
        raise ArgumentError(
            f"{name} raised {type(error).__name__}: {error}{_place_in(module, error)}"
        ) from None
    if factory is None:
        raise ArgumentError(f"{module} has no function {attribute!r}")
    if not is_factory:
        raise ArgumentError(
            f"{name} must be a function without arguments that returns (model, inputs)"
        )
    if not isinstance(made, (tuple, list)) or len(made) not in (2, 3):
        raise ArgumentError(f"{name} must return (model, inputs); got {type(made).__name__}")
    source, inputs, *dynamic = made
    return captured(source_for(source, inputs), inputs, dynamic[0] if dynamic else None, progress)


def _place_in(module: str, error: BaseException) -> str:
    """The module's last line that ran. A library's line would tell its author little."""
    places = [
        f" (at {frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    return places[-1] if places else ""


def _takes_no_arguments(factory: Any) -> bool:
    try:
        inspect.signature(factory).bind()
    except (TypeError, ValueError):
        return False
    # A model itself hides its arguments behind *args.
    return not hasattr(factory, "training")
