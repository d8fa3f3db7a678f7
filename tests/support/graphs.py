"""Looks into the graphs of captured models."""

import math

from tensorcompat.core.sizes.algebra import Formula
from tensorcompat.core.sizes.functions import SIZE_FUNCTIONS
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.ir.types import types_of


def at_sizes(size, sizes):
    if not isinstance(size, Formula):
        return size
    if size.function == "variable":
        return sizes[size.operands[0]]
    if size.function == "polynomial":
        terms = size.terms.items()
        return sum(by * math.prod(at_sizes(x, sizes) for x in factors) for factors, by in terms)
    return SIZE_FUNCTIONS[size.function](*(at_sizes(x, sizes) for x in size.operands))


def assert_types_hold(model, mode, arrays):
    return assert_types_of(model._program, mode, model._weights, model._examples.sizes, arrays)


def assert_types_of(program, mode, weights, example, arrays):
    """Runs the graph on NumPy. Gives the ops of the nodes that have a size which is unknown."""
    graph, sizes = program.graph(mode), program.signature.sizes(arrays)
    types, unknown = types_of(graph, program.signature, weights, example), []
    stored = {name: weight.array for name, weight in weights.items()}
    given = {"input": arrays, "weight": stored, "constant": graph.constants}

    def check(index, stated, value):
        node = graph.nodes[index]
        if isinstance(value, (tuple, list)):
            assert isinstance(stated, list), (index, node)
            for pair in zip(stated, value, strict=False):
                check(index, *pair)
        elif node.is_size:
            assert stated is None or at_sizes(stated, sizes) == value, (index, node)
        elif node.op != "require":
            assert isinstance(stated, TensorType), (index, node)
            assert (stated.dtype, stated.ndim) == (value.dtype.name, value.ndim), (index, node)
            for size, actual in zip(stated.shape, value.shape, strict=True):
                assert size is None or at_sizes(size, sizes) == actual, (index, node)
            unknown.extend([node.op] * (None in stated.shape))

    def watch(index, value):
        check(index, types[index], value)

    context = Context(lambda op, name: given[op][name], arrays[0], watch=watch)
    Interpreter(graph, regions=False).run(context)
    return unknown


def outline(graph):
    """The ops that make tensors, in their blocks: `path:Class(op recompute(op))`."""
    computed = set(graph.computed())

    def steps_of(block):
        for index in graph.steps(block):
            node = graph.nodes[index]
            if node.blocks:
                name = ":".join(filter(None, node.args)) or node.op
                yield f"{name}({' '.join(steps_of(*node.blocks))})"
            elif index in computed:
                yield node.op

    return " ".join(steps_of(None))
