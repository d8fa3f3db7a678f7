"""Runs an op's definition on tensors that have only a type, to list the ops that it calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn, get_args, get_type_hints

from tensorcompat.autodiff.taped_tensor import Operators
from tensorcompat.core import dtypes
from tensorcompat.core.backend import Array, Backend, Function, Tensor
from tensorcompat.core.dispatch import OPS, adopt
from tensorcompat.core.interception import intercepting
from tensorcompat.core.kernel import Kernel
from tensorcompat.core.sizes.symbolic import SymbolicNumber, SymbolicShape
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.trees import map_values, values
from tensorcompat.ir.builtins import CREATING, FUNCTIONS, PLACING, arguments_of, result_type
from tensorcompat.ir.graph import Node, Ref
from tensorcompat.ir.interpolation import has_rounded_positions

# A kernel without parameters is the op of its name. These others are one call of an op too.
_KERNELS_AS_OPS: dict[str, Function] = {
    "amax": lambda x, dims: Node("amax", (x, dims, True)),
    "astype": lambda x, dtype: Node("astype", (x, dtype)),
    "broadcast_to": lambda x, shape: Node("broadcast_to", (x, shape)),
    "cat": lambda *tensors, dim: Node("cat", (list(tensors), dim)),
    "cumsum": lambda x, dim: Node("cumsum", (x, dim)),
    "full": lambda like, shape, value, dtype: Node("full", (shape, value), {"dtype": dtype}),
    "narrow": lambda x, dim, start, length: Node(
        "getitem", (x, (*[slice(None)] * dim, slice(start, start + length)))
    ),
    "permute": lambda x, dims: Node("permute", (x, dims)),
    "reshape": lambda x, shape: Node("reshape", (x, shape)),
    "select": lambda a, b, condition: Node("where", (condition, a, b)),
    "sum": lambda x, dims: Node("sum", (x, dims, True)),
    "take": lambda x, index, dim: Node("index_select", (x, dim, index)),
    "take_at": lambda x, *indices: Node("getitem", (x, indices)),
    "uniform": lambda like, shape: Node("uniform", (shape,)),
}


class NoDecomposition(Exception):
    """The message says why, of "its definition"."""


class TypedTensor(Operators):
    """A tensor without values. `source` is what a step holds in its place."""

    def __init__(self, recording: DefinitionRun, source: Any, found: TensorType | None) -> None:
        self.recording, self.source, self.type = recording, source, found

    @property
    def shape(self) -> Any:  # type: ignore[override]
        if self.type is None or any(size is None for size in self.type.shape):
            raise NoDecomposition("needs a shape that is not known")
        return SymbolicShape(self.type.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __bool__(self) -> NoReturn:
        raise NoDecomposition("reads a tensor's values")


class DefinitionRun:
    """One run of a definition. It goes on into those of the ops that are not `kept`."""

    def __init__(self, kept: Collection[str]) -> None:
        self._kept = kept
        # Here a Ref counts the steps, and a size is a Formula. A `constant` holds its array as
        # bytes, dtype and shape, so that two recordings can be compared.
        self.steps: list[Node] = []

    def run(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if op in CREATING:
            kwargs = {**kwargs, "like": TypedTensor(self, None, TensorType("float32", ()))}
        with intercepting(lambda inner, _, args, kwargs: self.call(inner, args, kwargs)):
            return inspect.unwrap(FUNCTIONS[op])(*args, **kwargs)

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        kwargs = {name: value for name, value in kwargs.items() if name not in PLACING}
        if kwargs.get("dtype") is not None:
            kwargs["dtype"] = dtypes.parse(kwargs["dtype"])
        arguments = arguments_of(Node(op, tuple(args), kwargs))
        if op == "interpolate" and has_rounded_positions(arguments):
            op = "interpolate_exactly"
        if op not in self._kept:
            return self.run(op, args, kwargs)
        types = map_values(lambda x: x.type if isinstance(x, TypedTensor) else x, arguments)
        # A rule would take an operand of unknown type for one that is left out.
        is_known = all(x.type is not None for x in values(arguments) if isinstance(x, TypedTensor))
        found = result_type(op, types) if is_known else None
        results = self._add(Node(op, stored(tuple(args)), stored(kwargs)), found)
        named = _named_tuple_of(op) if isinstance(results, tuple) else None
        return named(*results) if named else results

    def kernel(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        if kernel.name in _KERNELS_AS_OPS:
            node = _KERNELS_AS_OPS[kernel.name](*operands, **params)
        elif not kernel.is_atomic:
            return kernel.decompose(operands, params)
        else:
            node = Node(kernel.name, tuple(operands), params)
            if params or kernel.name not in OPS:
                raise _without_an_op(kernel)
        if node.op not in self._kept:
            raise _without_an_op(kernel)
        return self.call(node.op, node.args, node.kwargs)

    def constant(self, array: Array) -> TypedTensor | tuple[object, ...]:
        step = Node("constant", (array.tobytes(), array.dtype.name, array.shape))
        return self._add(step, TensorType(array.dtype.name, array.shape))

    def _add(self, step: Node, found: Any) -> TypedTensor | tuple[object, ...]:
        self.steps.append(step)
        result = Ref(len(self.steps) - 1)
        if not isinstance(found, list):
            return TypedTensor(self, result, found)
        return tuple(self._add(Node("item", (result, at)), x) for at, x in enumerate(found))


@functools.cache
def _named_tuple_of(op: str) -> Any:
    """A definition may pick an op's result by name, as in `sort(x).indices`."""
    returned = get_type_hints(inspect.unwrap(FUNCTIONS[op]))["return"]
    return next((x for x in (returned, *get_args(returned)) if hasattr(x, "_fields")), None)


def stored(tree: Any) -> Any:
    """As a step holds it."""

    def store(x: Any) -> Any:
        if isinstance(x, TypedTensor):
            return x.source
        return x.formula if type(x) is SymbolicNumber else x

    return map_values(store, tree)


def _without_an_op(kernel: Kernel) -> NoDecomposition:
    if kernel.decomposition is None:
        return NoDecomposition(f"calls the primitive {kernel.name}")
    # The gradients of its parts would be wrong, or it would not have them.
    return NoDecomposition(f"calls the kernel {kernel.name}, which has gradient rules of its own")


class _TypedTensorBackend(Backend):
    name = "placeholder"
    tensor_types = (TypedTensor,)
    # Otherwise one set of seeded numbers would be recorded as a constant.
    follows_seeded = True

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        recording = next(x.recording for x in operands if isinstance(x, TypedTensor))
        return recording.kernel(kernel, operands, params)

    def dtype_of(self, x: Tensor) -> str:
        if x.type is None or x.type.dtype is None:
            raise NoDecomposition("needs a dtype that is not known")
        return str(x.type.dtype)

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return like.recording.constant(array)

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        raise NoDecomposition("reads a tensor's values")

    def is_compiling(self) -> bool:
        return True

    def uses_host_memory(self, x: Tensor) -> bool:
        return False

    def manual_seed(self, seed: int) -> None:
        """Nothing is drawn here."""


adopt(TypedTensor, _TypedTensorBackend())
