"""From OneFlow's calls to ops. Each file registers a family, under OneFlow's own names."""

from __future__ import annotations

from typing import Any

import oneflow as flow

from tensorcompat.extend import import_folder, trees
from tensorcompat.porting.frontend import (
    UnknownSizeError,
    UntranslatableError,
    add_op_call,
    value_shapes,
)
from tensorcompat_oneflow.frontend import entries
from tensorcompat_oneflow.frontend.entries import Entry
from tensorcompat_oneflow.frontend.randomness import REWRITES
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, Writer
from tensorcompat_oneflow.frontend.tensors import array_of, tensors_in
from tensorcompat_oneflow.frontend.translations.table import TABLE

import_folder(__name__)
_SHAPED_BY_VALUES = ("argwhere", "nms", "pack_padded_sequence")
# These have translations. Of constants they give constants, whose sizes the source may use.
_SELECTING = ("nonzero", "bincount", "unique")


def is_translated(entry: Entry) -> bool:
    return entry.kind == "op" or entry.name in TABLE


def why_untranslated(entry: Entry) -> str:
    if entry.name in _SHAPED_BY_VALUES:
        return "the shape of its result depends on the values of inputs or weights"
    return "it has no translation"


def translate(
    g: Writer, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> Any:
    """`result` is what the call gave, or the tensor that it wrote to."""
    if not is_translated(entry):
        raise UntranslatableError(why_untranslated(entry))
    operands = [x for x in trees.leaves((args, kwargs)) if isinstance(x, Operand)]
    if entry.name in _SELECTING and not any(x.varies for x in operands):
        g.specialize((args, kwargs))
        return [g.constant(array_of(x)) for x in tensors_in(result)]
    g.begin_call((args, kwargs), tensors_in(result))
    kwargs = {name: value for name, value in kwargs.items() if name != "inplace"}
    start = len(g.nodes)
    try:
        if entry.kind == "op":
            found = add_op_call(g, entry.name.removeprefix("tc."), args, kwargs, result)
        else:
            found = TABLE[entry.name](g, *args, **kwargs)
        if g.has_unknown_size:
            value_shapes.require_known_counts(g, start)
        return found
    except UnknownSizeError as error:
        raise UntranslatableError(str(error)) from error
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise UntranslatableError(f"it has no translation for these arguments ({error})") from error


def covered() -> dict[str, list[str]]:
    return {**TABLE.covered(), "rewritten": sorted(REWRITES)}


def uncovered() -> list[str]:
    """Of the functions that `oneflow` and `oneflow.nn.functional` export."""
    public = {id(x) for module in (flow, flow.nn.functional) for x in vars(module).values()}
    names = {e.name for e in entries.FUNCTIONS if e.kind == "kernel" and id(e.native) in public}
    return sorted(names - {*TABLE, *REWRITES, "read", "seed", "generator", "broadcast_shapes"})
