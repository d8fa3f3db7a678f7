"""Static graphs that serve a pure model's calls on NdArrays, one for each kind of call."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import nnabla as nn

from tensorcompat.extend import ArgumentError, Tensor, UnsupportedError, seeded_block, trees
from tensorcompat_nnabla import functions as F, settings, tensors

Writes = Sequence[tuple[Tensor, Tensor]]
# build(inputs): a model's outputs, which are no leaves unless empty, and each (buffer, new value).
Build = Callable[[Any], tuple[Any, Writes]]

# Between calls a graph holds its functions and tables, and no intermediate values.
_CAPACITY = 8
_SETTINGS = (type(None), bool, int, float, str)


class GraphCache:
    def __init__(self) -> None:
        # The latest comes last. None stands for a call that no static graph can serve.
        self._graphs: dict[Hashable, _Graph | None] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def call(self, state: Hashable, build: Build, inputs: Any, own: Sequence[Tensor]) -> Any:
        """The outputs as new NdArrays, or NotImplemented if the call has to run eagerly."""
        # A graph draws from the generators that it was built with.
        if seeded_block() is not None:
            return NotImplemented
        leaves = trees.leaves(inputs)
        if not all(isinstance(x, (nn.NdArray, *_SETTINGS)) for x in leaves):
            return NotImplemented
        arrays = [x for x in leaves if isinstance(x, nn.NdArray)]
        if not all(x.size and tensors.has_values(x) for x in arrays):
            return NotImplemented
        key = state, repr(trees.map_leaves(_kind, inputs)), tuple(own)
        # While a graph runs, it is out of the reach of other calls.
        with self._lock:
            is_known, graph = key in self._graphs, self._graphs.pop(key, None)
        graph = graph if is_known else _built(build, inputs)
        outputs = NotImplemented
        if graph is not None:
            try:
                outputs = graph.run(arrays)
            except RuntimeError:  # A check in the graph failed, and nothing was written yet.
                return NotImplemented
        with self._lock:
            self._graphs[key] = graph
            if len(self._graphs) > _CAPACITY:
                del self._graphs[next(iter(self._graphs))]
        return outputs


def variables_in(tree: Any) -> list[Tensor]:
    return [x for x in trees.leaves(tree) if isinstance(x, nn.Variable)]


def _kind(x: Any) -> Any:
    return (x.shape, tensors.dtype_of(x)) if isinstance(x, nn.NdArray) else x


def _built(build: Build, inputs: Any) -> _Graph | None:
    # The graph's inputs have no values, so an op whose shapes depend on values raises.
    for_inference = settings.changed(eager=False, gradients=False, region=None)
    with suppress(ArgumentError, UnsupportedError), for_inference:
        return _Graph(build, inputs)
    return None


def _placeholder(x: Any) -> Any:
    if not isinstance(x, nn.NdArray):
        return x
    return tensors.as_variable(nn.NdArray(x.shape), tensors.dtype_of(x))


class _Graph:
    def __init__(self, build: Build, inputs: Any) -> None:
        inputs = trees.map_leaves(_placeholder, inputs)
        self._inputs = variables_in(inputs)
        self._outputs, self._writes = build(inputs)
        values = [value for _, value in self._writes]
        wanted = [*variables_in(self._outputs), *values]
        self._results = list({x: None for x in wanted if x.parent is not None})
        self._sink = F.sink(*self._results) if self._results else None

    def run(self, arrays: Sequence[Tensor]) -> Any:
        try:
            for x, array in zip(self._inputs, arrays, strict=True):
                x.data = tensors.as_variable(array).data
            if self._sink is not None:
                self._sink.forward(clear_buffer=True)
            for buffer, value in self._writes:
                if buffer.size:
                    F.identity(value.data, outputs=[buffer.data])
            return trees.map_leaves(tensors.as_array, self._outputs)
        finally:
            # The caller keeps the old arrays, so the next call cannot change them.
            for x in (*self._inputs, *self._results):
                x.data = nn.NdArray(x.shape)
