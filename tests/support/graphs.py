"""Looks into the graphs of captured models."""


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
