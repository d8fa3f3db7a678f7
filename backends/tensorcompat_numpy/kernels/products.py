"""Matrix products."""

from __future__ import annotations

import numpy as np

from tensorcompat_numpy.kernels.tables import KERNELS

KERNELS["matmul"] = np.matmul
