"""Hooks on a parameter's gradient, as a function through which its readers are routed."""

from __future__ import annotations

from typing import Any

import nnabla as nn

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat_nnabla import evaluation, functions as F, settings
from tensorcompat_nnabla.callbacks import GraphFunction, add_to
from tensorcompat_nnabla.deferred import raising_in_caller


def gate_for(parameter: Tensor, hook: Function) -> Tensor:
    gate = _Gate(hook).linked(parameter).apply(recompute=False, persistent=True)
    gate.data = parameter.data
    gate.info = parameter.info
    return gate


def reroute(parameter: Tensor, gate: Tensor) -> None:
    """Makes the functions that read `parameter` read `gate`."""
    for reference in parameter.function_references:
        outputs = reference.outputs
        # A function that was replaced before is still listed.
        function = outputs[0].parent
        if outputs[0] == gate or not any(x == parameter for x in function.inputs):
            continue
        inputs = [gate if x == parameter else x for x in function.inputs]
        rebuilt = trees.leaves(function(*inputs, n_outputs=len(outputs), auto_forward=False))
        for old, new in zip(outputs, rebuilt, strict=True):
            new.data = old.data
            old.rewire_on(new.apply(need_grad=old.need_grad))


class _Gate(GraphFunction):
    """Its output shares the parameter's memory, so it serves every graph, and is never stale."""

    name = "GradientHook"

    def __init__(self, hook: Function) -> None:
        super().__init__()
        self._hook = hook

    def min_outputs(self) -> int:
        return 1

    def setup_impl(self, inputs: Any, outputs: Any) -> None:
        outputs[0].reset_shape(inputs[0].shape, True)

    def forward_impl(self, inputs: Any, outputs: Any) -> None:
        pass

    @raising_in_caller(lambda *_: None)
    def backward_impl(self, inputs: Any, outputs: Any, needed: Any, add: Any) -> None:
        if not needed[0]:
            return
        with settings.changed(eager=True):
            gradient = self._hook(F.identity(outputs[0].grad))
            if isinstance(gradient, nn.Variable):
                evaluation.prepare(gradient)
        if not add[0]:
            inputs[0].grad.zero()
        add_to(inputs[0].grad, gradient)

    def grad_depends_output_data(self, input_index: int, output_index: int) -> bool:
        return False

    def grad_depends_input_data(self, input_index: int, other_index: int) -> bool:
        return False
