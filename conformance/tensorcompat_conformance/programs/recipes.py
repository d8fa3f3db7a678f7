"""How to call each op on a value of a program. An op with a kink is also listed in oracle.py.

A call that breaks a rule of the op is drawn again, so a recipe need not suit every shape.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from tensorcompat.core.backend import Shape
from tensorcompat_conformance.generate.draw import Arguments, call

Option = TypeVar("Option")

# Attention takes time in the square of this.
_LONGEST_ATTENTION = 130


class Value(NamedTuple):
    name: str
    shape: Shape
    # Whether it keeps clear of 0 in every step.
    is_positive: bool = False


class Choices(Protocol):
    def choice(self, *options: Option) -> Option: ...

    def size(self) -> int:
        """One of the program's few short sizes."""

    def axis(self, x: Value) -> int: ...

    def weight(self, *shape: int, fan_in: int = 1) -> Value:
        """Mostly one that is in use already, if any has this shape."""

    def indices(self, shape: Shape, bound: int, dtype: str = "int64") -> Value: ...

    def like(self, x: Value) -> Value:
        """A value of the same shape, which may be `x`."""


Recipe = Callable[[Choices, Value], Arguments | None]

RECIPES: dict[str, Recipe] = {}
# The ops whose recipes take a weight, at least mostly.
WEIGHTED: list[str] = []


def _add(ops: str, recipe: Recipe, *, weighted: bool = False) -> None:
    RECIPES.update(dict.fromkeys(ops.split(), recipe))
    WEIGHTED.extend(ops.split() * weighted)


def _of_rank(rank: int, recipe: Recipe) -> Recipe:
    return lambda d, x: recipe(d, x) if len(x.shape) == rank else None


def _of_matrices(recipe: Recipe) -> Recipe:
    return lambda d, x: recipe(d, x) if len(x.shape) > 1 else None


def _partner(d: Choices, x: Value) -> Value:
    return d.like(x) if d.choice(False, True) else d.weight(x.shape[-1])


def _linear(d: Choices, x: Value) -> Arguments:
    width = d.choice(x.shape[-1], d.size())
    bias = d.weight(width) if d.choice(False, True) else None
    return call(x, d.weight(width, x.shape[-1], fan_in=x.shape[-1]), bias)


def _matrix(d: Choices, x: Value) -> Value:
    return d.weight(x.shape[-1], d.choice(x.shape[-1], d.size()), fan_in=x.shape[-1])


def _convolution(d: Choices, x: Value) -> Arguments:
    channels, window = x.shape[1], (d.choice(3, 1, 3),) * (len(x.shape) - 2)
    weight = d.weight(channels, channels, *window, fan_in=channels * math.prod(window))
    stride = d.choice(1, 1, 2)
    return call(x, weight, d.weight(channels), stride=stride, padding=window[0] // 2)


def _per_channel(d: Choices, x: Value) -> dict[str, Value]:
    return {"weight": d.weight(x.shape[1]), "bias": d.weight(x.shape[1])}


def _attention(d: Choices, x: Value) -> Arguments | None:
    if x.shape[-2] > _LONGEST_ATTENTION:
        return None
    return call(x, d.like(x), d.like(x), is_causal=d.choice(False, True))


def _recurrent(gates: int) -> Recipe:
    def recipe(d: Choices, x: Value) -> Arguments | None:
        width, size = x.shape[-1], d.size()
        weights = [d.weight(gates * size, n, fan_in=n) for n in (width, size)]
        return call(x, None, weights) if x.shape[0] <= 3 else None

    return _of_rank(3, recipe)


def _slice(d: Choices, x: Value) -> Arguments:
    bounds = d.choice([1, None, None], [None, None, 2], [None, -1, None], [None, None, -1])
    return call(x, [*[{"slice": [None]}] * (len(x.shape) + d.axis(x)), {"slice": bounds}])


def _index_select(d: Choices, x: Value) -> Arguments:
    dim = d.axis(x)
    return call(x, dim, d.indices((x.shape[dim],), x.shape[dim]))


def _along(d: Choices, x: Value) -> tuple[int, Value]:
    dim = d.axis(x)
    return dim, d.indices(x.shape, x.shape[dim])


_add(
    "relu relu6 leaky_relu elu selu gelu silu mish sigmoid hardsigmoid hardswish hardtanh softplus "
    "abs neg square sin cos tanh atan asinh erf exp expm1 tril triu flatten stop_gradient glu",
    lambda d, x: call(x),
)
_add("adaptive_avg_pool1d", lambda d, x: call(x, d.size()))
_add("log log1p sqrt rsqrt reciprocal", lambda d, x: call(x) if x.is_positive else None)
_add("clamp", lambda d, x: call(x, -1, 1))
_add("pow", lambda d, x: call(x, d.choice(2, 3)))
_add("add sub mul maximum minimum logaddexp", lambda d, x: call(x, _partner(d, x)), weighted=True)
_add("div", lambda d, x: call(_partner(d, x), x) if x.is_positive else call(x, 3))
_add("where", lambda d, x: call(d.indices(x.shape, 2, "bool"), x, _partner(d, x)))
_add("masked_fill", lambda d, x: call(x, d.indices(x.shape[-1:], 2, "bool"), 0.5))
_add("prelu", _of_matrices(lambda d, x: call(x, d.weight(x.shape[1]))), weighted=True)
_add("linear", _linear, weighted=True)
_add("matmul", lambda d, x: call(x, _matrix(d, x)), weighted=True)
_add("einsum", lambda d, x: call("...i,ij->...j", x, _matrix(d, x)), weighted=True)
_add("conv1d conv_transpose1d", _of_rank(3, _convolution), weighted=True)
_add("conv2d conv_transpose2d", _of_rank(4, _convolution), weighted=True)
_add("gru", _recurrent(3))
_add("lstm", _recurrent(4))
_add("scaled_dot_product_attention", _of_matrices(_attention))
_add(
    "layer_norm",
    lambda d, x: call(x, [x.shape[-1]], d.weight(x.shape[-1]), d.weight(x.shape[-1])),
    weighted=True,
)
_add("rms_norm", lambda d, x: call(x, [x.shape[-1]], d.weight(x.shape[-1]), 1e-5), weighted=True)
_add(
    "batch_norm",
    _of_matrices(lambda d, x: call(x, None, None, **_per_channel(d, x), training=True)),
    weighted=True,
)
_add("group_norm", _of_matrices(lambda d, x: call(x, d.choice(1, 2), **_per_channel(d, x))))
_add("instance_norm", _of_matrices(lambda d, x: call(x, **_per_channel(d, x))))
_add("normalize", lambda d, x: call(x, dim=-1))
_add("std vector_norm", lambda d, x: call(x, dim=-1, keepdim=True))
_add("softmax log_softmax cumsum cummax sort", lambda d, x: call(x, dim=d.axis(x)))
_add(
    "sum mean var logsumexp amax amin max",
    lambda d, x: call(x, dim=d.axis(x), keepdim=d.choice(True, False)),
)
_add("topk", lambda d, x: call(x, 2, dim=d.axis(x)))
_add("chunk", lambda d, x: call(x, 2, dim) if x.shape[dim := d.axis(x)] > 1 else None)
_add("max_pool1d avg_pool1d", lambda d, x: call(x, kernel_size=d.choice(2, 3), stride=2))
_add("avg_pool2d", lambda d, x: call(x, 2))
_add("interpolate", lambda d, x: call(x, scale_factor=2, mode=d.choice("nearest", "linear")))
_add("mse_loss l1_loss huber_loss smooth_l1_loss", lambda d, x: call(x, d.like(x), "none"))
_add(
    "cross_entropy",
    _of_rank(2, lambda d, x: call(x, d.indices(x.shape[:1], x.shape[1]), reduction="none")),
)
_add("transpose", lambda d, x: call(x, d.axis(x), -1))
_add("reshape", lambda d, x: call(x, [-1, x.shape[-1]]))
_add("unsqueeze", lambda d, x: call(x, d.axis(x)))
_add("flip", lambda d, x: call(x, [d.axis(x)]))
_add("roll", lambda d, x: call(x, 1, d.axis(x)))
_add("broadcast_to", lambda d, x: call(x, [2, *x.shape]))
_add("tile", lambda d, x: call(x, [2, 1]))
_add("cat stack", lambda d, x: call([x, d.like(x)], d.axis(x)))
_add("pad", lambda d, x: call(x, [1, 1], d.choice("constant", "reflect", "replicate")))
_add("unfold", lambda d, x: call(x, d.axis(x), 2, d.choice(1, 2)))
_add("getitem", _slice)
_add("setitem", lambda d, x: call(x, -1, 0.5))
_add("index_select", _index_select)
_add("gather", lambda d, x: call(x, *_along(d, x)))
_add("scatter_add", lambda d, x: call(x, *_along(d, x), d.like(x)))
_add("embedding", _of_rank(2, lambda d, x: call(d.indices((2, d.size()), x.shape[0]), x)))
