"""Custom backward passes. One that only scales each element's gradient is kept; others are refused.

That covers straight-through estimators, gradient reversal and hand-written activations.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    statically_known_true,
    sym_eq,
)

from tensorcompat.extend import Function, Rule, Tensor, trees
from tensorcompat_torch.frontend.traced_tensor import Gradient, fresh
from tensorcompat_torch.frontend.tracer import Tracer, ValueBranchError

# Each is elementwise, and linear in its first argument, if the result has that one's shape.
_COPYING = ("alias", "clone", "contiguous", "detach", "to", "type_as")
_LINEAR = (*_COPYING, "div", "neg", "expand", "expand_as", "reshape", "view", "view_as")


class _Context:
    """Stands for the `ctx` of a Function."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Tensor, ...] = ()
        self.has_marks = False

    @property
    def saved_variables(self) -> tuple[Tensor, ...]:
        return self.saved_tensors

    def save_for_backward(self, *tensors: Tensor) -> None:
        self.saved_tensors = tensors

    def mark_dirty(self, *_: Tensor) -> None:
        self.has_marks = True

    mark_non_differentiable = mark_dirty

    def set_materialize_grads(self, *_: Any) -> None:
        """It concerns no backward pass that is kept."""

    save_for_forward = set_output_grad_dtype = set_materialize_grads


def applied(tracer: Tracer, function: Any, args: Sequence[Any]) -> Any:
    context = _Context(tuple(_is_tracked(tracer, x) for x in args))
    name = f"the Function {function.__name__}"
    try:
        with torch.no_grad():
            if torch.autograd.function._is_setup_context_defined(function.setup_context):
                result = function.forward(*args)
                function.setup_context(context, args, result)
            else:
                result = function.forward(context, *args)
    except (ValueBranchError, GuardOnDataDependentSymNode) as error:
        reason = ValueBranchError(f"{name}: its forward reads a tensor's values into Python")
        raise reason.with_traceback(error.__traceback__) from None

    def pullback(cotangent: Tensor) -> Any:
        return None if context.has_marks else function.backward(context, cotangent)

    return _with_backward(tracer, name, result, args, pullback)


def attached(tracer: Tracer, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule) -> Any:
    """In place of `TorchAutodiff.attach`."""
    needed = [_is_tracked(tracer, x) for x in inputs]

    def pullback(cotangent: Tensor) -> Any:
        # A rule that reads no values is a hook, which is there for its side effects.
        return rule.pullback([cotangent], values, inputs, needed) if rule.reads_values else None

    return _with_backward(tracer, "tc.custom_vjp or tc.grad_hook", list(values), inputs, pullback)


def _with_backward(
    tracer: Tracer, name: str, result: Any, inputs: Sequence[Any], pullback: Function
) -> Any:
    tracked = [at for at, x in enumerate(inputs) if _is_tracked(tracer, x)]
    outputs = [x for x in trees.leaves(result) if torch.is_tensor(x) and _is_continuous(x)]
    if not tracked or not outputs:
        return result
    slopes = _slopes(tracer, outputs[0], pullback) if len(outputs) == 1 else None
    used = [(inputs[at], slopes[at]) for at in tracked if slopes and slopes[at] is not None]
    if not slopes or not all(_same_shape(x, outputs[0]) for x, _ in used):
        tracer.refuse(f"{name}: its backward does more than scale each element's gradient")
        return result
    kept = outputs[0].detach().clone()
    for x, slope in used:
        surrogate = tracer.tensors[(x * slope.detach()).to(kept.dtype)]
        value = tracer.g.with_gradient_of(tracer.tensors[kept].read(), surrogate.read())
        gradient = max(tracer.tensors[kept].memory.gradient, surrogate.memory.gradient)
        tracer.tensors[kept] = fresh(kept, value, gradient)
    return trees.map_leaves(lambda leaf: kept if leaf is outputs[0] else leaf, result)


def _slopes(tracer: Tracer, output: Tensor, pullback: Function) -> Sequence[Tensor] | None:
    """The gradients for a cotangent of ones, if they determine those for any other."""
    if output.is_complex():
        return None
    linearity = _Linearity(tracer, ones := torch.ones_like(output))
    tracer.observers.append(linearity.observe)
    try:
        with torch.no_grad():
            found = pullback(ones)
    except Exception:
        return None  # A backward that cannot be traced is not proved either.
    finally:
        tracer.observers.pop()
    slopes = trees.leaves(found)
    holds = linearity.holds and all(x is None or linearity.follows(x) for x in slopes)
    return slopes if holds and found is not None else None


class _Linearity:
    """Proves that each tensor that follows from the cotangent is an elementwise multiple of it."""

    def __init__(self, tracer: Tracer, cotangent: Tensor) -> None:
        self._tracer, self._cotangent, self._multiples = tracer, cotangent, {id(cotangent)}
        self._zeros: set[int] = set()
        self.holds = True

    def follows(self, x: Any) -> bool:
        return id(x) in self._multiples

    def observe(self, op: Any, arguments: dict[str, Any], result: Any) -> None:
        name = op.overloadpacket.__name__
        if name == "zeros_like":
            self._zeros.add(id(result))
        if name.endswith("_like") or not any(map(self.follows, trees.leaves(arguments))):
            return
        self.holds &= (
            torch.is_tensor(result)
            and result.is_floating_point()
            and _same_shape(result, self._cotangent)
            and self._is_linear(name.removesuffix("_"), list(arguments.values()))
        )
        self._multiples.add(id(result))

    def _is_linear(self, name: str, args: Sequence[Any]) -> bool:
        following = [at for at, x in enumerate(args) if any(map(self.follows, trees.leaves(x)))]
        if name == "mul":
            return len(following) == 1
        if name in ("add", "sub"):
            return following == [0, 1]
        if name == "where":
            return all(self.follows(x) or self._is_zero(x) for x in args[1:])
        if name in ("masked_fill", "index_put"):
            return following == [0] and self._is_zero(args[2])
        rounds = name == "div" and any(args[2:])
        is_template = name.endswith("_as") and following == [0, 1]
        return name in _LINEAR and not rounds and (following == [0] or is_template)

    def _is_zero(self, x: Any) -> bool:
        if not torch.is_tensor(x):
            return type(x) in (int, float) and x == 0
        traced = self._tracer.tensors[x]
        if id(x) in self._zeros:
            return not traced.memory.is_written
        known = self._tracer.folder.value(traced)
        return known is not None and not known.any()


def _is_continuous(x: Tensor) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def _is_tracked(tracer: Tracer, x: Any) -> bool:
    is_recorded = torch.is_grad_enabled() and torch.is_tensor(x)
    return is_recorded and tracer.tensors[x].memory.gradient != Gradient.NONE


def _same_shape(first: Tensor, second: Tensor) -> bool:
    return bool(statically_known_true(sym_eq(tuple(first.shape), tuple(second.shape))))
