"""Whether torch is recording a call into a program that is kept."""

from __future__ import annotations

import torch

# Newer versions keep it for each thread.
_HAS_FLAG = hasattr(torch.compiler, "_is_exporting_flag")


def is_exporting() -> bool:
    """Quirk: in 2.8, `torch.compiler.is_exporting()` is true under torch.compile too."""
    return bool(torch.compiler._is_exporting_flag if _HAS_FLAG else torch.compiler.is_exporting())


def is_saving() -> bool:
    return is_exporting() or bool(torch.jit.is_tracing())
