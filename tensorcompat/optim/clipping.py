"""Gradient clipping."""

from __future__ import annotations

from typing import Any, TypeVar

from tensorcompat import ops
from tensorcompat.autodiff.unused import marked_like
from tensorcompat.core import checks, trees
from tensorcompat.core.dispatch import public
from tensorcompat.core.errors import ArgumentError
from tensorcompat.ops.operands import cast, dtype_of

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
        checks.floats(**{"each gradient": x})
    norms = [ops.vector_norm(x, norm_type) for x in given if 0 not in x.shape]
    if not norms:
        return gradients
    norm = ops.vector_norm(ops.stack(norms), norm_type)
    factor = ops.clamp(ops.div(max_norm, ops.add(norm, 1e-6)), max=1.0)

    def scaled(x: Any) -> Any:
        return None if x is None else ops.mul(x, cast(factor, dtype_of(x)))

    clipped: Nest = marked_like(trees.map_leaves(scaled, gradients), gradients)
    return clipped
