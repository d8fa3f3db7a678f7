"""Runs the original with copies in place of its tensors, and with the given random numbers."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import oneflow as flow

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import Call, symbolic
from tensorcompat_oneflow.frontend import constructors, crash_guards, devices
from tensorcompat_oneflow.frontend.avoided import AVOIDED
from tensorcompat_oneflow.frontend.entries import GENERATOR, Arguments, Entry
from tensorcompat_oneflow.frontend.patching import handled_by
from tensorcompat_oneflow.frontend.randomness import DRAWN, REWRITES
from tensorcompat_oneflow.frontend.tensors import (
    BACKEND,
    array_of,
    map_tensors,
    members_of,
    modules_of,
    tensors_in,
)

# How many operands come before the running statistics.
_BATCH_NORMS = {"normalization": 1, "normalization_add_relu": 2}


class StandInRunner:
    """A handler. No tensor that the model holds reaches a kernel, so none of them can change."""

    def __init__(self, model: Any, call: Call, held: Mapping[int, Tensor]) -> None:
        self.model, self.call, self.held = model, call, held
        self.paths = {id(module): path for path, module in reversed(list(modules_of(model)))}
        # The first name of each parameter and buffer, by its id.
        self.members = {id(member.tensor): member for member in reversed(list(members_of(model)))}
        self.copies: dict[int, Tensor] = {}
        self._buffers = [(m._buffers, dict(m._buffers)) for _, m in modules_of(model)]
        self._drawing_ops = call.draws.substitutes()

    def __call__(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if entry.name == "module":
            return self._watched(entry, args, kwargs)
        if entry.name == "region":
            # OneFlow's checkpoint would move batch norm's statistics again in the backward pass.
            (function, *rest), _ = entry.arguments(args, kwargs)
            return function(*rest, **kwargs)
        if entry.name == "seed":
            # Every draw is given, and the recorder refuses the call. Generators stay as they are.
            return args[0] if args and type(args[0]) is GENERATOR else flow.default_generator
        if entry.name in REWRITES:
            devices.on_cpu(entry, args, kwargs)  # A rewrite would drop a placement.
            args, kwargs = entry.arguments(args, kwargs)
            return REWRITES[entry.name](entry.writes, *args, **kwargs)
        return self.execute(entry, constructors.with_data(entry, args), kwargs)

    def execute(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with handled_by(None):
            entry, arguments = devices.on_cpu(entry, *symbolic.value_of((args, kwargs)))
            args, kwargs = map_tensors(self.stand_in, arguments)
            # To read the dtype of a tensor that is being constructed would end the process.
            if self.call.in_float64 and entry.kind != "composite" and entry.name != "construct":
                if entry.label == "float" and args[0].dtype == flow.float64:
                    return args[0]
                args, kwargs = _widened(entry, args, kwargs)
            if entry.kind == "op":
                name = entry.name.removeprefix("tc.")
                return self._drawing_ops.get(name, entry.native)(*args, **kwargs)
            if entry.kind == "kernel":
                crash_guards.check(entry, args, kwargs)
                if entry.name in DRAWN:
                    args, kwargs = entry.arguments(args, kwargs)
                    return DRAWN[entry.name](self.call.draws, entry.native, *args, **kwargs)
                if self.call.defects is not None and entry.name in AVOIDED:
                    args, kwargs = entry.arguments(args, kwargs)
                    defect, instead = AVOIDED[entry.name]
                    self.call.defects.add(defect)
                    return instead(*args, **kwargs)
                args, kwargs = crash_guards.survivable(entry, (args, kwargs))
                if self.call.in_float64 and (count := _BATCH_NORMS.get(entry.name)):
                    native = functools.partial(entry.native, *args[:count])
                    return _batch_norm_in_float64(native, *args[count:], **kwargs)
                return entry.native(*args, **kwargs)
        with handled_by(self):
            return entry.native(*args, **kwargs)

    def stand_in(self, x: Tensor) -> Tensor:
        if id(x) not in self.held:
            return x
        if id(x) not in self.copies:
            with handled_by(None):
                self.copies[id(x)] = self._copy(x)
        return self.copies[id(x)]

    def _copy(self, x: Tensor) -> Tensor:
        member = self.members.get(id(x))
        trained = member is not None and member.role == "trained"
        if member is not None and member.name in self.call.weights:
            array = self.call.widened(self.call.weights[member.name])
            return BACKEND.from_numpy(array, requires_grad=trained)
        with flow.no_grad():
            x = x.double() if self.call.in_float64 and x.dtype == flow.float32 else x
            # The inputs are on the CPU, wherever the model is.
            return x.clone().cpu().requires_grad_(trained)

    def switch(self, call: Call) -> None:
        """From here on it has the weights and draws of `call`."""
        self.call, self._drawing_ops = call, call.draws.substitutes()
        for key in self.members:
            self.copies.pop(key, None)
        for buffers, own in self._buffers:
            buffers.update(own)

    def tensors(self) -> dict[str, Tensor]:
        return {member.name: self.stand_in(member.tensor) for member in members_of(self.model)}

    def _watched(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = entry.native(*args, **kwargs)
        if self.call.watch is not None and id(args[0]) in self.paths:
            for x in tensors_in(result):
                if x.is_floating_point():
                    self.call.watch(self.paths[id(args[0])], array_of(x))
        return result


def _widened(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """float64 spreads from the weights and inputs. What the source caches without them stays."""
    if not any(x.dtype == flow.float64 for x in tensors_in((args, kwargs))):
        return args, kwargs
    kept = args[:1] if entry.writes else ()
    rest, kwargs = trees.map_leaves(_wide, (args[len(kept) :], kwargs))
    return (*kept, *rest), kwargs


def _wide(leaf: Any) -> Any:
    if isinstance(leaf, flow.Tensor):
        return leaf.double() if leaf.dtype == flow.float32 else leaf
    return flow.float64 if leaf is flow.float32 else leaf


def _batch_norm_in_float64(
    native: Function,
    moving_mean: Tensor = None,
    moving_variance: Tensor = None,
    gamma: Tensor = None,
    beta: Tensor = None,
    axis: int = 1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    is_training: bool = False,
) -> Tensor:
    """The kernel keeps 1 - momentum in float32, which leaves a small momentum few digits."""
    statistics = moving_mean, moving_variance
    if not is_training or moving_mean is None or moving_variance is None:
        return native(*statistics, gamma, beta, axis, epsilon, momentum, is_training)
    kept = [statistic * (1 - momentum) for statistic in statistics]
    y = native(*statistics, gamma, beta, axis, epsilon, 1.0, is_training)
    with flow.no_grad():
        for statistic, old in zip(statistics, kept, strict=True):
            statistic.copy_(old + statistic * momentum)
    return y
