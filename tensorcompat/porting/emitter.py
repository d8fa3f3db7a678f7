"""What a built-in emitter may import beside `tensorcompat.extend` and `tensorcompat.codegen`."""

from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat.core.errors import PortError
from tensorcompat.ir.builtins import CREATING, FUNCTIONS, arguments_of, is_random
from tensorcompat.ir.graph import GIVEN, Graph, Node, Ref, map_refs, refs
from tensorcompat.ir.passes.copy_outputs import with_outputs_of_their_own
from tensorcompat.ir.passes.rewriting import rewritten, with_permutes_joined
from tensorcompat.ir.program import Program, Weight, first_names, to_first_names
from tensorcompat.ir.signature import Signature, Slot
from tensorcompat.porting.captured import Captured
from tensorcompat.porting.verify.run_once import BUFFER, GRADIENT, Observation, named_outputs
from tensorcompat.porting.verify.tolerances import Trial
from tensorcompat.porting.verify.verifier import Verifier

__all__ = [
    "BUFFER",
    "CREATING",
    "FLOATS",
    "FUNCTIONS",
    "GIVEN",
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
    "Verifier",
    "Weight",
    "arguments_of",
    "find_backend",
    "first_names",
    "is_random",
    "map_refs",
    "named_outputs",
    "refs",
    "rewritten",
    "to_first_names",
    "with_outputs_of_their_own",
    "with_permutes_joined",
]
