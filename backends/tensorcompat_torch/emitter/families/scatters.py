"""Writing and reducing at the positions of an index."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.syntax import (
    Attribute,
    Code,
    call,
    dotted,
    method,
    number_type,
    operation,
    subscript,
)
from tensorcompat_torch.emitter.entries import Entry, as_method, each, passed_to, per_axis


def _scatter(op: str, x: Code, dim: int, index: Code, src: Any, torch_gradient: bool) -> Code:
    if torch_gradient or number_type(src):
        return method(x, op, dim, index, src)
    return call("scattered", x, dim, index, src)


def _scatter_reduce(
    op: str, reduce: str, include_self: bool, torch_gradient: bool, **operands: Any
) -> Code:
    x, *args = operands.values()
    options = {} if include_self else {"include_self": False}
    if reduce == "prod":
        return call("scatter_product", x, *args, **options)
    if reduce in ("amax", "amin") and not (include_self or torch_gradient):
        return call("scatter_extreme", x, *args, reduce)
    return method(x, op, *args, reduce, **options)


def _max_unpool(
    op: str,
    x: Code,
    indices: Code,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
    torch_gradient: bool,
) -> Code:
    count = int(op[-2])
    if output_size is None:
        geometry = (per_axis(n, count) for n in (kernel_size, stride or kernel_size, padding))
        output_size = [_covered(x, *axis) for axis in zip(range(-count, 0), *geometry, strict=True)]
    sizes = per_axis(output_size, count)[-count:]
    scatter = dotted("torch.scatter" if torch_gradient else "scattered")
    return call("max_unpooled", x, indices, sizes, scatter)


def _covered(x: Code, axis: int, taps: Any, step: Any, pad: Any) -> Code:
    """How many elements the windows along an axis cover."""
    last = operation(subscript(Attribute(x, "shape"), axis), "-", 1)
    span = operation(operation(last, "*", step), "+", taps)
    return operation(span, "-", operation(2, "*", pad)) if pad else span


def _bincount(op: str, **arguments: Any) -> Code:
    entry = as_method if arguments["weights"] is None else passed_to("weighted_bincount")
    return entry(op, **arguments)


ENTRIES: dict[str, Entry] = {
    **each(_max_unpool, "max_unpool1d max_unpool2d max_unpool3d"),
    "bincount": _bincount,
    "masked_scatter": as_method,
    "scatter": _scatter,
    "scatter_add": passed_to("scatter_added"),
    "scatter_reduce": _scatter_reduce,
}


HELPERS = {
    "scatter_added": '''
def scatter_added(x, dim, index, src):
    """torch.scatter_add, which would have no gradient for a src that is larger than the index."""
    return x.scatter_add(dim, index, src[tuple(map(slice, index.shape[: src.dim()]))])
''',
    "scattered": '''
def scattered(x, dim, index, src):
    """torch.scatter, but of the values for one place only the last stays, and gets a gradient."""
    positions = torch.ones_like(index).cumsum(dim) - 1
    last = positions.new_zeros(x.shape).scatter_reduce(dim, index, positions, "amax")
    last = last.gather(dim, index)
    winners = src.gather(dim, last)
    return x.scatter(dim, index, winners.where(last == positions, winners.detach()))
''',
    "scatter_extreme": '''
def scatter_extreme(x, dim, index, src, reduce):
    """Without the entries of x. In a tie, torch would still give them a share of the gradient."""
    x = x.scatter(dim, index, torch.nan) if x.is_floating_point() else x
    src = src[tuple(map(slice, index.shape[: src.dim()]))]
    return x.scatter_reduce(dim, index, src, reduce, include_self=False)
''',
    "scatter_product": '''
def scatter_product(x, dim, index, src, include_self=True):
    """torch.scatter_reduce, whose gradient would divide a product that may have vanished."""
    if not (index.dim() and (x.requires_grad or src.requires_grad)):
        return x.scatter_reduce(dim, index, src, "prod", include_self=include_self)
    # Sorted by place, the last running product for each place is the whole one.
    ordered, order = index.sort(dim)
    places, products, step = ordered.movedim(dim, 0), src.gather(dim, order).movedim(dim, 0), 1
    while step < len(places):
        earlier = products[:-step].where(places[:-step] == places[step:], 1)
        products, step = torch.cat([products[:step], products[step:] * earlier]), 2 * step
    start = x if include_self else x.scatter(dim, index, 1)
    return start * scattered(torch.ones_like(x), dim, ordered, products.movedim(0, dim))
''',
    "max_unpooled": '''
def max_unpooled(x, indices, sizes, scatter):
    """Zeros whose last axes have these sizes, with a pooling's maxima back in their places."""
    first = -len(sizes)
    zeros = x.new_zeros(*x.shape[:first], math.prod(sizes))
    return scatter(zeros, -1, indices.flatten(first), x.flatten(first)).unflatten(-1, sizes)
''',
    "weighted_bincount": '''
def weighted_bincount(x, weights, minlength=0):
    """torch.bincount, which would give the weights no gradient."""
    return weights.new_zeros(x.bincount(minlength=minlength).shape).index_add(0, x, weights)
''',
}
