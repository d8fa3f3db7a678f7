"""Random calls, brought down to the few whose numbers a source and its port can share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Array, Function, Table, Tensor
from tensorcompat.porting.frontend import Draws
from tensorcompat_oneflow.frontend.tensors import class_axis, shape_of

# rewrite(writes, *arguments) makes other calls, which the handler sees in place of this one.
REWRITES = Table()
# drawn(draws, native, *arguments) computes the call from `draws`.
DRAWN = Table()
# These have no rewrite. Their results are no constants, whatever their arguments.
UNSHARED = frozenset(("fused_bias_add_dropout", "fused_scale_mask_softmax_dropout"))


def _tensor(array: Array, dtype: Any) -> Tensor:
    return flow.tensor(array, dtype=dtype or flow.float32)


@DRAWN.register("rand")
def _rand(draws: Draws, _: Function, *size: Any, dtype: Any = None, **options: Any) -> Tensor:
    return _tensor(draws.uniform(shape_of(*size or [options["size"]])), dtype)


@DRAWN.register("randn")
def _randn(draws: Draws, _: Function, *size: Any, dtype: Any = None, **options: Any) -> Tensor:
    return _tensor(draws.normal(shape_of(*size or [options["size"]])), dtype)


def randint_arguments(*args: Any, **options: Any) -> tuple[Any, Any, Any]:
    """The bounds and the shape, of any form of the call."""
    *bounds, size = [*args, *(options[key] for key in ("low", "high", "size") if key in options)]
    low, high = [0, *bounds][-2:]
    return low, high, shape_of(size)


@DRAWN.register("randint")
def _randint(draws: Draws, _: Function, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
    drawn = draws.substitutes()["randint"](*randint_arguments(*args, **options))
    return _tensor(drawn, dtype or flow.int64)


@DRAWN.register("randperm")
def _randperm(draws: Draws, _: Function, n: int, *, dtype: Any = None, **options: Any) -> Tensor:
    return _tensor(draws.substitutes()["randperm"](n), dtype or flow.int64)


@DRAWN.register("multinomial")
def _multinomial(
    draws: Draws,
    _: Function,
    x: Tensor,
    num_samples: int,
    replacement: bool = False,
    **options: Any,
) -> Tensor:
    return draws.substitutes()["multinomial"](x, num_samples, replacement)


def _dropped(draws: Draws, x: Tensor, p: float) -> Tensor:
    kept = draws.kept(tuple(x.shape), p)
    return _tensor(np.asarray(kept * (1 / (1 - p) if p < 1 else 0.0)), x.dtype)


@DRAWN.register("dropout")
def _dropout(
    draws: Draws,
    native: Function,
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    generator: Any = None,
    *,
    addend: Tensor = None,
) -> Tensor:
    if not training or not 0 < p <= 1:
        return native(x, p, training, inplace, addend=addend)
    y = x.mul_(_dropped(draws, x, p)) if inplace else x * _dropped(draws, x, p)
    return y if addend is None else y.add_(addend)


def _recurrent(draws: Draws, native: Function, *args: Any, **kwargs: Any) -> Any:
    """Runs a layer at a time, with dropout between them. A packed sequence is refused later."""
    if kwargs or isinstance(args[3], Sequence) or not (args[4] > 1 and args[5] and args[6]):
        return native(*args, **kwargs)
    x, hx, weights, has_biases, layers, p, _, bidirectional, batch_first = args
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        own = weights[layer * len(weights) // layers : (layer + 1) * len(weights) // layers]
        states = [
            h.chunk(layers)[layer].clone() for h in (hx if isinstance(hx, Sequence) else [hx])
        ]
        state = states if isinstance(hx, Sequence) else states[0]
        x = x * _dropped(draws, x, p) if layer else x
        x, *final = native(x, state, own, has_biases, 1, 0.0, True, bidirectional, False)
        finals.append(final)
    return x.transpose(0, 1) if batch_first else x, *map(flow.cat, zip(*finals, strict=True))


DRAWN.update(dict.fromkeys(("gru", "lstm", "rnn_tanh", "rnn_relu"), _recurrent))


@REWRITES.register("empty")
def _empty(_: bool, shape: Any, *, dtype: Any, **options: Any) -> Tensor:
    """Junk would differ from one run to the next."""
    return flow._C.constant(shape, 0, dtype=dtype)


@REWRITES.register("randn_like")
def _randn_like(_: bool, x: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
    return flow.randn(x.shape, dtype=dtype or x.dtype)


@REWRITES.register("bernoulli")
def _bernoulli(
    writes: bool, x: Tensor, p: float | None = None, *, dtype: Any = None, **options: Any
) -> Tensor:
    drawn = flow.rand(x.shape) < (x if p is None else p)
    if writes or options.get("inplace"):
        return _filled(x, drawn)
    return drawn.to(dtype or flow.float32)


def _filled(x: Tensor, values: Tensor) -> Tensor:
    x.copy_(values.to(x.dtype))
    return x


@REWRITES.register("Tensor.uniform_")
def _uniform(_: bool, x: Tensor, a: float = 0, b: float = 1) -> Tensor:
    if not x.is_floating_point():
        return _filled(x, flow.randint(int(a), int(b), x.shape))
    return _filled(x, flow.rand(x.shape) * (b - a) + a)


@REWRITES.register("Tensor.normal_")
def _fill_normal(_: bool, x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return _filled(x, flow.randn(x.shape) * std + mean)


@REWRITES.register("exponential")
def _exponential(_: bool, x: Tensor, lambd: float = 1.0, generator: Any = None) -> Tensor:
    return _filled(x, flow.log1p(-flow.rand(x.shape)) / -lambd)


@REWRITES.register("normal")
def _normal(
    _: bool, mean: float, std: float, size: Any, *, out: Tensor = None, **options: Any
) -> Tensor:
    values = flow.randn(shape_of(size), dtype=options.get("dtype")) * std + mean
    return values if out is None else _filled(out, values)


@REWRITES.register("randint_like")
def _randint_like(_: bool, x: Tensor, *bounds: int, dtype: Any = None, **options: Any) -> Tensor:
    return flow.randint(
        *randint_arguments(*bounds, **options, size=x.shape), dtype=dtype or x.dtype
    )


@REWRITES.register("gumbel_softmax")
def _gumbel_softmax(
    _: bool, x: Tensor, tau: float = 1.0, dim: int | None = None, hard: bool = False, **options: Any
) -> Tensor:
    dim = class_axis(x.ndim, dim)
    noise = -flow.log(-flow.log(flow.rand(x.shape, dtype=x.dtype).clamp(min=2.0**-25)))
    soft = flow.softmax((x + noise) / tau, dim)
    if not hard:
        return soft
    chosen = flow.scatter(flow.zeros_like(soft), dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen - soft.detach() + soft
