"""Gives a source symbolic sizes for the shapes of its Variables, while it builds its graph."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import nnabla as nn
from nnabla import _indexing

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import (
    Call,
    SizeTracker,
    TensorInfo,
    UntranslatableError,
    keeping_numbers_symbolic,
    replaced,
    symbolic,
    value_shapes,
)
from tensorcompat_nnabla.frontend.op_calls import OpCall
from tensorcompat_nnabla.frontend.sizing_inputs import SIZING
from tensorcompat_nnabla.frontend.table import DTYPES, FAILURES, Operand, Writer, kind_of
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS

# Each of these tells a Variable's shape, or its values, as plain numbers.
_CONTENTS = ("d", "g", "data", "grad")
# Variable's attributes are the whole process's, so a second capture waits for the first.
_patching = threading.RLock()


class SymbolicShapes:
    """A function's output shapes are those of its translation, which is made apart for that."""

    def __init__(self, call: Call | None, inputs: Sequence[Tensor]) -> None:
        self._signature, self.tracker = (
            call and call.signature,
            call.tracker if call else SizeTracker({}),
        )
        self._shapes: dict[Tensor, tuple[Any, ...]] = {}
        # The sizes on which a Variable's shape or values may depend.
        self._variables: dict[Tensor, frozenset[str]] = {}
        # Those that the source made itself with a symbolic shape.
        self._blanks: set[Tensor] = set()
        # Those with a size that values decide.
        self._unknown: set[Tensor] = set()
        # Set while a source is recorded, until it first needs Variables to show other shapes.
        self._patches: ExitStack | None = None
        self._is_recorded = call is not None
        # The one that sees symbolic sizes, if any.
        self._thread: int | None = None
        if call is not None and (sizes := symbolic.symbolic_sizes(self.tracker)):
            for x, slot in zip(inputs, call.signature.slots, strict=True):
                self._keep(x, slot.shape_at(sizes), frozenset())

    def writer(self) -> Writer:
        return Writer(self._signature, self.tracker)

    def of(self, x: Tensor) -> Any:
        shape = self._shapes.get(x)
        return _SHAPE(x) if shape is None else symbolic.SymbolicShape(shape)

    def result(self, out: Tensor) -> TensorInfo:
        return TensorInfo("float32", self.of(out) if out in self._unknown else _SHAPE(out))

    def has_unknown(self, variables: Sequence[Tensor]) -> bool:
        return not self._unknown.isdisjoint(variables)

    @contextmanager
    def shown(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._patches = stack
            if self.tracker.followed:
                self._patch()
                getitem = functools.partial(_getitem, _indexing.basic_getitem)
                stack.enter_context(replaced(_indexing, "basic_getitem", getitem))
                stack.enter_context(
                    keeping_numbers_symbolic(self.tracker, {nn.Variable: self._new})
                )
            stack.enter_context(replaced(self, "_thread", threading.get_ident()))
            yield

    def _patch(self) -> None:
        if self._patches is not None:
            self._patches.enter_context(_patched(nn.Variable, self._attributes()))
            self._patches = None

    def hidden(self) -> Any:
        """For nnabla's functions and our own ops, which need plain numbers."""
        return replaced(self, "_thread", None)

    def follow(self, function: Any, name: str, arguments: Mapping[str, Any], outputs: Any) -> None:
        variables = self._variables_of(function.inputs, arguments)
        if self._is_recorded and (name in SIZING or self.has_unknown(function.inputs)):
            self._follow_values(function, name, arguments, outputs, variables)
        elif variables:
            g = self.writer()
            g.results = [TensorInfo("float32", _SHAPE(out)) for out in outputs]
            results = self._translated(g, function, name, arguments)
            shapes = [*map(g.shape, results, map(_SHAPE, outputs))]
            if len(shapes) < len(outputs):
                self.tracker.specialize(variables)
            for out, shape in zip(outputs, shapes, strict=False):
                self._keep(out, shape, variables)

    def _follow_values(
        self,
        function: Any,
        name: str,
        arguments: Mapping[str, Any],
        outputs: Any,
        variables: frozenset[str],
    ) -> None:
        """For a function whose outputs may have sizes that values decide."""
        g, shapes = self.writer(), [value_shapes.unknown_shape(out.ndim) for out in outputs]
        g.results = [TensorInfo("float32", shape) for shape in shapes]
        for at, result in enumerate(self._translated(g, function, name, arguments)[: len(shapes)]):
            with suppress(UntranslatableError):
                shapes[at] = value_shapes.stated_shape(result)
        for out, shape in zip(outputs, shapes, strict=True):
            self._keep(out, shape, variables)
            if value_shapes.has_unknown_size(shape):
                self._unknown.add(key := out.get_unlinked_variable())
                self._shapes[key] = shape
                self._patch()

    def _translated(
        self, g: Writer, function: Any, name: str, arguments: Mapping[str, Any]
    ) -> list[Any]:
        def operand(x: Tensor, dtype: str = "float32") -> Operand:
            value = g.declare(g.weight(str(len(g.nodes))), self.of(x), dtype)
            return Operand(value, dtype, tuple(self.of(x)))

        try:
            if isinstance(function, OpCall):
                return trees.leaves(function.add_to(g, operand))
            translation = TRANSLATIONS.require(name)
            dtypes = (DTYPES.get(kind_of(name, at), "float32") for at in itertools.count())
            return trees.leaves(translation(g, *map(operand, function.inputs, dtypes), **arguments))
        except FAILURES:
            return []  # It is refused later, if an output depends on it.

    def specialize(self, inputs: Sequence[Any], arguments: Any = ()) -> None:
        self.tracker.specialize(self._variables_of(inputs, arguments))

    def _new(self, shape: Any = (), *args: Any, **kwargs: Any) -> Tensor:
        """Stands for `nn.Variable`, with which a recurrent cell makes its first state."""
        x = nn.Variable(symbolic.value_of(shape), *args, **kwargs)
        if symbolic.variables_in(shape):
            self._keep(x, shape, frozenset())
            self._blanks.add(x.get_unlinked_variable())
        return x

    def _variables_of(self, inputs: Sequence[Any], arguments: Any) -> frozenset[str]:
        own = (self._variables.get(x, ()) for x in inputs if isinstance(x, nn.Variable))
        return symbolic.variables_in(arguments).union(*own)

    def _keep(self, x: Tensor, shape: Sequence[Any], variables: frozenset[str]) -> None:
        # The key stays what `x` is now, even if `x` is rewired.
        key, own = x.get_unlinked_variable(), symbolic.variables_in(tuple(shape))
        self._variables[key] = variables | own
        if own:
            self._shapes[key] = tuple(shape)

    def _attributes(self) -> dict[str, Any]:
        def front(own: Function, native: Function) -> Function:
            def read(x: Tensor, *args: Any, **kwargs: Any) -> Any:
                if self._thread is None or not (self._variables.get(x) or x in self._unknown):
                    return native(x, *args, **kwargs)
                if self._thread == threading.get_ident():
                    return own(x, *args, **kwargs)
                self.specialize([x])  # Another thread gets plain numbers.
                return native(x, *args, **kwargs)

            return read

        def specializing(native: Function) -> Function:
            def read(x: Tensor, *args: Any, **kwargs: Any) -> Any:
                self.specialize([x])
                return native(x, *args, **kwargs)

            return front(read, native)

        def size_from_axis(x: Tensor, axis: int = -1) -> Any:
            return math.prod(self.of(x)[max(axis, 0) :])

        def data(x: Tensor) -> Any:
            read = functools.partial(contents["data"].__get__, x)
            return _Fillable(_DATA(x), read) if x in self._blanks else read()

        native = vars(nn.Variable)
        contents = {
            name: property(specializing(native[name].__get__), native[name].__set__)
            for name in _CONTENTS
        }
        return contents | {
            "data": property(front(data, _DATA), native["data"].__set__),
            "shape": property(front(self.of, _SHAPE)),
            "size": property(front(size_from_axis, native["size"].__get__)),
            "size_from_axis": front(size_from_axis, native["size_from_axis"]),
        }


_SHAPE, _DATA = (vars(nn.Variable)[name].__get__ for name in ("shape", "data"))


class _Fillable:
    """An NdArray that can be filled without a look at its shape. Any other use goes by `read`."""

    def __init__(self, array: Any, read: Function) -> None:
        vars(self).update(zero=array.zero, fill=array.fill, _array=array, _read=read)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._read(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._array, name, value)


def _getitem(native: Function, x: Tensor, key: list[Any]) -> Tensor:
    """nnabla's own takes a symbolic number in a slice, but not as an index."""
    are_symbolic = [isinstance(part, int) and symbolic.variables_in(part) for part in key]
    if not any(are_symbolic):
        return native(x, key)
    pairs = list(zip(key, are_symbolic, strict=True))
    x = native(x, [slice(part, part + 1 or None) if kept else part for part, kept in pairs])
    rest = [(part, kept) for part, kept in pairs if kept or not isinstance(part, int)]
    return native(x, [0 if kept else part if part is ... else slice(None) for part, kept in rest])


@contextmanager
def _patched(kind: type, attributes: Mapping[str, Any]) -> Iterator[None]:
    """A class that is written in C refuses `setattr`, so its dict is changed."""
    (members,) = gc.get_referents(vars(kind))

    def update(changes: Mapping[str, Any]) -> None:
        members.update(changes)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    with _patching:
        saved = {name: members[name] for name in attributes}
        try:
            update(attributes)
            yield
        finally:
            update(saved)
