"""Records of the framework defects that the adapters work round."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tensorcompat.core.discovery import import_folder


@dataclass(frozen=True, kw_only=True)
class Quirk:
    """One kind of defect. A test fails once `native` gives `right`, or `portable` does not.

    Both are scripts whose last line is an expression. They see `np`, the framework as `torch`,
    `flow`, or `nn` and `F`, and `array(data, dtype=None, requires_grad=False)` to make its
    tensors. `native` uses the framework alone, and may also raise or crash. `portable` uses `tc`.
    """

    ops: tuple[str, ...]
    # The calls that it affects.
    when: str
    # What the framework does wrong.
    reason: str
    native: str
    portable: str
    # Nested lists of numbers, or "ArgumentError" for a call that has to be refused.
    right: Any
    versions: tuple[str, ...]


def quirks_of(backend: str) -> list[Quirk]:
    """The records in an adapter's `quirks` folder. This imports the framework."""
    return [
        quirk
        for module in import_folder(f"tensorcompat_{backend}.quirks")
        for quirk in getattr(module, "QUIRKS", ())
    ]
