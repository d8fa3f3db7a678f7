"""All that an adapter may import. docs/architecture.md shows how the parts fit."""

from tensorcompat import dtypes, ops, trees
from tensorcompat.autodiff import derivative_order
from tensorcompat.backend import (
    Array,
    Autodiff,
    Backend,
    FlatFunction,
    Function,
    Rule,
    Shape,
    Table,
    Tensor,
)
from tensorcompat.checks import MEMORY_LIMIT
from tensorcompat.discovery import import_folder
from tensorcompat.errors import ArgumentError, UnsupportedError
from tensorcompat.graph.eager import EagerAutodiff
from tensorcompat.graph.reverse import Step, backpropagate, kernel_step, rule_step
from tensorcompat.kernel import KERNELS, Kernel
from tensorcompat.quirks import Quirk
from tensorcompat.registry import load_backend

__all__ = [
    "KERNELS",
    "MEMORY_LIMIT",
    "ArgumentError",
    "Array",
    "Autodiff",
    "Backend",
    "EagerAutodiff",
    "FlatFunction",
    "Function",
    "Kernel",
    "Quirk",
    "Rule",
    "Shape",
    "Step",
    "Table",
    "Tensor",
    "UnsupportedError",
    "backpropagate",
    "derivative_order",
    "dtypes",
    "import_folder",
    "kernel_step",
    "load_backend",
    "ops",
    "rule_step",
    "trees",
]
