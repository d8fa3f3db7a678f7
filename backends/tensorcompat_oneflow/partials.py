"""The partial gradients that OneFlow keeps on the nodes of a graph while a pass runs.

`autograd.grad` hands one to each parent of a node that it runs, even to a weight that was not asked
for, and does not always take it away again. The next pass would add it to its own.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import oneflow as flow

from tensorcompat.extend import Tensor, UnsupportedError

# FunctionNode::ReleaseOutTensorArgs(), which has no binding. The tensors that could be passed to
# `autograd.grad` in its place cannot be reached from their nodes.
_release = ctypes.PyDLL(flow._oneflow_internal.__file__)[
    "_ZN7oneflow3one12FunctionNode20ReleaseOutTensorArgsEv"
]
_release.argtypes, _release.restype = [ctypes.c_void_p], None


class _Passes(threading.local):
    # How many this thread has begun.
    count = 0
    # While a pass runs the user's code: the nodes beyond which that code's own passes do not go.
    barriers: set[Any] | None = None


passes = _Passes()


def behind_barrier(x: Tensor) -> Tensor:
    """`x`, such that a pass that runs the result's node hands nothing to the node of `x`."""
    barrier = x.clone()
    if passes.barriers is not None:
        passes.barriers.add(barrier.grad_fn)
    return barrier


@contextmanager
def inside_a_pass() -> Iterator[None]:
    outer, passes.barriers = passes.barriers, set()
    try:
        yield
    finally:
        passes.barriers = outer


@contextmanager
def leaving_nothing(roots: Sequence[Tensor], inputs: Sequence[Tensor]) -> Iterator[None]:
    """Goes round a call of `autograd.grad`, which may also fail midway."""
    passes.count += 1
    run, reached = _nodes([x.grad_fn for x in roots], {x.grad_fn for x in inputs})
    if passes.barriers is not None and _lead_to_a_leaf(reached, passes.barriers):
        raise UnsupportedError(
            "oneflow cannot take a gradient during a backward pass, of a function that closes over "
            "a tensor that needs one; pass that tensor through tc.stop_gradient, or as an argument"
        )
    try:
        yield
    except BaseException:
        reached |= run
        raise
    finally:
        for node in reached:
            _release(int(str(node).rpartition(" at ")[2].rstrip(">"), 16))


def _nodes(roots: Sequence[Any], inputs: set[Any]) -> tuple[set[Any], set[Any]]:
    """Those that a pass runs, since they lead to an input, and the others that it reaches."""
    children: dict[Any, list[Any]] = {root: [] for root in roots}
    pending = list(children)
    while pending:
        node = pending.pop()
        for parent in node.next_functions:
            if parent not in children:
                pending.append(parent)
            children.setdefault(parent, []).append(node)
    run, pending = set(inputs), list(inputs)
    while pending:
        fresh = set(children[pending.pop()]) - run
        run |= fresh
        pending += fresh
    return run, {*roots, *(parent for node in run for parent in node.next_functions)} - run


def _lead_to_a_leaf(nodes: set[Any], barriers: set[Any]) -> bool:
    seen, pending = nodes | barriers, list(nodes - barriers)
    while pending:
        parents = pending.pop().next_functions
        if not parents:
            return True
        pending += set(parents) - seen
        seen.update(parents)
    return False
