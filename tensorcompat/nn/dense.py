"""Linear maps, lookup tables and dropout."""

from __future__ import annotations

from typing import Any

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Tensor
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import Factory, checks_of


def probability(value: Any, name: str) -> float:
    checked = checks.number(value, name)
    if isinstance(checked, bool) or not 0 <= checked <= 1:
        raise ArgumentError(f"{name} must be from 0 to 1; got {checked}")
    return float(checked)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x


class Linear(Module):
    """`tc.linear` with a weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            make = Factory(device, dtype)
            self.in_features = inputs = checks.integer(in_features, "in_features", minimum=0)
            self.out_features = outputs = checks.integer(out_features, "out_features", minimum=0)
            self.weight = make.uniform(outputs, inputs, fan=inputs)
            self.bias = make.uniform(outputs, fan=inputs) if checks.flag(bias, "bias") else None

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Embedding(Module):
    """`tc.embedding` with a table. The row `padding_idx` starts as zeros, and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        scale_grad_by_freq: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            self.num_embeddings = rows = checks.integer(num_embeddings, "num_embeddings", minimum=0)
            self.embedding_dim = checks.integer(embedding_dim, "embedding_dim", minimum=0)
            if padding_idx is not None:
                if not -rows <= checks.integer(padding_idx, "padding_idx") < rows:
                    raise ArgumentError(
                        f"padding_idx must be from {-rows} to {rows - 1}; got {padding_idx}"
                    )
                padding_idx = int(padding_idx) % rows
            self.padding_idx = padding_idx
            self.scale_grad_by_freq = checks.flag(scale_grad_by_freq, "scale_grad_by_freq")
            make = Factory(device, dtype)
            self.weight = make.normal(rows, self.embedding_dim, std=1.0, zero_row=padding_idx)

    def forward(self, x: Tensor) -> Tensor:
        return ops.embedding(
            x, self.weight, self.padding_idx, scale_grad_by_freq=self.scale_grad_by_freq
        )


class Dropout(Module):
    """`tc.dropout` in training mode, and nothing otherwise."""

    def __init__(self, p: float = 0.5) -> None:
        with checks_of(self):
            self.p = probability(p, "p")

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.p, self.training)
