"""Further operands for a node, on which a setting shows that the model's own values may hide."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.core import trees
from tensorcompat.core.backend import Array
from tensorcompat.porting.source.test_inputs import INDEXED, with_indices
from tensorcompat.porting.verify.nodes import NodeCase

_ACTIVATIONS = frozenset(ops.activations.__all__)
# The root mean square at which an activation's operand covers all of its bends.
_SPREAD = 3.0


def probe(case: NodeCase, seen: set[Hashable]) -> NodeCase | None:
    """One for each op and its settings. `seen` remembers those."""
    arguments = case.arguments()
    special: Any = arguments.get("padding_idx", arguments.get("ignore_index"))
    is_indexed = case.op in INDEXED and special is not None
    if not (is_indexed or case.op in _ACTIVATIONS or arguments.get("eps")):
        return None
    settings = trees.map_values(lambda x: ... if isinstance(x, np.ndarray) else x, arguments)
    x = arguments[INDEXED[case.op]] if is_indexed else case.args[0]
    if (key := (case.op, repr(settings))) in seen or (x.dtype.kind == "f") == is_indexed:
        return None
    if is_indexed:
        rows = len(arguments["weight"]) if "padding_idx" in arguments else None
        other = with_indices(x, [special % rows if rows else special])
    else:
        spread = _SPREAD if case.op in _ACTIVATIONS else math.sqrt(arguments["eps"])
        if not 0 < (own := _root_mean_square(x)) < math.inf:
            return None
        other = np.asarray(x.astype(np.float64) * (spread / own), x.dtype)
    seen.add(key)
    args, kwargs, tracked = trees.map_values(
        lambda leaf: other if leaf is x else leaf, (case.args, case.kwargs, case.tracked)
    )
    return replace(case, args=args, kwargs=kwargs, tracked=tracked)


def _root_mean_square(x: Array) -> float:
    return math.sqrt(np.square(x, dtype=np.float64).sum() / max(x.size, 1))
