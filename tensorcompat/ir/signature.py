"""How a port is called, and the structure of what it returns."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Backend, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensors import to_numpy
from tensorcompat.ir.builtins import SizeRefusedError
from tensorcompat.ir.graph import Ref, map_refs

SETTINGS = (bool, int, float, str, type(None))


@dataclass(frozen=True)
class Slot:
    """A tensor among the inputs. A string in its shape names a size that may vary."""

    name: str
    dtype: DTypeName
    shape: tuple[int | str, ...]

    def shape_at(self, sizes: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)

    def describe_shape(self) -> str:
        return f"({', '.join(map(str, self.shape))})"


@dataclass(frozen=True)
class Signature:
    # The names of the parameters that may be given by position.
    positional: tuple[str, ...]
    # By parameter: its value, with the Ref of a slot for each tensor.
    structure: dict[str, Any]
    # How many of these the example gave by position.
    by_position: int
    slots: tuple[Slot, ...]
    # The least value of each variable size, where that is not 1.
    minimum: dict[str, int] = field(default_factory=dict)
    # The parameters that a call must give, beside those that hold a tensor.
    required: tuple[str, ...] = ()

    def arrange(self, leaves: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The `args` and `kwargs` of a call like the example, with one leaf for each slot."""
        items = list(map_refs(lambda ref: leaves[ref.node], self.structure).items())
        return tuple(value for _, value in items[: self.by_position]), dict(
            items[self.by_position :]
        )

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], backend: Backend
    ) -> list[Tensor]:
        """The tensor of each slot. Refuses a call that the graph was not captured for."""
        sizes: dict[str, int] = {}
        pairs = zip(self.leaves(args, kwargs), self.slots, strict=True)
        return [self._fitted(x, slot, sizes, backend) for x, slot in pairs]

    def sizes(self, tensors: Sequence[Tensor]) -> dict[str, int]:
        """The value of each variable size, given a tensor for each slot."""
        return {
            name: size
            for slot, x in zip(self.slots, tensors, strict=True)
            for name, size in zip(slot.shape, x.shape, strict=True)
            if isinstance(name, str)
        }

    def leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The inverse of `arrange`."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(given) or given.keys() & kwargs.keys():
            raise self._misfit(f"{len(args)} by position and {', '.join(kwargs) or 'none'} by name")
        given.update(kwargs)
        if unknown := [name for name in given if name not in self.structure]:
            raise self._misfit(", ".join(unknown))
        tensors: list[Tensor] = []
        for name, model in self.structure.items():
            if name in given:
                tensors += _tensors_in(given[name], model, name)
            elif any(isinstance(leaf, Ref) for leaf in trees.leaves(model)):
                raise self._misfit(f"no {name}")
            elif name in self.required:
                raise ArgumentError(
                    f"pass {name}={model!r}: it was fixed to that at capture, "
                    "which is not known to be the source's default"
                )
        return tensors

    def _misfit(self, got: str) -> ArgumentError:
        return ArgumentError(f"this port takes {', '.join(self.structure)}; got {got}")

    def _fitted(self, x: Tensor, slot: Slot, sizes: dict[str, int], backend: Backend) -> Tensor:
        found = find_backend(x)
        if found is None or found.owner(x) is not backend:
            kind = type(x).__name__ if found is None else f"one of {found.owner(x).name}"
            raise ArgumentError(f"{slot.name} must be a tensor of {backend.name}; got {kind}")
        fits = len(x.shape) == len(slot.shape) and all(
            size == (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
            for size, wanted in zip(x.shape, slot.shape, strict=True)
        )
        if not fits:
            known = "".join(
                f", with {name} = {sizes[name]}" for name in sizes if name in slot.shape
            )
            raise SizeRefusedError(
                f"{slot.name} must have shape {slot.describe_shape()}{known}; "
                f"got {tuple(x.shape)}. An axis can vary only if it did at capture: see `dynamic`"
            )
        for name in slot.shape:
            if isinstance(name, str) and sizes[name] < (least := self.minimum.get(name, 1)):
                raise SizeRefusedError(f"{name} must be at least {least}; got {sizes[name]}")
        return _converted(x, found.dtype_of(x), slot, backend)


def is_fixed_to(value: Any, fixed: Any) -> bool:
    leaves = trees.matching_leaves(value, fixed)
    pairs = zip(leaves or (), trees.leaves(fixed), strict=False)
    return leaves is not None and all(isinstance(x, SETTINGS) and x == y for x, y in pairs)


def _tensors_in(value: Any, model: Any, name: str) -> list[Tensor]:
    leaves = trees.matching_leaves(value, model)
    if leaves is None:
        raise ArgumentError(
            f"{name} must have the example's structure; got {checks.describe(value)}"
        )
    pairs = list(zip(leaves, trees.leaves(model), strict=True))
    for leaf, fixed in pairs:
        if not isinstance(fixed, Ref) and not is_fixed_to(leaf, fixed):
            raise ArgumentError(f"{name} was fixed at capture to {fixed!r}; got {leaf!r}")
    return [leaf for leaf, fixed in pairs if isinstance(fixed, Ref)]


def _converted(x: Tensor, dtype: str, slot: Slot, backend: Backend) -> Tensor:
    # A module's own `half()` or `double()` changes which floats it takes.
    if dtype == slot.dtype or (dtypes.is_float(dtype) and dtypes.is_float(slot.dtype)):
        return x
    # A plain nnabla Variable is float32, whatever it holds.
    if "float64" in backend.dtypes and (dtypes.is_float(dtype) or slot.dtype == "bool"):
        raise ArgumentError(f"{slot.name} must have dtype {slot.dtype}; got {dtype}")
    # The values of a graph that is still being built cannot be read.
    is_narrowed = "float64" in backend.dtypes and (dtype, slot.dtype) == ("int64", "int32")
    if is_narrowed and not backend.is_compiling():
        array = to_numpy(x)
        if (array.astype(np.int32) != array).any():
            raise ArgumentError(f"{slot.name} must fit in int32, which was its dtype at capture")
    return ops.astype(x, slot.dtype if slot.dtype in backend.dtypes else "float32")


def plain(
    output: Any, is_tensor: Callable[[Any], object] = find_backend, path: str = "output"
) -> Any:
    """A source's result in tuples, lists and dicts. An object of another kind becomes None."""
    if is_tensor(output):
        return output
    if isinstance(output, np.generic):
        output = output.item()
    if isinstance(output, SETTINGS):
        return output
    if isinstance(output, (tuple, list)):
        items = [plain(item, is_tensor, f"{path}[{at}]") for at, item in enumerate(output)]
        if hasattr(output, "_fields"):
            return named_tuple(output._fields, items)
        return items if isinstance(output, list) else tuple(items)
    is_record = dataclasses.is_dataclass(output)
    if isinstance(output, Mapping) or is_record:
        fields = output if isinstance(output, Mapping) else vars(output)
        entries = {key: plain(item, is_tensor, f"{path}.{key}") for key, item in fields.items()}
        return trees.Record(entries) if is_record else entries
    warnings.warn(f"{path} is a {type(output).__name__}; the port gives None there", stacklevel=2)
    return None


def named_tuple(fields: Sequence[str], items: Sequence[Any]) -> Any:
    return _named_tuple_class(tuple(fields))(*items)


@functools.cache
def _named_tuple_class(fields: tuple[str, ...]) -> Any:
    def rebuilt(self: Any) -> Any:
        """Pickle would look for the class under its name, which no module has."""
        return named_tuple, (fields, tuple(self))

    kind = cast(Any, namedtuple)("Output", fields, rename=True)
    kind.__reduce__ = rebuilt
    return kind


def leaf_names(tree: Any, path: str) -> list[str]:
    """A name for each of `trees.leaves(tree)`."""
    if isinstance(tree, Mapping):
        branches = [(f"{path}.{key}".lstrip("."), branch) for key, branch in tree.items()]
    elif isinstance(tree, (tuple, list)):
        branches = [(f"{path}[{position}]", branch) for position, branch in enumerate(tree)]
    else:
        return [path]
    return [name for inner, branch in branches for name in leaf_names(branch, inner)]
