"""Keeps a capture on the CPU. OneFlow ends the process if it is asked for a GPU that is missing."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import oneflow as flow

from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_oneflow.frontend.entries import GPU_TYPES, Arguments, Entry

_GPU = re.compile(r"(cuda|auto)(:\d+)?")
# By the name of a method that moves a tensor: what it comes to on the CPU.
_MOVES = {
    "cuda": lambda x, *_, **__: x.cpu(),
    "pin_memory": lambda x: x.clone(),
}


def on_cpu(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Entry, Arguments]:
    """The same call, with the CPU for each device. A port runs wherever it is built."""
    if "global" in entry.label or any(type(x) is flow.placement for x in (*args, *kwargs.values())):
        raise UntranslatableError(
            f"the source makes a global tensor, by {entry.label}; port a model with local ones"
        )
    if entry.name == "gpu":
        raise UntranslatableError(f"the source calls {entry.label}, and a capture uses no GPU")
    if (native := _MOVES.get(entry.label) or GPU_TYPES.get(id(entry.native))) is not None:
        entry = replace(entry, native=native)
    named = {key: False if key == "pin_memory" else _cpu(x) for key, x in kwargs.items()}
    return entry, (tuple(map(_cpu, args)), named)


def _cpu(argument: Any) -> Any:
    if type(argument) is flow.device:
        return flow.device("cpu")
    if type(argument) is str:
        return "cpu" if _GPU.fullmatch(argument) else argument.replace("oneflow.cuda.", "oneflow.")
    return GPU_TYPES.get(id(argument), argument)
