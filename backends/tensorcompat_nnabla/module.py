"""Built models on nnabla. The host is the generic one; what differs is that graphs run later."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import nnabla as nn

from tensorcompat.extend import Function, Tensor, ops, trees
from tensorcompat_nnabla import effects, evaluation, functions as F, settings, tensors
from tensorcompat_nnabla.gates import gate_for, reroute
from tensorcompat_nnabla.graph_cache import GraphCache, Writes, variables_in
from tensorcompat_nnabla.kernels import reductions
from tensorcompat_nnabla.kernels.channels import Channels
from tensorcompat_nnabla.kernels.moments import moments_of, sharing_moments

# While a graph for a model's cache is built: the writes that are to follow each of its passes.
_postponed: ContextVar[list[tuple[Tensor, Tensor]] | None] = ContextVar("postponed", default=None)
# Guards each model's list of constants. A lock of the model's own could not be pickled.
_listing = threading.RLock()


def parameter(tensor: Tensor, trained: bool) -> Tensor:
    tensor.grad.zero()
    return tensor.apply(need_grad=trained)


def overwrite(old: Tensor, new: Tensor) -> Tensor:
    if old.size:
        _keep_values_for_readers(old)
        # A native function in a half context may have left it in that precision.
        old.data.cast(new.data.dtype)
        old.d = new.d if isinstance(new, nn.Variable) else new.get_data("r")
    return old


def detached(tensor: Tensor) -> Tensor:
    if (x := tensor.info.detached) is None:
        x = tensors.as_variable(tensor.data, "float32")
        x.info = x.info._replace(is_weight=True)
        tensor.info = tensor.info._replace(detached=x)
    return x.apply(data=tensor.data)


def _keep_values_for_readers(parameter: Tensor) -> None:
    """What was computed from `detached` may not have run yet, as an average over steps has not."""
    x = parameter.info.detached
    if x is not None and x.function_references:
        reroute(x, tensors.as_variable(F.identity(x.data), "float32", is_input=False))


def computed(xs: Sequence[Tensor]) -> list[Tensor]:
    evaluation.evaluate(xs)
    return [x.data if isinstance(x, nn.Variable) else x for x in xs]


def backward(loss: Tensor, leaves: Sequence[Tensor]) -> list[Tensor | None]:
    if loss.parent is not None:
        loss.backward(clear_buffer=True)
    return [leaf.grad for leaf in leaves]


def moments(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """As the batch norm kernel finds them, which spares the slow broadcasts."""
    channels = Channels.of(x, *x.shape[:2]) if x.ndim > 2 else None
    if channels is None or not isinstance(x, nn.Variable):
        return None
    # Only a static graph shares them with the kernel, which needs their gradient.
    x = reductions.detached(x) if settings.is_eager() else x
    mean, _, variance = moments_of(x, channels, for_statistics=True)
    return reductions.detached(mean), reductions.detached(variance)


def _each(kind: type, change: Function, tree: Any) -> Any:
    return trees.map_leaves(lambda x: change(x) if isinstance(x, kind) else x, tree)


def _computed_array(x: Tensor) -> Tensor:
    evaluation.prepare(x)
    return tensors.as_array(_apart(x))


def _apart(x: Tensor) -> Tensor:
    """A result may be a parameter itself, whose memory the caller must not get."""
    return _copy(x) if x.parent is None and x.size else x


def _copy(x: Tensor) -> Tensor:
    out = F.identity(x)
    tensors.finish(out, tensors.dtype_of(x))
    return out


def _kept(x: Tensor) -> Tensor:
    """Neither cleared nor recomputed, so that what leads to it runs once in each pass."""
    return x.apply(need_grad=False, recompute=False, persistent=True)


def _is_snapshot(x: Tensor, buffers: Sequence[Tensor]) -> bool:
    function = x.parent
    return function is not None and function.name == "Identity" and function.inputs[0] in buffers


def _leaves_behind(outputs: Sequence[Tensor], known: Sequence[Tensor]) -> Iterator[Tensor]:
    seen, pending = set(known), list(outputs)
    while pending:
        x = pending.pop()
        if x not in seen:
            seen.add(x)
            if (function := x.parent) is None:
                yield x
            else:
                pending += function.inputs


class Graphs:
    """What the graphs of one model need beyond its tensors."""

    def __init__(self) -> None:
        self._constants: dict[Tensor, str] = {}
        self._numbers = itertools.count()
        self._gates: dict[Tensor, Tensor] = {}
        self._cache = GraphCache()

    def call(self, run: Function, inputs: Any, own: Sequence[Tensor], state: Hashable) -> Any:
        variables = variables_in(inputs)
        if not variables and any(isinstance(x, nn.NdArray) for x in trees.leaves(inputs)):
            return self._call_on_arrays(run, inputs, own, state)
        with sharing_moments():
            outputs = run(inputs)
        with _listing:
            self._forget_unused_constants()
            for x in _leaves_behind(variables_in(outputs), [*variables, *own]):
                if not x.need_grad and x not in self._constants:
                    self._constants[x] = f"constant:{next(self._numbers)}"
        return outputs

    def _call_on_arrays(
        self, run: Function, inputs: Any, own: Sequence[Tensor], state: Hashable
    ) -> Any:
        if state is not None:
            outputs = self._cache.call(state, functools.partial(self._build, run), inputs, own)
            if outputs is not NotImplemented:
                return outputs
        # Without a graph behind it, each value is freed after its last use.
        with settings.changed(eager=True, gradients=False, region=None):
            outputs = run(_each(nn.NdArray, tensors.as_variable, inputs))
            return _each(nn.Variable, _computed_array, outputs)

    def _build(self, run: Function, inputs: Any) -> tuple[Any, Writes]:
        writes: list[tuple[Tensor, Tensor]] = []
        token = _postponed.set(writes)
        try:
            with sharing_moments():
                return _each(nn.Variable, _apart, run(inputs)), writes
        finally:
            _postponed.reset(token)

    def constants(self) -> dict[str, Tensor]:
        # Quirk: a table that is not saved as a parameter reloads from an .nnp as zeros.
        with _listing:
            self._forget_unused_constants()
            return {name: x for x, name in self._constants.items()}

    def _forget_unused_constants(self) -> None:
        self._constants = {x: name for x, name in self._constants.items() if x.function_references}

    def is_trained(self, tensor: Tensor) -> bool:
        return bool(tensor.need_grad)

    def snapshot(self, buffer: Tensor) -> Tensor:
        return _kept(_copy(buffer)) if buffer.size else buffer

    def write(self, writes: Writes, first: Sequence[Tensor], carriers: Any) -> Any:
        if (postponed := _postponed.get()) is not None:
            postponed += writes
            return carriers
        assigned = [F.assign(buffer, value) for buffer, value in writes if buffer.size]
        if settings.is_eager() or not assigned:
            return carriers
        for x in variables_in(first):
            if _is_snapshot(x, [buffer for buffer, _ in writes]):
                x.parent.tags = {effects.SNAPSHOT: True}
        # A forward pass visits each function's inputs in order, depth first.
        done = _kept(F.sink(*variables_in(first), *assigned))
        if not any(x.size for x in variables_in(carriers)):  # No pass would ever reach it.
            evaluation.evaluate([done])
            return carriers
        token = _kept(F.reshape(done, (1,), inplace=False))
        return _each(nn.Variable, lambda x: _after(token, x), carriers)

    def add_gate(self, parameter: Tensor, hook: Function) -> None:
        if parameter not in self._gates:
            self._gates[parameter] = gate_for(parameter, hook)
        reroute(parameter, self._gates[parameter])

    def gate_of(self, parameter: Tensor) -> Tensor:
        return self._gates[parameter]


def _after(token: Tensor, x: Tensor) -> Tensor:
    """`x`, evaluated after `token`, whose value means nothing."""
    if not x.size:
        return x
    token = F.identity(token)
    tensors.finish(token, tensors.dtype_of(x))
    joined = ops.cat([token, ops.reshape(x, (x.size,))])
    return ops.reshape(ops.getitem(joined, slice(1, None)), x.shape)
