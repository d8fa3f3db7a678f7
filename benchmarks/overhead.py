"""What a call costs on tiny torch tensors, as a multiple of the native call."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from measuring import print_table, time_ratio

import tensorcompat as tc


def main() -> None:
    torch.set_num_threads(1)
    x, filters, gain = torch.randn(1, 2, 8), torch.randn(2, 2, 3), torch.randn(8)
    calls = {
        "sin": (lambda: tc.sin(x), lambda: torch.sin(x), 1.2),
        "conv1d": (lambda: tc.conv1d(x, filters), lambda: F.conv1d(x, filters), 1.2),
        "layer_norm": (
            lambda: tc.layer_norm(x, (8,), gain, gain),
            lambda: F.layer_norm(x, (8,), gain, gain),
            1.4,
        ),
        "unfold": (lambda: tc.unfold(x, 2, 3, 1), lambda: x.unfold(2, 3, 1), 1.4),
    }
    rows = []
    for name, (ours, native, target) in calls.items():
        assert torch.equal(ours(), native())
        rows.append((f"`{name}`", time_ratio(ours, native, seconds=2), str(target)))
    print_table(("Op", "Time over native", "Target"), rows)


if __name__ == "__main__":
    main()
