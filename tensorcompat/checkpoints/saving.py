"""Writing any backend's tensors to a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensorcompat.checkpoints.formats import writer_for
from tensorcompat.checkpoints.unwrapping import Checkpoint
from tensorcompat.core import checks, files
from tensorcompat.core.backend import Array
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensors import to_numpy


def write_checkpoint(path: Path, weights: Mapping[str, Any]) -> list[str]:
    """Returns what the user must be told."""
    write = writer_for(path)
    checkpoint = Checkpoint(_arrays(weights), need_grad={}, notes=[], widened=0)
    try:
        files.require_writable(path)
        with files.replacing(path) as draft:
            write(checkpoint, draft)
    except ArgumentError:
        raise
    except (ValueError, RuntimeError) as error:
        raise ArgumentError(f"cannot write {path}: {error}") from None
    return checkpoint.notes


def _arrays(weights: Mapping[str, Any]) -> dict[str, Array]:
    if not isinstance(weights, Mapping):
        raise ArgumentError(
            f"weights must be a dict, such as tc.nn.state_dict gives; got {type(weights).__name__}"
        )
    for name, value in weights.items():
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"each name must be text; got {checks.describe(name)}")
        if isinstance(value, Mapping):
            raise ArgumentError(
                f"{name!r} must be a tensor; got a dict. Save each dict to a file of its own, or "
                "join them with a prefix on their names"
            )
        is_tensor = find_backend(value) is not None and not isinstance(value, np.ma.MaskedArray)
        if not (is_tensor or checks.is_number(value)):
            raise ArgumentError(
                f"{name!r} must be a tensor or a number; got {type(value).__name__}"
            )
    # They are read together, so that one pass of a static graph gives them all.
    others = (np.ndarray, int, float)
    read = to_numpy({name: x for name, x in weights.items() if not isinstance(x, others)})
    arrays = {name: np.asarray(read.get(name, x), order="C") for name, x in weights.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufc":
            raise ArgumentError(f"{name!r} must hold numbers; got dtype {array.dtype}")
    return arrays
