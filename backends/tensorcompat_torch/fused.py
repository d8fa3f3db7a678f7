"""Second derivatives for fused kernels, which have only a first.

A plain backward pass goes through the fused kernel. One that builds a graph does too, and only when
that graph is differentiated does the kernel's decomposition run.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch

from tensorcompat.extend import KERNELS, Function, Rule, Tensor, trees
from tensorcompat_torch.autodiff import TorchAutodiff

_AUTODIFF = TorchAutodiff()


def needs_guard(out: Tensor) -> bool:
    """A compiled graph has no second derivative at all, and torch.func refuses this guard."""
    return bool(
        out.requires_grad
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
    )


def twice_differentiable(
    name: str,
    native: Function,
    outputs: Sequence[Tensor],
    operands: Sequence[Tensor],
    params: Mapping[str, Any],
) -> Any:
    """`outputs`, which `native` computed for the kernel `name`, with a second derivative."""
    decomposition = KERNELS[name].decomposition
    assert decomposition is not None
    functions = partial(native, **params), partial(decomposition, **params)
    return _Guard.apply(functions, len(outputs), *outputs, *operands)


class _Guard(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, functions: Any, count: int, *tensors: Tensor) -> Any:
        context.functions = functions
        context.save_for_backward(*tensors[count:])
        return tuple(out.detach() for out in tensors[:count])

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> Any:
        needed = context.needs_input_grad[2 + len(cotangents) :]
        if not torch.is_grad_enabled():
            return None, None, *cotangents, *[None] * len(needed)
        # Autocast may have narrowed the operands, and is off by now.
        operands = [
            x.to(cotangents[0].dtype) if x is not None and x.is_floating_point() else x
            for x in context.saved_tensors
        ]
        native, decomposition = context.functions
        gradients = iter(_gradients(native, decomposition, operands, needed, cotangents))
        found = [next(gradients) if need else None for need in needed]
        return None, None, *[None] * len(cotangents), *found


def _gradients(
    native: Function,
    decomposition: Function,
    operands: Sequence[Tensor],
    needed: Sequence[bool],
    cotangents: Sequence[Tensor],
) -> Sequence[Tensor]:
    count = sum(needed)

    def pulled_back(function: Function, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        def of_needed(chosen: Sequence[Tensor]) -> Sequence[Tensor]:
            remaining = iter(chosen)
            pairs = zip(operands, needed, strict=True)
            return trees.leaves(function(*(next(remaining) if need else x for x, need in pairs)))

        return _AUTODIFF.vjp(of_needed, tensors[:count], once=True)[1](tensors[count:])

    def second(changes: Sequence[Tensor], _: Any, inputs: Sequence[Tensor], __: Any) -> Any:
        return _AUTODIFF.vjp(partial(pulled_back, decomposition), inputs, once=True)[1](changes)

    inputs = [*(x for x, need in zip(operands, needed, strict=True) if need), *cotangents]
    with torch.no_grad():
        values = pulled_back(native, inputs)
    return _AUTODIFF.attach(values, inputs, Rule(second))
