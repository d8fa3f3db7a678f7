"""What written code does in each mode: as the source, or it raises."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping

from tensorcompat.codegen.statements import If, Raise, Statement
from tensorcompat.codegen.syntax import Code, Literal, Prefixed, call
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.passes.dropout import without_dropout


def is_in(mode: str, training: Code) -> Code:
    """`training` is the code for the model's flag."""
    return training if mode == "train" else Prefixed("not ", training)


def refusals(reasons: Mapping[str, str], training: Code) -> Iterator[Statement]:
    """The statements that raise in a mode that the port lacks."""
    for mode, reason in reasons.items():
        text = f"this model has no {mode} mode, because {reason}"
        *lines, last = textwrap.wrap(text, break_long_words=False, break_on_hyphens=False)
        # The formatter can break the line between these strings.
        message = Literal(" ".join(map(ascii, [*(f"{line} " for line in lines), last])))
        yield If(is_in(mode, training), [Raise(call("NotImplementedError", message))])


def shared_body(
    graphs: Mapping[str, Graph], write: Callable[[Graph, bool], list[Statement]]
) -> list[Statement] | None:
    """One that serves each mode, if they differ in nothing but dropout and their layers.

    With `write(graph, True)`, dropout follows the model's mode. Otherwise it is as in the graph.
    """
    bodies = {mode: write(graph, False) for mode, graph in graphs.items()}
    first, *others = bodies.values()
    if others in ([], [first]):
        return first
    if write(without_dropout(graphs["train"]), False) == bodies["eval"]:
        return write(graphs["train"], True)
    return None
