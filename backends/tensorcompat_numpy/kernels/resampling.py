"""Region pooling."""

from __future__ import annotations

from tensorcompat.extend import Array
from tensorcompat_numpy.kernels.tables import KERNELS


@KERNELS.register("upper_bound")
def _upper_bound(x: Array, *, ceiling: int) -> int:
    return int(min(ceiling, x.max(initial=1)))
