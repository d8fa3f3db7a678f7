"""`Tensor` and `FloatTensor` take data or sizes, and only the argument's type tells which."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat_oneflow.frontend.entries import Entry


def with_data(entry: Entry, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, with zeros in the place of sizes. OneFlow leaves those values undefined."""
    is_method = entry.name == "construct"
    if not is_method and not (entry.name == "tensor" and entry.label.endswith("Tensor")):
        return args
    own, given = args[:is_method], args[is_method:]
    if len(given) == 1 and isinstance(given[0], flow.Size):
        return (*own, flow.zeros(tuple(given[0])))
    if given and all(isinstance(size, int) for size in given):
        return (*own, flow.zeros(given))
    return args
