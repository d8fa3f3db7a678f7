"""Imitates rounding, to learn how far that can move a result: a backend that nudges each step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat.autodiff.taped_tensor import Operators
from tensorcompat.core import plugins, trees
from tensorcompat.core.backend import Array, Backend, Tensor
from tensorcompat.core.dispatch import adopt
from tensorcompat.core.kernel import Kernel
from tensorcompat.porting.verify.projections import HUGE

# These ops only compare and pick, so on the same operands every framework must decide alike.
EXACT = frozenset(
    """abs adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d amax amin argmax argmin
    argsort astype ceil clamp cummax cummin eq floor ge gt hardtanh kthvalue le lt masked_fill max
    max_pool1d max_pool2d max_pool3d maximum median min minimum mode nanmedian ne relu relu6
    searchsorted sign sort topk trunc unique unique_consecutive where""".split()  # noqa: SIM905
)
# Those of a float64's bits that a number with 12 significant ones leaves zero.
_LOW_BITS = 2**41 - 1


class Nudge:
    """Moves each operand of each arithmetic step by up to `size` of itself."""

    def __init__(self, size: float, seed: int) -> None:
        self._size, self._numbers = size, np.random.default_rng(seed)

    def tensor(self, array: Array) -> Tensor:
        """What is computed from it is nudged, and so are the gradients."""
        return _Nudged(array, self)

    def factors(self, array: Array) -> Array:
        shifts = self._numbers.uniform(-1, 1, min(array.size, 4099))
        factors = 1 + self._size * (shifts + np.sign(shifts)) / 2
        return np.asarray(np.resize(factors, array.shape), array.dtype)

    def moved(self, array: Array) -> Array:
        """Integers and short fractions stay. They are exact, and may be indices or masks."""
        if array.dtype != np.float64 or not self._size:
            return array
        size = np.abs(array)
        is_long = (array.view(np.int64) & _LOW_BITS != 0) & (size < HUGE)
        moves = is_long & ((array != np.rint(array)) | (size > 2**24))
        with np.errstate(all="ignore"):
            return np.where(moves, array * self.factors(array), array)


def nudges(size: float) -> Iterator[Nudge]:
    """The first moves nothing. Others are measured from it, so a faulty backend adds no noise.

    The next two are opposites, so that one of them flips what rounding can flip.
    """
    for sign, seed in ((0, 0), (1, 0), (-1, 0), (1, 1)):
        yield Nudge(sign * size, seed)


class _Nudged(Operators):
    def __init__(self, array: Array, nudge: Nudge) -> None:
        self.array, self.nudge, self.shape = np.asarray(array), nudge, array.shape


class _NudgingBackend(Backend):
    name = "nudging"
    tensor_types = (_Nudged,)

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        numpy = plugins.load_backend("numpy")
        if kernel.name not in numpy.kernels:
            return kernel.decompose(operands, params)
        nudge = next(x.nudge for x in operands if type(x) is _Nudged)
        is_continuous = kernel.vjp is not None or kernel.decomposition is not None
        rounds = kernel.rounds and is_continuous and kernel.name not in EXACT
        arrays = [
            (nudge.moved(x.array) if rounds else x.array) if type(x) is _Nudged else x
            for x in operands
        ]
        return trees.map_leaves(nudge.tensor, numpy.run(kernel, arrays, params))

    def dtype_of(self, x: Tensor) -> str:
        return plugins.load_backend("numpy").dtype_of(x.array)

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return _Nudged(array, like.nudge)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [np.array(x.array, order="C") for x in tensors]

    def manual_seed(self, seed: int) -> None:
        """All draws are given."""


adopt(_Nudged, _NudgingBackend())
