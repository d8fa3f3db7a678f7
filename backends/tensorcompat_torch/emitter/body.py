"""The PyTorch code for each node of a graph, given the nodes around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorcompat.codegen.body import Body
from tensorcompat.codegen.expressions import binary
from tensorcompat.codegen.layers import LAYER, op_of
from tensorcompat.codegen.members import Members
from tensorcompat.codegen.naming import Namespace
from tensorcompat.codegen.syntax import Attribute, Code, Name, call, method
from tensorcompat.porting.emitter import Graph, Node, Ref, Slot, arguments_of, is_random
from tensorcompat_torch.emitter.entries import DTYPE
from tensorcompat_torch.emitter.memory import misled_by_channels_last, norms_beside_a_permute
from tensorcompat_torch.emitter.op_table import expression, float_dtype

# No gradient reads the results of these, so a ReLU may overwrite them.
_OVERWRITABLE = {"add", "linear", "batch_norm"}
_OVERWRITABLE |= {f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in (1, 2, 3)}


class TorchBody(Body):
    """The variable `dtype` stands for the dtype `floats`, so that `double()` reaches every step.

    With `follows_mode`, dropout follows the mode of its module. Otherwise it is as in the graph.
    """

    # An item that has several results is an LSTM's state.
    PAIRS = (
        *("item", LAYER, "gru", "lstm", "running_statistics", "slogdet", "sort", "topk"),
        *("max", "min", "cummax", "cummin", "kthvalue", "median", "nanmedian", "mode"),
        *(f"{kind}_pool{n}d" for kind in ("max", "adaptive_max") for n in (1, 2, 3)),
    )
    NEED_VARIABLES = ("setitem", "max_unpool1d", "max_unpool2d", "max_unpool3d")

    def __init__(
        self,
        graph: Graph,
        members: Members,
        inputs: Sequence[Code],
        slots: Sequence[Slot],
        names: Namespace,
        *,
        floats: str | None,
        follows_mode: bool,
    ) -> None:
        super().__init__(graph, members, inputs, slots, names)
        self._floats, self._follows_mode = floats, follows_mode
        self._relaid_results = norms_beside_a_permute(graph)
        self._relaid_inputs = self._relaid_results | misled_by_channels_last(graph)

    def expression(self, index: int) -> Code:
        node = self.graph.nodes[index]
        if node.op == "relu" and self._may_overwrite(node.args[0]):
            return call("F.relu", self.filled(node.args[0]), inplace=True)
        if node.op == LAYER:
            x, *others = self.filled(node.args[1:])
            arguments = {"x": x}
        else:
            arguments = self._arguments(node, self.places[index].module)
        if index in self._relaid_inputs:
            arguments["x"] = call("row_major", arguments["x"])
        if node.op == LAYER:
            code: Code = call(self.members.layers[node.args[0]].code, arguments["x"], *others)
        else:
            code = expression(node.op, arguments)
        return call("row_major", code) if index in self._relaid_results else code

    def recomputed(self, function: Name, arguments: Sequence[Code]) -> Code:
        return call("checkpoint", function, *arguments, use_reentrant=False)

    def detached(self, x: Code) -> Code:
        return method(x, "detach")

    def _arguments(self, node: Node, module: str) -> dict[str, Any]:
        arguments: dict[str, Any] = self.filled(arguments_of(node))
        if self._floats and float_dtype(node.op, arguments) == self._floats:
            arguments["dtype"] = DTYPE
        if self._follows_mode and is_random(node):
            training = Attribute(self.members.module(module), "training")
            if "training" in arguments:
                arguments["training"] = training
            elif "dropout_p" in arguments:
                arguments["dropout_p"] = binary("mul", arguments["dropout_p"], training)
        return arguments

    def _may_overwrite(self, ref: Ref) -> bool:
        is_own = self.readers[ref.node] == 1 and ref.node not in self.stateless
        has_regions = any(self.places[at].regions for at in (ref.node, self.last_use[ref.node]))
        return is_own and not has_regions and op_of(self.graph.nodes[ref.node]) in _OVERWRITABLE
