"""The kernels, a file for each group of op families. Importing a file registers its kernels."""

from tensorcompat_nnabla.kernels import convolution, elementwise, movement, reductions
from tensorcompat_nnabla.kernels.tables import KERNELS

__all__ = ["KERNELS", "convolution", "elementwise", "movement", "reductions"]
