"""The kernels, a file for each group of op families. Importing a file registers its kernels."""

from tensorcompat_numpy.kernels import elementwise, movement, reductions
from tensorcompat_numpy.kernels.tables import KERNELS

__all__ = ["KERNELS", "elementwise", "movement", "reductions"]
