"""The kernels, a file for each group of ops. Importing a file registers its kernels."""

from tensorcompat.extend import import_folder
from tensorcompat_torch.kernels.tables import KERNELS

import_folder(__name__)

__all__ = ["KERNELS"]
