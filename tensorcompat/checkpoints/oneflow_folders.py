"""What `flow.save` writes.

Up to OneFlow 0.9 that is a folder for each tensor, named by a pickle or, before 0.6, by itself.
From 1.0 it is by default that pickle alone, with the tensors inside.
"""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from tensorcompat.checkpoints.pickles import StandIns, unpickle
from tensorcompat.checkpoints.reading import CheckpointFile, Stored, raw_dtype, read_array
from tensorcompat.checkpoints.stand_ins import PYTHON_AND_NUMPY, Unfilled
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import FormatError

PICKLE = "pickled_data"
# The other names are NumPy's, as in kUInt8.
_DTYPES = {"kChar": "int8", "kFloat": "float32", "kDouble": "float64"}
_META = re.compile(r"\s*shape\s*\{((?:\s*dim:\s*\d+)*)\s*\}\s*data_type:\s*(k\w+)\s*")
_LONGEST_META = 4096
# Up to 0.7 the classes are named under _oneflow_internal.
_CLASSES = [
    f"oneflow.{inner}{name}"
    for inner in ("", "_oneflow_internal.")
    for name in ("Tensor", "nn.Parameter")
]
_MARK = "__oneflow__"


def stand_ins(root: Path | None) -> StandIns:
    """For a pickle in the folder `root`, or for one that stands alone."""

    class Tensor(Unfilled):
        def restore(self, state: Any) -> None:
            if "data" in state:
                found = state["data"]
            elif root is None:
                raise FormatError("it is part of a checkpoint from flow.save; give its folder")
            else:
                found = _tensor(root, state["path"])
            self.shape, self.dtype, self.read = found.shape, found.dtype, found.read

    return dict.fromkeys(_CLASSES, Tensor)


def without_envelope(content: Any) -> Any:
    """What was saved, if `content` is that of a single file from `flow.save`."""
    return _saved_in(content) if isinstance(content, dict) and _MARK in content else content


def is_saved(folder: Path) -> bool:
    marks = (PICKLE, "snapshot_done", "model.mlir", "*/meta", "*/out")
    return any(path.is_file() for mark in marks for path in folder.glob(mark))


def read(source: CheckpointFile) -> Any:
    root = source.path.resolve()
    if (root / PICKLE).exists():
        return _read_pickled(root)
    return _read_named_folders(source, root)


def _read_pickled(root: Path) -> Any:
    with _file_inside(root, PICKLE).open("rb") as stream:
        return _saved_in(unpickle(stream, {**PYTHON_AND_NUMPY, **stand_ins(root)}))


def _saved_in(content: Any) -> Any:
    if not isinstance(content, dict) or content.get("protocol_version") != 1:
        raise FormatError("its pickle is not of OneFlow's protocol 1")
    return content["data"]


def _read_named_folders(source: CheckpointFile, root: Path) -> dict[str, Stored]:
    folders = sorted(entry.name for entry in root.iterdir() if entry.is_dir())
    names = [
        name for name in folders if any((root / name / file).exists() for file in ("meta", "out"))
    ]
    is_finished = (root / "snapshot_done").exists() or (root / "model.mlir").exists()
    if not is_finished:
        if not names:
            raise FormatError(
                "it is a folder, but not one that flow.save wrote, and has no weights as "
                "Hugging Face names them; give the file"
            )
        if all(re.fullmatch(r"(global_|consistent_)?tensor_\d+", name) for name in names):
            raise FormatError(f"it lacks {PICKLE}, which names its tensors")
        source.notes.append("it lacks snapshot_done, so saving may have stopped early")
    if others := sorted(set(folders) - set(names)):
        source.notes.append(f"left out the folders {others}, which are not tensors")
    return {name: _tensor(root, name) for name in names}


def _file_inside(root: Path, *parts: str) -> Path:
    name = str(Path(*parts))
    path = (root / name).resolve()
    if not path.is_relative_to(root):
        raise FormatError(f"its path {name!r} leads outside the folder")
    if not path.is_file():
        raise FormatError(f"its file {name!r} is missing, or is not a regular file")
    return path


def _tensor(root: Path, folder: str) -> Stored:
    with _file_inside(root, folder, "meta").open(encoding="latin-1") as stream:
        meta = _META.fullmatch(stream.read(_LONGEST_META))
    if meta is None:
        raise FormatError(f"the meta file of {folder!r} does not give a shape and a dtype")
    shape = tuple(map(int, re.findall(r"\d+", meta[1])))
    dtype = _DTYPES.get(meta[2], meta[2][1:].lower())
    if not re.fullmatch(r"bool|(u?int|b?float|complex)\d+", dtype):
        raise FormatError(f"{folder!r} has the data type {meta[2]}, which is not a number")
    data = _file_inside(root, folder, "out")
    needed, found = math.prod(shape) * raw_dtype(dtype).itemsize, data.stat().st_size
    if dtype == "bfloat16" and found == 2 * needed:  # OneFlow 1.0 writes it as float32.
        dtype = "float32"
    elif found != needed:
        raise FormatError(f"{folder!r} has {found} bytes, but {dtype} {shape} needs {needed}")

    def read_data() -> Array:
        with data.open("rb") as stream:
            return read_array(stream, shape, raw_dtype(dtype))

    return Stored(shape, dtype, read_data)
