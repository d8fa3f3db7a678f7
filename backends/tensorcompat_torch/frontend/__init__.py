"""Records torch modules and functions as graphs.

The model's own Python code runs once on fake tensors with symbolic sizes, and each ATen op is
translated as it is called. Unlike an exported program, that shows the grad mode, the checkpoints,
the custom Functions and the line of the source.
"""

from tensorcompat_torch.frontend.aten import covered
from tensorcompat_torch.frontend.source import TorchSource

source_for = TorchSource

__all__ = ["covered", "source_for"]
