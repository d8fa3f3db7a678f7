"""Calls a model once, forward and backward, and notes all that came of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.autodiff.eager import EagerAutodiff
from tensorcompat.autodiff.transforms import is_float_tensor, vjp
from tensorcompat.core import trees
from tensorcompat.core.backend import Array, Backend, Tensor, has_backward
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
# A node's result, and the gradient that arrives there. The name is the node's number.
NODE, NODE_GRADIENT = "node", "node gradient"

Key = tuple[str, str]
# By kind and name. A tensor that no gradient reached has no entry.
Observation = dict[Key, Array]
Tensors = Mapping[Key, Tensor]


def observe(
    subject: Subject,
    call: Call,
    backend: Backend,
    weights: Mapping[str, Weight],
    *,
    gradients: bool = True,
    backward: bool = True,
) -> Observation:
    """Without `backward`, it stops after a forward pass that prepares for gradients."""
    own, before = first_names(weights), subject.tensors()
    tracked = gradients and has_backward(backend)
    inputs = [
        plain_tensor(array, backend, None, trained=tracked and array.dtype.kind == "f")
        for array in call.arrays
    ]
    leaves = {(GRADIENT, name): before[name] for name in own if own[name].role == "trained"}
    for slot, x in zip(call.signature.slots, inputs, strict=True):
        if is_float_tensor(x):
            leaves[INPUT_GRADIENT, slot.name] = x
    numbers: Observation = {}

    def function(given: Tensors) -> Tensors:
        slots = zip(call.signature.slots, inputs, strict=True)
        args, kwargs = call.signature.arrange(
            [given.get((INPUT_GRADIENT, slot.name), x) for slot, x in slots]
        )
        parameters = {name: x for (kind, name), x in given.items() if kind == GRADIENT}
        result = subject.forward(
            *args, **kwargs, **{"parameters": parameters} if parameters else {}
        )
        numbers.update(numbers_in(result))
        return named_outputs(result)

    found = differentiated(function, leaves if gradients else {}, backend, backward=backward)
    after = subject.tensors()
    buffers = to_numpy({(BUFFER, name): after[name] for name in own if own[name].is_buffer})
    return {**found, **numbers, **buffers}


def differentiated(
    function: Callable[[Tensors], Tensors],
    leaves: Tensors,
    backend: Backend,
    *,
    backward: bool = True,
) -> Observation:
    """The function's results, and the gradients that seeded ones of its outputs give `leaves`.

    They come from the framework's own backward pass, if it has one, as in training. Otherwise
    `function` is given the tensors that are to stand for `leaves`.
    """
    if not leaves:
        return {**to_numpy(function({}))}
    if not has_backward(backend):
        return _by_vjp(function, leaves, backward)
    with recording(backend):
        results = function({})
        loss = _loss(results) if backward else None
    found: Observation = to_numpy((results, loss))[0]
    if loss is not None:
        assert backend.autodiff is not None
        run = hooks_for(backend).backward or backend.autodiff.backward
        filled = {key: x for key, x in leaves.items() if 0 not in x.shape}
        reached = zip(filled, run(loss, list(filled.values())), strict=True)
        found.update(to_numpy({key: x for key, x in reached if x is not None}))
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


def _by_vjp(function: Callable[[Tensors], Tensors], leaves: Tensors, backward: bool) -> Observation:
    """No value is read inside the differentiated function, where a framework may not have it."""
    results, pullback = vjp(function, leaves)
    values: Tensors = results
    if not backward:
        return {**to_numpy(values)}
    cotangents = {
        key: _cotangent(x, position) if is_float_tensor(x) else x
        for position, (key, x) in enumerate(values.items())
    }
    gradients: Tensors = pullback(cotangents)[0]
    return {**to_numpy(values), **to_numpy(gradients)}


def named_outputs(result: Any) -> dict[Key, Tensor]:
    tensors = {
        (OUTPUT, name): x for name, x in _named_leaves(result) if find_backend(x) is not None
    }
    if not tensors:
        raise PortError("the model must return a tensor; it returned none")
    return tensors


def numbers_in(result: Any) -> Observation:
    leaves = _named_leaves(result)
    return {
        (NUMBER, name): np.array(float(n)) for name, n in leaves if type(n) in (bool, int, float)
    }


def _named_leaves(result: Any) -> Iterable[tuple[str, Any]]:
    result = plain(result)
    return zip(leaf_names(result, "output"), trees.leaves(result), strict=True)


def _cotangent(x: Tensor, position: int) -> Tensor:
    return asarray(cotangent(tuple(x.shape), position).astype(np.dtype(dtype_of(x))), like=x)


def _loss(results: Tensors) -> Tensor:
    total = None
    for position, ((kind, _), x) in enumerate(results.items()):
        if kind == OUTPUT and is_float_tensor(x):
            term = ops.sum(ops.mul(x, _cotangent(x, position)))
            total = term if total is None else ops.add(total, term)
    return total
