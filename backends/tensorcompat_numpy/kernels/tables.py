"""The table that the kernel files fill."""

from tensorcompat.extend import Table

KERNELS = Table()
