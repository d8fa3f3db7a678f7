"""Where the written code copies a tensor, though the graph does not."""

from __future__ import annotations

from dataclasses import replace

from tensorcompat.codegen.expressions import as_one
from tensorcompat.codegen.layers import LAYER, op_of
from tensorcompat.porting.emitter import Graph, Node, arguments_of, with_outputs_of_their_own

# An op may share its operand's memory, but torch's never do for these.
COPYING = {"cat", "stack", "setitem", "flip", "roll", "tile", "sort", "topk", "interpolate"}
COPYING |= {"ceil", "floor", "round", "sign", "cumsum", "as_strided", "overlap_add", "pad"}
COPYING |= {"max", "min", "kthvalue", "median", "nanmedian", "mode", "nonzero", "trunc"}
COPYING |= {"cummax", "cummin", "cumprod", "logcumsumexp", "scatter", "scatter_reduce"}
COPYING |= {"embedding_bag", "im2col", "col2im", "clip_gradient", "normalize_gradient"}
_MOVING_AXES = {"permute", "transpose", "einsum", "unfold", "diagonal", "as_strided"}
_MOVING_AXES |= {"cumprod", "logcumsumexp", "sample_pixels", "quantile", "nanquantile"}
_MOVING_AXES |= {"fft", "ifft", "rfft", "irfft", "inv", "solve", "solve_triangular", "cholesky"}
_ON_WINDOWS = ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool")
# Their results and gradients have a standard layout, whatever they are given.
_STANDARD = {f"{kind}{n}d" for kind in _ON_WINDOWS for n in (1, 2, 3)}
_STANDARD |= {"linear", "embedding", "mean", "sum", "size"}
_IMAGE_NORMS = ("BatchNorm2d", "BatchNorm3d", "InstanceNorm2d", "InstanceNorm3d")


def with_results_of_their_own(graph: Graph) -> Graph:
    """A write into an output or an input must reach no weight, buffer or other output."""
    results = graph.outputs, graph.updates
    apart = with_outputs_of_their_own(replace(graph, outputs=results), {"layer", *COPYING})
    outputs, updates = apart.outputs
    return replace(apart, outputs=outputs, updates=updates)


def misled_by_channels_last(graph: Graph) -> set[int]:
    """The nodes whose CPU kernel can be wrong, or end the process, if channels come last."""
    return {
        index
        for index, node in enumerate(graph.nodes)
        if op_of(node) == "group_norm" or _strides_only_across(node)
    }


def norms_beside_a_permute(graph: Graph) -> set[int]:
    """The batch and instance norms whose input or cotangent may have its axes in any order.

    With an axis of size 1, torch's backward pass can then take one layout for another.
    """
    nodes = graph.nodes
    passes = [not (op_of(node) in _STANDARD or node.is_size) for node in nodes]
    after: set[int] = set()
    for index, node in enumerate(nodes):
        if node.op in ("input", *_MOVING_AXES) or (passes[index] and after & {*node.reads()}):
            after.add(index)
    before = set(graph.results())
    for index in reversed(range(len(nodes))):
        if nodes[index].op in _MOVING_AXES or (passes[index] and index in before):
            before.update(nodes[index].reads())
    return {index for index in after | before if _may_be_image_norm(nodes[index])}


def _may_be_image_norm(node: Node) -> bool:
    if node.op == LAYER:
        return node.args[0].kind in _IMAGE_NORMS
    return node.op in ("batch_norm", "instance_norm")


def _strides_only_across(node: Node) -> bool:
    if op_of(node) not in ("conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d"):
        return False
    stride = as_one(node.args[0].stride if node.op == LAYER else arguments_of(node)["stride"])
    return isinstance(stride, tuple) and stride[-2] == 1
