"""Failing cases as files. A file holds names and numbers, and nothing in it is ever executed."""

from __future__ import annotations

import hashlib
import json
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensorcompat.core import files
from tensorcompat.core.backend import Array
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import ALL_DTYPES, DTYPES
from tensorcompat.core.errors import FormatError
from tensorcompat_conformance.generate.case import RANDOM, THIS_BACKEND, Case
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE, EXTRA_ROUTE_MIX

FORMAT = 1

_LAYOUTS = ("plain", "transposed", "channels last", "offset", "gapped")
# JSON has no numbers for these.
_NOT_FINITE = ("nan", "inf", "-inf")


def folder() -> Path:
    return files.cache_folder() / "cases"


@dataclass(frozen=True)
class Replay:
    """All that it takes to run a case again."""

    case: Case
    backend: str
    route: str
    native: bool
    device: str | None
    timeout: float
    # The function that failed in the place of the op. Only a command line may have it imported.
    implementation: str | None = None

    def saved(self) -> SavedCase:
        case = self.case
        content = {
            "format": FORMAT,
            "op": case.op,
            "backend": self.backend,
            "dtype": case.dtype,
            "route": self.route,
            "native": self.native,
            "device": self.device,
            "timeout": self.timeout,
            "args": _written(case.args),
            "kwargs": {name: _written(value) for name, value in case.kwargs.items()},
            "leaves": [
                {"layout": layout, **_written_array(leaf)}
                for leaf, layout in zip(case.leaves, case.layouts, strict=True)
            ],
            "wrt": case.wrt,
            "variant": case.variant,
            "seed": case.seed,
            "labels": case.labels,
        }
        flags = ""
        if self.implementation is not None:
            content["implementation"] = self.implementation
            flags = f" --implementation {shlex.quote(self.implementation)}"
        fields = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in content.items())
        return SavedCase(f"{case.op}-{self.backend}", f"{{\n{fields}\n}}\n", flags)


@dataclass(frozen=True)
class SavedCase:
    title: str
    text: str
    # What `tensorcompat replay` needs besides the file.
    flags: str = ""

    @cached_property
    def name(self) -> str:
        return f"{self.title}-{hashlib.sha256(self.text.encode()).hexdigest()[:10]}"

    @property
    def path(self) -> Path:
        return folder() / f"{self.name}.json"


def read(path: Path) -> dict[str, Any]:
    return files.read_json(path, "saved case", FORMAT)


def load(path: Path) -> Replay:
    content = read(path)
    with reading(path):
        return _replay(content)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise FormatError(f"{path} is not a saved case: it has no {error}") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None


def _written(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list):
        return [_written(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _written(list(value))}
    if isinstance(value, slice):
        return {"slice": _written([value.start, value.stop, value.step])}
    if isinstance(value, np.ndarray):
        return {"array": _written_array(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return {"ellipsis": True} if value is ... else value


def _written_array(array: Array) -> dict[str, Any]:
    values = [x if math.isfinite(x) else str(x) for x in array.ravel().tolist()]
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}


def require(condition: bool, name: str, value: Any) -> None:
    if not condition:
        raise ValueError(f"{name} cannot be {repr(value)[:60]}")


def checked_field(content: Any, name: str, *kinds: type, among: Any = None) -> Any:
    value = content[name]
    require(type(value) in kinds and (among is None or value in among), name, value)
    return value


def checked_items(content: Any, name: str, kind: type, among: Any = None) -> list[Any]:
    return [
        checked_field({name: x}, name, kind, among=among)
        for x in checked_field(content, name, list)
    ]


def _replay(content: dict[str, Any]) -> Replay:
    records = checked_items(content, "leaves", dict)
    leaves = [_read_array(record) for record in records]
    layouts = [
        checked_field(record, "layout", str, among=_LAYOUTS if leaf.ndim else ["plain"])
        for record, leaf in zip(records, leaves, strict=True)
    ]
    keywords = checked_field(content, "kwargs", dict)
    require(all(name.isidentifier() for name in keywords), "kwargs", list(keywords))
    route = checked_field(content, "route", str, among=CHECK_OF_ROUTE)
    floats = [position for position, leaf in enumerate(leaves) if leaf.dtype.kind == "f"]
    case = Case(
        op=checked_field(content, "op", str, among=OPS),
        dtype=checked_field(content, "dtype", str, among=ALL_DTYPES),
        args=_read(checked_field(content, "args", list), len(leaves)),
        kwargs={name: _read(value, len(leaves)) for name, value in keywords.items()},
        leaves=leaves,
        layouts=layouts,
        wrt=checked_items(content, "wrt", int, floats),
        variant=checked_field(content, "variant", int, among=range(2**32)),
        extra_route=route if route in EXTRA_ROUTE_MIX else EXTRA_ROUTE_MIX[0],
        seed=checked_field(content, "seed", int, among=range(2**32)),
        labels=checked_items(content, "labels", str),
    )
    is_random = RANDOM in case.labels
    can_be = catalog()[case.op].random is not None if is_random else route != "distribution"
    require(can_be, "labels", case.labels)
    timeout = checked_field(content, "timeout", int, float)
    require(0 < timeout <= 10**9, "timeout", timeout)
    backend, native = checked_field(content, "backend", str), checked_field(content, "native", bool)
    device = checked_field(content, "device", str, type(None))
    function = (
        checked_field(content, "implementation", str) if "implementation" in content else None
    )
    return Replay(case, backend, route, native, device, timeout, function)


def _read(value: Any, leaves: int) -> Any:
    if isinstance(value, list):
        return [_read(item, leaves) for item in value]
    if not isinstance(value, dict) or value == THIS_BACKEND:
        return value
    match list(value):
        case ["leaf"]:
            return {"leaf": checked_field(value, "leaf", int, among=range(leaves))}
        case ["tuple"]:
            return tuple(_read(checked_field(value, "tuple", list), leaves))
        case ["slice"]:
            return slice(*_read(checked_field(value, "slice", list), leaves))
        case ["array"]:
            return _read_array(checked_field(value, "array", dict))
        case ["float"]:
            return float(checked_field(value, "float", str, among=_NOT_FINITE))
        case ["ellipsis"]:
            return ...
    raise ValueError(f"an argument cannot be {repr(value)[:60]}")


def _read_array(record: dict[str, Any]) -> Array:
    dtype = np.dtype(checked_field(record, "dtype", str, among=DTYPES))
    values = checked_field(record, "values", list)
    kinds = {"b": (bool,), "i": (int,), "f": (int, float)}[dtype.kind]
    for value in values:
        fits = type(value) in kinds or (dtype.kind == "f" and value in _NOT_FINITE)
        require(fits, f"a value of {dtype}", value)
    if dtype.kind == "i" and values:
        require(-np.iinfo(dtype).min > max(max(values), ~min(values)), str(dtype), values)
    numbers = [float(value) if isinstance(value, str) else value for value in values]
    with np.errstate(over="raise"):
        return np.array(numbers, dtype).reshape(checked_items(record, "shape", int, range(2**62)))
