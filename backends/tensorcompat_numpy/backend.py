"""The NumPy backend. Its gradients come from tensorcompat's tape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorcompat.extend import Array, Backend, Kernel, Tensor, seeded_block
from tensorcompat_numpy.kernels import KERNELS


class NumpyBackend(Backend):
    name = "numpy"
    version = np.__version__
    tensor_types = (np.ndarray, np.generic)
    kernels = KERNELS
    follows_seeded = True

    def __init__(self) -> None:
        self._generator = np.random.default_rng()
        self._names: dict[Any, str] = {}

    @property
    def generator(self) -> np.random.Generator:
        """The one for this thread's next draw."""
        block = seeded_block()
        return np.random.default_rng(block.next_seed(self.name)) if block else self._generator

    def dtype_of(self, x: Tensor) -> str:
        # NumPy works out `dtype.name` anew on each access, which takes microseconds.
        name = self._names.get(x.dtype)
        if name is None:
            name = self._names[x.dtype] = x.dtype.name
        return f"masked {name}" if hasattr(x, "mask") else name

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return array

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [np.array(x, order="C") for x in tensors]

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        # A subclass such as np.matrix has rules of its own.
        operands = [np.asarray(x) if hasattr(x, "shape") else x for x in operands]
        with np.errstate(all="ignore"):
            result = super().run(kernel, operands, params)
        return np.asarray(result) if isinstance(result, np.generic) else result

    def manual_seed(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def random_state(self) -> Any:
        """There is nothing to rewind, since a region remembers where each of its draws began."""
        return ()


backend = NumpyBackend()
