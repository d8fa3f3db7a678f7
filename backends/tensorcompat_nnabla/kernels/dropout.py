"""Dropout and random numbers."""

from __future__ import annotations

import nnabla.functions as F

from tensorcompat_nnabla.kernels.tables import KERNELS

KERNELS["uniform"] = lambda like, shape: F.rand(0, 1, shape)
