"""How many terms the CPU kernels' running sums take before they lose digits.

Equal terms are the worst, since each addition then rounds the same way.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from tensorcompat.extend import Tensor


class Limit(NamedTuple):
    float32: int
    float64: int

    def is_passed(self, x: Tensor, terms: int) -> bool:
        if torch.compiler.is_compiling():
            return False
        most = self.float64 if x.dtype == torch.float64 else self.float32
        return bool(terms > most and x.is_cpu and x.element_size() >= 4)


SINGLE_SUM = Limit(256, 256)
# A vector keeps several sums side by side, and fewer in float64.
VECTOR_OF_SUMS = Limit(4096, 1024)
COTANGENT_SUMS = Limit(1024, 1024)
# The gradients of attention and of the norms, where the terms vary with the cotangent.
GRADIENT_SUMS = Limit(16384, 1024)
# A sum of powers has rounded terms, and its root magnifies the error.
SUM_OF_POWERS = Limit(64, 64)
# Blocks cost time, so the layers of ordinary models stay below this one.
THIN_PRODUCT = Limit(16384, 16384)
