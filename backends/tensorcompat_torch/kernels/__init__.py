"""The kernels, a file for each group of ops. Importing a file registers its kernels."""

from tensorcompat.extend import import_folder
from tensorcompat_torch.kernels.own_rules import replace_unusual_kernels
from tensorcompat_torch.kernels.tables import KERNELS

import_folder(__name__)
replace_unusual_kernels()

__all__ = ["KERNELS"]
