"""All that an adapter may import; see docs/backends.md.

The names in `__all__` are public. The others serve the built-in adapters, and may change.
"""

from tensorcompat import ops, shortcuts as shortcuts
from tensorcompat.autodiff.eager import EagerAutodiff as EagerAutodiff
from tensorcompat.autodiff.repeating import (
    Fingerprint as Fingerprint,
    Generator as Generator,
    rewound as rewound,
)
from tensorcompat.autodiff.reverse import (
    Step as Step,
    backpropagate as backpropagate,
    kernel_step as kernel_step,
    rule_step as rule_step,
)
from tensorcompat.autodiff.saved_tensors import Region as Region, Statistics as Statistics
from tensorcompat.autodiff.transforms import (
    derivative_order as derivative_order,
    remembered as remembered,
)
from tensorcompat.core import dtypes as dtypes, trees as trees
from tensorcompat.core.backend import (
    Array,
    Autodiff,
    Backend,
    FlatFunction as FlatFunction,
    Function as Function,
    Rule,
    Shape,
    Table,
    Tensor,
)
from tensorcompat.core.checks import MEMORY_LIMIT as MEMORY_LIMIT
from tensorcompat.core.discovery import import_folder as import_folder
from tensorcompat.core.errors import ArgumentError, UnsupportedError
from tensorcompat.core.kernel import KERNELS, Kernel
from tensorcompat.core.plugins import load_backend
from tensorcompat.core.quirks import Quirk as Quirk
from tensorcompat.core.tolerance import MOST_FLOAT32_TERMS as MOST_FLOAT32_TERMS
from tensorcompat.ops.bounds import checked_index as checked_index, require_within
from tensorcompat.ops.creation import spaced_integers as spaced_integers
from tensorcompat.ops.resampling import (
    follows_sizes as follows_sizes,
    rounds_to_a_multiple as rounds_to_a_multiple,
)
from tensorcompat.ops.windows import windows_of as windows_of

__all__ = [
    "KERNELS",
    "ArgumentError",
    "Array",
    "Autodiff",
    "Backend",
    "Kernel",
    "Rule",
    "Shape",
    "Table",
    "Tensor",
    "UnsupportedError",
    "load_backend",
    "ops",
    "require_within",
]
