"""Calls a model once, forward and backward, and notes all that came of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.autodiff.eager import EagerAutodiff
from tensorcompat.autodiff.transforms import is_float_tensor, vjp
from tensorcompat.core import trees
from tensorcompat.core.backend import Array, Backend, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import PortError
from tensorcompat.core.tensors import asarray, dtype_of, to_numpy
from tensorcompat.ir.program import Weight, first_names
from tensorcompat.ir.signature import leaf_names, plain
from tensorcompat.nn.runtime.backend_hooks import hooks_for
from tensorcompat.porting.ported_module import plain_tensor
from tensorcompat.porting.source.interface import Call, Subject
from tensorcompat.porting.source.seeded_random import cotangent

OUTPUT, BUFFER, GRADIENT, INPUT_GRADIENT = KINDS = (
    "output",
    "buffer",
    "gradient",
    "input gradient",
)
# A Python number among the results. Only capturing compares these, so no file holds them.
NUMBER = "number"

# By kind and name. A tensor that no gradient reached has no entry.
Observation = dict[tuple[str, str], Array]


def observe(
    subject: Subject,
    call: Call,
    backend: Backend,
    weights: Mapping[str, Weight],
    *,
    gradients: bool = True,
) -> Observation:
    """The gradients come from the framework's own backward pass, as in training."""
    own, before = first_names(weights), subject.tensors()
    tracked = gradients and backend.autodiff is not None
    inputs = [
        plain_tensor(array, backend, None, trained=tracked and array.dtype.kind == "f")
        for array in call.arrays
    ]
    leaves = {(GRADIENT, name): before[name] for name in own if own[name].role == "trained"}
    for slot, x in zip(call.signature.slots, inputs, strict=True):
        if is_float_tensor(x):
            leaves[INPUT_GRADIENT, slot.name] = x
    if gradients and leaves and not tracked:
        found = _observe_on_tape(subject, call, inputs, leaves)
    else:
        args, kwargs = call.signature.arrange(inputs)
        with recording(backend) if tracked else nullcontext():
            result = subject.forward(*args, **kwargs)
            outputs = named_outputs(result)
            loss = _loss(outputs) if tracked else None
        found, _ = to_numpy((outputs, loss))
        found.update(_numbers(result))
        if loss is not None:
            hooks_for(backend).backward(loss)
            reached = {key: x.grad for key, x in leaves.items() if 0 not in x.shape}
            found.update(to_numpy({key: x for key, x in reached.items() if x is not None}))
    after = subject.tensors()
    found.update(to_numpy({(BUFFER, name): after[name] for name in own if own[name].is_buffer}))
    return found


def are_close(found: Mapping[Any, Array], expected: Mapping[Any, Array]) -> bool:
    """For two runs of one model. A kernel that runs in threads may add in another order."""

    def is_close(x: Array, wanted: Array) -> bool:
        scale = np.abs(wanted[np.isfinite(wanted)], dtype=np.float64).max(initial=0)
        return x.shape == wanted.shape and np.allclose(x, wanted, 0, 1e-6 * scale, equal_nan=True)

    return found.keys() == expected.keys() and all(is_close(found[k], expected[k]) for k in found)


def recording(backend: Backend) -> AbstractContextManager[Any]:
    """The caller may have turned gradients off."""
    autodiff = backend.autodiff
    return autodiff.recording() if isinstance(autodiff, EagerAutodiff) else nullcontext()


def _observe_on_tape(
    subject: Subject, call: Call, inputs: Sequence[Tensor], leaves: Mapping[tuple[str, str], Tensor]
) -> Observation:
    outputs: dict[tuple[str, str], Tensor] = {}

    def loss(traced: Mapping[tuple[str, str], Tensor]) -> Tensor:
        slots = zip(call.signature.slots, inputs, strict=True)
        args, kwargs = call.signature.arrange(
            [traced.get((INPUT_GRADIENT, slot.name), x) for slot, x in slots]
        )
        parameters = {name: x for (kind, name), x in traced.items() if kind == GRADIENT}
        result = subject.forward(*args, parameters=parameters, **kwargs)
        results = named_outputs(result)
        outputs.update({**to_numpy(results), **_numbers(result)})
        total = _loss(results)
        return ops.zeros((), like=inputs[0]) if total is None else total

    total, pullback = vjp(loss, leaves)
    return {**outputs, **to_numpy(pullback(ops.ones_like(total))[0])}


def named_outputs(result: Any) -> dict[tuple[str, str], Tensor]:
    tensors = {
        (OUTPUT, name): x for name, x in _named_leaves(result) if find_backend(x) is not None
    }
    if not tensors:
        raise PortError("the model must return a tensor; it returned none")
    return tensors


def _numbers(result: Any) -> Observation:
    leaves = _named_leaves(result)
    return {
        (NUMBER, name): np.array(float(n)) for name, n in leaves if type(n) in (bool, int, float)
    }


def _named_leaves(result: Any) -> Iterable[tuple[str, Any]]:
    result = plain(result)
    return zip(leaf_names(result, "output"), trees.leaves(result), strict=True)


def _loss(outputs: Mapping[Any, Tensor]) -> Tensor:
    total = None
    for position, x in enumerate(outputs.values()):
        if is_float_tensor(x):
            weights = cotangent(tuple(x.shape), position).astype(np.dtype(dtype_of(x)))
            term = ops.sum(ops.mul(x, asarray(weights, like=x)))
            total = term if total is None else ops.add(total, term)
    return total
