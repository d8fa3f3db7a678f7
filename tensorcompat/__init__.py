"""Tensor ops with one meaning across PyTorch, OneFlow, nnabla and NumPy.

The names in `__all__` are public, and so are `tensorcompat.nn`, `tensorcompat.optim` and
`tensorcompat.extend`. Every other module is private.
"""

import typing as _typing
from importlib import import_module as _import_module

from tensorcompat.autodiff.custom.arrays import numpy_function as numpy_function
from tensorcompat.autodiff.custom.hooks import grad_hook as grad_hook
from tensorcompat.autodiff.custom.perturbation import spsa as spsa
from tensorcompat.autodiff.custom.rules import custom_vjp as custom_vjp
from tensorcompat.autodiff.transforms import (
    grad as grad,
    jvp as jvp,
    recompute as recompute,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from tensorcompat.core.errors import (
    ArgumentError as ArgumentError,
    BackendUnavailableError as BackendUnavailableError,
    Error as Error,
    FormatError as FormatError,
    PortError as PortError,
    UnsupportedError as UnsupportedError,
)
from tensorcompat.core.plugins import available_backends as available_backends
from tensorcompat.core.seeding import seeded as seeded
from tensorcompat.core.suggestions import missing_name as _missing_name
from tensorcompat.core.tensors import (
    asarray as asarray,
    backend_of as backend_of,
    dtype_of as dtype_of,
    manual_seed as manual_seed,
    strides as strides,
    to_numpy as to_numpy,
)
from tensorcompat.ops import *

__version__ = "0.1.0"

# Imported on first use, to keep `import tensorcompat` quick.
_LAZY = {
    "capture": "porting.api",
    "check_implementation": "testing",
    "load": "porting.model",
    "load_weights": "checkpoints",
    "port": "porting.api",
    "save_weights": "checkpoints",
}
_PACKAGES = ("nn", "optim")

if _typing.TYPE_CHECKING:
    from tensorcompat import nn as nn, optim as optim
    from tensorcompat.checkpoints import load_weights as load_weights, save_weights as save_weights
    from tensorcompat.porting.api import capture as capture, port as port
    from tensorcompat.porting.model import load as load
    from tensorcompat.testing import check_implementation as check_implementation
else:
    __all__ = [name for name, value in globals().items() if callable(value) and name[0] != "_"]
    __all__ = sorted([*__all__, *_LAZY])

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return getattr(_import_module(f"{__name__}.{_LAZY[name]}"), name)
        if name not in _PACKAGES:
            raise _missing_name(__name__, name)
        return _import_module(f"{__name__}.{name}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", *_PACKAGES]
