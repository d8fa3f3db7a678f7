"""Which of nnabla's functions have a translation."""

from __future__ import annotations

from tensorcompat_nnabla.frontend.recording import CONSTRUCTORS
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS


def covered() -> dict[str, list[str]]:
    """The names of the functions that have a translation, by family."""
    return TRANSLATIONS.covered()


def uncovered() -> list[str]:
    return sorted(CONSTRUCTORS.keys() - TRANSLATIONS.keys())
