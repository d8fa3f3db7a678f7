"""What a call did to the model: the buffers' new values, and the changes that no port can keep."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.porting.frontend import Value, holdings
from tensorcompat_oneflow.capture.recorder import Recorder
from tensorcompat_oneflow.capture.tensors import members_of, modules_of, tensors_in
from tensorcompat_oneflow.capture.traced import Traced

_NUMBERS = (bool, int, float)


def attributes_of(model: Any) -> dict[str, Any]:
    """The plain attributes of the user's own modules: their numbers, and lists of their tensors."""
    return {
        holdings.joined(path, name): value if type(value) in _NUMBERS else tensors_in(value)
        for path, module in modules_of(model)
        if not type(module).__module__.startswith("oneflow.")
        for name, value in vars(module).items()
        if name not in ("_parameters", "_buffers", "_modules", "training")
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


def check_attributes(recorder: Recorder, before: dict[str, Any]) -> None:
    for name, new in attributes_of(recorder.runner.model).items():
        old = before.get(name, [])
        if not isinstance(new, list):
            changed = repr(new) != repr(old) and not isinstance(old, list)
        else:
            old = old if isinstance(old, list) else []
            added = [recorder.traced.get(id(x)) for x in new if id(x) not in recorder.runner.held]
            changed = any(traced is not None and traced.memory.varies for traced in added)
            plain = [x for x in old if id(x) not in recorder.runner.members]
            if added and any(_if_used(recorder, x) for x in plain if id(x) not in map(id, new)):
                recorder.g.refuse(f"{name} carries a tensor from call to call; make it a buffer")
        if changed:
            recorder.g.note(
                f"The source changes {name} when it is called. The port keeps no such state: "
                "each of its calls computes what the source's next call would."
            )


def check_caches(recorder: Recorder) -> None:
    """A module's own `train` may renew a tensor from its weights, as LeViT's attention does."""
    for path, module in modules_of(recorder.runner.model):
        if type(module).train is not flow.nn.Module.train:
            for name, x in vars(module).items():
                if isinstance(x, flow.Tensor) and _if_used(recorder, x):
                    recorder.g.note(
                        f"{holdings.joined(path, name)} is a constant in the port. If the module's "
                        "train() renews it from the weights, capture the model in its other mode."
                    )


def _if_used(recorder: Recorder, given: Any) -> Traced | None:
    copy = recorder.runner.copies.get(id(given))
    return None if copy is None else recorder.traced.get(id(copy))
