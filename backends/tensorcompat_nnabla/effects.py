"""Draws and writes in a static graph, which reading a value must not do a second time.

A read does one again only when a new step has begun: an earlier read saw its present result, and
an input of the graph has changed since. nnabla tells of neither a pass nor a write to an input, so
both are found by checksums, which are kept in the tags of the functions.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from nnabla._dropout_workaround import _get_dropout_mask

from tensorcompat.extend import Tensor, UnsupportedError
from tensorcompat_nnabla import functions as F, tensors
from tensorcompat_nnabla.steps import GraphStep

# The tag of a copy of a buffer, which the same pass goes on to overwrite.
SNAPSHOT = "tensorcompat_snapshot"
_RESULT, _INPUTS = "tensorcompat_result", "tensorcompat_inputs"
# Native functions that keep statistics, and the inputs that hold them.
_STATISTICS = {
    "BatchNormalization": slice(3, 5),
    "FusedBatchNormalization": slice(3, 5),
    "MeanSubtraction": slice(1, 3),
}
_NEVER = -1
_clock = itertools.count()

Checksums = tuple[int | None, ...]


class _Seen(NamedTuple):
    checksums: Checksums
    # For a result, the first read that saw it. For inputs, the latest.
    read: int
    # For inputs, the latest read that saw other values.
    outdated: int = _NEVER


def has_effect(step: GraphStep) -> bool:
    function = step.function
    return bool(
        _draws(function)
        or function.name == "Assign"
        or SNAPSHOT in function.info.tags
        or _statistics(step)
    )


def _draws(function: Any) -> bool:
    return bool(function.need_setup_recompute(0))


def _statistics(step: GraphStep) -> list[Tensor]:
    places, arguments = _STATISTICS.get(step.function.name), step.function.info.args
    if places is None or not arguments.get("batch_stat", arguments.get("update_running_mean")):
        return []
    return [x for x in step.inputs[places] if x in step.leaves]


def _has_run(x: Tensor) -> bool:
    return tensors.has_values(x.data) or bool(x.data.clear_called)


def has_pending_backward(steps: Sequence[GraphStep]) -> bool:
    """Whether other results have been computed from those of `steps`, and need a gradient."""
    inside = {step.function for step in steps}
    readers = (x for step in steps for out in step.outputs for x in out.function_references)
    return any(x.need_grad and x not in inside and _has_run(x.outputs[0]) for x in readers)


def _checksum(x: Tensor) -> int | None:
    if not x.size or not tensors.has_values(x.data):
        return None
    return zlib.crc32(np.ascontiguousarray(x.data.get_data("r")).data)


def _result(step: GraphStep) -> Checksums:
    if not step.inputs and step.outputs[0].recompute and step.outputs[0].data.clear_called:
        _recompute(step)
    mask = _dropout_mask(step)
    return tuple(map(_checksum, _statistics(step) or (step.outputs if mask is None else [mask])))


def _dropout_mask(step: GraphStep) -> Tensor | None:
    """nnabla keeps it with the input, so it is lost if two dropouts read one Variable."""
    if step.function.name != "Dropout":
        return None
    readers = [function.name for function in step.inputs[0].function_references]
    return _get_dropout_mask(step.inputs[0]) if readers.count("Dropout") == 1 else None


def _recompute(step: GraphStep) -> None:
    step.function.setup_recompute(step.inputs, step.outputs)
    step.function.recompute(step.inputs, step.outputs)
    step.function.setup_recompute(step.inputs, step.outputs)


def _note(function: Any, key: str, seen: _Seen) -> None:
    function.tags = {**function.tags, key: seen}


class Read:
    """One evaluation of steps, some of which have effects."""

    def __init__(self, steps: Sequence[GraphStep]) -> None:
        self._steps, self._now = steps, next(_clock)
        self._effects = [step for step in steps if has_effect(step)]
        self._checksums = {x: _checksum(x) for x in {x for step in steps for x in step.leaves}}
        self._outdated = {step.function: self._last_outdated(step) for step in steps if step.leaves}
        changed_after = max(self._outdated.values(), default=_NEVER)
        # The effects that stay as they are, each with the first read that saw it.
        self.kept: dict[Any, int] = {}
        for step in self._effects:
            if _has_run(step.outputs[0]):
                seen = step.function.info.tags.get(_RESULT)
                if seen is None or seen.checksums != _result(step):
                    self.kept[step.function] = self._now
                elif seen.read > changed_after:
                    self.kept[step.function] = seen.read

    def _inputs(self, step: GraphStep) -> Checksums:
        return tuple(self._checksums[x] for x in step.leaves)

    def _last_outdated(self, step: GraphStep) -> int:
        seen: _Seen | None = step.function.info.tags.get(_INPUTS)
        if seen is None:
            return _NEVER
        return seen.outdated if seen.checksums == self._inputs(step) else seen.read

    def run(self, step: GraphStep) -> None:
        if step.function not in self.kept:
            step.run()
        elif not self._replay(step):
            if has_pending_backward(self._steps):
                raise UnsupportedError(
                    f"reading this value would run nnabla's {step.function.name} again, under "
                    "results that were computed from it; read them all in one call, or use `.d`"
                )
            del self.kept[step.function]
            step.run()

    def _replay(self, step: GraphStep) -> bool:
        """Brings the outputs up to date without the effect. False if nnabla cannot."""
        function, out = step.function, step.outputs[0]
        if _statistics(step) or (_draws(function) and out.recompute):
            _recompute(step)
            return True
        if (mask := _dropout_mask(step)) is not None:
            if tensors.has_values(mask.data):
                scale = 1 / (1 - function.info.args["p"])
                F.mul_scalar(F.mul2(step.inputs[0].data, mask.data), scale, outputs=[out.data])
            else:  # It was dropped, so there is no backward pass to come.
                step.run()
            return True
        is_final = not (step.inputs and _draws(function)) or self.kept[function] < self._now
        return is_final and tensors.has_values(out.data)

    def finish(self) -> None:
        for step in self._effects:
            first = self.kept.get(step.function, self._now)
            _note(step.function, _RESULT, _Seen(_result(step), first))
            written = step.inputs[:1] if step.function.name == "Assign" else _statistics(step)
            self._checksums.update({x: _checksum(x) for x in written})
        for step in (step for step in self._steps if step.leaves):
            seen = _Seen(self._inputs(step), self._now, self._outdated[step.function])
            _note(step.function, _INPUTS, seen)
