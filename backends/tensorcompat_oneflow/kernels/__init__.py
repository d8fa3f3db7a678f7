"""The kernels, a file for each group of op families. Importing a file registers its kernels."""

from tensorcompat_oneflow.kernels import convolution, elementwise, movement, reductions
from tensorcompat_oneflow.kernels.tables import KERNELS

__all__ = ["KERNELS", "convolution", "elementwise", "movement", "reductions"]
