"""Differentiable functions whose code sees NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorcompat.autodiff.custom.rules import TreeLayout, split_arguments, with_gradient
from tensorcompat.autodiff.transforms import autodiff_for
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Array, Function, Rule, Shape, Tensor
from tensorcompat.core.checks import checks_of, require_callable
from tensorcompat.core.dispatch import backend_for
from tensorcompat.core.errors import ArgumentError, UnsupportedError, blame
from tensorcompat.ops.operands import cast, dtype_of


def numpy_function(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """Like `custom_vjp`, for a `forward` and a `backward` that take and return NumPy arrays.

    Float results get the dtype of the float arguments. There is no second derivative, and no `jvp`.

    >>> cbrt = tc.numpy_function(np.cbrt, lambda cotangent, out, x: (cotangent * out / (3 * x),))
    >>> tc.grad(cbrt)(tc.asarray(0.125))
    array(1.3333334, dtype=float32)
    """
    with checks_of("numpy_function"):
        require_callable(forward, "forward")
        require_callable(backward, "backward")

    def function(*args: Any) -> Any:
        return call_on_arrays("numpy_function", forward, lambda _, *seen: backward(*seen), args)

    return function


def call_on_arrays(name: str, forward: Function, backward: Function, args: Sequence[Any]) -> Any:
    """`backward(needed, cotangent, out, *args)` is first told which tensors need a gradient."""
    with checks_of(name):
        arguments, inputs = split_arguments(args)
    floats = [dtype for dtype in map(dtype_of, inputs) if dtypes.is_float(dtype)]
    dtype = dtypes.result_type(floats) if floats else dtypes.DEFAULT_FLOAT
    # What `forward` returned, known once it has run.
    results: TreeLayout

    def compute(arrays: Sequence[Array]) -> list[Array]:
        nonlocal results
        result = forward(*arguments.filled(arrays))
        with checks_of(name):
            results = TreeLayout(result, lambda leaf: True)
            # An empty list is no array either, and is refused as one.
            leaves = trees.leaves(result) or [None]
            return [as_array(leaf, "the result of forward", dtype) for leaf in leaves]

    def pullback(
        cotangents: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        saved: Sequence[Tensor],
        needed: Sequence[bool],
    ) -> list[Tensor | None]:
        wanted = [position for position, need in enumerate(needed) if need]
        shapes = [tuple(saved[position].shape) for position in wanted]
        present = [cotangent is not None for cotangent in cotangents]

        def differentiate(arrays: Sequence[Array]) -> list[Array]:
            remaining = iter(arrays)
            cotangent = results.filled([next(remaining) if has else None for has in present])
            out = results.filled([next(remaining) for _ in present])
            returned = backward(needed, cotangent, out, *arguments.filled(list(remaining)))
            with checks_of(name):
                found = arguments.gradients(returned)
                return [
                    _gradient_array(found[position], position, shape, dtype)
                    for position, shape in zip(wanted, shapes, strict=True)
                ]

        sources = [*(x for x in cotangents if x is not None), *outputs, *saved]
        values = [
            cast(value, dtype_of(saved[position]))
            for position, value in zip(wanted, _run(differentiate, sources, shapes), strict=True)
        ]
        gradients = iter(autodiff_for(sources).attach(values, sources, _refusal(name)))
        return [next(gradients) if need else None for need in needed]

    values = [cast(x, dtype) if dtypes.is_float(dtype_of(x)) else x for x in _run(compute, inputs)]
    return results.filled(with_gradient(values, inputs, pullback))


def _run(
    function: Function, tensors: Sequence[Tensor], shapes: Sequence[Shape] | None = None
) -> list[Tensor]:
    values = [backend_for(x).unwrapped(x) for x in tensors]
    return list(backend_for(values[0]).call_numpy(function, values, shapes))


def _refusal(name: str) -> Rule:
    def refuse(*_: Any) -> NoReturn:
        raise blame(
            name,
            UnsupportedError(
                "its gradient cannot be differentiated, as a second derivative or a jvp would "
                "need; write it in ops, with tc.custom_vjp"
            ),
        )

    return Rule(refuse, reads_values=False)


def as_array(value: Any, name: str, float_dtype: str) -> Array:
    """A copy in one of tensorcompat's dtypes, since the user's code may reuse its buffer."""
    if not isinstance(value, (np.ndarray, np.generic, int, float)):
        raise ArgumentError(f"{name} must be a NumPy array; got {type(value).__name__}")
    found = np.asarray(value).dtype
    if found.kind not in "biuf" or isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(f"{name} must be a plain array of real numbers; got {found.name}")
    if found.kind == "f":
        dtype = float_dtype if float_dtype in dtypes.FLOATS else "float32"
    else:
        dtype = found.name if found.name in dtypes.DTYPES else "int64"
    with np.errstate(over="ignore"):
        return np.array(value, dtype, order="C")


def _gradient_array(value: Any, position: int, shape: Shape, dtype: str) -> Array:
    name = f"the gradient of tensor {position}"
    gradient = as_array(np.zeros(shape) if value is None else value, name, dtype)
    checks.shape_of(gradient, name, shape)
    return gradient if gradient.dtype.kind == "f" else as_array(1.0 * gradient, name, dtype)
