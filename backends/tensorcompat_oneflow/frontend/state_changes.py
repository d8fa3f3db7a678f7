"""What a call did to the model: the buffers' new values, and the changes that no port can keep."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import Value, module_state
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.patching import Handler, handled_by
from tensorcompat_oneflow.frontend.recorded_tensor import RecordedTensor
from tensorcompat_oneflow.frontend.recorder import Recorder
from tensorcompat_oneflow.frontend.runner import StandInRunner
from tensorcompat_oneflow.frontend.tensors import members_of, modules_of, tensors_in

_TABLES = ("_parameters", "_buffers", "_modules")

Sharing = list[tuple[module_state.NamedTensor, Tensor]]


def attributes_of(model: Any) -> dict[str, list[Tensor]]:
    """The tensors in each plain attribute of the user's own modules."""
    return {
        module_state.joined(path, name): tensors_in(value)
        for path, module in modules_of(model)
        if not type(module).__module__.startswith("oneflow.")
        for name, value in vars(module).items()
        if name not in _TABLES
    }


def updates(recorder: Recorder) -> dict[str, Value]:
    g, runner, found = recorder.g, recorder.runner, {}
    now = {member.name: member.tensor for member in members_of(runner.model)}
    for key, given in runner.held.items():
        member, traced = runner.members.get(key), _if_used(recorder, given)
        if member is not None and not member.is_parameter:
            new = now.get(member.name)
            if new is None or (new.shape, new.dtype) != (given.shape, given.dtype):
                g.refuse(f"the buffer {member.name} changes its shape or dtype")
            elif new is not given or (traced is not None and traced.memory.written):
                latest = recorder.find(new)
                value = latest.read()
                found[member.name] = g.stop_gradient(value) if latest.differentiable else value
        elif member is not None and now.get(member.name) is not given:
            g.refuse(f"the parameter {member.name} is replaced")
        elif traced is not None and traced.memory.written:
            g.module, line = traced.memory.written_at
            target = f"the parameter {member.name}" if member else "a tensor that is no buffer"
            g.refuse(f"a write to {target}, which lasts beyond the call", line)
            g.module = ""
    return found


def check_attributes(recorder: Recorder, before: dict[str, list[Tensor]]) -> None:
    for name, new in attributes_of(recorder.runner.model).items():
        added = any(id(x) not in recorder.runner.held for x in new)
        plain = [x for x in before.get(name, []) if id(x) not in recorder.runner.members]
        if added and any(_if_used(recorder, x) for x in plain if id(x) not in map(id, new)):
            recorder.g.refuse(f"{name} carries a tensor from call to call; make it a buffer")


def check_sharing(recorder: Recorder, sharing: Sharing, updated: Collection[str]) -> None:
    """In the source, a change to one of two tensors in one memory changes the other."""
    members = recorder.runner.members
    for member, other in sharing:
        if id(other) not in members:
            if _if_used(recorder, other):
                recorder.g.refuse(
                    f"a tensor that shares its memory with {member.name}, and would become a "
                    "constant; take that view inside forward"
                )
        elif member.role == "trained" or member.name in updated:
            recorder.g.refuse(
                f"{member.name} and {members[id(other)].name} are two tensors in one memory; "
                "tie them by assigning the same Parameter to both"
            )


def sharing_in(runner: StandInRunner) -> Sharing:
    """Each parameter or buffer, with each other tensor of the model that lies in its memory."""
    tensors = {key: x for key, x in runner.held.items() if x.is_local and x.numel()}
    arrays = {key: x.numpy() for key, x in tensors.items() if _has_host_memory(x)}
    return [
        (member, tensors[other])
        for key, member in runner.members.items()
        for other, array in (arrays.items() if key in arrays else ())
        if other != key and np.shares_memory(arrays[key], array)
    ]


def _has_host_memory(x: Tensor) -> bool:
    return not x.is_cuda and x.dtype is not flow.bfloat16


def renew(runner: StandInRunner, handler: Handler) -> None:
    """Runs a module's own `train`, which may compute from the weights, as LeViT's does.

    Modes and frozen flags stay as they are, since the user may have set them since.
    """

    def keeping_flags(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_flag = entry.name == "requires_grad" and id(args[0]) in runner.members
        return args[0] if is_flag else handler(entry, args, kwargs)

    for _, module in list(modules_of(runner.model)):
        if type(module).train is not flow.nn.Module.train:
            modes = [(each, each.training) for _, each in modules_of(module)]
            has_tensors = any(attributes_of(module).values())
            with handled_by(keeping_flags):
                if has_tensors:  # Only the other mode may mark them as out of date.
                    module.train(not modes[0][1])
                module.train(modes[0][1])
            for each, training in modes:
                each.training = training


def _if_used(recorder: Recorder, given: Any) -> RecordedTensor | None:
    copy = recorder.runner.copies.get(id(given))
    return None if copy is None else recorder.traced.get(id(copy))
