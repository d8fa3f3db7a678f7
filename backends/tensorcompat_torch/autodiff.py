"""Gradients through torch.autograd."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from tensorcompat.extend import EagerAutodiff, Rule, Tensor, UnsupportedError
from tensorcompat_torch.recompute import recompute
from tensorcompat_torch.recording import is_exporting


class _Attached(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, rule: Rule, values: Sequence[Tensor], *inputs: Tensor) -> Any:
        outputs = tuple(value.detach() for value in values)
        context.rule = rule
        if rule.reads_values:
            context.save_for_backward(*outputs, *inputs)
        return outputs

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> Any:
        saved, count = context.saved_tensors, len(cotangents)
        needed = context.needs_input_grad[2:]
        return None, None, *context.rule.pullback(cotangents, saved[:count], saved[count:], needed)


class TorchAutodiff(EagerAutodiff):
    def is_recording(self) -> bool:
        return bool(torch.is_grad_enabled())

    @contextmanager
    def recording(self) -> Iterator[None]:
        # Under inference mode, enable_grad alone records nothing, and every gradient would be 0.
        with torch.inference_mode(False), torch.enable_grad():
            yield

    def alias(self, x: Tensor, *, detach: bool) -> Tensor:
        if detach:
            x = (x.clone() if x.is_inference() else x).detach().requires_grad_()
        return x.view_as(x)

    def parents(self, node: Any) -> Iterable[Any]:
        return (parent for parent, _ in node.next_functions if parent is not None)

    def gradients(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        cotangents: Sequence[Tensor],
        *,
        retain_graph: bool,
        create_graph: bool,
    ) -> Sequence[Tensor | None]:
        gradients: Sequence[Tensor | None] = torch.autograd.grad(
            outputs, inputs, cotangents, retain_graph, create_graph, allow_unused=True
        )
        return gradients

    def attach(
        self, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule
    ) -> Sequence[Tensor]:
        if not (torch.is_grad_enabled() and any(x.requires_grad for x in inputs)):
            return values
        if is_exporting():
            raise UnsupportedError(
                "torch.export would drop a custom gradient; export under torch.no_grad()"
            )
        if torch.jit.is_tracing():
            raise UnsupportedError(
                "torch.jit.trace cannot record a custom gradient; trace under torch.no_grad()"
            )
        outputs: Sequence[Tensor] = _Attached.apply(rule, list(values), *inputs)
        return outputs

    def recompute(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
        return recompute(function, tensors)
