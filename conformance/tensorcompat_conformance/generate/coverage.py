"""The classes of input that a case falls into, so that a report can show what was reached."""

from __future__ import annotations

import numpy as np

from tensorcompat_conformance.generate.case import Case

_LAYOUT_CLASSES = {
    "transposed": "non-contiguous",
    "channels last": "non-contiguous",
    "gapped": "non-contiguous",
    "offset": "offset",
}


def classes_of(case: Case) -> set[str]:
    arrays = case.viewed()
    floats = [x for x in arrays if x.dtype.kind == "f"]
    found = {
        "0-d": any(x.ndim == 0 for x in arrays),
        "empty": any(x.size == 0 for x in arrays),
        "size-1 axis": any(1 in x.shape for x in arrays),
        "unequal ranks": len({x.ndim for x in arrays}) > 1,
        "mixed dtypes": len({x.dtype for x in arrays}) > 1,
        "integers": any(x.dtype.kind == "i" for x in arrays),
        "bools": any(x.dtype.kind == "b" for x in arrays),
        "exact zeros": any((x == 0).any() for x in floats),
        "NaN": any(np.isnan(x).any() for x in floats),
        "infinities": any(np.isinf(x).any() for x in floats),
        "large integers": any(x.dtype.kind == "i" and (abs(x) >= 2**24).any() for x in arrays),
        "ties": any(np.unique(x).size < x.size for x in floats),
    }
    layouts = {_LAYOUT_CLASSES[layout] for layout in case.layouts if layout != "plain"}
    # A generator may have moved such values into the op's domain, so only the arrays count.
    aimed = set(case.labels) - {"NaN", "infinities", "minus infinity"}
    return {name for name, reached in found.items() if reached} | layouts | aimed
