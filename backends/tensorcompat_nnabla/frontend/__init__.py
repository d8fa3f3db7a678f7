"""The nnabla frontend: a function of Variables, a Module or an .nnp file, as a graph of ops."""

from __future__ import annotations

import os
from typing import Any

from tensorcompat.porting.frontend import Source
from tensorcompat_nnabla.frontend.nnp import NnpSource
from tensorcompat_nnabla.frontend.recording import CONSTRUCTORS
from tensorcompat_nnabla.frontend.sources import FunctionSource
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS


def source_for(model: Any, executor: str | None = None) -> Source:
    if isinstance(model, (str, os.PathLike)):
        return NnpSource(model, executor)
    return FunctionSource(model)


def covered() -> dict[str, list[str]]:
    """The names of the functions that have a translation, by family."""
    families: dict[str, list[str]] = {}
    for name, translation in sorted(TRANSLATIONS.items()):
        families.setdefault(translation.family, []).append(name)
    return dict(sorted(families.items()))


def uncovered() -> list[str]:
    return sorted(CONSTRUCTORS.keys() - TRANSLATIONS.keys())
