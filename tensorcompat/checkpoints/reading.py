"""What the readers share: the limits, the errors, and a tensor that is not yet read."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.errors import ArgumentError, Error, FormatError, UnsupportedError

FREE_BYTES = 256 * 2**20
GROWTH = 100
MOST_TENSORS = 200_000
MOST_AXES = 32


class CheckpointFile:
    """A checkpoint that is being read: its open files, its allowance, and what to tell the user."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        self.path = path
        self.resources = resources
        self.notes: list[str] = []
        self.keeps_prefixes = False
        self._sizes = _sizes_on_disk(path)
        self.limit = _limit_for(self._sizes)
        self._spent = 0

    @contextmanager
    def reading(self, part: Path, *, is_unpacked: bool = False) -> Iterator[None]:
        """Turns to another file of the same checkpoint. Unless we made it, it raises the limit."""
        whole, self.path = self.path, part
        try:
            with explained():
                if not is_unpacked:
                    self._sizes[part] = part.stat().st_size
                    self.limit = _limit_for(self._sizes)
                yield
        except Error as error:
            raise type(error)(f"{part.name}: {error.args[0]}") from error.__cause__
        finally:
            self.path = whole

    def open(self) -> IO[bytes]:
        if not self.path.is_file():  # Opening a pipe would wait for ever.
            raise FormatError("it is not a regular file")
        return self.resources.enter_context(self.path.open("rb"))

    def require_room(self, size: int) -> None:
        if size > self.limit:
            raise FormatError(
                f"it is too large: it unpacks to {size:,} bytes or more, and the limit is "
                f"{self.limit:,} ({FREE_BYTES >> 20} MiB plus {GROWTH} times its size on disk, "
                "and at most the machine's memory)"
            )

    def spend(self, size: int) -> None:
        """Counts bytes of the result against the limit, before they are allocated."""
        self._spent += size
        self.require_room(self._spent)


def _sizes_on_disk(path: Path) -> dict[Path, int]:
    if not path.is_dir():
        return {path: path.stat().st_size}
    return {file: file.lstat().st_size for pattern in ("*", "*/*") for file in path.glob(pattern)}


def _limit_for(sizes: dict[Path, int]) -> int:
    return min(FREE_BYTES + GROWTH * sum(sizes.values()), _installed_memory())


def _installed_memory() -> int:
    if not hasattr(os, "sysconf"):
        return 2**63
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@contextmanager
def opened(path: Path) -> Iterator[CheckpointFile]:
    """Whatever goes wrong in the block comes out as an `Error` that names the file."""
    try:
        with explained(), ExitStack() as resources:
            try:
                source = CheckpointFile(path, resources)
            except ValueError as error:
                raise ArgumentError(f"the path is not valid ({error})") from None
            yield source
    except Error as error:
        raise type(error)(f"cannot read {path}: {error.args[0]}") from error.__cause__


@contextmanager
def explained() -> Iterator[None]:
    """zipfile, zlib, h5py and NumPy each have many ways to report damage."""
    try:
        yield
    except Error:
        raise
    except ImportError as error:
        raise UnsupportedError(f"a library that it needs fails to load ({error})") from error
    except MemoryError:
        raise FormatError("it is damaged, or too large for the free memory") from None
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            raise ArgumentError(error.strerror) from error
        detail = f"{type(error).__name__}: {str(error)[:200]}"
        raise FormatError(f"it is damaged or cut short ({detail})") from error


@dataclass(eq=False, repr=False)
class Stored:
    """A tensor in a file. It is read only once it is known to be wanted, and to fit."""

    shape: Shape
    # None for text and other things that are not numbers.
    dtype: str | None
    # Returns an array that no other tensor shares, of `raw_dtype(dtype)` in either byte order.
    read: Callable[[], Array]
    need_grad: bool | None = None

    def __post_init__(self) -> None:
        self.shape = checked_sizes(self.shape, "shape")


def checked_sizes(sizes: Any, what: str) -> Shape:
    if not isinstance(sizes, (tuple, list)) or len(sizes) > MOST_AXES:
        raise FormatError(f"a tensor's {what} must be a list of at most {MOST_AXES} integers")
    if not all(type(size) is int and 0 <= size < 2**63 for size in sizes):
        raise FormatError(f"a tensor's {what} must hold integers from 0 to 2**63")
    return tuple(sizes)


def numeric_name(dtype: np.dtype[Any]) -> str | None:
    return dtype.name if dtype.kind in "biufc" else None


def raw_dtype(name: str, byte_order: str = "<") -> np.dtype[Any]:
    """The dtype that holds the stored bits. NumPy has no bfloat16."""
    try:
        return np.dtype("uint16" if name == "bfloat16" else name).newbyteorder(byte_order)  # type: ignore[arg-type]
    except TypeError:
        raise UnsupportedError(f"it has a tensor of dtype {name}, which NumPy lacks") from None


def read_array(stream: IO[bytes], shape: Shape, dtype: np.dtype[Any]) -> Array:
    """The next bytes of `stream`, as a writable array."""
    content = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    view, block = content.data, 2**20  # zipfile copies all that it is asked for at once.
    for start in range(0, len(view), block):
        part = view[start : start + block]
        if stream.readinto(part) != len(part):  # type: ignore[attr-defined]
            raise FormatError("it is cut short: the data of a tensor is incomplete")
    return content.view(dtype).reshape(shape)


def add(table: dict[Any, Any], name: Any, value: Any) -> None:
    if name in table:
        raise FormatError(f"it has two entries named {name!r}")
    table[name] = value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For JSON's objects, of which json itself would keep the last value of a repeated key."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        add(table, key, value)
    return table
