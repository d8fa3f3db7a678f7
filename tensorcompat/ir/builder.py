"""Writes a graph. `g.relu(x)` adds a node that calls `tc.relu`, and so on for the vocabulary."""

from __future__ import annotations

import functools
import hashlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from tensorcompat.core import dtypes
from tensorcompat.core.backend import Array
from tensorcompat.core.dtypes import DTypeName
from tensorcompat.core.errors import PortError
from tensorcompat.core.interrupts import interruptible
from tensorcompat.core.sizes.algebra import Formula
from tensorcompat.core.sizes.symbolic import SymbolicNumber, symbolic_sizes, variables_in
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.core.trees import map_values, values
from tensorcompat.ir.builtins import FUNCTIONS, arguments_of
from tensorcompat.ir.graph import GIVEN, MODULE, Block, Graph, Node, Ref, map_refs
from tensorcompat.ir.nesting import Calls, ModuleScope, RecomputeScope, Scope, calls_to, nested
from tensorcompat.ir.signature import Signature
from tensorcompat.ir.sizes.shapes import Shapes
from tensorcompat.ir.types import Types

_PLAIN = (bool, int, float, str, type(None), type(...))

_TensorOperator: TypeAlias = "Callable[[Value, Value | Number], Value]"
_SizeOperator: TypeAlias = "Callable[[Size, Number], Size]"


class UntranslatableError(PortError):
    """A call has no translation, or none for these arguments. Other sizes would not help."""


class NodeResult:
    """The result of a node, whose value is not known yet."""

    __slots__ = ("builder", "node")

    def __init__(self, builder: Builder, node: int) -> None:
        self.builder, self.node = builder, node

    def __bool__(self) -> NoReturn:
        raise UntranslatableError("it would have to branch on a value that is not known yet")


def _tensor_operators(op: str) -> tuple[_TensorOperator, _TensorOperator]:
    """The operator, and its reflection."""
    return lambda x, y: x.builder.call(op, x, y), lambda x, y: x.builder.call(op, y, x)


def _size_operators(function: str) -> tuple[_SizeOperator, _SizeOperator]:
    def apply(g: Builder, *operands: object) -> Size:
        has_tensor = any(isinstance(x, Value) for x in operands)
        return cast(Size, NotImplemented if has_tensor else g.call(f"size.{function}", *operands))

    return lambda x, y: apply(x.builder, x, y), lambda x, y: apply(x.builder, y, x)


class Value(NodeResult):
    """A tensor, or the tuple that an op gives. Asking for its type limits no size."""

    __slots__ = ()
    __add__, __radd__ = _tensor_operators("add")
    __sub__, __rsub__ = _tensor_operators("sub")
    __mul__, __rmul__ = _tensor_operators("mul")
    __truediv__, __rtruediv__ = _tensor_operators("div")

    def __neg__(self) -> Value:
        return self.builder.call("neg", self)

    @property
    def dtype(self) -> str | None:
        return self.builder.type_of(self).dtype

    @property
    def ndim(self) -> int:
        return self.builder.type_of(self).ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        """A size that may vary is a symbolic number if the builder follows it, and else a Size."""
        sizes = enumerate(self.builder.type_of(self).shape)
        return tuple(
            self.builder.size(self, axis) if size is None or type(size) is Formula else size
            for axis, size in sizes
        )


class Size(NodeResult):
    """A Python number that follows from the inputs' shapes. It stands wherever a number may.

    `==` compares the handles; `g.calculate("eq", a, b)` compares the numbers.
    """

    __slots__ = ()
    __add__, __radd__ = _size_operators("add")
    __sub__, __rsub__ = _size_operators("sub")
    __mul__, __rmul__ = _size_operators("mul")
    __floordiv__, __rfloordiv__ = _size_operators("floordiv")
    __mod__, __rmod__ = _size_operators("mod")
    __truediv__, __rtruediv__ = _size_operators("truediv")
    __lt__, __gt__ = _size_operators("lt")
    __le__, __ge__ = _size_operators("le")

    def __neg__(self) -> Size:
        return 0 - self


# Each is a Size if it is known only when the port runs.
Number: TypeAlias = float | Size
Length: TypeAlias = int | Size


class Builder:
    """`in_module` and `recomputed` make blocks. A frontend that learns the module only with each
    op sets `calls` before it adds the op's nodes, or `module` if it knows no more than a path.

    Values know their types, given a `signature` and once the weights are declared. With a
    `tracker`, it takes symbolic numbers as arguments, and gives them for the sizes that vary.
    """

    def __init__(
        self, signature: Signature | None = None, tracker: SizeTracker | None = None
    ) -> None:
        self.signature = signature
        self.calls: Calls = ()
        self._slots = signature.slots if signature else ()
        self._shapes = Shapes(tracker) if tracker and tracker.followed else None
        self._formulas: dict[Formula, Any] = {}
        # The nodes that hold blocks are made at the end, from the scopes of these.
        self.nodes: list[Node] = []
        self._scopes: list[Scope] = []
        example = tracker.sizes if tracker else {}
        fixed = example.keys() - tracker.followed if tracker else ()
        self._types = Types(self.nodes, signature, example, fixed)
        self._regions: tuple[RecomputeScope, ...] = ()
        self._constants: dict[str, Array] = {}
        self._shared: dict[str, NodeResult] = {}
        self._refusals: dict[str, list[str]] = {}
        self._notes: dict[str, None] = {}

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op not in FUNCTIONS:
            raise AttributeError(f"there is no op {op!r}")
        return functools.partial(self.call, op)

    def call(self, op: str, /, *args: object, **kwargs: object) -> Value:
        return cast(Value, self._add(op, args, kwargs))

    def size(self, x: NodeResult, dim: int) -> Size:
        return cast(Size, self.call("size", x, dim))

    def calculate(self, function: str, *operands: Number) -> Number:
        """A function of sizes, such as "max". Of plain numbers, it gives a plain number."""
        return cast(Number, self.call(f"size.{function}", *operands))

    def _add(self, op: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if op not in FUNCTIONS:
            raise UntranslatableError(f"there is no op {op!r}")
        node = Node(op, self._stored(args), self._stored(kwargs))
        try:
            arguments = arguments_of(node)
        except TypeError as error:
            raise TypeError(f"wrong arguments for the op {op!r}: {error}") from None
        if node.is_size and op != "size" and not node.reads():
            return FUNCTIONS[op](*node.args)
        key = repr((op, node.args)) if node.is_size or op in (*GIVEN, "require") else None
        if key in self._shared:
            return self._shared[key]
        self.nodes.append(node)
        self._scopes.append(Scope(self.calls, self._regions))
        handle = (Size if node.is_size else Value)(self, len(self.nodes) - 1)
        if key is not None:
            self._shared[key] = handle
        if self._shapes is not None:
            self._shapes.add(node, arguments)
            if op == "input":
                slot = self._slots[node.args[0]]
                shape = slot.shape_at(symbolic_sizes(self._shapes.tracker))
                self._shapes.declare(handle.node, shape, slot.dtype)
        return handle

    def declare(self, value: Value, shape: Sequence[Any], dtype: str) -> Value:
        """Tells the type of a value that no op computes, such as a weight."""
        name = cast(DTypeName, dtype)
        self._types.declare(value.node, shape, name)
        if self._shapes is not None:
            self._shapes.declare(value.node, shape, name)
        return value

    def type_of(self, value: Value) -> TensorType:
        followed = self._shapes and self._shapes.type_of(value.node)
        if not isinstance(found := followed or self._types[value.node], TensorType):
            raise UntranslatableError("it needs the rank of a tensor, which is not known")
        return found

    def shape(self, value: Value, actual: Sequence[int]) -> tuple[Any, ...]:
        """With a symbolic number for each size that varies. `actual` is the source's own shape."""
        return tuple(actual) if self._shapes is None else self._shapes.shape(value.node, actual)

    def variables_of(self, tree: Any) -> frozenset[str]:
        """The variable sizes on which these values and numbers may depend."""
        if self._shapes is None:
            return frozenset()
        nodes = (x.node for x in values(tree) if isinstance(x, NodeResult))
        return variables_in(tree).union(*(self._shapes.variables[node] for node in nodes))

    def specialize(self, tree: Any) -> None:
        """Says that the graph depends on what these values and numbers are in this recording."""
        if self._shapes is not None:
            self._shapes.tracker.specialize(self.variables_of(tree))

    @property
    def variable_sizes(self) -> dict[str, tuple[int, int]]:
        """By name: the first input and axis that have the size."""
        return {
            name: (position, axis)
            for position, slot in reversed(list(enumerate(self._slots)))
            for axis, name in reversed(list(enumerate(slot.shape)))
            if isinstance(name, str)
        }

    def variable_size(self, name: str) -> Size:
        position, axis = self.variable_sizes[name]
        return self.size(self.input(position), axis)

    def computed(self, x: Any) -> Any:
        """The Size of a formula."""
        if not isinstance(x, Formula):
            return x
        if x not in self._formulas:
            if x.function == "variable":
                self._formulas[x] = self.variable_size(*x.operands)
            elif x.function == "polynomial":
                self._formulas[x] = self._polynomial(x)
            else:
                self._formulas[x] = self.calculate(x.function, *map(self.computed, x.operands))
        return self._formulas[x]

    def _polynomial(self, x: Formula) -> Any:
        total = None
        for factors, by in sorted(x.terms.items(), key=lambda term: term[1] < 0):
            scale = by if total is None else abs(by)
            parts = [*[scale] * (scale != 1 or not factors), *map(self.computed, factors)]
            term = functools.reduce(operator.mul, parts)
            total = term if total is None else total + term if by > 0 else total - term
        return total

    def items(self, results: Value, count: int) -> list[Value]:
        return [self.call("item", results, position) for position in range(count)]

    def constant(self, data: ArrayLike) -> Value:
        """A tensor that is never trained. Give `data` its dtype: NumPy's floats are float64."""
        array = np.array(data, order="C")
        if array.dtype.name not in dtypes.DTYPES:
            raise UntranslatableError(f"it reads a constant of dtype {array.dtype.name}")
        bits = array.view(f"u{array.itemsize}")  # As floats, 0.0 and -0.0 are equal.
        if array.size and (array == array.flat[0]).all() and (bits == bits.flat[0]).all():
            # As a node, its shape can follow the batch.
            return self.call("full", array.shape, array.flat[0], dtype=array.dtype.name)
        digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode() + array.tobytes())
        self._constants[key := digest.hexdigest()[:16]] = array
        return self.declare(self.call("constant", key), array.shape, array.dtype.name)

    def with_gradient_of(self, value: Value, surrogate: Value) -> Value:
        """`value`, through which gradients pass as through `surrogate`, which must be finite."""
        return self.stop_gradient(value) + (surrogate - self.stop_gradient(surrogate))

    def inline(self, graph: Graph, inputs: list[Any]) -> tuple[Any, dict[str, Any]]:
        """Adds the nodes of another graph, and gives its outputs and updates."""
        self._constants.update(graph.constants)
        self._notes.update(dict.fromkeys(graph.notes))
        handles: dict[int, Any] = {}

        def filled(tree: Any) -> Any:
            return map_refs(lambda ref: handles[ref.node], tree)

        def add(block: Block | None) -> None:
            for index in graph.steps(block):
                node = graph.nodes[index]
                if node.blocks:
                    with self.in_module(*node.args) if node.op == MODULE else self.recomputed():
                        add(*node.blocks)
                elif node.op == "input":
                    handles[index] = inputs[node.args[0]]
                else:
                    handles[index] = self.call(node.op, *filled(node.args), **filled(node.kwargs))

        add(None)
        return filled(graph.outputs), filled(graph.updates)

    def finish_with(self, graph: Graph) -> Graph:
        """`graph`, after the nodes that have been added so far."""
        return self.finish(*self.inline(graph, [*map(self.input, range(len(self._slots)))]))

    @property
    def module(self) -> str:
        """The path of the source's module that is running."""
        return self.calls[-1].path if self.calls else ""

    @module.setter
    def module(self, path: str) -> None:
        self.calls = calls_to(path, self.calls)

    @contextmanager
    def in_module(self, path: str, class_name: str = "") -> Iterator[None]:
        """The nodes added inside form one call of a module. The model's own call is no block."""
        outer = self.calls
        if path or outer:
            self.calls = (*outer, ModuleScope(path, class_name))
        try:
            yield
        finally:
            self.calls = outer

    @contextmanager
    def recomputed(self) -> Iterator[None]:
        """The nodes added inside form a recompute region."""
        outer = self._regions
        self._regions = (*outer, RecomputeScope(self.calls))
        try:
            yield
        finally:
            self._regions = outer

    def is_recomputed(self, value: Value) -> bool:
        return bool(self._scopes[value.node].regions)

    def note(self, text: str) -> None:
        """Adds a line to every report on this model."""
        self._notes[text] = None

    def refuse(self, what: str, line: str = "") -> Value:
        """Lists a call that cannot be ported, and gives a stand-in, so that the rest is seen too.

        `what` names the call and the reason, and `line` is the `file:line` of the source.
        """
        place = f"in {self.module or 'the model itself'}" + (f", at {line}" if line else "")
        self._refusals.setdefault(what, []).append(place)
        return self.call("zeros", ())

    @interruptible
    def finish(self, outputs: Any, updates: Mapping[str, Value] | None = None) -> Graph:
        """`outputs` has the structure that `plain` gave. Raises if anything was refused."""
        if self._refusals:
            lines = [
                f"{what} ({place})"
                for what, places in self._refusals.items()
                for place in dict.fromkeys(places)
            ]
            raise UntranslatableError("\n  ".join(["these calls cannot be ported:", *lines]))
        results = self._stored(outputs), self._stored(dict(updates or {}))
        flat = Graph(self.nodes, *results, self._constants, list(self._notes))
        return nested(flat, self._scopes).pruned()

    def _stored(self, tree: Any) -> Any:
        def store(value: Any) -> Any:
            if type(value) is SymbolicNumber:
                value = self.computed(value.formula) if value.tracker.is_active else value.value
            if isinstance(value, NodeResult):
                return Ref(value.node)
            value = value.item() if isinstance(value, np.generic) else value
            if type(value) not in _PLAIN:
                raise UntranslatableError(f"it has an argument of type {type(value).__name__}")
            return value

        return map_values(store, tree)
