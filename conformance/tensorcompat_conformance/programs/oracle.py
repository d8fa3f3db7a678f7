"""What a program should give, and whether it is fair to ask that of a backend.

A program is unfair if rounding could flip one of its decisions, or swamp one of its values.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import tensorcompat as tc
from tensorcompat.autodiff.taped_tensor import TapedTensor
from tensorcompat.core import tolerance
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.tolerance import Expectation
from tensorcompat_conformance.oracle import fused_forms, rounding_backend
from tensorcompat_conformance.oracle.rounding_backend import Shadow
from tensorcompat_conformance.programs import training
from tensorcompat_conformance.programs.program import Node, Program

# Frameworks may sum hundreds of terms in a row, where the noisy runs sum in pairs.
_ROOM = 4
# How many times a value may have magnified the noise of one step.
_WORST_CONDITION = 2000
_SMALLEST, _LARGEST = 1e-2, 1e2

# The inputs at which an op, or one of its derivatives, jumps.
_KINKS = {
    **dict.fromkeys(("relu", "leaky_relu", "prelu", "elu", "selu", "abs"), (0,)),
    **dict.fromkeys(("hardswish", "hardsigmoid"), (-3, 3)),
    **dict.fromkeys(("clamp", "hardtanh"), (-1, 1)),
    "relu6": (0, 6),
}
# The same for the difference of two operands.
_KINKS_OF_PAIRS = {
    **dict.fromkeys(("maximum", "minimum", "l1_loss"), (0,)),
    **dict.fromkeys(("huber_loss", "smooth_l1_loss"), (-1, 1)),
}
# For the ops that rank an axis: the places in the ranking that matter.
_RANKS = {
    **dict.fromkeys(("amax", "max"), slice(-2, None)),
    "amin": slice(2),
    "topk": slice(-3, None),
    **dict.fromkeys(("sort", "cummax"), slice(None)),
}
# These are singular where their last axis is constant.
_NORMS = ("std", "vector_norm", "normalize")


class UnfairError(Exception):
    """A right backend could give another result."""


@contextmanager
def with_noise(seed: int) -> Iterator[None]:
    backend = rounding_backend.backend
    backend.manual_seed(seed)
    backend.runs, backend.flushes = rounding_backend.NOISY_RUNS, False
    with np.errstate(all="ignore"), warnings.catch_warnings(), fused_forms.in_use():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def shadow(array: Array) -> Shadow:
    made: Shadow = rounding_backend.backend.from_numpy(array)
    return made


def expectations(program: Program) -> list[Expectation]:
    """For what `training.train` gives. Raises UnfairError."""
    model = program.model(functools.partial(require_fair, margin=2))
    weights = [*map(shadow, program.weight_arrays())]
    found: list[Expectation] = []
    earlier = np.zeros(1 + len(weights))
    with with_noise(program.seed):
        for batch in program.batches():
            arguments = model, [*map(shadow, batch)], weights, shadow
            loss, gradients = tc.value_and_grad(training.loss_of, 2)(*arguments)
            results = [loss, *gradients]
            allowed = np.array([_allowed_error(x) for x in results])
            if not np.isfinite(allowed).all():
                raise UnfairError("a result is not finite")
            for x, error in zip(results, allowed + earlier, strict=True):
                found.append(Expectation(x.exact, x.dtype, np.full(x.shape, error)))
            # A later gradient may have been added to this one, and rounded with it.
            earlier[1:] += allowed[1:]
    return found


def _allowed_error(x: Shadow) -> float:
    """One bound for all elements, since later ops mix the errors of earlier ones."""
    return _ROOM * float(tolerance.allowed_error(np.abs(x.exact).max(), x.spread().max(), x.dtype))


def require_fair(node: Node, operands: Sequence[Tensor], result: Tensor, *, margin: float) -> None:
    """It is asked of `margin` times the noise that was measured."""
    out = _untaped(result)
    size = np.abs(out.exact).max(initial=0)
    if not _SMALLEST <= size <= _LARGEST:
        raise UnfairError(f"{node.name} is too small or too large")
    if (
        not margin * out.spread().max()
        <= size * tolerance.noise_level(out.dtype) * _WORST_CONDITION
    ):
        raise UnfairError(f"{node.name} is ill-conditioned")
    for gap, reach in _decisions(node, [*map(_untaped, operands)]):
        # A tie of exact values, such as the zeros of a relu, is the same on every backend.
        if (np.abs(gap) < margin * reach).any():
            raise UnfairError(f"{node.name} is close to a tie")


def _decisions(node: Node, operands: Sequence[Shadow]) -> Iterator[tuple[Array, Any]]:
    """Differences whose signs decide what the op does, and how far rounding can move each."""
    first = operands[0]
    if node.op in _KINKS:
        yield from ((first.exact - kink, _reach(first)) for kink in _KINKS[node.op])
    elif node.op in _KINKS_OF_PAIRS:
        gap, reach = first.exact - operands[1].exact, _reach(first) + _reach(operands[1])
        for kink in _KINKS_OF_PAIRS[node.op]:
            yield gap - kink, reach + kink**2 * tolerance.noise_level(first.dtype)
    elif node.op in _RANKS:
        dim = node.kwargs["dim"]
        order = np.argsort(first.exact, dim)
        values, reach = (
            np.moveaxis(np.take_along_axis(x, order, dim), dim, 0)[_RANKS[node.op]]
            for x in (first.exact, _reach(first))
        )
        yield values[1:] - values[:-1], reach[1:] + reach[:-1]
    elif node.op == "max_pool1d":
        values, reach = first.exact, _reach(first)
        for k in range(1, node.kwargs["kernel_size"]):
            yield values[..., k:] - values[..., :-k], reach[..., k:] + reach[..., :-k]
    elif node.op in _NORMS:
        yield np.ptp(first.exact, -1), _SMALLEST


def _reach(x: Shadow) -> Array:
    if x.noisy is None:
        return np.zeros(x.shape)
    spread = x.spread().max(axis=0)
    is_exact_zero = (x.exact == 0) & (spread == 0)
    return np.where(is_exact_zero, 0, tolerance.allowed_error(x.exact, spread, x.dtype))


def _untaped(x: Tensor) -> Shadow:
    while isinstance(x, TapedTensor):
        x = x.value
    found: Shadow = x
    return found
