"""The inputs whose values set the shape of a function's result.

nnabla reads them when the function is connected, which in a static graph is before they have any.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import nnabla as nn
import numpy as np

from tensorcompat.extend import ArgumentError, Array, Tensor, trees
from tensorcompat.porting.frontend import replaced
from tensorcompat_nnabla import evaluation, tensors

# By function: the position of that input.
SIZING = {
    **dict.fromkeys(("BoolGather", "PackPaddedSequence", "PadPackedSequence"), 1),
    **dict.fromkeys(("NonZero", "Unique"), 0),
}


def connected_blindly(
    function: Any, name: str, inputs: Sequence[Tensor], count: int, fed: Sequence[Tensor]
) -> Any:
    """For a graph that is only built. Unless that input is a constant, its values are made up."""
    x, arguments = inputs[SIZING[name]], function.args
    is_constant = x.parent is None and x not in fed and tensors.has_values(x.data)
    values = np.array(x.data.get_data("r")) if is_constant else None
    if values is None or not _is_safe(name, arguments, values, inputs[0].shape):
        values = np.full(x.shape, _made_up(name, arguments, inputs))
    data = nn.NdArray.from_numpy_array(values)
    # Unique is refused without auto_forward.
    with replaced(x, "data", data), nn.auto_forward(name == "Unique"):
        result = function(*inputs, n_outputs=count, auto_forward=False)
    # Some have values already, which would hide a source's reading of them.
    for out in trees.leaves(result):
        out.data = nn.NdArray(out.shape)
    return result


def _made_up(name: str, arguments: Mapping[str, Any], inputs: Sequence[Tensor]) -> int:
    """A value with which every element is selected."""
    if name == "PackPaddedSequence":
        return int(inputs[0].shape[arguments["batch_first"]])
    return int(max(inputs[0].shape[0] // inputs[1].size, 1)) if name == "PadPackedSequence" else 1


def evaluated_first(function: Any, name: str, inputs: Sequence[Tensor], count: int) -> Any:
    """The call as `auto_forward` would make it, in a graph that is to run."""
    evaluation.evaluate([x := inputs[SIZING[name]]], writes=False)
    values = np.array(x.data.get_data("r"))
    if not _is_safe(name, function.args, values, inputs[0].shape):
        raise ArgumentError(f"{name} would end the process, or read foreign memory, given {values}")
    if SIZING[name]:
        return function(*inputs, n_outputs=count, auto_forward=nn.get_auto_forward())
    # These compute their results at once, and have no gradient.
    with nn.auto_forward():
        found = function(nn.Variable.from_numpy_array(values), n_outputs=count, auto_forward=True)
    return trees.map_leaves(lambda y: nn.Variable.from_numpy_array(y.d.astype("float32")), found)


def _is_safe(name: str, arguments: Mapping[str, Any], values: Array, shape: Sequence[int]) -> bool:
    if name == "BoolGather":
        return bool(values.any() and np.isin(values, (0, 1)).all())
    if name == "PackPaddedSequence":
        steps, batch = shape[1::-1] if arguments["batch_first"] else shape[:2]
        return bool(len(values) == batch and values.min() >= 0 and 1 <= values.max() <= steps)
    if name == "PadPackedSequence":
        return bool(values.min() >= 0 and values.sum() == shape[0])
    return name == "Unique" or bool(values.any())
