"""Reading and writing a host's tensors, and hooking their gradients, by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import public
from tensorcompat.core.errors import ArgumentError, Error
from tensorcompat.core.tensors import asarray, dtype_of, to_numpy
from tensorcompat.nn.runtime.gradient_hooks import Handle, HookChain, checked
from tensorcompat.nn.runtime.plain_module import members
from tensorcompat.nn.runtime.runner import Runner


def _runner_of(net: Any) -> Runner:
    runner = getattr(net, "_runner", None)
    if not isinstance(runner, Runner):
        raise ArgumentError(f"net must come from tc.nn.build; got {type(net).__name__}")
    return runner


def _tensors(net: Any) -> dict[str, Tensor]:
    return {member.name: member.tensor for member in members(net) if member.is_saved}


@public
def state_dict(net: Any) -> dict[str, Array]:
    """Copies of all parameters and buffers, under PyTorch's keys. A tied one has each of its names.

    >>> list(tc.nn.state_dict(tc.nn.build(tc.nn.Linear(1, 1), "numpy")))
    ['weight', 'bias']
    """
    _runner_of(net)
    arrays: dict[str, Array] = to_numpy(_tensors(net))
    return arrays


@public
def load_state_dict(net: Any, weights: Mapping[str, Any]) -> None:
    """Copies any backend's tensors into the host's own, which keep their dtype and device.

    If any entry is missing, unexpected or unfit, one error lists them all, and nothing changes.

    >>> net = tc.nn.build(tc.nn.Linear(1, 1), "numpy")
    >>> tc.nn.load_state_dict(net, {"weight": [[2.0]], "bias": [1.0]})
    >>> net(tc.asarray([3.0]))
    array([7.], dtype=float32)
    """
    overwrite = _runner_of(net).hosting.overwrite
    if not isinstance(weights, Mapping):
        raise ArgumentError(f"weights must be a dict; got {type(weights).__name__}")
    own = _tensors(net)
    problems = [f"{name!r} is missing" for name in own if name not in weights]
    problems += [f"{name!r} is unexpected" for name in weights if name not in own]
    staged: dict[int, tuple[str, Tensor]] = {}
    for name, old in own.items():
        if name not in weights:
            continue
        try:
            new = asarray(weights[name], dtype=dtype_of(old), like=old)
        except Error as error:
            problems.append(f"{name!r} cannot be read: {error.args[0]}")
            continue
        if tuple(new.shape) != tuple(old.shape):
            problems.append(f"{name!r} must have shape {tuple(old.shape)}; got {tuple(new.shape)}")
            continue
        twin, earlier = staged.setdefault(id(old), (name, new))
        if twin != name and not np.array_equal(to_numpy(earlier), to_numpy(new), equal_nan=True):
            problems.append(f"{name!r} is tied to {twin!r}, but their values differ")
    if problems:
        raise ArgumentError("\n  ".join(["the weights do not fit the model:", *problems]))
    written = {key: overwrite(own[name], new) for key, (name, new) in staged.items()}
    for member in members(net):
        member.table[member.key] = written.get(id(member.tensor), member.tensor)


@public
def grad_hook(net: Any, name: str, fn: Callable[[Tensor], Tensor | None]) -> Handle:
    """Has `fn` see the gradient of a parameter, summed over its uses, in each backward pass.

    `fn` may return another gradient. Hooks run in the order of their adding, until `remove()`.

    >>> net = tc.nn.build(tc.nn.Linear(1, 1), "numpy")
    >>> handle = tc.nn.grad_hook(net, "bias", tc.neg)
    >>> tc.grad(lambda own: net(tc.ones(1), parameters=own))(net.get_parameters())["bias"]
    array([-1.], dtype=float32)
    >>> handle.remove()
    """
    runner = _runner_of(net)
    checks.require_callable(fn)
    trained = {member.name: member for member in members(net) if member.is_trained}
    if not isinstance(name, str) or name not in trained:
        raise ArgumentError(f"name must be that of a parameter that is trained; got {name!r}")
    parameter, hook = trained[name].tensor, checked(fn, name)
    if runner.hosting.add_hook is not None:
        remove, listed = runner.hosting.add_hook(parameter, hook), trained[name].holder._runner
        listed.native_hooks[token := object()] = name
        return Handle(lambda: (remove(), listed.native_hooks.pop(token, None)))
    chain = trained[name].holder._runner.hooks.get(trained[name].key) or HookChain()
    for member in trained.values():
        if member.tensor is parameter:
            member.holder._runner.hooks[member.key] = chain
    if runner.graphs is not None:
        runner.graphs.add_gate(parameter, chain.apply)
    return Handle(chain.add(hook))
