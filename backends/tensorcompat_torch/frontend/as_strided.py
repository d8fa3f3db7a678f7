"""`as_strided` addresses a tensor's memory, whichever view of it the source passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tensorcompat.extend import Array
from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_torch.frontend.aten.table import in_example
from tensorcompat_torch.frontend.fake_tensors import FakeTensors
from tensorcompat_torch.frontend.traced_tensor import TracedTensor


def whole_memory(x: TracedTensor, fakes: FakeTensors) -> TracedTensor:
    parent = x.memory.detached_from
    if parent is None or x.memory.gradient:
        return x.memory.root
    whole = whole_memory(parent, fakes)
    return whole.detach(fakes.run(torch.ops.aten.alias.default, (whole.example,), {}))


def require_inside(
    x: TracedTensor, size: Sequence[Any], stride: Sequence[Any], offset: Any
) -> None:
    """torch gives no gradient to what is read outside the view, and a port would."""
    if x is x.memory.root or not (x.memory.gradient and torch.is_grad_enabled()):
        return
    own = _places(x.example.shape, x.example.stride(), x.example.storage_offset())
    if not np.isin(_places(size, stride, offset), own).all():
        raise UntranslatableError("it reads outside the view that it is given")


def _places(size: Sequence[Any], stride: Sequence[Any], offset: Any) -> Array:
    places = np.array([in_example(offset)])
    for length, step in zip(size, stride, strict=True):
        places = np.add.outer(places, np.arange(in_example(length)) * in_example(step)).ravel()
    return places
