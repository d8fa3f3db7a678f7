"""All that an adapter may import; see docs/backends.md.

The names in `__all__` are public. The others serve the built-in adapters, and may change.
"""

from tensorcompat import dtypes as dtypes, ops, shortcuts as shortcuts, trees as trees
from tensorcompat.autodiff import derivative_order as derivative_order, remembered as remembered
from tensorcompat.backend import (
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
from tensorcompat.checks import MEMORY_LIMIT as MEMORY_LIMIT
from tensorcompat.discovery import import_folder as import_folder
from tensorcompat.errors import ArgumentError, UnsupportedError
from tensorcompat.graph.eager import EagerAutodiff as EagerAutodiff
from tensorcompat.graph.repeating import (
    Fingerprint as Fingerprint,
    Generator as Generator,
    rewound as rewound,
)
from tensorcompat.graph.reverse import (
    Step as Step,
    backpropagate as backpropagate,
    kernel_step as kernel_step,
    rule_step as rule_step,
)
from tensorcompat.graph.saved import Region as Region, Statistics as Statistics
from tensorcompat.kernel import KERNELS, Kernel
from tensorcompat.ops.bounds import checked_index as checked_index, require_within
from tensorcompat.ops.creation import spaced_integers as spaced_integers
from tensorcompat.ops.resampling import (
    follows_sizes as follows_sizes,
    rounds_to_a_multiple as rounds_to_a_multiple,
)
from tensorcompat.ops.windows import windows_of as windows_of
from tensorcompat.quirks import Quirk as Quirk
from tensorcompat.registry import load_backend
from tensorcompat.tolerance import MOST_FLOAT32_TERMS as MOST_FLOAT32_TERMS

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
