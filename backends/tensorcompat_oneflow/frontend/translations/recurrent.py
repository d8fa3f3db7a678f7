"""Recurrent networks and their cells."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tensorcompat.porting.frontend import UntranslatableError, Value, symbolic
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.translations.table import TABLE


def _network(
    op: str, g: Writer, x: Value, hx: Any, weights: Sequence[Operand], *settings: Any
) -> tuple[Value, ...]:
    if not isinstance(settings[0], bool):
        raise UntranslatableError("the shape of a packed sequence depends on its lengths")
    has_biases, layers, p, training, bidirectional, batch_first = settings
    p = p if training and layers > 1 else 0.0
    if op in ("tanh", "relu"):
        # There is no op for the plain network, so the length of its sequence is fixed.
        steps, count = symbolic.guarded(x.shape[int(batch_first)]), 4 if has_biases else 2
        cells = [weights[at : at + count] for at in range(0, len(weights), count)]
        x = g.transpose(x, 0, 1) if batch_first else x
        y, h = g.unrolled_rnn(
            op, x, hx, cells, steps=steps, directions=1 + bidirectional, dropout=p
        )
        return g.transpose(y, 0, 1) if batch_first else y, h
    options = {"num_layers": layers, "bidirectional": bidirectional, "batch_first": batch_first}
    options |= {"dropout": p, "training": True} if p else {}
    y, state = g.items(g.call(op, x, hx, list(weights), **options), 2)
    return (y, *g.items(state, 2)) if op == "lstm" else (y, state)


def _cell(
    op: str,
    g: Writer,
    x: Operand,
    hx: Any,
    w_ih: Value,
    w_hh: Value,
    b_ih: Operand | None = None,
    b_hh: Operand | None = None,
) -> Value | list[Value]:
    if (b_ih is None) != (b_hh is None):
        g.note("OneFlow's recurrent cells ignore a bias that comes alone, and so does the port.")
        b_ih = b_hh = None
    if op == "lstm":
        return g.lstm_cell(x, hx, (w_ih, w_hh, b_ih, b_hh))
    if op == "gru":
        return g.gru_cell(x, hx, (w_ih, w_hh, b_ih, b_hh))
    return g.call(op, g.linear(x, w_ih, b_ih) + g.linear(hx, w_hh, b_hh))


for _name in ("gru", "lstm", "rnn_tanh", "rnn_relu"):
    TABLE[_name] = functools.partial(_network, _name.removeprefix("rnn_"))
    TABLE[f"{_name}_cell"] = functools.partial(_cell, _name.removeprefix("rnn_"))
