"""Trades time for memory with `tc.recompute`: nested regions, dropout and a frozen branch."""

from __future__ import annotations

import sys
from typing import Any

import tensorcompat as tc


def sines(x: Any, count: int = 4) -> Any:
    for _ in range(count):
        x = tc.sin(x)
    return x


def block(x: Any, dropout: float) -> Any:
    gate = tc.stop_gradient(tc.cos(x))
    return tc.mul(gate, tc.dropout(tc.recompute(sines, x), dropout))


def network(x: Any, dropout: float = 0.25) -> Any:
    """Keeps only what lies between the regions. The backward pass sees the same dropout masks."""
    return tc.recompute(sines, tc.recompute(block, x, dropout))


def main(backend: str = "numpy") -> None:
    x = tc.linspace(0.1, 1, 6, backend=backend)
    out, pullback = tc.vjp(network, x)
    values, (gradient,) = tc.to_numpy((out, pullback(tc.ones_like(out))))
    print("values:", values, "\ngradient:", gradient)


if __name__ == "__main__":
    main(*sys.argv[1:])
