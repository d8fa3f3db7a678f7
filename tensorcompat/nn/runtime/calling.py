"""A built model as a function of its weights, which `tc.value_and_grad` can differentiate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tensorcompat.core.backend import Tensor
from tensorcompat.core.checks import checks_of
from tensorcompat.core.dispatch import public
from tensorcompat.nn.runtime.attributes import Method
from tensorcompat.nn.runtime.plain_module import distinct, members
from tensorcompat.nn.runtime.runner import by_identity
from tensorcompat.nn.runtime.weights import runner_of


@public
def parameters(net: Any) -> dict[str, Tensor]:
    """The weights that are trained, by name. A tied one appears once, under its first name.

    They share the model's memory, so a step changes them, and they have no gradient history.

    >>> list(tc.nn.parameters(tc.nn.build(tc.nn.BatchNorm1d(2), "numpy")))
    ['weight', 'bias']
    """
    detached = runner_of(net).hosting.detached
    trained = distinct(member for member in members(net) if member.is_trained)
    return {name: detached(tensor) for name, tensor in trained.items()}


def call(net: Any, parameters: Mapping[str, Tensor], /, *args: Any, **kwargs: Any) -> Any:
    """`net(*args, **kwargs)`, with `parameters` in place of its weights of the same names.

    `net` may also be a method of a built model, such as `net.decode`. The model's other weights,
    its mode and its running statistics are used and updated as in any call.

    >>> net = tc.nn.build(tc.nn.Linear(1, 1, bias=False), "numpy")
    >>> tc.nn.call(net, {"weight": tc.asarray([[2.0]])}, tc.asarray([3.0]))
    array([6.], dtype=float32)
    """
    host, method = (net.host, net.name) if isinstance(net, Method) else (net, "forward")
    if getattr(net, "__name__", None) == "forward":  # On torch and OneFlow it is a native method.
        host = getattr(net, "__self__", host)
    with checks_of("call"):
        runner = runner_of(host)
        substitutes = by_identity(host, parameters)
    if is_pure_host(host):
        with runner.hosting.around_call():
            return runner.run(host, args, kwargs, substitutes, method)
    with _swapped(host, substitutes):
        return net(*args, **kwargs)


def is_pure_host(model: Any) -> bool:
    """False once it holds native modules or hooks, which only its framework can follow."""
    # A model's own `__getattr__` may raise anything, or answer to any name.
    is_host = hasattr(type(model), "_has_hooks") and "_runner" in vars(model)
    if not is_host or model._has_hooks():
        return False
    return all(map(is_pure_host, model._modules.values()))


@contextmanager
def _swapped(host: Any, substitutes: Mapping[int, Tensor]) -> Iterator[None]:
    """Native modules and hooks read the host's own tables, so the substitutes go into those."""
    own = [(member, member.tensor) for member in members(host) if id(member.tensor) in substitutes]
    hooked = dict(substitutes)
    for member, tensor in own:
        if member.hooks is not None and hooked[id(tensor)] is not tensor:
            hooked[id(tensor)] = member.hooks.attach(substitutes[id(tensor)])
    try:
        for member, tensor in own:
            member.table[member.key] = hooked[id(tensor)]
        yield
    finally:
        for member, tensor in own:
            if member.tensor is hooked[id(tensor)]:  # Unless it is a buffer that was assigned.
                member.table[member.key] = tensor
