"""Calls of recurrent networks. Each step is many ops, so they are kept very small."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core.backend import Shape
from tensorcompat.core.dtypes import FLOATS
from tensorcompat_conformance.cases.dropout import rate
from tensorcompat_conformance.generate.catalog import cases, invalid, random_cases
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call


def _gates(d: Draw) -> int:
    return 3 if d.op == "gru" else 4


def _state(d: Draw, shape: Shape, hidden: int) -> Any:
    h = d.tensor(shape)
    if d.op == "gru":
        return h
    return h, h if shape[-1] == hidden and d.one_in(6) else d.tensor((*shape[:-1], hidden))


@cases("gru lstm", FLOATS)
def recurrent(d: Draw) -> Arguments:
    layers, directions = d.choice((1, 1), (1, 1), (1, 1), (1, 2), (1, 2), (2, 1), (2, 1), (2, 2))
    steps = d.choice(2, 1, 3) if layers * directions == 1 else d.choice(2, 2, 1)
    batch = d.choice((2,), (1,), (), (2,), (3,), (), (2,), (0,))
    features, hidden = d.choice(1, 2, 3, 2, 1, 2, 3, 0), d.choice(2, 1, 3)
    batch, features = tuple(map(d.or_long, batch)), d.or_long(features)
    projected, biased = d.op == "lstm" and d.one_in(3), d.flag()
    width, rows = d.choice(1, 2) if projected else hidden, _gates(d) * hidden
    batch_first = d.flag()
    x = d.tensor((*batch, steps, features) if batch_first else (steps, *batch, features))
    hx = _state(d, (layers * directions, *batch, width), hidden) if d.flag() else None
    # An awkward value in every weight at once would leave nothing but NaN to compare.
    regime = None if d.one_in(3) else "ordinary"
    weights: list[Leaf] = []
    for cell in range(layers * directions):
        shapes: list[Shape] = [(rows, features if cell < directions else directions * width)]
        shapes += [(rows, width), *[(rows,)] * 2 * biased, *[(width, hidden)] * projected]
        tied = cell % directions == 1 and d.one_in(5)
        weights += weights[-len(shapes) :] if tied else [d.tensor(s, regime=regime) for s in shapes]
    given = {"num_layers": layers, "bidirectional": directions == 2, "batch_first": batch_first}
    defaults = {"num_layers": 1, "bidirectional": False, "batch_first": False}
    options: dict[str, Any] = {name: x for name, x in given.items() if x != defaults[name]}
    options |= d.choice(
        {}, {}, {"training": True}, {"dropout": 0.5}, {"dropout": 1.0, "training": True}
    )
    return call(x, hx, d.choice(list, tuple)(weights), **options)


@random_cases("gru lstm")
def with_dropout(d: Draw) -> Arguments:
    """Two layers whose units keep no state, and each see only their own input."""
    hidden, gates = 8, _gates(d)
    # In both ops, the second gate keeps the old state, and the third makes the new one.
    inputs, biases = np.zeros((gates, hidden, hidden)), np.zeros((gates, hidden))
    inputs[2], biases[1], biases[2] = np.eye(hidden), -40, 0.5
    layer = [inputs.reshape(-1, hidden), np.zeros((gates * hidden, hidden))]
    layer += [biases.ravel(), np.zeros(gates * hidden)]
    x = d.given(d.rng.choice([1.0, 2.0], (2, 1024, hidden)))
    weights = [d.given(weight) for weight in layer * 2]
    return call(x, None, weights, num_layers=2, dropout=rate(d), training=True)


def _with(
    d: Draw, x: Shape = (2, 1, 3), hx: Any = None, more: Any = (), **options: Any
) -> Arguments:
    weights = [d.tensor((2 * _gates(d), 3)), d.tensor((2 * _gates(d), 2)), *more]
    return call(d.tensor(x), hx, weights, **options)


invalid(
    "gru lstm",
    lambda d: _with(d, d.choice((3,), (1, 1, 1, 3), (0, 1, 3), (0, 3), (2, 1, 4))),
    lambda d: _with(d, (1, 0, 3), batch_first=True),
    lambda d: _with(d, hx=_state(d, d.choice((1, 2), (2, 1, 2), (1, 2, 2), (1, 1, 3)), 2)),
    lambda d: _with(d, hx=d.choice((d.tensor((1, 1, 2)),), (d.tensor((1, 1, 2)), None))),
    lambda d: _with(d, more=[d.tensor((2 * _gates(d),))]),
    lambda d: _with(d, more=[d.tensor((2 * _gates(d),)), d.choice(None, d.tensor((1,)))]),
    lambda d: _with(d, more=[d.indices((2 * _gates(d),), 0, 2)] * 2),
    lambda d: _with(d, num_layers=d.choice(0, 2, 1.0, 2**40)),
    lambda d: _with(d, bidirectional=d.choice(True, 1)),
    lambda d: _with(d, dropout=d.choice(-0.1, 1.1, None)),
    lambda d: call(
        d.tensor((2, 3)), None, d.choice([], None, [d.tensor((0, 3)), d.tensor((0, 0))])
    ),
    lambda d: call(
        Leaf(np.zeros((2**20, 2**20, 0), d.dtype)),
        None,
        [d.tensor((_gates(d), 0)), d.tensor((_gates(d), 1))],
    ),
)
