"""Traces one call of a model, and makes a graph of it."""

from __future__ import annotations

import contextlib
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from tensorcompat.extend import Function, Tensor, UnsupportedError, trees
from tensorcompat.porting.frontend import (
    Examples,
    Graph,
    PortError,
    UntranslatableError,
    frames_of,
    plain,
    source_line,
)
from tensorcompat_torch.frontend.interception import intercepted
from tensorcompat_torch.frontend.python_numbers import python_numbers
from tensorcompat_torch.frontend.restore_model import named_tensors
from tensorcompat_torch.frontend.size_one_branches import Branches
from tensorcompat_torch.frontend.sizes import SYMBOLIC
from tensorcompat_torch.frontend.traced_tensor import Gradient, fresh
from tensorcompat_torch.frontend.tracer import Tracer, ValueBranchError

_NEEDS_VALUES = "Python code that depends on a tensor's values, such as a branch"


def recorded(
    function: Function,
    root: Any,
    mode: str,
    examples: Examples,
    branches: Branches,
    *,
    converts: bool,
) -> Graph:
    with _without_logging():
        tracer = Tracer(root, examples.signature)
        args, kwargs = examples.signature.arrange(_inputs(tracer, examples))
        before = {name: tensor for name, tensor, _ in named_tensors(root)}
        _refuse_hooks(tracer, root)
        _mark_cumulative_averages(tracer, root)
        generator = torch.get_rng_state()
        try:
            # The source has run eagerly before, so its own warnings have been shown.
            with (
                warnings.catch_warnings(),
                intercepted(tracer),
                branches.watching(tracer.sizes.symbols),
                python_numbers(converts=converts),
            ):
                warnings.simplefilter("ignore")
                result = function(*args, **kwargs)
        except Exception as error:
            _refuse_failure(tracer, error, mode, drew=not torch.get_rng_state().equal(generator))
            return tracer.g.finish(None)
        tracer.g.module = ""
        if not torch.get_rng_state().equal(generator):
            _refuse_seeding(tracer)
        result = plain(result, lambda x: isinstance(x, (torch.Tensor, *SYMBOLIC)))
        outputs = trees.map_leaves(lambda leaf: _output(tracer, leaf), result)
        updates = _updates(tracer, root, before)
        tracer.g.finish(None)  # Raises if anything was refused.
        if tracer.sizes.problems:
            raise PortError(tracer.sizes.problems[0])
        if any(map(tracer.g.is_recomputed, updates.values())):
            tracer.g.note("a buffer in a checkpoint moves once a step, where torch moves it twice")
        return tracer.g.finish(outputs, updates)


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(disabled)


def _inputs(tracer: Tracer, examples: Examples) -> list[Tensor]:
    hints, inputs = examples.sizes_above_one, []
    for position, slot in enumerate(examples.signature.slots):
        value = tracer.g.input(position)
        shape = [
            tracer.sizes.variable(size, hints[size], value, axis) if isinstance(size, str) else size
            for axis, size in enumerate(slot.shape)
        ]
        example = tracer.fakes.empty(shape, getattr(torch, slot.dtype))
        tracer.tensors[example] = fresh(example, value, Gradient.REQUIRED, ("input", slot.name))
        inputs.append(example)
    return inputs


def _refuse_hooks(tracer: Tracer, root: Any) -> None:
    for tracer.g.module, module in root.named_modules():
        hooks = [*module._backward_pre_hooks.values(), *module._backward_hooks.values()]
        # The trace can then go on to find what else is refused. The caller puts them back.
        module._backward_pre_hooks.clear()
        module._backward_hooks.clear()
        for x in module.parameters(recurse=False):
            hooks += [*(x._backward_hooks or {}).values()]
            hooks += [*(x._post_accumulate_grad_hooks or {}).values()]
        for hook in hooks:
            name = getattr(hook, "__name__", type(hook).__name__)
            tracer.g.refuse(f"the backward hook {name}: a port cannot keep a hook on a gradient")


def _mark_cumulative_averages(tracer: Tracer, root: Any) -> None:
    """With no momentum, batch norm would read its counter into Python. It gets a symbol instead."""
    for module in root.modules():
        is_batch_norm = isinstance(module, torch.nn.modules.batchnorm._BatchNorm)
        if is_batch_norm and module.momentum is None and module.num_batches_tracked is not None:
            counter = tracer.tensors[module.num_batches_tracked]
            # As a momentum, a negative number tells which counter is meant.
            tracer.g.counters.append(counter)
            module.momentum = -float(len(tracer.g.counters))


def _refuse_failure(tracer: Tracer, error: Exception, mode: str, *, drew: bool) -> None:
    frames = frames_of(error)
    tracer.g.calls, line = tracer.modules.calls(frames), source_line(frames)
    reason = str(error).strip().partition("\n")[0]
    if isinstance(error, GuardOnDataDependentSymNode):
        tracer.g.refuse(_NEEDS_VALUES, line)
    elif isinstance(error, (ValueBranchError, UntranslatableError, UnsupportedError)):
        tracer.g.refuse(reason or _NEEDS_VALUES, line)
    elif isinstance(op := getattr(error, "func", None), torch._ops.OpOverload):
        tracer.g.refuse(f"{op.overloadpacket}: its result is known only from the values", line)
    elif drew:
        _refuse_seeding(tracer)
    else:
        tracer.g.finish(None)  # Raises if anything was refused.
        raise PortError(
            f"the source cannot be traced in {mode} mode: {type(error).__name__}: {reason} "
            f"(in {tracer.g.module or 'the model itself'}, at {line})"
        ) from error


def _refuse_seeding(tracer: Tracer) -> None:
    tracer.g.refuse("a new seed for torch's generator")


def _output(tracer: Tracer, leaf: Any) -> Any:
    try:
        if not torch.is_tensor(leaf):
            return tracer.sizes.number(leaf)
        if leaf.is_complex():
            raise UntranslatableError("it is complex; return torch.view_as_real of it")
        return tracer.tensors[leaf].read()
    except UntranslatableError as error:
        return tracer.g.refuse(f"an output: {error}")


def _updates(tracer: Tracer, root: Any, before: dict[str, Tensor]) -> dict[str, Any]:
    """The new value of each buffer that was written to or replaced."""
    updates = {
        name: traced.without_gradient()
        for name, traced in tracer.tensors.used_weights.items()
        if traced.memory.is_written
    }
    for name, tensor, role in named_tensors(root):
        old = before.get(name)
        is_parameter = role in ("trained", "frozen")
        # A new buffer is a cache, like a new attribute.
        if tensor is old or (old is None and not is_parameter):
            continue
        if is_parameter or old is None:
            tracer.g.refuse(f"an assignment that makes a new parameter {name}")
        elif (tensor.shape, tensor.dtype) != (old.shape, old.dtype):
            tracer.g.refuse(f"an assignment that changes the shape or dtype of the buffer {name}")
        else:
            updates[name] = tracer.tensors[tensor].without_gradient()
    return updates
