"""The names of Python and NumPy that a checkpoint's pickle often uses, and what stands in for them.

A pickle can pass one large value to many calls, so no stand-in copies its argument.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcompat.checkpoints.pickles import Restorable, StandIns, fill
from tensorcompat.checkpoints.reading import Stored, checked_sizes, numeric_name
from tensorcompat.core.backend import Array
from tensorcompat.core.errors import FormatError


def ignored(*arguments: Any) -> object:
    """Stands in for a value that cannot hold a tensor."""
    return object()


def unchanged(value: Any = ()) -> Any:
    return value


def _mapping(content: Any = None) -> dict[Any, Any]:
    if isinstance(content, dict):
        return content
    table: dict[Any, Any] = {}
    if content:  # Python 2 passes a list of pairs.
        fill(table, [part for key, value in content for part in (key, value)])
        content.clear()
    return table


class _Namespace(dict[str, Any], Restorable):
    def restore(self, state: Any) -> None:
        self["vars"] = state


@dataclass(eq=False, repr=False)
class _Latin1:
    """Bytes, as protocol 2 spells them."""

    text: str
    encoding: str


class _Dtype(Restorable):
    def __init__(self, code: Any, *flags: Any) -> None:
        is_number = isinstance(code, str) and re.fullmatch(r"[biufc]\d\d?", code)
        self.dtype = np.dtype(code if is_number else object)

    def restore(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class Unfilled(Stored, Restorable):
    """A tensor whose state is yet to come."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__((), "float32", self._refuse)

    def _refuse(self) -> Array:
        raise FormatError("its pickle is damaged: a tensor has no data")


class _Array(Unfilled):
    def restore(self, state: Any) -> None:
        _, shape, kind, is_fortran, content, *_ = state
        self.shape = checked_sizes(shape, "shape")
        self.dtype = numeric_name(kind.dtype) if isinstance(kind, _Dtype) else None

        def read() -> Array:
            values = np.frombuffer(_as_bytes(content), kind.dtype)
            return values.reshape(self.shape, order="F" if is_fortran else "C").copy()

        self.read = read


def _as_bytes(content: Any) -> Any:
    if isinstance(content, _Latin1):
        return content.text.encode("latin-1")
    if isinstance(content, str):
        return content.encode("utf-8", "surrogateescape")
    return content


def _array_from_buffer(content: Any, kind: Any, shape: Any, order: Any, axes: Any = None) -> Stored:
    """Newer NumPy gives `axes` for an array that is a transpose of what `content` holds."""
    array = _Array()
    array.restore((1, shape, kind, order == "F", content))
    if order != "K" or axes is None:
        return array
    axes = checked_sizes(axes, "axes")
    moved = tuple(array.shape[axis] for axis in axes)
    return Stored(moved, array.dtype, lambda: array.read().transpose(axes))


PYTHON_AND_NUMPY: StandIns = {
    "collections.OrderedDict": _mapping,
    "collections.Counter": _mapping,
    "collections.defaultdict": lambda factory=None: {},
    "argparse.Namespace": _Namespace,
    "_codecs.encode": _Latin1,
    "builtins.bytes": lambda: b"",
    "builtins.set": unchanged,
    **{f"builtins.{name}": ignored for name in ("bytearray", "complex", "range", "slice")},
    "builtins.xrange": ignored,
    "pathlib.PosixPath": ignored,
    "pathlib.WindowsPath": ignored,
    "numpy.ndarray": None,
    "numpy.dtype": _Dtype,
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in (
            ("multiarray._reconstruct", _Array),
            ("multiarray.scalar", ignored),
            ("numeric._frombuffer", _array_from_buffer),
        )
    },
}
