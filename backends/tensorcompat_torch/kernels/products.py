"""Matrix products."""

from __future__ import annotations

import torch

from tensorcompat_torch.kernels.tables import KERNELS

KERNELS.update(matmul=torch.matmul, linear=torch.nn.functional.linear)
