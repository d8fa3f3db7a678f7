"""Writes a built model as an .nnp that plain nnabla runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import nnabla as nn
import nnabla.functions as F
from nnabla.utils import nnp_graph, save as saving

from tensorcompat.extend import Array, Tensor

_NETWORK = "runtime"


def save(
    path: str,
    host: Any,
    forward: Callable[[list[Tensor]], Mapping[str, Tensor]],
    inputs: Mapping[str, Array],
) -> None:
    """`forward` calls `host` on a Variable for each of `inputs`, and names its outputs."""
    variables = {name: nn.Variable(array.shape) for name, array in inputs.items()}
    # A Variable can have only one name, and an output may be an input or another output.
    outputs = {name: F.identity(x) for name, x in forward(list(variables.values())).items()}
    batch = next((array.shape[0] for array in inputs.values() if array.ndim), 1)
    network = {"name": _NETWORK, "batch_size": batch, "outputs": outputs, "names": variables}
    read = _read_by(outputs)
    data = [name for name, x in variables.items() if x in read]
    executor = {"name": _NETWORK, "network": _NETWORK, "data": data, "output": list(outputs)}
    with nn.parameter_scope("", host.get_parameters(grad_only=False)):
        # With a variable batch, nnabla asserts that each reshape keeps it on axis 0.
        saving.save(
            path, {"networks": [network], "executors": [executor]}, variable_batch_size=False
        )


def _read_by(outputs: Mapping[str, Tensor]) -> set[Tensor]:
    found: set[Tensor] = set()
    F.sink(*outputs.values()).visit(lambda function: found.update(function.inputs))
    return found


def load(path: str) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """Gives the outputs by name, as a program without tensorcompat gets them."""
    network = nnp_graph.NnpLoader(path).get_network(_NETWORK)

    def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
        for name, x in network.inputs.items():
            x.d = inputs[name]
        nn.forward_all(list(network.outputs.values()), clear_buffer=True)
        return {name: x.d.copy() for name, x in network.outputs.items()}

    return run
