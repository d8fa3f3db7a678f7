"""Gradients as nnabla graphs.

`nn.grad` raises, hangs or disagrees with `backward` on many functions, so the graph is walked
here. A kernel that ran during the call uses tensorcompat's rules, and any other function nnabla's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple, NoReturn

import nnabla as nn

from tensorcompat.extend import (
    Autodiff,
    FlatFunction,
    Kernel,
    Rule,
    Step,
    Tensor,
    UnsupportedError,
    backpropagate,
    kernel_step,
    ops,
    rule_step,
    trees,
)
from tensorcompat_nnabla import callbacks, evaluation, functions as F, guards, settings, tensors
from tensorcompat_nnabla.native_gradients import native_gradients
from tensorcompat_nnabla.recompute import run_region


class _Call(NamedTuple):
    """`step` takes those of the `sources`, by position, whose gradients are wanted."""

    sources: dict[int, Tensor]
    outputs: Sequence[Tensor]
    step: Callable[[Mapping[int, Tensor]], Step]


class _Recorders(threading.local):
    def __init__(self) -> None:
        self.active: list[dict[Tensor, _Call]] = []
        self.inputs: list[Sequence[Tensor]] = []
        # Tensors that a mask left empty. No gradient passes them, as long as their guards hold.
        self.empty: list[list[Tensor]] = []


_recorders = _Recorders()


def is_recording() -> bool:
    return bool(_recorders.active)


def record(kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any], out: Tensor) -> None:
    if is_recording():
        sources = {
            position: x
            for position, x in enumerate(operands)
            if isinstance(x, nn.Variable) and kernel.has_gradient(position)
        }
        _record(_Call(sources, [out], partial(kernel_step, kernel, operands, params, out, out)))


def record_empty(xs: Sequence[Tensor]) -> None:
    for empty in _recorders.empty:
        empty += filter(tensors.guards_of, xs)


def _record(call: _Call) -> None:
    for calls in _recorders.active:
        calls.update(dict.fromkeys(call.outputs, call))


@contextmanager
def _recording(inputs: Sequence[Tensor], empty: list[Tensor]) -> Iterator[dict[Tensor, _Call]]:
    _recorders.active.append({})
    _recorders.inputs.append(inputs)
    _recorders.empty.append(empty)
    try:
        yield _recorders.active[-1]
    finally:
        _recorders.active.pop()
        _recorders.inputs.pop()
        _recorders.empty.pop()


def _as_variable(x: Tensor) -> Tensor:
    return tensors.as_variable(x) if isinstance(x, nn.NdArray) else x


def _alias(x: Tensor) -> Tensor:
    evaluation.prepare(x)
    alias = F.identity(x) if x.size else tensors.as_variable(x.data)
    tensors.finish(alias, "float32")
    return guards.carrying(alias, [x]).apply(need_grad=True)


def _native_step(function: Any, wanted: Mapping[int, Tensor]) -> Step:
    # Holding them keeps their values under auto_forward.
    inputs, outputs = function.inputs, function.outputs

    def pullback(cotangents: Sequence[Tensor | None]) -> Iterator[tuple[Hashable, Tensor]]:
        filled = [
            F.constant(0, out.shape) if cotangent is None else cotangent
            for out, cotangent in zip(outputs, cotangents, strict=True)
        ]
        gradients = native_gradients(NnablaAutodiff(), function, list(wanted), filled)
        for position, gradient in zip(wanted, gradients, strict=True):
            if gradient is not None:
                yield inputs[position], gradient

    return Step(outputs, pullback)


def _steps(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], calls: Mapping[Tensor, _Call]
) -> list[Step]:
    """The steps that lead from `inputs` to `outputs`, in the order in which they ran."""
    depends = dict.fromkeys(inputs, True)
    steps: list[Step] = []
    pending = list(outputs)
    while pending:
        x = pending[-1]
        if x in depends:
            pending.pop()
            continue
        call = (calls.get(x) or _native_call(x.parent)) if x.need_grad else None
        sources = {} if call is None else call.sources
        unvisited = [source for source in sources.values() if source not in depends]
        if unvisited:
            pending += unvisited
            continue
        wanted = {position: source for position, source in sources.items() if depends[source]}
        depends[x] = bool(wanted)
        if call is not None and wanted:
            depends.update({out: True for out in call.outputs if out.need_grad})
            steps.append(call.step(wanted))
    return steps


def _native_call(function: Any) -> _Call | None:
    if function is None:
        return None
    return _Call(
        dict(enumerate(function.inputs)), function.outputs, partial(_native_step, function)
    )


def _without_graph(x: Tensor) -> Tensor:
    """A copy of a Variable that has been computed."""
    if not x.size:
        return tensors.empty(x.shape, tensors.dtype_of(x))
    return tensors.as_variable(F.identity(x.data), tensors.dtype_of(x))


def _refuse_backward(*_: object) -> NoReturn:
    raise UnsupportedError(
        "on nnabla, a gradient by tc.nn.parameters and its value keep no graph to differentiate; "
        "nest the call in tc.grad, or differentiate by net.get_parameters()"
    )


class NnablaAutodiff(Autodiff):
    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        eager = settings.is_eager()
        empty: list[Tensor] = []
        with settings.taking_gradients():
            inputs = [_alias(_as_variable(x)) for x in primals]
            with _recording(inputs, empty) as calls:
                outputs = [_as_variable(out) for out in function(inputs)]
        if not all(isinstance(out, nn.Variable) for out in outputs):
            raise UnsupportedError("a gradient by a Variable cannot nest in one by an NdArray")
        steps = _steps(outputs, inputs, calls)

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
            with settings.changed(eager=True) if eager else nullcontext():
                seeds = [_as_variable(cotangent) for cotangent in cotangents]
                for seed in seeds:
                    evaluation.prepare(seed)
                reached = backpropagate(steps, zip(outputs, seeds, strict=True))
                for gradient in reached.values():
                    if gradient.info is None and gradient.parent is not None:
                        evaluation.prepare(gradient)
                        tensors.finish(gradient, "float32")
                if empty:
                    found = [reached[x] if x in reached else ops.zeros_like(x) for x in inputs]
                    return [guards.carrying(gradient, empty) for gradient in found]
                return [reached.get(x) for x in inputs]

        return outputs, pullback

    def finished(self, value: Tensor, others: Any, primals: Sequence[Tensor]) -> tuple[Tensor, Any]:
        """After a step, a read would run the graph again, on the new weights and with new draws."""
        if is_recording() or not any(map(tensors.is_weight, primals)):
            return value, others
        results = value, others
        evaluation.evaluate([x for x in trees.leaves(results) if isinstance(x, nn.Variable)])
        # The function may have used other weights, whose gradient must not be lost unnoticed.
        guard = [nn.Variable((), need_grad=True).apply(d=0)] if self.tracks(value) else []

        def computed(x: Any) -> Any:
            if not isinstance(x, nn.Variable):
                return x
            if guard and x.need_grad and x.size:
                rule = Rule(_refuse_backward, reads_values=False)
                return self.attach([_without_graph(x)], guard, rule)[0]
            return _without_graph(x)

        return computed(value), trees.map_leaves(computed, others)

    def tracks(self, x: Tensor) -> bool:
        # `need_grad` alone would also count the inputs of a `vjp` that has returned.
        watched = {source for inputs in _recorders.inputs for source in inputs}
        pending = [x] if isinstance(x, nn.Variable) and x.need_grad else []
        seen = set(pending)
        while pending:
            x = pending.pop()
            if tensors.is_no_step(x.parent) or x in watched:
                return True
            fresh = {source for source in x.parent.inputs if source.need_grad} - seen
            seen |= fresh
            pending += fresh
        return False

    def attach(
        self, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule
    ) -> Sequence[Tensor]:
        sources = [_as_variable(x) for x in inputs]
        outputs = callbacks.attach([_as_variable(value) for value in values], sources, rule)
        floats = {at: x for at, x in enumerate(sources) if tensors.dtype_of(x) == "float32"}
        _record(_Call(floats, outputs, partial(rule_step, rule, sources, outputs, outputs)))
        return outputs

    def recompute(self, function: Callable[[], Any], xs: Sequence[Tensor]) -> Any:
        # Only the backward pass of a static graph can rebuild values.
        if settings.is_eager():
            return function()
        return run_region(function, xs)

    def backward(self, loss: Tensor, leaves: Sequence[Tensor]) -> Sequence[Tensor | None]:
        if isinstance(loss, nn.Variable) and loss.parent is not None:
            if not loss.info.computed_eagerly:
                loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True)
        return [leaf.grad if leaf.size else None for leaf in leaves]
