"""The layer table: the nodes that a `torch.nn` layer can stand for, with their weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorcompat.codegen.expressions import as_one
from tensorcompat.codegen.layers import Layer, Matcher, Misfit
from tensorcompat.codegen.layouts import Laid, is_partition, selects
from tensorcompat.codegen.syntax import Name, call
from tensorcompat.porting.emitter import Node, Ref, arguments_of, refs

_STATISTICS = ("running_mean", "running_var")
COUNTER = "num_batches_tracked"


class TorchMatcher(Matcher):
    MOVED_BY_LAYERS = (*_STATISTICS, COUNTER)

    def table(self) -> Mapping[str, Callable[..., Layer]]:
        return {
            **{f"conv{n}d": self._convolution for n in (1, 2, 3)},
            **{f"conv_transpose{n}d": self._convolution for n in (1, 2, 3)},
            **dict.fromkeys(("gru", "lstm"), self._recurrent),
            "linear": self._linear,
            "embedding": self._embedding,
            "embedding_bag": self._embedding_bag,
            "batch_norm": self._batch_norm,
            "layer_norm": self._layer_norm,
            "group_norm": self._group_norm,
            "instance_norm": self._instance_norm,
            "rms_norm": self._rms_norm,
            "prelu": self._prelu,
            "where": self._prelu_by_where,
        }

    def inputs(self, node: Node) -> list[Any]:
        arguments = arguments_of(node)
        if node.op == "embedding_bag":
            inputs = [arguments[name] for name in ("x", "offsets", "per_sample_weights")]
            return inputs if inputs[2] else inputs[:2] if inputs[1] else inputs[:1]
        x, state = arguments["input" if node.op == "where" else "x"], arguments.get("hx")
        return [x] if all(map(self.is_zeros, refs(state))) else [x, state]

    def _affine(self, weight: Any, bias: Any) -> dict[str, Laid]:
        members = {"weight": self.laid(weight)}
        if bias is not None:
            members["bias"] = self.laid(bias)
            if members["bias"].name == members["weight"].name:
                raise Misfit
        return members

    def _scale_and_shift(self, weight: Any, bias: Any) -> dict[str, Laid]:
        if bias is None:
            raise Misfit
        return self._affine(weight, bias)

    def _linear(self, node: Node, x: Ref, weight: Ref, bias: Any) -> Layer:
        members = self._affine(weight, bias)
        shape = members["weight"].shape
        if len(shape) != 2 or (bias is not None and members["bias"].shape != shape[:1]):
            raise Misfit
        return _layer(node, "Linear", members, shape[1], shape[0], bias=bias is not None)

    def _convolution(self, node: Node, x: Ref, weight: Ref, bias: Any, **options: Any) -> Layer:
        if options["padding"] == "same" and as_one(options["stride"]) != 1:
            raise Misfit
        members = self._affine(weight, bias)
        first, second, *kernel = members["weight"].shape
        is_transposed = "transpose" in node.op
        channels = (first, second * options["groups"])[:: 1 if is_transposed else -1]
        kind = f"Conv{'Transpose' * is_transposed}{node.op[-2:]}"
        options = {name: as_one(value) for name, value in options.items()}
        layer = _layer(
            node, kind, members, *channels, as_one(kernel), **options, bias=bias is not None
        )
        return replace(layer, stride=options["stride"])

    def _embedding(self, node: Node, x: Ref, weight: Ref, **options: Any) -> Layer:
        members = self._affine(weight, None)
        return _layer(node, "Embedding", members, *members["weight"].shape, **options)

    def _embedding_bag(
        self, node: Node, x: Ref, weight: Ref, offsets: Any, per_sample_weights: Any, **options: Any
    ) -> Layer:
        if options["mode"] == "max":  # The layer would drop a NaN.
            raise Misfit
        members = self._affine(weight, None)
        return _layer(node, "EmbeddingBag", members, *members["weight"].shape, **options)

    def _rms_norm(self, node: Node, weight: Any, eps: Any, **_: Any) -> Layer:
        members = self._affine(weight, None)
        shape = members["weight"].shape
        size = shape[0] if len(shape) == 1 else shape
        # By position, since this layer has another default than the other norms.
        return _layer(node, "RMSNorm", members, size, *[_short(eps)] * (eps is not None))

    def _layer_norm(self, node: Node, weight: Any, bias: Any, eps: float, **_: Any) -> Layer:
        members = self._affine(weight, bias)
        shape = members["weight"].shape
        size = shape[0] if len(shape) == 1 else shape
        return _layer(node, "LayerNorm", members, size, eps=_short(eps), bias=bias is not None)

    def _group_norm(
        self, node: Node, x: Ref, num_groups: int, weight: Any, bias: Any, eps: float
    ) -> Layer:
        members = self._scale_and_shift(weight, bias)
        return _layer(
            node, "GroupNorm", members, num_groups, *members["bias"].shape, eps=_short(eps)
        )

    def _instance_norm(
        self, node: Node, x: Ref, weight: Any, bias: Any, eps: float, **options: Any
    ) -> Layer:
        if not options["use_input_stats"] or not 3 <= self.rank(x) <= 5:
            raise Misfit
        members, kind = (
            self._scale_and_shift(weight, bias),
            f"InstanceNorm{self.rank(x) - 2}d",
        )
        layer = _layer(node, kind, members, *members["bias"].shape, eps=_short(eps))
        return replace(layer, constructor=layer.constructor.with_keywords(affine=True))

    def _prelu(self, node: Node, x: Ref, weight: Ref) -> Layer:
        slopes = self.laid(weight)
        count = math.prod(slopes.shape)
        members = {"weight": replace(slopes, shape=(count,))}
        return _layer(node, "PReLU", members, *[count] * (count > 1))

    def _prelu_by_where(self, node: Node, condition: Any, input: Any, other: Any) -> Layer:
        """`where(x > 0, x, x * slopes)`, or with `>=` as from nnabla."""
        if len(refs((condition, input, other))) < 3:
            raise Misfit
        test, product = self.graph.nodes[condition.node], self.graph.nodes[other.node]
        is_test = test.op in ("gt", "ge") and test.args == (input, 0)
        if not is_test or product.op != "mul" or product.args[0] != input:
            raise Misfit
        slopes, rank = self.laid(product.args[-1]), self.rank(input)
        count = math.prod(slopes.shape)
        is_shared = count == 1 and len(slopes.shape) <= rank
        if not is_shared and (rank < 2 or slopes.shape != (count, *[1] * (rank - 2))):
            raise Misfit
        constructor = call("nn.PReLU" if test.op == "gt" else "PReLU", *[count] * (count > 1))
        return Layer("PReLU", node.op, constructor, (("weight", replace(slopes, shape=(count,))),))

    def _batch_norm(
        self,
        node: Node,
        x: Ref,
        mean: Any,
        var: Any,
        weight: Any,
        bias: Any,
        training: bool,
        eps: float,
    ) -> Layer:
        if self.rank(x) > 5:
            raise Misfit
        members = {} if weight is bias is None else self._scale_and_shift(weight, bias)
        kind = f"BatchNorm{max(self.rank(x) - 2, 1)}d"
        moving = [n for n in self.graph.nodes if n.op == "running_statistics" and n.args[0] == x]
        if training and members and mean is None and not moving:
            size = members["bias"].shape[0]
            return _layer(node, kind, members, size, eps=_short(eps), track_running_stats=False)
        # In a recompute region, a layer would move its statistics twice. Of several norms of one
        # tensor, the graph does not tell which moves which statistics.
        if training and (self.is_recomputed(node) or len(moving) != 1 or self._norms_of(x) != 1):
            raise Misfit
        mean, var, momentum = self._moved_by(x) if training else (mean, var, None)
        for name, ref in zip(_STATISTICS, (mean, var), strict=True):
            laid = self.laid(ref, buffer=True)
            # The layer holds its statistics in the source's order.
            if (np.diff(laid.places(self.weights[laid.name].array.shape)) < 0).any():
                raise Misfit
            members[name] = Laid(laid.name, (math.prod(laid.shape),))
        if len({laid.name for laid in members.values()}) < len(members):
            raise Misfit
        counter = members["running_mean"].name.removesuffix("running_mean") + COUNTER
        if counter in self.weights:
            members[COUNTER] = Laid(counter, ())
        size = members["running_mean"].shape[0]
        layer = _layer(node, kind, members, size, eps=_short(eps), affine=weight is not None)
        return self.in_mode(layer, _changed({"momentum": _short(momentum)}) if training else None)

    def _norms_of(self, x: Ref) -> int:
        return sum(node.op == "batch_norm" and node.args[0] == x for node in self.graph.nodes)

    def _moved_by(self, x: Ref) -> tuple[Ref, Ref, float]:
        """The statistics and momentum of an update that does just what a layer's would."""
        nodes = self.graph.nodes
        for name, ref in self.graph.updates.items():
            item = nodes[ref.node]
            if item.op == "item" and (node := nodes[item.args[0].node]).op == "running_statistics":
                given = arguments_of(node)
                old = nodes[given["mean"].node]
                is_plain = given["unbiased"] and not isinstance(given["momentum"], Ref)
                if is_plain and given["x"] == x and (old.op, old.args) == ("weight", (name,)):
                    return given["mean"], given["variance"], given["momentum"]
        raise Misfit

    def _recurrent(
        self, node: Node, x: Ref, hx: Any, weights: Any, training: bool, **options: Any
    ) -> Layer:
        if refs((training, options)):
            raise Misfit
        laid, dropout = self._gates(weights), options.pop("dropout") * training
        sides = ("", "_reverse")[: 1 + options["bidirectional"]]
        stacks = [f"l{layer}{side}" for layer in range(options["num_layers"]) for side in sides]
        count = len(laid) // len(stacks)
        if count not in (2, 4):
            raise Misfit
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[:count]
        members = dict(
            zip((f"{kind}_{stack}" for stack in stacks for kind in kinds), laid, strict=True)
        )
        sizes = laid[0].shape[1], laid[1].shape[1]
        layer = _layer(node, node.op.upper(), members, *sizes, **options, bias=count == 4)
        if fillers := {name: mask for name, x in members.items() if (mask := self._fillers(x))}:
            # A filler must not train. The written GRU sees to that for nnabla's, and no others.
            size = sizes[1]
            nnablas = {f"bias_hh_{stack}": list(range(2 * size)) for stack in stacks}
            if node.op != "gru" or fillers != nnablas:
                raise Misfit
            layer = replace(layer, constructor=replace(layer.constructor, function=Name("GRU")))
        return self.in_mode(layer, {"dropout": dropout} if dropout else None)

    def _fillers(self, laid: Laid) -> list[int]:
        """The places of a parameter that hold no element of the source's, unless all are such."""
        places = laid.places(self.weights[laid.name].array.shape)
        return [] if laid.is_blank else [int(at) for at in np.flatnonzero(places == 0)]

    def _gates(self, weights: Any) -> list[Laid]:
        """nnabla joins what torch keeps apart, and its LSTM has one bias where torch's has two."""
        parts: list[Laid] = []
        for at, ref in enumerate(weights):
            is_lacking = at % 4 == 3 and len(parts[-1].shape) == 1 and self.is_zeros(ref)
            parts.append(parts[-1].blank() if is_lacking else self.laid(ref, allows=selects))
        for name in {part.name for part in parts}:
            own = [part for part in parts if part.name == name]
            if not is_partition(own, self.weights[name].array.shape):
                raise Misfit
        return parts


_DEFAULTS = {
    "stride": 1,
    "padding": 0,
    "output_padding": 0,
    "dilation": 1,
    "groups": 1,
    "bias": True,
    "padding_idx": None,
    "scale_grad_by_freq": False,
    "mode": "mean",
    "include_last_offset": False,
    "eps": 1e-5,
    "affine": True,
    "momentum": 0.1,
    "track_running_stats": True,
    "num_layers": 1,
    "dropout": 0,
    "bidirectional": False,
    "batch_first": False,
}


def _layer(node: Node, kind: str, members: Mapping[str, Laid], *args: Any, **options: Any) -> Layer:
    if refs((args, options)):
        raise Misfit
    return Layer(
        kind, node.op, call(f"nn.{kind}", *args, **_changed(options)), tuple(members.items())
    )


def _changed(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value != _DEFAULTS[name]}


def _short(number: Any) -> Any:
    """nnabla keeps such numbers in float32, where 1e-5 has many digits."""
    return float(f"{number:.6g}") if isinstance(number, float) else number
