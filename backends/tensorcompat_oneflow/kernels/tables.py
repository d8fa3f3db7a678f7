"""The tables that the kernel files fill."""

from __future__ import annotations

import oneflow as flow

from tensorcompat.extend import Table, dtypes

DTYPES = {name: getattr(flow, name) for name in dtypes.DTYPES}

KERNELS = Table()
# Kernels whose value is right, but whose first or second derivative is not. When a gradient is
# needed, each uses tensorcompat's rules, or without any its decomposition.
BY_RULES: set[str] = set()
# The same, but only when the second operand needs a gradient.
BY_RULES_FOR_SECOND: set[str] = set()
