"""The kernels, a file for each group of op families. Importing a file registers its kernels."""

from tensorcompat_torch.kernels import convolution, elementwise, movement, normalization, reductions
from tensorcompat_torch.kernels.tables import KERNELS

__all__ = ["KERNELS", "convolution", "elementwise", "movement", "normalization", "reductions"]
