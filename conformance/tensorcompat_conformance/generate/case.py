"""One generated call, as plain data that can be sent to a worker."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import tensorcompat as tc
from tensorcompat.core import dtypes, trees
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.tolerance import stored_as

# Among the arguments, {"leaf": 2} stands for a tensor, and this for the name of the backend.
THIS_BACKEND = {"backend": True}
# The label of a case whose result is random, and is judged by its distribution.
RANDOM = "random result"


@dataclass
class Case:
    op: str
    dtype: str
    args: list[Any]
    kwargs: dict[str, Any]
    # The tensors as they are stored, and the view through which the op sees each.
    leaves: list[Array]
    layouts: list[str]
    # The leaves that gradients are taken by.
    wrt: list[int] = field(default_factory=list)
    # Picks the backend's mode, and other details that should not change the result.
    variant: int = 0
    # The second-order or recompute route that is run besides the value and the gradient.
    extra_route: str = "vjp_of_vjp"
    seed: int = 0
    # The classes of input that the generator aimed at.
    labels: list[str] = field(default_factory=list)

    def meant(self, dtype: str) -> str:
        """In a case of a half dtype, float32 stands for it, in arrays and in arguments."""
        return self.dtype if dtype == "float32" and self.dtype in dtypes.HALVES else dtype

    def dtype_of(self, array: Array) -> str:
        return self.meant(name_of(array.dtype))

    def is_large(self) -> bool:
        """Whether its intermediate results are enough to set a run's peak memory."""
        return sum(leaf.size for leaf in self.leaves) > 2**16

    def arguments(self, tensors: Sequence[Any], backend: Any) -> tuple[list[Any], dict[str, Any]]:
        def fill(value: Any) -> Any:
            if isinstance(value, str):
                return self.meant(value)
            if isinstance(value, dict):
                return tensors[value["leaf"]] if "leaf" in value else backend
            if isinstance(value, (tuple, list)):
                return type(value)(fill(item) for item in value)
            return value

        return fill(self.args), {name: fill(value) for name, value in self.kwargs.items()}

    def call(self, leaves: Sequence[Tensor], backend: str) -> Any:
        seen = [view(x, layout) for x, layout in zip(leaves, self.layouts, strict=True)]
        args, kwargs = self.arguments(seen, backend)
        return OPS[self.op].function(*args, **kwargs)

    def differentiable(self, leaves: Sequence[Tensor], backend: str) -> Callable[..., list[Tensor]]:
        """The call as a function from the leaves in `wrt` to its float results."""

        def function(*chosen: Tensor) -> list[Tensor]:
            replaced = dict(zip(self.wrt, chosen, strict=True))
            result = self.call([replaced.get(i, x) for i, x in enumerate(leaves)], backend)
            return [out for out in trees.leaves(result) if dtypes.is_float(tc.dtype_of(out))]

        return function

    def viewed(self, leaves: Sequence[Array] | None = None) -> list[Array]:
        """The arrays that the op sees, made without any op."""
        return list(map(_seen, leaves or self.leaves, self.layouts))

    def reference(self, leaves: Sequence[Array] | None = None) -> list[Array]:
        arrays = [widened(x) for x in self.viewed(leaves)]
        # The reference's own running sums would use up the tolerance of float64.
        if self.dtype == "float64" and "long reduction" in self.labels:
            arrays = [x.astype(np.longdouble) if x.dtype.kind == "f" else x for x in arrays]
        elif self.kwargs.get("dtype") == "float64" and "long reduction" in self.labels:
            arrays = [x.astype(np.longdouble) for x in arrays]
        args, kwargs = replace(self, dtype=stored_as(self.dtype)).arguments(arrays, "numpy")
        with np.errstate(all="ignore"):
            result = OPS[self.op].reference(*args, **kwargs)
            return [widened(np.asarray(out)) for out in trees.leaves(result)]


_KEYS: dict[str, Callable[[int], tuple[slice, ...]]] = {
    "offset": lambda rank: (slice(1, None),),
    "gapped": lambda rank: (*[slice(None)] * (rank - 1), slice(1, None)),
}


ORDERS: dict[str, Callable[[int], tuple[int, ...]]] = {
    "transposed": lambda rank: tuple(reversed(range(rank))),
    # torch has kernels of their own for images that are stored so.
    "channels last": lambda rank: (0, rank - 1, *range(1, rank - 1))[:rank],
}


def _seen(x: Array, layout: str) -> Array:
    if layout in ORDERS:
        return x.transpose(ORDERS[layout](x.ndim))
    return x if layout == "plain" else x[_KEYS[layout](x.ndim)]


def view_call(layout: str, rank: int) -> tuple[str, Any]:
    """The op, and its argument, that turn a stored leaf into what the case's op sees."""
    if layout in ORDERS:
        return "permute", ORDERS[layout](rank)
    return "getitem", _KEYS[layout](rank)


def view(x: Tensor, layout: str) -> Tensor:
    if layout == "plain":
        return x
    op, argument = view_call(layout, len(x.shape))
    return OPS[op].function(x, argument)


def stored(seen: Array, layout: str) -> Array:
    """The leaf whose view is `seen`. What the view leaves out is 7, so that reading it shows."""
    if layout == "plain":
        return seen
    if layout in ORDERS:
        return np.array(seen.transpose(np.argsort(ORDERS[layout](seen.ndim))), order="C")
    pads = [(0, 0)] * seen.ndim
    pads[0 if layout == "offset" else -1] = (1, 0)
    return np.pad(seen, pads, constant_values=seen.dtype.type(7))


def widened(x: Array) -> Array:
    return x.astype({"f": np.float64, "i": np.int64}.get(x.dtype.kind, x.dtype))


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works out `dtype.name` anew each time, which takes as long as a small op."""
    return dtype.name
