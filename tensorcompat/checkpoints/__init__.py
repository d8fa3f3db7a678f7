"""Any framework's checkpoint as NumPy arrays, read and written without the framework."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorcompat.checkpoints.formats import read_checkpoint
from tensorcompat.checkpoints.saving import write_checkpoint
from tensorcompat.core.backend import Array
from tensorcompat.core.checks import checks_of
from tensorcompat.core.errors import ArgumentError


def load_weights(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The weights in a checkpoint by name, each in an array of its own. Nothing in it is run.

    It reads nnabla's .h5, .protobuf, .nnp and .nntxt, what `flow.save` and `torch.save` write,
    .npz, safetensors, Hugging Face's folders and shard indexes, and gzip, and tells them by
    content. Half precision becomes float32. Weights under a key such as "model" are unwrapped, and
    a warning names any tensors that are left out.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/weights.npz", bias=np.ones(2, "float16"))
    ...     tc.load_weights(f"{folder}/weights.npz")
    {'bias': array([1., 1.], dtype=float32)}
    """
    checkpoint = read_checkpoint(_checked(path, "load_weights: path must name a file or a folder"))
    for note in checkpoint.notes:
        warnings.warn(f"{os.fsdecode(path)}: {note}", stacklevel=2)
    return checkpoint.weights


def save_weights(path: str | os.PathLike[str], weights: Mapping[str, Any]) -> None:
    """Writes any backend's tensors, and numbers, by name: as .safetensors, .npz or nnabla's .h5.

    A file that is already there is replaced only once the new one is complete.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tc.save_weights(f"{folder}/weights.safetensors", {"bias": tc.ones(2)})
    ...     tc.load_weights(f"{folder}/weights.safetensors")
    {'bias': array([1., 1.], dtype=float32)}
    """
    with checks_of("save_weights"):
        notes = write_checkpoint(_checked(path, "path must name a file"), weights)
    for note in notes:
        warnings.warn(f"{os.fsdecode(path)}: {note}", stacklevel=2)


def _checked(path: Any, rule: str) -> Path:
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path):
        given = repr(path) if isinstance(path, str) else type(path).__name__
        raise ArgumentError(f"{rule}; got {given}")
    return Path(os.path.expanduser(os.fsdecode(path)))
