"""Recurrent layers and their cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat_torch.frontend.aten.formulas import fixed
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

# The sigmoid of this is 1, even in float64.
_OPEN = 50.0


def _options(
    _has_biases: bool, layers: int, p: float, training: bool, bidirectional: bool, batch_first: bool
) -> dict[str, float]:
    options: dict[str, float] = {
        "num_layers": layers,
        "bidirectional": bidirectional,
        "batch_first": batch_first,
    }
    return {**options, "dropout": p, "training": True} if training and p and layers > 1 else options


@translates("gru.input")
def _gru(
    g: Writer, x: Operand, h: Operand, weights: Sequence[Value], *settings: Any
) -> list[Value]:
    return g.items(g.gru(x, h, weights, **_options(*settings)), 2)


@translates("lstm.input")
def _lstm(
    g: Writer, x: Operand, state: Sequence[Value], weights: Sequence[Value], *settings: Any
) -> list[Value]:
    output, final = g.items(g.lstm(x, tuple(state), weights, **_options(*settings)), 2)
    return [output, *g.items(final, 2)]


@translates("rnn_relu.input")
def _rectified(
    g: Writer, x: Operand, h: Operand, weights: Sequence[Value], *settings: Any
) -> list[Value]:
    """No op loops in this way, so each step gets nodes of its own."""
    has_biases, _, p, training, bidirectional, batch_first = settings
    count = 4 if has_biases else 2
    y, finals = g.unrolled_rnn(
        "relu",
        g.transpose(x, 0, 1) if batch_first else x,
        h,
        [weights[at : at + count] for at in range(0, len(weights), count)],
        steps=fixed(x.shape[batch_first], "the number of steps of an RNN with ReLU"),
        directions=1 + bidirectional,
        dropout=p if training else 0.0,
    )
    return [g.transpose(y, 0, 1) if batch_first else y, finals]


@translates("rnn_tanh.input")
def _elman(
    g: Writer, x: Operand, h: Operand, weights: Sequence[Value], *settings: Any
) -> list[Value]:
    """A GRU with its reset gate open and its update gate shut."""
    has_biases = settings[0]
    width, count, gated = h.shape[-1], 4 if has_biases else 2, []
    gates = g.constant([_OPEN] * width + [-_OPEN] * width)
    for at in range(0, len(weights), count):
        own = weights[at : at + count]
        gated += [g.pad(matrix, (0, 0, 2 * width, 0)) for matrix in own[:2]]
        biases = own[2:] or [g.zeros(width, dtype=x.dtype)] * 2
        gated += [g.cat([g.astype(gates, x.dtype), bias]) for bias in biases]
    return _gru(g, x, h, gated, *settings)


@translates("gru_cell")
def _gru_cell(g: Writer, x: Operand, h: Operand, *weights: Operand | None) -> Value:
    return g.gru_cell(x, h, weights)


@translates("lstm_cell")
def _lstm_cell(
    g: Writer, x: Operand, state: Sequence[Operand], *weights: Operand | None
) -> list[Value]:
    return g.lstm_cell(x, state, weights)
