"""Gradients through oneflow.autograd."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import oneflow as flow

from tensorcompat.extend import EagerAutodiff, FlatFunction, Function, Kernel, Rule, Tensor, dtypes
from tensorcompat_oneflow.layout import packed
from tensorcompat_oneflow.partials import behind_barrier, inside_a_pass, leaving_nothing
from tensorcompat_oneflow.recompute import recompute

# Function.apply would need a new class for each call, since only tensors may be arguments.
apply_function = flow._oneflow_internal.autograd.AutogradFunctionBase.apply


def run_with_rules(
    kernel: Kernel, compute: Function, operands: Sequence[Any], params: Mapping[str, Any]
) -> Tensor:
    """`compute(operands)`, differentiated by tensorcompat's rules in place of OneFlow's."""
    positions = [
        position
        for position, x in enumerate(operands)
        if isinstance(x, flow.Tensor) and x.requires_grad and kernel.has_gradient(position)
    ]
    if not positions or not dtypes.is_float(kernel.result_dtype(operands, params)):
        with flow.no_grad():
            return compute(operands)
    # The closures must not hold the tracked tensors, or recompute could not free them.
    untracked = [None if position in positions else x for position, x in enumerate(operands)]

    def with_tracked(tensors: Sequence[Tensor]) -> list[Any]:
        tracked = dict(zip(positions, tensors, strict=True))
        return [tracked.get(position, x) for position, x in enumerate(untracked)]

    def forward(context: Any, *tensors: Tensor) -> Tensor:
        out = compute(with_tracked([x.detach() for x in tensors]))
        # Saving `out` itself would make a cycle that is never freed.
        context.save_for_backward(*tensors, out.detach())
        return out

    def backward(context: Any, cotangent: Tensor) -> tuple[Tensor, ...]:
        *tensors, out = context.saved_tensors
        saved = with_tracked(tensors)
        if kernel.rounds and flow.is_grad_enabled():
            out = kernel(*saved, **params)
        gradients = (kernel.gradient(place, cotangent, out, saved, params) for place in positions)
        # OneFlow accumulates in place, so no gradient may share memory with another tensor.
        return tuple(x.clone() for x in gradients)

    return apply_function(kernel.name, forward, backward, *(operands[place] for place in positions))


def _set_apart(x: Tensor) -> Tensor:
    """A copy, for a rule that may take gradients of its own while a pass is running."""
    return behind_barrier(packed(x)) if x.requires_grad and flow.is_grad_enabled() else x.clone()


def _nodes_behind(outputs: Sequence[Tensor]) -> set[Any]:
    seen = {out.grad_fn for out in outputs} - {None}
    pending = list(seen)
    while pending:
        fresh = set(pending.pop().next_functions) - seen
        seen |= fresh
        pending += fresh
    return seen


class OneFlowAutodiff(EagerAutodiff):
    def is_recording(self) -> bool:
        return bool(flow.is_grad_enabled())

    def recording(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = flow.enable_grad()
        return context

    def alias(self, x: Tensor, *, detach: bool) -> Tensor:
        x = packed(x)
        return behind_barrier(x.detach().requires_grad_() if detach else x).clone()

    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        outputs, pullback = super().vjp(function, primals, once=once)
        # Two passes through one graph would mix their partial gradients.
        lock = threading.RLock()

        def one_at_a_time(cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
            with lock:
                return pullback(cotangents)

        return outputs, one_at_a_time

    def parents(self, node: Any) -> Iterable[Any]:
        parents: Iterable[Any] = node.next_functions
        return parents

    def gradients(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        cotangents: Sequence[Tensor],
        *,
        retain_graph: bool,
        create_graph: bool,
    ) -> Sequence[Tensor | None]:
        # An unused input raises or yields NaN, so each is also an output, with a zero cotangent.
        # The clones keep the roots distinct, and no root an ancestor of another.
        with flow.enable_grad():
            roots = [x.clone() for x in (*outputs, *inputs)]
        zeros = [flow._C.constant(x.shape, 0, dtype=x.dtype, device=x.device) for x in inputs]
        seeds = [*(packed(cotangent).clone() for cotangent in cotangents), *zeros]
        used = _nodes_behind(outputs)
        with leaving_nothing(roots, inputs):
            gradients: Sequence[Tensor] = flow.autograd.grad(
                roots, list(inputs), seeds, retain_graph, create_graph
            )
        pairs = zip(inputs, gradients, strict=True)
        return [gradient if x.grad_fn in used else None for x, gradient in pairs]

    def attach(
        self, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule
    ) -> Sequence[Tensor]:
        needed = [bool(x.requires_grad) for x in inputs]
        if not (flow.is_grad_enabled() and any(needed)):
            return values
        tracked = [packed(x) for x in inputs if x.requires_grad]
        blanks = [(x.shape, x.dtype, x.device) for x in tracked]
        # The closures must not hold tensors that they need not, or recompute could not free them.
        others = [None if x.requires_grad or not rule.reads_values else x for x in inputs]
        pending = [packed(value) for value in values]

        def forward(context: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
            outputs = tuple(value.detach().clone() for value in pending)
            pending.clear()
            if rule.reads_values:
                context.save_for_backward(*(out.detach() for out in outputs), *tensors)
            return outputs

        def backward(context: Any, *cotangents: Tensor) -> tuple[Tensor, ...]:
            outputs: Sequence[Tensor] = ()
            saved: Sequence[Tensor] = ()
            if rule.reads_values:
                kept = context.saved_tensors
                remaining = iter(kept[len(cotangents) :])
                saved = [next(remaining) if x is None else x for x in others]
                outputs = self.attach(kept[: len(cotangents)], saved, rule)
            with inside_a_pass():
                given = [[_set_apart(x) for x in group] for group in (cotangents, outputs, saved)]
                found = rule.pullback(*given, needed)
            used = [gradient for gradient, need in zip(found, needed, strict=True) if need]
            return tuple(
                flow.zeros(shape, dtype=dtype, device=device) if x is None else packed(x).clone()
                for x, (shape, dtype, device) in zip(used, blanks, strict=True)
            )

        outputs = apply_function("custom_gradient", forward, backward, *tracked)
        return [outputs] if isinstance(outputs, flow.Tensor) else list(outputs)

    def recompute(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
        return recompute(function) if flow.is_grad_enabled() else function()
