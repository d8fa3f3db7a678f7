"""Raises for the calls with which nnabla would end the process or read foreign memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorcompat.extend import ArgumentError, Tensor, trees
from tensorcompat.porting.frontend import value_shapes
from tensorcompat_nnabla.tensors import EXACT_LIMIT

# Stands for None in the bounds of a slice.
NO_BOUND = 2**31 - 1
_INDEXED_ALONG_AXIS = (
    *("Gather", "ScatterAdd", "SoftmaxCrossEntropy", "CategoricalCrossEntropy", "TopNError"),
    "ConfusionMatrix",
)
_POSITIVE = (
    *("stride", "kernel", "dilation", "group", "multiplier", "divisor", "num_groups"),
    *("num_layers", "window_size", "fft_size", "output_size", "reps", "itr"),
)


def checked_inputs(name: str, arguments: Mapping[str, Any], inputs: list[Tensor]) -> list[Tensor]:
    """Sizes may be symbolic. `min` or `max` would compare them, and limit the port to one order."""
    if name == "Concatenate":
        inputs = [x for x in inputs if not _is_empty(x)] or inputs
    if any(map(_is_empty, inputs)):
        raise ArgumentError(f"{name} must not be given an empty Variable")
    for key in arguments.keys() & _POSITIVE:
        if any(size < 1 for size in trees.leaves(arguments[key])):
            raise ArgumentError(f"the {key} of {name} must be positive; got {arguments[key]}")
    if name == "Reshape" and 0 in arguments["shape"]:
        raise ArgumentError(f"Reshape must not make an empty Variable; got {arguments['shape']}")
    if name == "Transpose" and min(arguments["axes"], default=-1) < 0:
        raise ArgumentError(f"Transpose needs axes, none negative; got {arguments['axes']}")
    if name == "Arange" and any(
        abs(number) > EXACT_LIMIT * abs(arguments["step"]) for number in arguments.values()
    ):
        raise ArgumentError(f"Arange would count for ever in float32; got {dict(arguments)}")
    if name == "ClipGradByValue" and any(x.shape != inputs[0].shape for x in inputs[1:]):
        shapes = [tuple(x.shape) for x in inputs]
        raise ArgumentError(f"ClipGradByValue needs bounds of its input's shape; got {shapes}")
    if name == "Slice" and inputs:
        _check_slice(inputs[0].shape, **arguments)
    return inputs


def _is_empty(x: Tensor) -> bool:
    """A result that values have made empty was refused when it was made."""
    return not (value_shapes.has_unknown_size(x.size) or x.size)


def check_outputs(name: str, outputs: Sequence[Tensor]) -> None:
    least = 0 if name in ("Slice", "Constant", "Arange") else 1
    for out in outputs:
        if min(out.shape, default=1) < least:
            raise ArgumentError(f"the input of {name} is too small: it gives shape {out.shape}")


def _check_slice(
    shape: Sequence[int], start: Sequence[int], stop: Sequence[int], step: Sequence[int]
) -> None:
    if not 0 < len(start) == len(stop) == len(step) <= len(shape):
        raise ArgumentError(f"Slice has bounds {start} and {stop} for shape {tuple(shape)}")
    for size, first, last, stride in zip(shape[-len(start) :], start, stop, step, strict=True):
        starts_outside = first < -size or (stride < 0 and size <= first != NO_BOUND)
        if starts_outside or (stride < 0 and last < -size - 1):
            raise ArgumentError(f"Slice must lie within an axis of {size}; got {first}:{last}")


def index_limit(
    name: str, arguments: Mapping[str, Any], shapes: Sequence[Sequence[int]]
) -> tuple[int, int] | None:
    """The position of an input that holds unchecked indices, and the number of valid ones."""
    if name == "Embed":
        return 0, shapes[1][0]
    if name == "OneHot":
        return 0, max(arguments["shape"])
    return (1, shapes[0][arguments["axis"]]) if name in _INDEXED_ALONG_AXIS else None
