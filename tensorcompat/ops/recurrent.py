"""Recurrent networks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, trees
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.facts import GivenDraws
from tensorcompat.core.kernel import Kernel, composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.dropout import dropout_reference, dropout_with_draws, probability
from tensorcompat.ops.operands import dtype_of

__all__ = ["gru", "lstm"]


class _Cell(NamedTuple):
    """The weights of one layer in one direction."""

    input_weight: Tensor
    hidden_weight: Tensor
    input_bias: Tensor | None
    hidden_bias: Tensor | None
    projection: Tensor | None


def _cells(weights: Sequence[Tensor], count: int) -> list[_Cell]:
    each = len(weights) // count
    groups = [weights[start : start + each] for start in range(0, len(weights), each)]
    return [
        _Cell(
            group[0],
            group[1],
            group[2] if each > 3 else None,
            group[3] if each > 3 else None,
            group[-1] if each % 2 else None,
        )
        for group in groups
    ]


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gru_step_reference(from_input: Array, from_hidden: Array, h: Array) -> list[Array]:
    (xr, xz, xn), (hr, hz, hn) = np.split(from_input, 3, -1), np.split(from_hidden, 3, -1)
    new = np.tanh(xn + _logistic(xr + hr) * hn)
    return [new + _logistic(xz + hz) * (h - new)]


def _lstm_step_reference(from_input: Array, from_hidden: Array, h: Array, c: Array) -> list[Array]:
    i, f, g, o = np.split(from_input + from_hidden, 4, -1)
    c = _logistic(f) * c + _logistic(i) * np.tanh(g)
    return [_logistic(o) * np.tanh(c), c]


def _stack_reference(
    step: Callable[..., list[Array]],
    x: Array,
    initial: Sequence[Array | None],
    weights: Sequence[Array],
    num_layers: int = 1,
    dropout: float = 0.0,
    training: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> list[Array]:
    swap = batch_first and x.ndim == 3
    x = np.swapaxes(x, 0, 1) if swap else x
    directions = 1 + bidirectional
    each = len(weights) // (num_layers * directions)
    widths = (weights[1].shape[1], weights[1].shape[0] // 4)
    finals: list[list[Array]] = []
    for layer in range(num_layers):
        x = dropout_reference(x, dropout, training and layer > 0)
        outputs = np.zeros((directions, *x.shape[:-1], widths[0]))
        for direction in range(directions):
            own = weights[len(finals) * each :][:each]
            biases = own[2:4] if each > 3 else (0, 0)
            state = [
                np.zeros((*x.shape[1:-1], width)) if given is None else given[len(finals)]
                for given, width in zip(initial, widths, strict=False)
            ]
            for t in range(len(x))[:: -1 if direction else 1]:
                state = step(x[t] @ own[0].T + biases[0], state[0] @ own[1].T + biases[1], *state)
                state[0] = outputs[direction, t] = state[0] @ own[-1].T if each % 2 else state[0]
            finals.append(state)
        x = np.concatenate(list(outputs), -1)
    return [np.swapaxes(x, 0, 1) if swap else x, *map(np.stack, zip(*finals, strict=True))]


def _gru_reference(x: Array, hx: Array | None, weights: Sequence[Array], **options: Any) -> Any:
    return tuple(_stack_reference(_gru_step_reference, x, [hx], weights, **options))


def _lstm_reference(x: Array, hx: Any, weights: Sequence[Array], **options: Any) -> Any:
    out, h, c = _stack_reference(_lstm_step_reference, x, hx or (None, None), weights, **options)
    return out, (h, c)


def _gru_type(
    x: TensorType, weights: Any, num_layers: int, bidirectional: bool, batch_first: bool, **_: Any
) -> list[TensorType]:
    directions, width = 1 + bidirectional, weights[1].shape[1]
    batch = (x.shape[0 if batch_first else 1],) if x.ndim == 3 else ()
    return [
        x.resized(-1, directions * width),
        x.with_shape((num_layers * directions, *batch, width)),
    ]


def _drops_out(dropout: float, training: bool, **_: Any) -> bool:
    return bool(dropout and training)


def _with_draws(
    name: str, draws: GivenDraws, x: Tensor, /, hx: Any, weights: Sequence[Tensor], **options: Any
) -> Any:
    run = getattr(ops, name)
    layers, p = options.get("num_layers", 1), options.get("dropout", 0.0)
    if layers == 1 or p == 0 or not options.get("training"):
        return run(x, hx, weights, **options)
    bidirectional = options.get("bidirectional", False)
    swap = options.get("batch_first") and len(x.shape) == 3
    x, finals = ops.transpose(x, 0, 1) if swap else x, []
    for layer in range(layers):
        own = weights[layer * len(weights) // layers : (layer + 1) * len(weights) // layers]
        x = dropout_with_draws(draws, x, p, training=layer > 0)
        x, final = run(x, _layer_state(hx, layer, layers), own, bidirectional=bidirectional)
        finals.append(trees.leaves(final))
    joined = trees.refill(final, map(ops.cat, zip(*finals, strict=True)))
    return ops.transpose(x, 0, 1) if swap else x, joined


def _layer_state(hx: Any, layer: int, layers: int) -> Any:
    return trees.map_leaves(lambda h: None if h is None else ops.chunk(h, layers)[layer], hx)


@op(
    _gru_reference,
    result=_gru_type,
    aliases="none",
    is_random=_drops_out,
    with_draws=functools.partial(_with_draws, "gru"),
    without_dropout={"training": False},
)
def gru(
    x: Tensor,
    /,
    hx: Tensor | None,
    weights: Sequence[Tensor],
    *,
    num_layers: int = 1,
    dropout: float = 0.0,
    training: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(output, h_n)`, as from `torch.nn.GRU`. `hx` is the first state, or None for zeros.

    For each layer and then each direction, `weights` holds `weight_ih` and `weight_hh`, followed
    by `bias_ih` and `bias_hh` if there are biases. `x` may lack the batch axis.

    >>> output, h_n = tc.gru(tc.ones(2, 1), tc.ones(1, 1), [tc.zeros(3, 1), tc.zeros(3, 1)])
    >>> output
    array([[0.5 ],
           [0.25]], dtype=float32)
    """
    out, h = _recur(
        _gru, x, {"hx": hx}, weights, num_layers, dropout, training, bidirectional, batch_first
    )
    return out, h


def _lstm_type(weights: Any, **arguments: Any) -> list[Any]:
    out, h = _gru_type(weights=weights, **arguments)
    return [out, [h, h.resized(-1, weights[0].shape[0] // 4)]]


@op(
    _lstm_reference,
    result=_lstm_type,
    aliases="none",
    is_random=_drops_out,
    with_draws=functools.partial(_with_draws, "lstm"),
    without_dropout={"training": False},
)
def lstm(
    x: Tensor,
    /,
    hx: Sequence[Tensor] | None,
    weights: Sequence[Tensor],
    *,
    num_layers: int = 1,
    dropout: float = 0.0,
    training: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """`(output, (h_n, c_n))`, as from `torch.nn.LSTM`. `hx` is `(h_0, c_0)`, or None for zeros.

    `weights` is as for `gru`. With projections, those of each layer and direction end in
    `weight_hr`.

    >>> state = (tc.zeros(1, 1), tc.ones(1, 1))
    >>> output, (h_n, c_n) = tc.lstm(tc.ones(2, 1), state, [tc.zeros(4, 1), tc.zeros(4, 1)])
    >>> c_n
    array([[0.25]], dtype=float32)
    """
    if hx is None:
        hx = (None, None)
    elif not isinstance(hx, (tuple, list)) or len(hx) != 2 or hx[0] is None or hx[1] is None:
        raise ArgumentError(f"hx must be None or a pair of tensors; got {checks.describe(hx)}")
    initial = {"h_0": hx[0], "c_0": hx[1]}
    out, h, c = _recur(
        _lstm, x, initial, weights, num_layers, dropout, training, bidirectional, batch_first
    )
    return out, (h, c)


def _recur(
    kernel: Kernel,
    x: Tensor,
    initial: dict[str, Tensor | None],
    weights: Sequence[Tensor],
    num_layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    """Checks a call, and runs the kernel on a batch with time first and every state given."""
    if not isinstance(weights, (tuple, list)):
        raise ArgumentError(f"weights must be a list or tuple; got {checks.describe(weights)}")
    named = {f"weights[{position}]": weight for position, weight in enumerate(weights)}
    for name, weight in named.items():
        checks.tensor(weight, name)
    checks.floats(input=x, **initial, **named)
    layers = checks.integer(num_layers, "num_layers", minimum=1)
    directions = 2 if checks.flag(bidirectional, "bidirectional") else 1
    p = probability(dropout, "dropout")
    p = p if checks.flag(training, "training") and layers > 1 else 0.0
    batched = len(x.shape) == 3
    swap = checks.flag(batch_first, "batch_first") and batched
    if len(x.shape) not in (2, 3) or x.shape[1 if swap else 0] == 0:
        raise ArgumentError(f"input must have 2 or 3 axes and a time step; got {tuple(x.shape)}")
    widths = _state_widths(weights, 3 if kernel is _gru else 4, x.shape[-1], layers, directions)

    x = ops.transpose(x, 0, 1) if swap else x if batched else ops.unsqueeze(x, 1)
    steps, batch, _ = x.shape
    checks.allocatable((steps, batch, max(weights[0].shape[0], directions * widths[0])), x)
    states = []
    for (name, state), width in zip(initial.items(), widths, strict=False):
        shape = (layers * directions, batch, width)
        checks.shape_of(state, name, shape if batched else (shape[0], width))
        if state is None:
            states.append(ops.zeros(shape, dtype=dtype_of(x), like=x))
        else:
            states.append(state if batched else ops.unsqueeze(state, 1))
    results = kernel(x, *states, *weights, layers=layers, directions=directions, p=p)
    if not batched:
        return [ops.reshape(result, (result.shape[0], result.shape[2])) for result in results]
    return [ops.transpose(results[0], 0, 1) if swap else results[0], *results[1:]]


def _state_widths(
    weights: Sequence[Tensor], gates: int, features: int, layers: int, directions: int
) -> tuple[int, int]:
    """Checks the weights, and gives the widths of h and of c, which differ with projections."""
    count = layers * directions
    each = len(weights) // count
    if len(weights) % count or each not in ((2, 4) if gates == 3 else (2, 3, 4, 5)):
        raise ArgumentError(
            f"weights must hold {'2 or 4' if gates == 3 else '2 to 5'} tensors for each of "
            f"{layers} layers in {directions} directions; got {len(weights)}"
        )
    given = tuple(weights[1].shape)
    if len(given) != 2 or given[0] == 0 or given[1] == 0 or given[0] % gates != 0:
        raise ArgumentError(
            f"weights[1] must be a matrix of {gates} * hidden_size rows, not empty; got {given}"
        )
    rows, hidden = given[0], given[0] // gates
    width = given[1] if each % 2 else hidden
    for cell in range(count):
        shapes = [
            (rows, features if cell < directions else directions * width),
            (rows, width),
            *([(rows,), (rows,)] if each > 3 else []),
            *([(width, hidden)] if each % 2 else []),
        ]
        for position, shape in enumerate(shapes, cell * each):
            checks.shape_of(weights[position], f"weights[{position}]", shape)
    return width, hidden


def _run_stack(
    scan: Function,
    x: Tensor,
    initial: Sequence[Tensor],
    weights: Sequence[Tensor],
    layers: int,
    directions: int,
    p: float,
) -> tuple[Tensor, ...]:
    cells = _cells(weights, layers * directions)
    starts = [ops.unbind(state) for state in initial]
    finals = []
    for layer in range(layers):
        x = ops.dropout(x, p, training=layer > 0)
        outputs = []
        for direction in range(directions):
            place = layer * directions + direction
            first = [states[place] for states in starts]
            out, *last = scan(x, *first, *cells[place], reverse=direction == 1)
            outputs.append(out)
            finals.append(last)
        x = ops.cat(outputs, -1)
    return (x, *(ops.stack(states) for states in zip(*finals, strict=True)))


@composite
def _gru(
    x: Tensor, h: Tensor, *weights: Tensor, layers: int, directions: int, p: float
) -> tuple[Tensor, ...]:
    return _run_stack(_gru_scan, x, [h], weights, layers, directions, p)


@composite
def _lstm(
    x: Tensor, h: Tensor, c: Tensor, *weights: Tensor, layers: int, directions: int, p: float
) -> tuple[Tensor, ...]:
    return _run_stack(_lstm_scan, x, [h, c], weights, layers, directions, p)


def _in_order(steps: Sequence[Tensor], reverse: bool) -> Sequence[Tensor]:
    return steps[::-1] if reverse else steps


def _outputs_and_last(outputs: Sequence[Tensor], reverse: bool) -> tuple[Tensor, Tensor]:
    # A stack of one tensor is a view of it, and a write to one result must not reach another.
    last = outputs[-1] if len(outputs) > 1 else ops.mul(outputs[0], 1.0)
    return ops.stack(_in_order(outputs, reverse)), last


def _laid_out(view: Tensor) -> Tensor:
    """A copy in row-major order, which a framework would otherwise make in every step."""
    return ops.reshape(ops.flatten(view), tuple(view.shape))


@composite
def _gru_scan(x: Tensor, h: Tensor, *weights: Tensor | None, reverse: bool) -> tuple[Tensor, ...]:
    """One layer in one direction. `weights` are the fields of a `_Cell`."""
    cell, width = _Cell(*weights), h.shape[-1]
    parts = ops.split(ops.linear(x, cell.input_weight, cell.input_bias), [2 * width, width], -1)
    gate_steps, new_steps = (_in_order(ops.unbind(part), reverse) for part in parts)
    recurrence, bias = _laid_out(ops.transpose(cell.hidden_weight, 0, 1)), cell.hidden_bias
    if bias is not None:
        bias = _laid_out(ops.broadcast_to(bias, (h.shape[0], 3 * width)))
    outputs = []
    for x_gates, x_new in zip(gate_steps, new_steps, strict=True):
        from_hidden = ops.matmul(h, recurrence)
        if bias is not None:
            from_hidden = ops.add(from_hidden, bias)
        h_gates, h_new = ops.split(from_hidden, [2 * width, width], -1)
        reset, update = ops.split(ops.sigmoid(ops.add(x_gates, h_gates)), width, -1)
        new = ops.tanh(ops.add(x_new, ops.mul(reset, h_new)))
        h = ops.add(new, ops.mul(update, ops.sub(h, new)))
        outputs.append(h)
    return _outputs_and_last(outputs, reverse)


@composite
def _lstm_scan(
    x: Tensor, h: Tensor, c: Tensor, *weights: Tensor | None, reverse: bool
) -> tuple[Tensor, ...]:
    cell = _Cell(*weights)
    bias = None if cell.input_bias is None else ops.add(cell.input_bias, cell.hidden_bias)
    recurrence, projection = (
        None if weight is None else _laid_out(ops.transpose(weight, 0, 1))
        for weight in (cell.hidden_weight, cell.projection)
    )
    outputs = []
    for from_input in _in_order(ops.unbind(ops.linear(x, cell.input_weight, bias)), reverse):
        gates = ops.add(from_input, ops.matmul(h, recurrence))
        i, f, g, o = ops.split(gates, c.shape[-1], -1)
        c = ops.add(ops.mul(ops.sigmoid(f), c), ops.mul(ops.sigmoid(i), ops.tanh(g)))
        h = ops.mul(ops.sigmoid(o), ops.tanh(c))
        if projection is not None:
            h = ops.matmul(h, projection)
        outputs.append(h)
    return *_outputs_and_last(outputs, reverse), c
