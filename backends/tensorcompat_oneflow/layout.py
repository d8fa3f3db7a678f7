"""Guards against OneFlow's views.

`detach` forgets a view's storage offset, so a view of the detached tensor reads the wrong
elements. Autograd detaches every tensor that it saves.
"""

from __future__ import annotations

from tensorcompat.extend import Tensor, UnsupportedError

# Above this many axes, some kernels give wrong results or end the process. They get a reshape.
SAFE_RANK = 7


def packed(x: Tensor) -> Tensor:
    """`x` in contiguous memory, with no offset."""
    if x.is_lazy:
        raise UnsupportedError("ops cannot run inside oneflow.nn.Graph, which hides their values")
    contiguous = x.is_contiguous()
    if (contiguous and not x.storage_offset()) or 0 in x.shape:
        return x
    return x.clone() if contiguous else x.contiguous()


def viewable(x: Tensor) -> Tensor:
    """`x`, safe to take a view of. A leaf may be a detached view, and nothing tells if it is."""
    return x.clone() if x.is_leaf else x
