"""Gradient clipping."""

from __future__ import annotations

from typing import TypeVar

from tensorcompat import ops
from tensorcompat.autodiff.transforms import is_float_tensor
from tensorcompat.autodiff.unused import marked_like
from tensorcompat.core import checks, trees
from tensorcompat.core.backend import Tensor
from tensorcompat.core.dispatch import backend_for, public
from tensorcompat.core.dtypes import HALVES
from tensorcompat.core.errors import ArgumentError
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.optim.arithmetic import arithmetic_for

Nest = TypeVar("Nest")


@public
def clip_by_norm(gradients: Nest, max_norm: float, norm_type: float = 2.0) -> Nest:
    """New gradients, scaled together so that their joint norm is at most `max_norm`.

    It computes what `torch.nn.utils.clip_grad_norm_` does. `gradients` is a tensor, or tuples,
    lists and dicts of tensors and None.

    >>> tc.optim.clip_by_norm({"weight": tc.asarray([30.0, 40.0])}, 5.0)["weight"].round(4)
    array([3., 4.], dtype=float32)
    """
    max_norm = checks.number(max_norm, "max_norm", minimum=0)
    if not checks.number(norm_type, "norm_type") > 0:
        raise ArgumentError(f"norm_type must be above 0; got {norm_type}")
    given = [x for x in trees.leaves(gradients) if x is not None]
    for x in given:
        if not is_float_tensor(x):
            checks.floats(**{"each gradient": x})
    if len({backend_for(x) for x in given}) > 1:
        checks.tensors(**{f"gradient {position}": x for position, x in enumerate(given)})
    if not (filled := [x for x in given if 0 not in x.shape]):
        return gradients
    factor = ops.clamp(ops.div(max_norm, ops.add(_joint_norm(filled, norm_type), 1e-6)), max=1.0)
    scaled = iter(arithmetic_for(given).scaled(given, factor))
    clipped = trees.map_leaves(lambda x: None if x is None else next(scaled), gradients)
    marked: Nest = marked_like(clipped, gradients)
    return marked


def _joint_norm(tensors: list[Tensor], order: float) -> Tensor:
    # Half precision could not hold the squares.
    wide = [cast(x, "float32") if dtype_of(x) in HALVES else x for x in tensors]
    if order != 2:
        return ops.vector_norm(ops.stack([ops.vector_norm(x, order) for x in wide]), order)
    # Several times faster than a norm of each. The floor keeps the root's own gradient finite.
    total = ops.sum(ops.stack(arithmetic_for(wide).squared_norms(wide)))
    return ops.sqrt(ops.clamp(total, min=1e-30))
