"""What a built-in emitter may import beside `tensorcompat.extend` and `tensorcompat.codegen`."""

from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat.core.errors import PortError
from tensorcompat.ir.builtins import CREATING, arguments_of, is_random
from tensorcompat.ir.graph import Graph, Node, Ref, refs
from tensorcompat.ir.passes.copy_outputs import with_outputs_of_their_own
from tensorcompat.ir.passes.decompose import decomposed
from tensorcompat.ir.passes.rewriting import with_permutes_joined
from tensorcompat.ir.program import Program, Weight
from tensorcompat.ir.signature import Signature, Slot
from tensorcompat.ir.types import types_of
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.verify.run_once import BUFFER, GRADIENT, Observation, named_outputs
from tensorcompat.porting.verify.trials import Trial

__all__ = [
    "BUFFER",
    "CREATING",
    "FLOATS",
    "GRADIENT",
    "INTEGERS",
    "Captured",
    "Graph",
    "Node",
    "Observation",
    "PortError",
    "Program",
    "Ref",
    "Signature",
    "Slot",
    "Trial",
    "Weight",
    "arguments_of",
    "decomposed",
    "is_random",
    "named_outputs",
    "refs",
    "types_of",
    "with_outputs_of_their_own",
    "with_permutes_joined",
]
