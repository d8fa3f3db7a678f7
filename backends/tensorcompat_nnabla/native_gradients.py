"""The gradients of native functions inside `tc.vjp`, which are those of `backward()`.

Quirk: nnabla has a second gradient for each function, a rule that builds a graph. Many of these
rules are missing, or wrong at ties or under broadcasting. So, but for those known to agree, the
function's own backward pass gives the value. The rule serves only higher derivatives, which raise
where it gives another value.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import nnabla as nn
import numpy as np
from nnabla.backward_functions import registry as rules

from tensorcompat.extend import (
    KERNELS as CORE,
    Array,
    Autodiff,
    Rule,
    Tensor,
    UnsupportedError,
    ops,
    trees,
)
from tensorcompat_nnabla import callbacks, functions as F, settings, tensors

_COMPARISONS = ("Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual")
_LOGIC = (*_COMPARISONS, "LogicalAnd", "LogicalOr", "LogicalXor")
_RULE_AGREES = {
    *("Add2", "Sub2", "Mul2", "Div2", "AddScalar", "MulScalar", "RSubScalar", "RDivScalar"),
    *("PowScalar", "Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "ReLU", "LeakyReLU", "Abs"),
    *("Identity", "Reshape", "Transpose", "Broadcast", "Concatenate", "Stack", "Split", "Slice"),
    *("Sum", "Mean", "Softmax", "LogSoftmax", "Affine", "BatchMatmul", "Where"),
    *("Convolution", "Deconvolution", "AveragePooling"),
    # These have no backward pass, and a gradient of 0.
    *(*_LOGIC, *(f"{name}Scalar" for name in _LOGIC), "LogicalNot", "IsNaN", "IsInf"),
}
# Their gradients depend on state that the forward pass changes.
_CHANGING = ("MeanSubtraction", "MinMaxQuantize", "INQAffine", "INQConvolution")
_TOLERANCE = 1e-3


def native_gradients(
    autodiff: Autodiff, function: Any, wanted: Sequence[int], cotangents: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    """For the inputs at the positions `wanted`."""
    name, inputs = function.info.type_name, function.inputs
    if name in _RULE_AGREES:
        return _by_rule(function, inputs, function.outputs, wanted, cotangents)
    # It has to run a second time, which Python code, a draw or a change of state does not allow.
    if function.name in ("Callback", *_CHANGING) or function.need_setup_recompute(0):
        raise _no_gradient(name)
    values = _by_backward(function, inputs, wanted, cotangents)
    pullback = partial(_higher_order, autodiff, function, wanted)
    return autodiff.attach(values, [*inputs, *cotangents], Rule(pullback))


def _no_gradient(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"nnabla cannot build the gradient of its function {name}; use tc ops in its place"
    )


def _by_rule(
    function: Any,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    wanted: Sequence[int],
    cotangents: Sequence[Tensor],
) -> list[Tensor | None]:
    try:
        gradients = rules[function.info.type_name](
            list(cotangents),
            _kept(inputs, function, "input"),
            [x.shape for x in inputs],
            _kept(outputs, function, "output"),
            [x.shape for x in outputs],
            **function.info.args,
        )
    except (LookupError, RuntimeError, AttributeError, TypeError, NameError, ValueError) as error:
        raise _no_gradient(function.info.type_name) from error
    listed = dict(enumerate(gradients if isinstance(gradients, (tuple, list)) else [gradients]))
    return [listed.get(position) for position in wanted]


def _kept(variables: Sequence[Tensor], function: Any, side: str) -> list[Tensor]:
    """None for those that nnabla may have cleared, so that no rule can read them by mistake."""
    tests = [getattr(function, f"{prefix}grad_depends_{side}_data") for prefix in ("", "auto_")]
    needs = range(len(function.inputs))
    return [
        x if any(test(need, position) for test in tests for need in needs) else None
        for position, x in enumerate(variables)
    ]


def _again(name: str, arguments: Any, inputs: Sequence[Tensor], count: int) -> list[Tensor]:
    function = getattr(nn.function, name)(settings.context(), **arguments)
    return trees.leaves(function(*inputs, n_outputs=count, auto_forward=False))


def _by_backward(
    function: Any, inputs: Sequence[Tensor], wanted: Sequence[int], cotangents: Sequence[Tensor]
) -> Sequence[Tensor]:
    name, arguments, count = function.info.type_name, function.info.args, len(inputs)

    def run(arrays: Sequence[Array]) -> list[Array]:
        # On copies, so that no statistics move.
        xs = [nn.Variable.from_numpy_array(array) for array in arrays[:count]]
        # Quirk: unless all inputs need a gradient, this one's is wrong or ends the process.
        for position in range(count) if name == "DeformableConvolution" else wanted:
            xs[position].apply(need_grad=True).grad.zero()
        outputs = _again(name, arguments, xs, len(arrays) - count)
        for out, cotangent in zip(outputs, arrays[count:], strict=True):
            out.apply(persistent=True, recompute=False).g = cotangent
        step = outputs[0].parent
        step.forward(xs, outputs)
        try:
            step.backward(xs, outputs)
        except RuntimeError as error:
            raise _no_gradient(name) from error
        return [np.array(xs[position].g, np.float32) for position in wanted]

    shapes = [inputs[position].shape for position in wanted]
    return callbacks.call_numpy(run, [*inputs, *cotangents], shapes)


def _higher_order(
    autodiff: Autodiff,
    function: Any,
    wanted: Sequence[int],
    cotangents: Sequence[Tensor],
    _: Sequence[Tensor],
    sources: Sequence[Tensor],
    needed: Sequence[bool],
) -> list[Tensor | None]:
    """`sources` are the function's inputs, then the cotangents of its outputs."""
    name, count = function.info.type_name, len(function.inputs)
    sources = [x if isinstance(x, nn.Variable) else tensors.as_variable(x) for x in sources]
    chosen = [position for position, is_needed in enumerate(needed) if is_needed]

    def by_rule(given: Sequence[Tensor]) -> list[Tensor]:
        # On copies, so that no statistics move.
        inputs = [F.identity(x) for x in given[:count]]
        outputs = _again(name, function.info.args, inputs, len(given) - count)
        found = _by_rule(function, inputs, outputs, wanted, given[count:])
        return [
            F.constant(0, inputs[position].shape) if x is None else x
            for position, x in zip(wanted, found, strict=True)
        ]

    def of_chosen(xs: Sequence[Tensor]) -> list[Tensor]:
        replaced = dict(zip(chosen, xs, strict=True))
        return by_rule([replaced.get(position, x) for position, x in enumerate(sources)])

    # The cotangents at hand could hide a difference: those of `jvp` are zeros.
    probes = [_probe(x) for x in sources[count:]]
    right = _by_backward(function, sources[:count], wanted, probes)
    pairs = zip(by_rule([*sources[:count], *probes]), right, strict=True)
    differs = ops.any(ops.stack([_differ(*pair) for pair in pairs]))
    complaint = f"nnabla's rule for higher derivatives of {name} is wrong here; use tc ops"
    zero = CORE["refuse_where"](ops.zeros_like(differs, dtype="int64"), differs, rule=complaint)
    _, pullback = autodiff.vjp(of_chosen, [sources[position] for position in chosen], once=True)
    gradients = dict(zip(chosen, pullback(cotangents), strict=True))
    for position in chosen:
        found = gradients[position]
        found = ops.zeros_like(sources[position]) if found is None else found
        gradients[position] = ops.add(found, zero)
    return [gradients.get(position) for position in range(len(sources))]


def _probe(like: Tensor) -> Tensor:
    counts = ops.arange(1, like.size + 1, dtype="float32", like=like)
    return ops.reshape(ops.sin(counts), like.shape)


def _differ(found: Tensor, right: Tensor) -> Tensor:
    if found.shape != right.shape:
        return ops.full((), True, like=right)
    error, scale = (ops.amax(ops.abs(x)) for x in (ops.sub(found, right), right))
    return ops.logical_not(ops.le(error, ops.mul(scale, _TOLERANCE)))
