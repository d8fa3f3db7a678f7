"""Runs one node in float64."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.autodiff.transforms import is_float_tensor
from tensorcompat.core import trees
from tensorcompat.core.backend import Function, Tensor
from tensorcompat.core.tensors import asarray
from tensorcompat.ir.builtins import FUNCTIONS
from tensorcompat.porting.source.float64 import cast, in_float64
from tensorcompat.porting.verify.noise import EXACT, Nudge
from tensorcompat.porting.verify.projections import HUGE

# Their result jumps where an operand passes a Python number, so it matters how that is rounded.
_JUMPING = EXACT | {"floor_divide", "fmod", "remainder"}
# Their meaning depends on the dtype: in a default, or in where they place their samples.
_BY_DTYPE = frozenset(("interpolate", "interpolate_exactly", "nan_to_num", "rms_norm"))


def run_node(
    op: str,
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    as_float32: bool,
    nudge: Nudge | None = None,
) -> Tensor:
    """In float64. With `as_float32`, the op has the meaning that it has for float32 operands."""
    if nudge is not None and _takes_a_mean(op) and is_float_tensor(x := args[0]):
        factors = nudge.factors(np.zeros(x.shape))
        args = (ops.mul(x, asarray(factors, like=x)), *args[1:])
    if as_float32 and op in _JUMPING:
        args, kwargs = trees.map_leaves(_rounded, (args, kwargs))
    if as_float32 and op in _BY_DTYPE:
        args, kwargs = cast((args, kwargs), ("float64",), "float32")
        return cast(function(*args, **kwargs), ("float32",), "float64")
    return in_float64(op, function, args, kwargs)


def _rounded(leaf: Any) -> Any:
    return float(np.float32(leaf)) if type(leaf) is float and abs(leaf) < HUGE else leaf


@functools.cache
def _takes_a_mean(op: str) -> bool:
    """A mean is not exact even for integers, which a nudge leaves alone."""
    return (
        op in ("mean", "var", "std", "running_statistics")
        or "avg_pool" in op
        or "eps" in inspect.signature(FUNCTIONS[op]).parameters
    )
