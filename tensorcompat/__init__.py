"""Tensor ops with one meaning across PyTorch, OneFlow, nnabla and NumPy.

The names in `__all__` are public, and so is `tensorcompat.extend`. Every other module is private.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from tensorcompat.autodiff import grad as grad
from tensorcompat.autodiff import jvp as jvp
from tensorcompat.autodiff import recompute as recompute
from tensorcompat.autodiff import vjp as vjp
from tensorcompat.errors import ArgumentError as ArgumentError
from tensorcompat.errors import BackendUnavailableError as BackendUnavailableError
from tensorcompat.errors import Error as Error
from tensorcompat.errors import FormatError as FormatError
from tensorcompat.errors import PortError as PortError
from tensorcompat.errors import UnsupportedError as UnsupportedError
from tensorcompat.ops import *
from tensorcompat.registry import available_backends as available_backends
from tensorcompat.tensors import asarray as asarray
from tensorcompat.tensors import backend_of as backend_of
from tensorcompat.tensors import dtype_of as dtype_of
from tensorcompat.tensors import manual_seed as manual_seed
from tensorcompat.tensors import strides as strides
from tensorcompat.tensors import to_numpy as to_numpy

__version__ = "0.1.0"

if not _TYPE_CHECKING:
    __all__ = sorted(
        name for name, value in globals().items() if callable(value) and not name.startswith("_")
    )

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
