"""The common calls on float32 tensors of one kind, which go straight to nnabla's functions.

They leave out `nnabla.functions`, whose own work on each call costs as much as their tests do.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import nnabla as nn
import numpy as np
from nnabla import function as native
from nnabla.recompute import get_global_recompute

from tensorcompat.extend import Function, Shape, Tensor, shortcuts
from tensorcompat_nnabla import evaluation, functions as F, settings, tensors
from tensorcompat_nnabla.autodiff import is_recording

# Up to this many elements, the calls cost more than their work. Beyond it, the kernels choose.
_SMALL = 4096
_STORED_FLOATS = (np.dtype("float32"), np.dtype("float64"))

# Outside a recompute region, these are right as they are. In lower case, each is an op's name.
_UNARY = (
    *("Exp", "Log", "Erf", "ReLU6", "Sigmoid"),
    *("Sin", "Cos", "Tan", "ASin", "ACos", "ATan", "Sinh", "Cosh", "Tanh"),
)


def _array_shape(x: Any) -> Shape | None:
    # An array without values has no dtype. That raises, which declines the call too.
    return x.shape if type(x) is nn.NdArray and x.size and x.dtype in _STORED_FLOATS else None


def _variable_shape(x: Any) -> Shape | None:
    # Steps inside tc.vjp have to be recorded, and those inside a region need their flags mended.
    if type(x) is not nn.Variable or not x.size or is_recording():
        return None
    if settings.own.region is not None or get_global_recompute():
        return None
    if settings.is_eager() and not evaluation.is_ready(x):
        return None
    return x.shape if tensors.dtype_of(x) == "float32" else None


@functools.lru_cache(maxsize=256)
def _shared(make: Function, context: Any, arguments: tuple[Any, ...]) -> Any:
    """On arrays, nnabla copies a function that has been used before."""
    return make(context, *arguments)


def _on_arrays(make: Function, arguments: tuple[Any, ...], *inputs: Tensor) -> Tensor:
    return _shared(make, settings.context(), arguments)._imperative_call(inputs, 1, [])


def _on_variables(make: Function, arguments: tuple[Any, ...], *inputs: Tensor) -> Tensor:
    eager = settings.is_eager()
    out = make(settings.context(), *arguments)._cg_call(inputs, 1, [], eager)
    if eager and nn.parameter.current_no_grad:
        out = out.get_unlinked_variable(need_grad=False)
    out = F.settled(out)
    tensors.finish(out, "float32")
    return out


def _given(bias: Tensor | None) -> tuple[Tensor, ...]:
    return () if bias is None else (bias,)


def _table(plain_shape: shortcuts.PlainShape, apply: Function) -> dict[str, Function]:
    """`apply(make, arguments, *inputs)` runs a function. In arguments, False is for `inplace`."""

    def small_shape(x: Any) -> Shape | None:
        shape = plain_shape(x)
        return shape if shape and math.prod(shape) <= _SMALL else None

    def unary(make: Function, *arguments: Any) -> Function:
        return shortcuts.unary(plain_shape, functools.partial(apply, make, arguments))

    def arithmetic(
        shape_of: shortcuts.PlainShape, make: Function, scalar: Function, sign: int = 1
    ) -> Function:
        def with_number(x: Tensor, number: float) -> Tensor:
            return apply(scalar, (sign * number, False), x)

        of_tensors = functools.partial(apply, make, (False,))
        return shortcuts.arithmetic(shape_of, of_tensors, with_number, broadcasts=False)

    def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return apply(native.Affine, (x.ndim - 1,), x, weight, *_given(bias))

    def matmul(a: Tensor, b: Tensor) -> Tensor:
        return affine(a, b) if b.ndim == 2 else apply(native.BatchMatmul, (False, False), a, b)

    def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return affine(x, apply(native.Transpose, ((1, 0),), weight), bias)

    def convolution(stride: Shape, padding: Shape, dilation: Shape, groups: int) -> Function:
        arguments = (1, padding, stride, dilation, groups, False)
        return lambda x, weight, bias: apply(
            native.Convolution, arguments, x, weight, *_given(bias)
        )

    def reshape(x: Tensor, shape: Shape) -> Tensor:
        return apply(native.Reshape, (shape, False), x)

    return {
        **{name.lower(): unary(getattr(native, name)) for name in _UNARY},
        "neg": unary(native.MulScalar, -1, False),
        "add": arithmetic(plain_shape, native.Add2, native.AddScalar),
        "sub": arithmetic(small_shape, native.Sub2, native.AddScalar, sign=-1),
        "mul": arithmetic(small_shape, native.Mul2, native.MulScalar),
        "matmul": shortcuts.matmul(small_shape, matmul),
        "linear": shortcuts.linear(small_shape, linear),
        "conv1d": shortcuts.convolution(small_shape, convolution, 1),
        "conv2d": shortcuts.convolution(small_shape, convolution, 2),
        "reshape": shortcuts.reshape(small_shape, reshape),
    }


SHORTCUTS = {
    nn.NdArray: _table(_array_shape, _on_arrays),
    nn.Variable: _table(_variable_shape, _on_variables),
}
