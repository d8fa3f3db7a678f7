"""RNN, GRU and LSTM. nnabla joins each layer's input and hidden weights, and stacks the layers."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorcompat.porting.frontend import Value, symbolic
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates


class _Cell(NamedTuple):
    """The weights of one layer in one direction, with a row for each gate's unit."""

    input: Value
    hidden: Value
    bias: Value | None


def _cells(g: Writer, state: Operand, weights: Sequence[Operand]) -> Iterator[_Cell]:
    layers, directions, _, size = state.shape
    first, *rest = weights
    later = rest.pop(0) if layers > 1 else None
    for layer in range(layers):
        for direction in range(directions):
            joined = (
                g.getitem(later, (layer - 1, direction)) if layer else g.getitem(first, direction)
            )
            joined = g.flatten(joined, 0, 1) if first.ndim == 4 else joined
            yield _Cell(
                g.getitem(joined, (slice(None), slice(None, -size))),
                g.getitem(joined, (slice(None), slice(-size, None))),
                g.getitem(rest[0], (layer, direction)) if rest else None,
            )


def _note_dropout(g: Writer, layers: int, dropout: float, training: bool) -> None:
    if layers > 1 and dropout and training:
        g.note(
            "on a CPU, nnabla ignores the dropout between the layers of an RNN, GRU or LSTM, "
            "so the port has none"
        )


def _gated(
    op: str,
    g: Writer,
    x: Operand,
    *inputs: Operand,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> tuple[Value, ...]:
    _note_dropout(g, num_layers, dropout, training)
    count = 2 if op == "lstm" else 1
    layers, directions, _, size = inputs[0].shape
    weights = []
    for cell in _cells(g, inputs[0], inputs[count:]):
        weights += [cell.input, cell.hidden, *_biases(g, op, cell.bias, size)]
    states = tuple(g.flatten(state, 0, 1) for state in inputs[:count])
    hx = states if op == "lstm" else states[0]
    result = g.call(op, x, hx, weights, num_layers=num_layers, bidirectional=bidirectional)
    y, final = g.items(result, 2)
    finals = g.items(final, 2) if op == "lstm" else [final]
    return y, *(g.reshape(state, (layers, directions, -1, size)) for state in finals)


def _biases(g: Writer, op: str, bias: Value | None, size: int) -> list[Value]:
    """An LSTM has one for each gate. A GRU has one for r and for z, and two for n."""
    if bias is None:
        return []
    if op == "lstm":
        return [g.flatten(bias), g.zeros((4 * size,))]
    hidden = g.pad(g.getitem(bias, 3), (2 * size, 0))
    return [g.flatten(g.getitem(bias, slice(None, 3))), hidden]


translates("GRU")(functools.partial(_gated, "gru"))
translates("LSTM")(functools.partial(_gated, "lstm"))


@translates("RNN")
def _rnn(
    g: Writer,
    x: Operand,
    h: Operand,
    *weights: Operand,
    num_layers: int,
    nonlinearity: str,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> tuple[Value, Value]:
    """No op has this cell, so it is unrolled."""
    _note_dropout(g, num_layers, dropout, training)
    layers, directions, _, size = h.shape
    steps, cells = symbolic.guarded(x.shape[0]), list(_cells(g, h, weights))
    states = g.flatten(h, 0, 1)
    y, finals = g.unrolled_rnn(nonlinearity, x, states, cells, steps=steps, directions=directions)
    return y, g.reshape(finals, (layers, directions, -1, size))
