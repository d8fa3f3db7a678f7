"""From a user's `inputs` and `dynamic` to a signature, and to the sizes that vary together."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import ArgumentError, PortError
from tensorcompat.core.tensors import dtype_of, to_numpy
from tensorcompat.ir.graph import Ref, refs
from tensorcompat.ir.signature import SETTINGS, Signature, Slot, leaf_names
from tensorcompat.porting.source.interface import Examples, Sizes

BATCH = "batch"
# Verification takes the first that the graph serves.
_OTHER_SIZES = 4
_MOST_GUESSES = 32
_LARGEST_MULTIPLIED = 8

# A slot's position, and one of its axes.
Axis = tuple[int, int]
Groups = dict[str, list[Axis]]
Runs = Callable[[Examples, Sizes], bool]


def examples_from(inputs: Any, positional: Sequence[str]) -> Examples:
    """Copies of the inputs, with every size fixed."""
    if find_backend(inputs) is not None:
        inputs = (inputs,)
    if isinstance(inputs, Mapping) and all(isinstance(name, str) for name in inputs):
        named, by_position = dict(inputs), 0
    elif isinstance(inputs, (tuple, list)):
        positional = [*positional, *(f"input_{at}" for at in range(len(positional), len(inputs)))]
        named, by_position = dict(zip(positional, inputs, strict=False)), len(inputs)
    else:
        raise ArgumentError(
            f"inputs must be a tuple or dict of tensors; got {checks.describe(inputs)}"
        )
    slots: list[Slot] = []
    tensors, marks = [], []
    for name, leaf in zip(leaf_names(named, ""), trees.leaves(named), strict=True):
        if find_backend(leaf) is None and not isinstance(leaf, SETTINGS):
            raise ArgumentError(
                f"{name} must be a tensor or a plain value; got {type(leaf).__name__}"
            )
        if find_backend(leaf) is None:
            marks.append(leaf)
            continue
        if dtype_of(leaf) not in dtypes.DTYPES:
            wanted = ", ".join(dtypes.DTYPES)
            raise ArgumentError(
                f"{name} must have one of the dtypes {wanted}; got {dtype_of(leaf)}"
            )
        marks.append(Ref(len(slots)))
        slots.append(Slot(name, dtype_of(leaf), tuple(leaf.shape)))
        tensors.append(leaf)
    if not slots:
        raise ArgumentError("inputs must hold a tensor; got none")
    signature = Signature(tuple(positional), trees.refill(named, marks), by_position, tuple(slots))
    return Examples(signature, to_numpy(tensors))


def requested_axes(examples: Examples, dynamic: Any) -> list[Axis]:
    if dynamic is None:
        return []
    if not isinstance(dynamic, Mapping):
        raise ArgumentError(f"dynamic must map inputs to axes; got {checks.describe(dynamic)}")
    signature, found = examples.signature, []
    by_name = {name: [ref.node for ref in refs(tree)] for name, tree in signature.structure.items()}
    known: dict[Any, list[int]] = {
        **{slot.name: [position] for position, slot in enumerate(signature.slots)},
        **by_name,
        **dict(enumerate(by_name.values())),
    }
    for key, axes in dynamic.items():
        if not known.get(key):
            names = ", ".join(slot.name for slot in signature.slots)
            raise ArgumentError(f"dynamic must name {names}, or give their positions; got {key!r}")
        listed = tuple(axes) if isinstance(axes, (Mapping, set, range)) else axes
        for position in known[key]:
            rank, label = examples.arrays[position].ndim, f"dynamic[{key!r}]"
            if not rank:
                raise ArgumentError(f"{label} must be of a tensor that has axes")
            found += [(position, axis) for axis in checks.axes(listed, rank, label)]
    for position, axis in found:
        if not examples.arrays[position].shape[axis]:
            name = signature.slots[position].name
            raise ArgumentError(f"axis {axis} of {name} is to vary, so its example cannot be empty")
    return list(dict.fromkeys(found))


def variable_examples(
    examples: Examples, requested: Sequence[Axis], runs: Runs
) -> Iterator[Examples]:
    """With a variable batch, if the source takes one, and then without."""
    taken = (
        (batch, sizes)
        for sizes in _batch_sizes(examples)
        for batch in _batch_axes(examples)
        if runs(_with_groups(examples, {BATCH: batch}), {BATCH: sizes[0]})
    )
    for batch, sizes in (*itertools.islice(taken, 1), ([], [])):
        groups = {BATCH: batch} if batch else {}
        for axes in _by_size(examples, [axis for axis in requested if axis not in batch]):
            for group in _split(examples, axes, runs):
                position, axis = group[0]
                groups[f"{examples.signature.slots[position].name}_{axis}"] = group
        varied = _with_groups(examples, groups)
        others = {
            name: sizes if name == BATCH else _other_sizes(varied, name, runs) for name in groups
        }
        if stuck := [name for name in others if not others[name]]:
            raise PortError(f"{', '.join(stuck)} cannot vary: the source ran at no other size")
        yield replace(varied, others=others)


def _batch_axes(examples: Examples) -> Iterator[list[Axis]]:
    """The first input's axis 0, with each guess at where the other inputs hold the batch.

    Axis 0 is likeliest, but an RNN's state has it on axis 1, and a length may match by chance.
    """
    shapes = {at: array.shape for at, array in enumerate(examples.arrays) if array.ndim}
    if not shapes:
        return
    first, *others = shapes
    batch = shapes[first][0]
    choices: list[list[list[Axis]]] = []
    for at in others:
        matching = [[(at, axis)] for axis, size in enumerate(shapes[at][:2]) if size == batch]
        matching.insert(shapes[at][0] == batch, [])
        choices.append(matching)
    # All inputs take their first choice, or all their second; only then each on its own.
    alike = ([options[min(turn, len(options) - 1)] for options in choices] for turn in range(3))
    guesses = itertools.chain(alike, itertools.islice(itertools.product(*choices), _MOST_GUESSES))
    for guess in (
        dict.fromkeys(tuple(itertools.chain(*guess)) for guess in guesses) if batch else ()
    ):
        yield [(first, 0), *guess]


def _batch_sizes(examples: Examples) -> Iterator[list[int]]:
    """Small ones, which are cheap. Then multiples, for a source that takes pairs or triplets."""
    batch = next((array.shape[0] for array in examples.arrays if array.ndim), 0)
    yield [n for n in (2, 3, 4, 5, 7) if n != batch][:_OTHER_SIZES]
    if 1 < batch <= _LARGEST_MULTIPLIED:
        yield [batch * factor for factor in range(2, 2 + _OTHER_SIZES)]


def _by_size(examples: Examples, axes: Sequence[Axis]) -> list[list[Axis]]:
    groups: dict[int, list[Axis]] = {}
    for position, axis in axes:
        groups.setdefault(examples.arrays[position].shape[axis], []).append((position, axis))
    return list(groups.values())


def _split(examples: Examples, axes: list[Axis], runs: Runs) -> list[list[Axis]]:
    """Axes of one length go together, unless the source runs with either part the longer."""
    for count in range(1, len(axes) // 2 + 1):
        for part in itertools.islice(itertools.combinations(axes, count), 16):
            rest = [axis for axis in axes if axis not in part]
            varied = _with_groups(examples, {"part": list(part), "rest": rest})
            if all(_other_sizes(varied, name, runs, 1) for name in ("part", "rest")):
                return [*_split(examples, list(part), runs), *_split(examples, rest, runs)]
    return [axes]


def _with_groups(examples: Examples, groups: Groups) -> Examples:
    names = {axis: name for name, axes in groups.items() for axis in axes}
    slots = tuple(
        replace(slot, shape=tuple(names.get((at, axis), n) for axis, n in enumerate(array.shape)))
        for at, (slot, array) in enumerate(
            zip(examples.signature.slots, examples.arrays, strict=True)
        )
    )
    return replace(examples, signature=replace(examples.signature, slots=slots))


def _other_sizes(examples: Examples, name: str, runs: Runs, count: int = _OTHER_SIZES) -> list[int]:
    candidates = _candidates(examples.sizes[name])
    return list(itertools.islice((n for n in candidates if runs(examples, {name: n})), count))


def _candidates(size: int) -> list[int]:
    """An axis may have to be long enough, or a multiple."""
    step = 1 + size // 8
    near = (size + step, size - step, size + 2 * step + 1, size - 2 * step - 1, size + 3 * step)
    found = (*near, 2 * size, size // 2, 3 * size, size // 4)
    return [n for n in dict.fromkeys(found) if n > 1 and n != size]
