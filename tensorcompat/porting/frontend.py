"""What a built-in frontend may import beside `tensorcompat.extend`."""

from tensorcompat.core.errors import FormatError, PortError
from tensorcompat.core.frames import frames_of, is_library, running_frames, source_line
from tensorcompat.core.interception import intercepting
from tensorcompat.core.patching import replaced
from tensorcompat.core.sizes import symbolic
from tensorcompat.core.sizes.symbolic import always_equal
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.core.sizes.unknown import UnknownSizeError
from tensorcompat.ir.builder import Builder, Length, Number, Size, UntranslatableError, Value
from tensorcompat.ir.builtins import is_random
from tensorcompat.ir.graph import Graph
from tensorcompat.ir.nesting import ModuleScope
from tensorcompat.ir.program import Weight
from tensorcompat.ir.signature import Signature, plain
from tensorcompat.ops.result_types import broadcast_shape, resolved_shape
from tensorcompat.porting.capture.caches import tensors_in
from tensorcompat.porting.capture.follow_sizes import record_for_all_sizes
from tensorcompat.porting.capture.history import require_no_history
from tensorcompat.porting.capture.symbolic_builtins import (
    keeping_numbers_symbolic,
    only_libraries,
    standing_in,
)
from tensorcompat.porting.capture.unknowns import Unknown
from tensorcompat.porting.source import module_state
from tensorcompat.porting.source.interface import Call, Examples, Source, Subject, positional_names
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat.porting.source.variables import ABSENT, Reach, Variable, is_memoized
from tensorcompat.porting.translate import value_shapes
from tensorcompat.porting.translate.arguments import (
    Dims,
    Lengths,
    PerAxis,
    TensorOrNumber,
    key_along,
    per_axis,
)
from tensorcompat.porting.translate.inplace_writes import Alias
from tensorcompat.porting.translate.op_calls import add_op_call, without_placement
from tensorcompat.porting.translate.table import Translation, TranslationTable, same_as
from tensorcompat.porting.translate.writer import Operand, TensorInfo, Writer, order_after_moving
from tensorcompat.porting.verify.size_rules import without_sizes_of_one

__all__ = [
    "ABSENT",
    "Alias",
    "Builder",
    "Call",
    "Dims",
    "Draws",
    "Examples",
    "FormatError",
    "Graph",
    "Length",
    "Lengths",
    "ModuleScope",
    "Number",
    "Operand",
    "PerAxis",
    "PortError",
    "Reach",
    "Signature",
    "Size",
    "SizeTracker",
    "Source",
    "Subject",
    "TensorInfo",
    "TensorOrNumber",
    "Translation",
    "TranslationTable",
    "Unknown",
    "UnknownSizeError",
    "UntranslatableError",
    "Value",
    "Variable",
    "Weight",
    "Writer",
    "add_op_call",
    "always_equal",
    "broadcast_shape",
    "frames_of",
    "intercepting",
    "is_library",
    "is_memoized",
    "is_random",
    "keeping_numbers_symbolic",
    "key_along",
    "module_state",
    "only_libraries",
    "order_after_moving",
    "per_axis",
    "plain",
    "positional_names",
    "record_for_all_sizes",
    "replaced",
    "require_no_history",
    "resolved_shape",
    "running_frames",
    "same_as",
    "source_line",
    "standing_in",
    "symbolic",
    "tensors_in",
    "value_shapes",
    "without_placement",
    "without_sizes_of_one",
]
