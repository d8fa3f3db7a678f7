"""From a description to a framework's module."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorcompat.core import checks, plugins
from tensorcompat.core.backend import Tensor
from tensorcompat.core.dispatch import public
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensors import asarray
from tensorcompat.nn.module import Module
from tensorcompat.nn.runtime.backend_hooks import hooks_for
from tensorcompat.nn.runtime.built_module import BuiltModule
from tensorcompat.nn.runtime.edits import keys_of
from tensorcompat.nn.runtime.plain_module import PlainModule
from tensorcompat.nn.runtime.runner import Place, Runner
from tensorcompat.nn.state import Buffer, Parameter, State


@public
def build(
    module: Module, backend: str, *, seed: int | None = None, device: Any = None
) -> BuiltModule:
    """The backend's own kind of module, with new parameters, in training mode.

    One seed gives the same weights on every backend. Without one they follow `tc.manual_seed`.

    >>> net = tc.nn.build(tc.nn.Linear(3, 2), "numpy", seed=0)
    >>> net(tc.ones(5, 3)).shape
    (5, 2)
    """
    if not isinstance(module, Module):
        raise ArgumentError(f"module must be a tc.nn.Module; got {type(module).__name__}")
    if seed is None:
        generator = plugins.load_backend("numpy").generator  # type: ignore[attr-defined]
    else:
        generator = np.random.default_rng(checks.integer(seed, "seed", minimum=0))
    return _Builder(backend, generator, device).build(module)


class _Builder:
    def __init__(self, backend: str, generator: np.random.Generator, device: Any) -> None:
        target = plugins.load_backend(backend)
        if device is not None:
            target.parse_device(device)
        self._hosting = hooks_for(target)
        self._graphs = None if self._hosting.Graphs is None else self._hosting.Graphs()
        self._generator, self._device = generator, device
        # By the `id` of each description, so that what is shared stays shared.
        self._hosts: dict[int, BuiltModule] = {}
        self._tensors: dict[int, Tensor] = {}
        self._buffer_names: dict[int, list[tuple[Runner, str]]] = {}
        self._unfinished: set[int] = set()

    def build(self, module: Module) -> BuiltModule:
        host = self._host(module)
        for names in self._buffer_names.values():
            for runner, name in names if len(names) > 1 else ():
                runner.tied_buffers += (name,)
        return host

    def _empty_host(self, kind: type[Module]) -> BuiltModule:
        host: BuiltModule = self._hosting.Host(Runner(kind, self._hosting, self._graphs))
        return host

    def _host(self, module: Module) -> BuiltModule:
        if id(module) in self._unfinished:
            raise ArgumentError(f"a Module must not contain itself; {type(module).__name__} does")
        if id(module) not in self._hosts:
            self._unfinished.add(id(module))
            self._hosts[id(module)] = host = self._empty_host(type(module))
            for name, value in vars(module).items():
                self._add(host, name, value)
            for each in (
                host,
                *(place.holder(host)._modules[place.key] for place, _ in host._runner.holders),
            ):
                each._runner.keys = keys_of(each)
            self._unfinished.remove(id(module))
        return self._hosts[id(module)]

    def _add(self, host: Any, name: str, value: Any) -> None:
        runner: Runner = host._runner
        if not isinstance(value, (Module, State)):
            runner.settings[name] = value
            return
        *path, key = name.split(".")
        place, holder = Place(tuple(path), key), host
        for depth, step in enumerate(path):
            if step not in holder._modules:
                holder._modules[step] = new = self._empty_host(Module)
                new._runner.path = ".".join(path[: depth + 1])
                runner.holders.append((Place(tuple(path[:depth]), step), new._runner.path))
            holder = holder._modules[step]
        if any(key in table for table in (holder._parameters, holder._buffers, holder._modules)):
            raise ArgumentError(f"two attributes of {runner.kind.__name__} have the name {name!r}")
        # The tables are written directly, since a name such as "type" is a native method's too.
        if isinstance(value, Module):
            runner.children[name], holder._modules[key] = place, self._host(value)
        elif isinstance(value, Buffer):
            runner.buffers[name], holder._buffers[key] = place, self._tensor(value)
            self._buffer_names.setdefault(id(value), []).append((runner, name))
            if not value._is_saved:
                holder._non_persistent_buffers_set.add(key)
        else:
            runner.parameters[name], holder._parameters[key] = place, self._tensor(value)
            if isinstance(holder, PlainModule) and not _is_trained(value):
                holder._frozen.add(key)

    def _tensor(self, state: State) -> Tensor:
        if id(state) not in self._tensors:
            tensor = asarray(
                state._initial(self._generator),
                self._hosting.backend,
                device=state._device if self._device is None else self._device,
            )
            if isinstance(state, Parameter):
                tensor = self._hosting.parameter(tensor, _is_trained(state))
            self._tensors[id(state)] = tensor
        return self._tensors[id(state)]


def _is_trained(state: State) -> bool:
    return isinstance(state, Parameter) and checks.flag(state.requires_grad, "requires_grad")
