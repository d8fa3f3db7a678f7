"""All that an adapter's `capture` module may import beside `tensorcompat.extend`.

That module defines `source_for(model)`, which gives a Source.
"""

from tensorcompat.errors import FormatError, PortError
from tensorcompat.porting import grids, holdings
from tensorcompat.porting.aliases import Alias
from tensorcompat.porting.blueprint import Weight
from tensorcompat.porting.builder import Builder, Handle, Size, UntranslatableError, Value
from tensorcompat.porting.caches import tensors_in
from tensorcompat.porting.checkpoints.formats import read_checkpoint
from tensorcompat.porting.checkpoints.nnp import read_members
from tensorcompat.porting.distributions import random_integers
from tensorcompat.porting.draws import Draws
from tensorcompat.porting.formulas import Formulas, key_along, per_axis
from tensorcompat.porting.fresh import recipes_for
from tensorcompat.porting.graph import Graph
from tensorcompat.porting.history import require_no_history
from tensorcompat.porting.interception import intercepting
from tensorcompat.porting.reach import ABSENT, Reach, Variable, is_memoized
from tensorcompat.porting.signature import plain
from tensorcompat.porting.sizes import symbolic
from tensorcompat.porting.sizes.recording import record_for_all_sizes
from tensorcompat.porting.sizes.rules import without_sizes_of_one
from tensorcompat.porting.sizes.shape_rules import broadcast_shape, resolved_shape
from tensorcompat.porting.sizes.stand_ins import (
    keeping_numbers_symbolic,
    only_libraries,
    standing_in,
)
from tensorcompat.porting.sizes.symbolic import always_equal
from tensorcompat.porting.sizes.tracker import SizeTracker, is_library
from tensorcompat.porting.source import Call, Examples, Source, Subject, positional_names
from tensorcompat.porting.unknowns import Unknown

__all__ = [
    "ABSENT",
    "Alias",
    "Builder",
    "Call",
    "Draws",
    "Examples",
    "FormatError",
    "Formulas",
    "Graph",
    "Handle",
    "PortError",
    "Reach",
    "Size",
    "SizeTracker",
    "Source",
    "Subject",
    "Unknown",
    "UntranslatableError",
    "Value",
    "Variable",
    "Weight",
    "always_equal",
    "broadcast_shape",
    "grids",
    "holdings",
    "intercepting",
    "is_library",
    "is_memoized",
    "keeping_numbers_symbolic",
    "key_along",
    "only_libraries",
    "per_axis",
    "plain",
    "positional_names",
    "random_integers",
    "read_checkpoint",
    "read_members",
    "recipes_for",
    "record_for_all_sizes",
    "require_no_history",
    "resolved_shape",
    "standing_in",
    "symbolic",
    "tensors_in",
    "without_sizes_of_one",
]
