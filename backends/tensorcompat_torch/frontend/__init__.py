"""Records torch modules and functions as graphs.

The model's own Python code runs once on fake tensors with symbolic sizes, and each ATen op is
translated as it is called. Unlike an exported program, that shows the grad mode, the checkpoints,
the custom Functions and the line of the source.
"""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import Frontend, Source


class TorchFrontend(Frontend):
    description = "a torch module"

    def open(self, source: Any) -> Source:
        from tensorcompat_torch.frontend.source import TorchSource

        return TorchSource(source)
