"""A OneFlow module as a source of ports."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import ArgumentError, Function, Tensor
from tensorcompat.porting.frontend import (
    Call,
    Examples,
    Graph,
    PortError,
    Reach,
    Source,
    Subject,
    Weight,
    keeping_numbers_symbolic,
    plain,
    positional_names,
    record_for_all_sizes,
    require_no_history,
)
from tensorcompat_oneflow.frontend import state_changes
from tensorcompat_oneflow.frontend.patch_model import ModelPatches
from tensorcompat_oneflow.frontend.patching import (
    Handler,
    handled_by,
    patched,
    watching_other_threads,
)
from tensorcompat_oneflow.frontend.recorder import Recorder
from tensorcompat_oneflow.frontend.runner import StandInRunner
from tensorcompat_oneflow.frontend.tensors import (
    BACKEND,
    array_of,
    map_tensors,
    members_of,
    modules_of,
)


def source_for(model: Any) -> Source:
    if isinstance(model, flow.nn.Graph):
        raise ArgumentError("source is an nn.Graph; port the nn.Module that it runs")
    if isinstance(model, type):
        raise ArgumentError(f"source is the class {model.__name__}; port an instance of it")
    return OneFlowSource(model)


def _owner(source: Function) -> Any:
    """The module itself, a method's module, or one that holds the modules that a function uses."""
    if isinstance(bound := getattr(source, "__self__", source), flow.nn.Module):
        return bound
    owner = flow.nn.Module()
    for name, value in Reach(source, stop=(flow.nn.Module,)).objects.values():
        if issubclass(type(value), (flow.nn.Module, flow.nn.Parameter)):
            table = owner._modules if isinstance(value, flow.nn.Module) else owner._parameters
            key = re.sub(r"\W+", "_", name).strip("_") or "module"
            while key in owner._modules or key in owner._parameters:
                key += "_"
            table[key] = value
    owner.training = any(child.training for child in owner._modules.values())
    owner.function = source
    return owner


class OneFlowSource(Source):
    backend = "oneflow"
    has_caches_emptied = True

    def __init__(self, model: Any) -> None:
        self.name = getattr(model, "__name__", type(model).__name__)
        self.model, self._model = model, _owner(model)
        self.mode = "train" if self._model.training else "eval"
        self.positional = positional_names(model.forward if model is self._model else model)
        self._sharing: state_changes.Sharing | None = None

    def weights(self, call: Call) -> dict[str, Weight]:
        members, found = list(members_of(self._model)), {}
        for name, x, role in members:
            if x.is_global:
                raise PortError(f"{name} is a global tensor; port a model with local ones")
            if id(x) not in found:
                found[id(x)] = Weight(array_of(x), role)
        return {member.name: found[id(member.tensor)] for member in members}

    def record(self, mode: str, examples: Examples) -> Graph:
        with patched():  # Once, for what may be hundreds of recordings.
            graph = record_for_all_sizes(self._record_at, mode, examples)
        require_no_history(self, mode, examples, graph)
        return graph

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        with self._running(call) as runner:
            self._set_mode(call.mode, runner)
            if call.weights and call.mode == self.mode:
                state_changes.renew(runner, runner)

            def forward(*args: Any, **kwargs: Any) -> Any:
                # The model may write to its inputs, which autograd forbids for a leaf.
                args, kwargs = map_tensors(flow.Tensor.clone, (args, kwargs))
                with handled_by(runner):
                    result = self.model(*args, **kwargs)
                return map_tensors(runner.stand_in, plain(result))

            yield Subject(forward, runner.tensors, runner.switch)

    @contextmanager
    def _running(self, call: Call) -> Iterator[StandInRunner]:
        with patched(), flow.enable_grad(), ExitStack() as undo:
            yield StandInRunner(self._model, call, ModelPatches(self._model, undo).tensors)

    def _set_mode(self, mode: str, handler: Handler) -> None:
        """A model's own `train` may compute with its weights, or freeze them."""
        if mode != self.mode:
            with handled_by(handler):
                self._model.train(mode == "train")

    def _record_at(self, call: Call) -> Graph:
        with self._running(call) as runner:
            recorder = Recorder(runner)
            if self._sharing is None:
                self._sharing = state_changes.sharing_in(runner)
            self._set_mode(call.mode, recorder)
            if call.mode == self.mode:
                state_changes.renew(runner, recorder)
            before = state_changes.attributes_of(self._model)
            g, inputs = recorder.g, [_input(array) for array in call.arrays]
            traced = [
                recorder.bind(x, g.input(at), varies=True, differentiable=True)
                for at, x in enumerate(inputs)
            ]
            args, kwargs = call.signature.arrange(inputs)
            try:
                with (
                    handled_by(recorder),
                    watching_other_threads(recorder.specialize),
                    keeping_numbers_symbolic(call.tracker),
                ):
                    result = self.model(*args, **kwargs)
            except Exception as error:
                g.finish(None)  # What was refused on the way may be the cause.
                shapes = ", ".join(str(array.shape) for array in call.arrays)
                raise PortError(
                    f"the source fails in {call.mode} mode on inputs of shape {shapes}: "
                    f"{type(error).__name__}: {error}"
                ) from error
            outputs = map_tensors(lambda x: recorder.find(x).read(), plain(result))
            for slot, x in zip(call.signature.slots, traced, strict=True):
                if x.memory.written:
                    g.note(f"The source writes to its input {slot.name}. The port does not.")
            state_changes.check_attributes(recorder, before)
            updates = state_changes.updates(recorder)
            state_changes.check_sharing(recorder, self._sharing, updates)
        for name in self._hooked:
            g.refuse(f"the gradient hook on the parameter {name}")
        return g.finish(outputs, updates)

    @functools.cached_property
    def _hooked(self) -> list[str]:
        """OneFlow does not list a tensor's hooks, so a gradient is sent through each parameter."""
        if any(module._is_ddp_module for _, module in modules_of(self._model)):
            return []  # Its hooks would wait for the other ranks.
        trained = {id(m.tensor): m for m in members_of(self._model) if m.role == "trained"}
        return [member.name for member in trained.values() if _changes_gradient(member.tensor)]


def _input(array: Any) -> Tensor:
    return BACKEND.from_numpy(array, requires_grad=array.dtype.kind == "f").clone()


def _changes_gradient(x: Tensor) -> bool:
    if 0 in x.shape:
        return False
    # Large and of both signs, so that a hook that clips has something to do.
    probe = np.resize(np.array([2.0**40, -(2.0**40), 2.0**-40], np.float32), tuple(x.shape))
    # autograd.grad fails on a Parameter, so its own gradient has to make way for a moment.
    own, x.grad = x.grad, None
    try:
        with flow.enable_grad():
            x.clone().backward(flow.tensor(probe, dtype=x.dtype, device=x.device))
        return x.grad is None or not np.array_equal(array_of(x.grad), probe)
    finally:
        x.grad = own
