"""The tables that the kernel files fill. A kernel gets Variables, none of them empty."""

from tensorcompat.extend import Table

KERNELS = Table()
