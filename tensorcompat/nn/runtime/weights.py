"""Reading and writing a built module's tensors, and hooking their gradients, by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import public
from tensorcompat.core.errors import ArgumentError, Error, UnsupportedError
from tensorcompat.core.tensors import asarray, dtype_of, to_numpy
from tensorcompat.nn.module import Module
from tensorcompat.nn.runtime.gradient_hooks import Handle, HookChain, NativeHookChain, checked
from tensorcompat.nn.runtime.plain_module import members
from tensorcompat.nn.runtime.runner import Runner


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def runner_of(net: Any) -> Runner:
    runner = getattr(net, "_runner", None)
    if not isinstance(runner, Runner):
        given = type(net).__name__ + ", which is only a description" * isinstance(net, Module)
        raise ArgumentError(f"net must come from tc.nn.build or tc.port; got {given}")
    return runner


def _tensors(net: Any) -> dict[str, Tensor]:
    return {member.name: member.tensor for member in members(net) if member.is_saved}


@public
def state_dict(net: Any) -> dict[str, Array]:
    """Copies of all parameters and buffers, under PyTorch's keys. A tied one has each of its names.

    >>> list(tc.nn.state_dict(tc.nn.build(tc.nn.Linear(1, 1), "numpy")))
    ['weight', 'bias']
    """
    runner_of(net)
    arrays: dict[str, Array] = to_numpy(_tensors(net))
    return arrays


@public
def load_state_dict(net: Any, weights: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
    """Copies any backend's tensors into the module's own, which keep their dtype and device.

    If any entry is missing, unexpected or unfit, one error lists them all, and nothing changes.
    Without `strict`, the missing and the unexpected names are only returned.

    >>> net = tc.nn.build(tc.nn.Linear(1, 1), "numpy")
    >>> tc.nn.load_state_dict(net, {"weight": [[2.0]], "bias": [1.0]})
    IncompatibleKeys(missing_keys=[], unexpected_keys=[])
    >>> net(tc.asarray([3.0]))
    array([7.], dtype=float32)
    """
    overwrite = runner_of(net).hosting.overwrite
    if not isinstance(weights, Mapping):
        raise ArgumentError(f"weights must be a dict; got {type(weights).__name__}")
    own = _tensors(net)
    missing = [name for name in own if name not in weights]
    unexpected = [name for name in weights if name not in own]
    problems = []
    if checks.flag(strict, "strict"):
        problems += [f"{name!r} is missing" for name in missing]
        problems += [f"{name!r} is unexpected" for name in unexpected]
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
    return IncompatibleKeys(missing, unexpected)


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
    runner = runner_of(net)
    checks.require_callable(fn)
    trained = {member.name: member for member in members(net) if member.is_trained}
    if not isinstance(name, str) or name not in trained:
        raise ArgumentError(f"name must be that of a parameter that is trained; got {name!r}")
    parameter, hook = trained[name].tensor, checked(fn, name)
    if not hasattr(trained[name].holder, "_runner"):
        raise UnsupportedError(f"{name!r} is in a native module; use its framework's own hooks")
    add_hook = runner.hosting.add_hook
    chain = trained[name].holder._runner.hooks.get(trained[name].key)
    chain = chain or (HookChain() if add_hook is None else NativeHookChain())
    for member in trained.values():
        if member.tensor is parameter and hasattr(member.holder, "_runner"):
            member.holder._runner.hooks[member.key] = chain
    if add_hook is not None:
        removers = add_hook(parameter, hook), chain.add(hook)
        return Handle(lambda: [remove() for remove in removers])
    if runner.graphs is not None:
        runner.graphs.add_gate(parameter, chain.apply)
    return Handle(chain.add(hook))
