"""Functions whose result has a size that depends on values, and those that undo them."""

from __future__ import annotations

from tensorcompat.porting.frontend import Length, UntranslatableError, Value
from tensorcompat_nnabla.frontend.axes import merged, moved
from tensorcompat_nnabla.frontend.table import Kind, Operand, Writer, translates


@translates("BoolGather", takes=[Kind.FLOAT, Kind.MASK])
def _bool_gather(g: Writer, x: Operand, mask: Operand) -> Value:
    """The axes that the mask does not reach become one."""
    return g.getitem(merged(x, mask.ndim) if x.ndim > mask.ndim else x, mask)


def _spread(g: Writer, rows: Operand, mask: Value, rank: int, base: Value | None = None) -> Value:
    """`rows` at the true entries of a mask that has `rank` axes, in `base` or in zeros."""
    sizes = g.sizes(mask, range(rank))
    if base is None:
        base = g.zeros((*sizes, *g.sizes(rows, range(1, rows.ndim))))
    return g.masked_scatter(base, g.reshape(mask, (*sizes, *[1] * (rows.ndim - 1))), rows)


@translates("BoolScatter", takes=[Kind.FLOAT, Kind.MASK, Kind.FLOAT])
def _bool_scatter(g: Writer, rows: Operand, mask: Operand, target: Operand | None = None) -> Value:
    result = _spread(g, rows, mask, mask.ndim, target)
    if target is not None:
        g.assign(target, g.stop_gradient(result))
    return result


@translates("NonZero", takes=[Kind.FIXED])
def _nonzero(g: Writer, x: Operand) -> Value:
    return Operand(g.transpose(g.nonzero(x), 0, 1), "int64")


@translates("Unique", takes=[Kind.FIXED])
def _unique(
    g: Writer,
    x: Operand,
    *,
    flatten: bool,
    axis: int,
    sorted: bool,
    with_index: bool,
    with_inverse: bool,
    with_counts: bool,
) -> list[Value]:
    if not (sorted and (flatten or x.ndim == 1)):
        raise UntranslatableError("it has a translation only for single values, in sorted order")
    values, inverse, counts = g.items(g.unique(g.flatten(x), True, True, True), 3)
    positions = g.arange(g.size(inverse, 0))
    firsts = g.scatter_reduce(counts, 0, inverse, positions, "amin", include_self=False)
    extras = ((firsts, with_index), (inverse, with_inverse), (counts, with_counts))
    return [values, *(Operand(extra, "int64") for extra, is_asked in extras if is_asked)]


def _first(g: Writer, counts: Value, size: Length) -> Value:
    """A row of `size` bools for each count, of which so many are true."""
    return g.lt(g.arange(size), g.unsqueeze(counts, 1))


@translates("PackPaddedSequence", takes=[Kind.FLOAT, Kind.INDEX])
def _pack(g: Writer, x: Operand, lengths: Operand, *, batch_first: bool) -> tuple[Value, Value]:
    """Each step takes the first sequences of the batch, even if the lengths are not sorted."""
    x = moved(x, 1, 0) if batch_first else x
    batch_sizes = g.sum(_first(g, lengths, g.size(x, 0)), 0)
    return g.getitem(x, _first(g, batch_sizes, g.size(x, 1))), Operand(batch_sizes, "int64")


@translates("PadPackedSequence", takes=[Kind.FLOAT, Kind.INDEX])
def _pad(
    g: Writer,
    packed: Operand,
    batch_sizes: Value,
    *,
    batch_first: bool,
    padding_value: float,
    total_length: int,
) -> tuple[Value, Value]:
    if padding_value:
        g.note("nnabla's PadPackedSequence ignores its padding_value, and so does the port")
    # There is a bin for each number from 0 up to the largest batch.
    batch = g.size(g.bincount(batch_sizes), 0) - 1
    if total_length > 0:
        missing = g.calculate("max", total_length - g.size(batch_sizes, 0), 0)
        batch_sizes = g.pad(batch_sizes, (0, missing))
    is_used = _first(g, batch_sizes, batch)
    padded = _spread(g, packed, is_used, 2)
    return g.transpose(padded, 0, 1) if batch_first else padded, Operand(g.sum(is_used, 0), "int64")
