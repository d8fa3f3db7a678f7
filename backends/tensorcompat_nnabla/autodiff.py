"""Gradients as nnabla graphs.

`nn.grad` raises, hangs or disagrees with `backward` on many functions, so the graph is walked
here. A kernel that ran during the call uses tensorcompat's rules, and any other function nnabla's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import nnabla as nn
import nnabla.functions as F
from nnabla.backward_functions import registry as native_rules

from tensorcompat.extend import (
    Autodiff,
    FlatFunction,
    Kernel,
    Step,
    Tensor,
    UnsupportedError,
    backpropagate,
    kernel_step,
    trees,
)
from tensorcompat_nnabla import tensors


class _Call(NamedTuple):
    kernel: Kernel
    operands: Sequence[Any]
    params: Mapping[str, Any]
    out: Tensor


class _Recorders(threading.local):
    def __init__(self) -> None:
        self.active: list[dict[Tensor, _Call]] = []


_recorders = _Recorders()


def is_recording() -> bool:
    return bool(_recorders.active)


def record(kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any], out: Tensor) -> None:
    for calls in _recorders.active:
        calls[out] = _Call(kernel, operands, params, out)


@contextmanager
def _recording() -> Iterator[dict[Tensor, _Call]]:
    _recorders.active.append({})
    try:
        yield _recorders.active[-1]
    finally:
        _recorders.active.pop()


def _as_variable(x: Tensor) -> Tensor:
    return tensors.as_variable(x) if isinstance(x, nn.NdArray) else x


def _alias(x: Tensor) -> Tensor:
    tensors.prepare(x)
    alias = F.identity(x) if x.size else tensors.as_variable(x.data)
    tensors.finish(alias, "float32")
    return alias.apply(need_grad=True)


def _native_step(function: Any, wanted: Sequence[Tensor]) -> Step:
    name, inputs, outputs = function.info.type_name, function.inputs, function.outputs

    def pullback(cotangents: Sequence[Tensor | None]) -> Iterator[tuple[Hashable, Tensor]]:
        filled = [
            F.constant(0, out.shape) if cotangent is None else cotangent
            for out, cotangent in zip(outputs, cotangents, strict=True)
        ]
        try:
            gradients = native_rules[name](
                filled,
                _kept(inputs, function, "input"),
                [x.shape for x in inputs],
                _kept(outputs, function, "output"),
                [x.shape for x in outputs],
                **function.info.args,
            )
        except (KeyError, NotImplementedError, AttributeError, TypeError) as error:
            raise UnsupportedError(
                f"nnabla cannot build the gradient of its function {name}; use tc ops in its place"
            ) from error
        listed = gradients if isinstance(gradients, (tuple, list)) else [gradients]
        for x, gradient in zip(inputs, listed, strict=False):
            if gradient is not None and any(x == other for other in wanted):
                yield x, gradient

    return Step(outputs, pullback)


def _kept(variables: Sequence[Tensor], function: Any, side: str) -> list[Tensor]:
    """None for those that nnabla may have cleared, so that no rule can read them by mistake."""
    tests = [getattr(function, f"{prefix}grad_depends_{side}_data") for prefix in ("", "auto_")]
    needs = range(len(function.inputs))
    return [
        x if any(test(need, position) for test in tests for need in needs) else None
        for position, x in enumerate(variables)
    ]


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
        call, function = calls.get(x), x.parent
        sources = _sources(call, function) if x.need_grad else {}
        unvisited = [source for source in sources.values() if source not in depends]
        if unvisited:
            pending += unvisited
            continue
        wanted = {position: source for position, source in sources.items() if depends[source]}
        depends[x] = bool(wanted)
        if wanted and call is not None:
            steps.append(kernel_step(call.kernel, call.operands, call.params, call.out, x, wanted))
        elif wanted:
            depends.update({out: True for out in function.outputs if out.need_grad})
            steps.append(_native_step(function, list(wanted.values())))
    return steps


def _sources(call: _Call | None, function: Any) -> dict[int, Tensor]:
    if call is None:
        return dict(enumerate(function.inputs if function is not None else ()))
    return {
        position: x
        for position, x in enumerate(call.operands)
        if isinstance(x, nn.Variable) and call.kernel.has_gradient(position)
    }


class NnablaAutodiff(Autodiff):
    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        all_arrays = all(isinstance(x, nn.NdArray) for x in primals)
        eager = all_arrays or nn.get_auto_forward()
        with nn.auto_forward(eager), nn.no_grad(False):
            inputs = [_alias(_as_variable(x)) for x in primals]
            with _recording() as calls:
                outputs = [_as_variable(out) for out in function(inputs)]
        steps = _steps(outputs, inputs, calls)

        def handed_back(x: Tensor) -> Tensor:
            # Inside another vjp, the result may depend on that one's inputs.
            if x is None or not all_arrays or is_recording():
                return x
            tensors.prepare(x)
            return tensors.as_array(x)

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
            with nn.auto_forward(eager or nn.get_auto_forward()):
                seeds = [_as_variable(cotangent) for cotangent in cotangents]
                for seed in seeds:
                    tensors.prepare(seed)
                reached = backpropagate(steps, zip(outputs, seeds, strict=True))
                for gradient in reached.values():
                    if gradient.info is None and gradient.parent is not None:
                        tensors.finish(gradient, "float32")
                return [handed_back(reached.get(x)) for x in inputs]

        with nn.auto_forward(eager):
            return [handed_back(out) for out in outputs], pullback

    def recompute(self, function: Callable[[], Any], xs: Sequence[Tensor]) -> Any:
        # Only the backward pass of a static graph can rebuild values.
        if nn.get_auto_forward() or not any(isinstance(x, nn.Variable) for x in xs):
            return function()
        with nn.recompute():
            result = function()
        for out in trees.leaves(result):
            if isinstance(out, nn.Variable):
                out.recompute = False
        return result

    def backward(self, loss: Tensor, leaves: Sequence[Tensor]) -> Sequence[Tensor | None]:
        if isinstance(loss, nn.Variable) and loss.parent is not None:
            if not loss.info.computed_eagerly:
                loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True)
        return [leaf.grad if leaf.size else None for leaf in leaves]
