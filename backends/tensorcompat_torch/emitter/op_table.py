"""The op table: the PyTorch expression for each op that the emitter writes as it stands.

A new op needs no entry. It is written as the ops of its definition, until it gets a better one.
"""

from __future__ import annotations

from tensorcompat.codegen.expressions import PLAIN_PYTHON, Arguments, is_float, plain_expression
from tensorcompat.codegen.syntax import Code
from tensorcompat.porting.emitter import CREATING
from tensorcompat_torch.emitter.entries import Entry, dtype_code
from tensorcompat_torch.emitter.families import (
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    layers,
    linear_algebra,
    losses,
    ordering,
    reductions,
    resampling,
    sampling,
    scatters,
    shapes,
    signal,
)

FAMILIES = (
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    layers,
    linear_algebra,
    losses,
    ordering,
    reductions,
    resampling,
    sampling,
    scatters,
    shapes,
    signal,
)
_ENTRIES: dict[str, Entry] = {op: x for family in FAMILIES for op, x in family.ENTRIES.items()}
WRITTEN_OPS = frozenset([*PLAIN_PYTHON, *_ENTRIES])

# These take a lone number for a sequence of one, and torch's functions do not.
_SEQUENCES = {"flip": "dims", "tile": "dims", "permute": "dims", "broadcast_to": "size"}
_SEQUENCES |= {"reshape": "shape", "layer_norm": "normalized_shape", "rms_norm": "normalized_shape"}
_SEQUENCES |= {"full": "size"}


def expression(op: str, arguments: Arguments) -> Code:
    """For one of WRITTEN_OPS."""
    if op in PLAIN_PYTHON:
        return plain_expression(op, arguments)
    arguments = dict(arguments)
    if (name := _SEQUENCES.get(op)) and not isinstance(arguments[name], (tuple, list)):
        arguments[name] = (arguments[name],)
    if isinstance(arguments.get("dim"), (tuple, list)) and len(arguments["dim"]) == 1:
        (arguments["dim"],) = arguments["dim"]
    if isinstance(arguments.get("dtype"), str):
        arguments["dtype"] = dtype_code(arguments["dtype"])
    return _ENTRIES[op](op, **arguments)


def float_dtype(op: str, arguments: Arguments) -> str | None:
    """The dtype that a call names, or float32 if it makes a tensor of that by default."""
    if arguments.get("dtype") is not None or op not in CREATING or op in ("randint", "randperm"):
        return arguments.get("dtype")
    if op not in ("full", "arange"):
        return "float32"
    numbers = [arguments.get(name) for name in ("fill_value", "start", "end", "step")]
    return "float32" if any(map(is_float, numbers)) else None
