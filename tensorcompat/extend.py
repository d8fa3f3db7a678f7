"""All that a plug-in may import; see docs/backends.md.

The names in `__all__` are public. The others serve the built-in plug-ins, and may change.
"""

import typing as _typing

from tensorcompat import ops, shortcuts as shortcuts
from tensorcompat.autodiff.eager import EagerAutodiff as EagerAutodiff
from tensorcompat.autodiff.repeating import Fingerprint as Fingerprint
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
from tensorcompat.core.plugin_record import Plugin
from tensorcompat.core.plugins import load_backend, resolved as _resolved
from tensorcompat.core.quirks import Quirk as Quirk
from tensorcompat.core.seeding import seeded_block as seeded_block
from tensorcompat.core.tolerance import MOST_FLOAT32_TERMS as MOST_FLOAT32_TERMS
from tensorcompat.nn.runtime.attributes import Indexable as Indexable
from tensorcompat.ops.bounds import (
    checked_index as checked_index,
    refused_where as refused_where,
    require_within,
)
from tensorcompat.ops.creation import spaced_integers as spaced_integers
from tensorcompat.ops.filters import cubic_weights as cubic_weights
from tensorcompat.ops.linear_algebra import (
    NOT_POSITIVE_DEFINITE as NOT_POSITIVE_DEFINITE,
    SINGULAR as SINGULAR,
)
from tensorcompat.ops.resampling import (
    follows_sizes as follows_sizes,
    rounds_to_a_multiple as rounds_to_a_multiple,
)
from tensorcompat.ops.windows import windows_of as windows_of

# Imported on first use, since a backend needs none of them.
_LAZY = {
    "Builder": "ir.builder",
    "Emitter": "porting.exporting",
    "Frontend": "porting.source.frontends",
    "Source": "porting.source.interface",
    "Weight": "ir.program",
    "emit": "porting.exporting",
    "holds_nnp": "checkpoints.nnp",
    "read_checkpoint": "checkpoints.formats",
    "read_members": "checkpoints.nnp",
}

if _typing.TYPE_CHECKING:
    from tensorcompat.checkpoints.formats import read_checkpoint as read_checkpoint
    from tensorcompat.checkpoints.nnp import holds_nnp as holds_nnp, read_members as read_members
    from tensorcompat.ir.builder import Builder
    from tensorcompat.ir.program import Weight
    from tensorcompat.porting.exporting import Emitter, emit
    from tensorcompat.porting.source.frontends import Frontend
    from tensorcompat.porting.source.interface import Source
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _resolved(f"tensorcompat.{_LAZY[name]}:{name}")


__all__ = [
    "KERNELS",
    "ArgumentError",
    "Array",
    "Autodiff",
    "Backend",
    "Builder",
    "Emitter",
    "Frontend",
    "Kernel",
    "Plugin",
    "Rule",
    "Shape",
    "Source",
    "Table",
    "Tensor",
    "UnsupportedError",
    "Weight",
    "emit",
    "load_backend",
    "ops",
    "require_within",
]
