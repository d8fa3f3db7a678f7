"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Function, Shape, Tensor
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.dense import probability
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import Factory, checks_of


class _Recurrent(Module):
    _gates: int
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            make = Factory(device, dtype)
            self.input_size = checks.integer(input_size, "input_size", minimum=1)
            self.hidden_size = checks.integer(hidden_size, "hidden_size", minimum=1)
            self.num_layers = checks.integer(num_layers, "num_layers", minimum=1)
            self.bias = checks.flag(bias, "bias")
            self.batch_first = checks.flag(batch_first, "batch_first")
            self.dropout = probability(dropout, "dropout")
            self.bidirectional = checks.flag(bidirectional, "bidirectional")
            if self.proj_size >= hidden_size:
                raise ArgumentError(
                    f"proj_size must be below hidden_size {hidden_size}; got {self.proj_size}"
                )
        shapes = {
            f"{name}_l{layer}{direction}": shape
            for layer in range(num_layers)
            for direction in ("", "_reverse")[: 1 + self.bidirectional]
            for name, shape in self._shapes(layer).items()
        }
        self._weight_names = tuple(shapes)
        for name, shape in shapes.items():
            setattr(self, name, make.uniform(*shape, fan=hidden_size))

    def _shapes(self, layer: int) -> dict[str, Shape]:
        rows, state = self._gates * self.hidden_size, self.proj_size or self.hidden_size
        inputs = state * (1 + self.bidirectional) if layer else self.input_size
        shapes: dict[str, Shape] = {"weight_ih": (rows, inputs), "weight_hh": (rows, state)}
        if self.bias:
            shapes.update(bias_ih=(rows,), bias_hh=(rows,))
        if self.proj_size:
            shapes.update(weight_hr=(state, self.hidden_size))
        return shapes

    def _run(self, op: Function, x: Tensor, hx: Any) -> Any:
        return op(
            x,
            hx,
            [getattr(self, name) for name in self._weight_names],
            num_layers=self.num_layers,
            dropout=self.dropout,
            training=self.training,
            bidirectional=self.bidirectional,
            batch_first=self.batch_first,
        )


class GRU(_Recurrent):
    """`tc.gru` with its weights. It returns `(output, h_n)`."""

    _gates = 3

    def forward(self, x: Tensor, hx: Tensor | None = None) -> Any:
        return self._run(ops.gru, x, hx)


class LSTM(_Recurrent):
    """`tc.lstm` with its weights. It returns `(output, (h_n, c_n))`."""

    _gates = 4

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            self.proj_size = checks.integer(proj_size, "proj_size", minimum=0)
        shared = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(*shared, device, dtype)

    def forward(self, x: Tensor, hx: Sequence[Tensor] | None = None) -> Any:
        return self._run(ops.lstm, x, hx)
