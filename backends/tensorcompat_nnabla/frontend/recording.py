"""Watches a source build its graph. The graph alone does not tell where a function was made,
nor what an unlinked Variable was cut from."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

import nnabla as nn
import nnabla.function
import numpy as np
from nnabla.core import graph_def
from nnabla.function import PythonFunction

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import (
    Call,
    Draws,
    UntranslatableError,
    intercepting,
    replaced,
    source_line,
    symbolic,
)
from tensorcompat_nnabla.frontend import crash_guards
from tensorcompat_nnabla.frontend.op_calls import OpCall
from tensorcompat_nnabla.frontend.sizing_inputs import SIZING, connected_blindly
from tensorcompat_nnabla.frontend.stand_ins import StandIns
from tensorcompat_nnabla.frontend.symbolic_shapes import SymbolicShapes

CONSTRUCTORS: dict[str, Function] = {
    name: value
    for name, value in vars(nnabla.function).items()
    if name[0].isupper() and callable(value) and not isinstance(value, type)
}


class Origin(NamedTuple):
    function: Any
    position: int


class Made(NamedTuple):
    """How a function came to be."""

    scope: Mapping[str, Any] | None = None
    line: str = ""
    # The hashes of its inputs then. Assigning to a Variable's elements changes its hash.
    read: Sequence[int] = ()
    # The parameters in whose memory it puts its outputs.
    written: Sequence[Tensor] = ()
    # Those of its arguments that hold symbolic numbers.
    symbolic: Mapping[str, Any] = MappingProxyType({})


class Recording:
    """With `draws`, the graph is one to run. If it `is_dry`, nothing runs even by auto_forward."""

    def __init__(
        self,
        inputs: Sequence[Tensor],
        draws: Draws | None = None,
        *,
        is_dry: bool = False,
        call: Call | None = None,
        defects: set[str] | None = None,
    ) -> None:
        self.shapes = SymbolicShapes(call, inputs)
        self.inputs, self._draws, self.is_dry = inputs, draws, is_dry
        self._stand_ins = None if draws is None else StandIns(draws, defects)
        # In the order of the calls.
        self.made: dict[Any, Made] = {}
        self.origins: dict[Tensor, Origin] = {}
        # The outermost scopes that were entered, and those that a parameter was sought in.
        self.scopes: list[Mapping[str, Any]] = []
        self._searched: list[Mapping[str, Any]] = []
        self.ran_eagerly = False
        # A function does not keep its outputs alive.
        self._outputs: list[Tensor] = []
        # The results inside a stand-in or an op, which the source itself never sees.
        self.hidden: set[Tensor] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        python_call, get_parameter = PythonFunction.__call__, nn.parameter.get_parameter

        def call_python(function: Any, *inputs: Any, **options: Any) -> Any:
            with self.shapes.hidden():
                return self._noted(inputs, python_call(function, *inputs, **options))

        def enter_scope(name: str, scope: Any = None) -> Any:
            self.scopes += [scope] if isinstance(scope, dict) else []
            return nn.parameter.parameter_scope(name, scope)

        def seek_parameter(key: str) -> Any:
            self._searched.append(nn.get_current_parameter_scope())
            return get_parameter(key)

        with ExitStack() as stack:
            stack.enter_context(replaced(nn, "parameter_scope", enter_scope))
            stack.enter_context(replaced(nn.parameter, "get_parameter", seek_parameter))
            module = vars(nnabla.function)
            stack.callback(module.update, {name: module[name] for name in CONSTRUCTORS})
            module.update({name: functools.partial(_Deferred, self, name) for name in CONSTRUCTORS})
            stack.enter_context(replaced(PythonFunction, "__call__", call_python))
            # A Module logs each call here, and leaves the log in disorder if it raises.
            fresh = graph_def.ProtoGraphBuilder()
            stack.enter_context(replaced(graph_def, "proto_graph_builder", fresh))
            stack.enter_context(intercepting(self._call_op))
            stack.enter_context(self.shapes.shown())
            yield

    def connect(
        self,
        name: str,
        function: Any,
        given: Mapping[str, Any],
        inputs: Sequence[Any],
        **options: Any,
    ) -> Any:
        """`given` has those of the function's arguments that hold symbolic numbers."""
        inputs = [x for x in inputs if x is not None]
        if not _are_variables(inputs):
            self.shapes.specialize(inputs, given)
            return function(*inputs, **options)
        written = [self._parameter_with(data, name) for data in options.get("outputs") or ()]
        self.ran_eagerly |= options.get("auto_forward", True)
        if self.is_dry:
            options["auto_forward"] = False
        arguments = function.args
        inputs = crash_guards.checked_inputs(name, {**arguments, **given}, inputs)
        if "n_outputs" in options:
            options["n_outputs"] = symbolic.guarded(options["n_outputs"])
        if (stand_ins := self._stand_ins) is not None and not written:
            start = len(self._outputs)
            with replaced(self, "_stand_ins", None):
                result = stand_ins(name, arguments, inputs, options.get("n_outputs", -1))
            if result is not None:
                return self._hiding(start, result)
        with self.shapes.hidden():
            if name in SIZING and self._draws is None:
                count = options.get("n_outputs", -1)
                result = connected_blindly(function, name, inputs, count, self.inputs)
            else:
                result = function(*inputs, **options)
            crash_guards.check_outputs(name, trees.leaves(result))
            if name == "ScatterNd":
                # Assigning to elements moves this function to a Variable, with only a set flag.
                result.need_grad = result.need_grad
            return self._noted(inputs, result, written, given)

    def _parameter_with(self, data: Tensor, function: str) -> Tensor:
        """The quantised layers keep a result in a parameter. No other write can be followed."""
        for x in (x for scope in reversed(self._searched) for x in scope.values()):
            if isinstance(x, nn.Variable) and x.data == data:
                return x
        line = source_line()
        raise UntranslatableError(f"{function}, at {line}, writes in place; use its result instead")

    def _call_op(self, name: str, op: Function, args: Any, kwargs: Any) -> Any:
        if self._draws is not None:
            start = len(self._outputs)
            return self._hiding(start, self._draws.substitutes().get(name, op)(*args, **kwargs))
        self.ran_eagerly |= nn.get_auto_forward()
        with self.shapes.hidden():
            result = op(*symbolic.value_of(args), **symbolic.value_of(kwargs))
            if not self.is_dry and _are_variables(trees.leaves(result)):
                call = OpCall(name, args, kwargs, result)
                self._note(call, call.inputs, call.outputs)
                self.shapes.follow(call, name, {"given": (args, kwargs)}, call.outputs)
            else:
                self.shapes.specialize(trees.leaves((args, kwargs)), (args, kwargs))
        return result

    def _hiding(self, start: int, result: Any) -> Any:
        shown = [x for x in trees.leaves(result) if isinstance(x, nn.Variable)]
        self.hidden.update(set(self._outputs[start:]).difference(shown))
        return result

    def _noted(
        self,
        inputs: Sequence[Any],
        result: Any,
        written: Sequence[Tensor] = (),
        given: Mapping[str, Any] = MappingProxyType({}),
    ) -> Any:
        outputs = trees.leaves(result)
        if _are_variables([*inputs, *outputs]):
            function = outputs[0].parent
            self._note(function, inputs, outputs, written, given)
            self.shapes.follow(
                function, function.info.type_name, {**function.info.args, **given}, outputs
            )
        return result

    def _note(
        self,
        function: Any,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        written: Sequence[Tensor] = (),
        given: Mapping[str, Any] = MappingProxyType({}),
    ) -> None:
        scope, line = nn.get_current_parameter_scope(), source_line()
        self.made[function] = Made(scope, line, [hash(x) for x in inputs], written, given)
        self._outputs += outputs
        for position, out in enumerate(outputs):
            if out not in inputs:
                # The key stays what `out` is now, even if `out` is rewired.
                self.origins[out.get_unlinked_variable()] = Origin(function, position)


def _are_variables(values: Sequence[Any]) -> bool:
    return all(isinstance(x, nn.Variable) for x in values)


class _Deferred:
    """Stands for a function between its construction and its call."""

    def __init__(self, recording: Recording, name: str, /, *args: Any, **kwargs: Any) -> None:
        self._recording, self._name = recording, name
        # An array of symbolic numbers has the dtype object.
        args, kwargs = trees.map_leaves(_listed, (args, kwargs))
        self._function = CONSTRUCTORS[name](*symbolic.value_of(args), **symbolic.value_of(kwargs))
        self._symbolic: dict[str, Any] = {}
        if symbolic.variables_in((args, kwargs)):
            kept = self._function.args
            # The first argument is the context.
            for key, given in (dict(zip(kept, args[1:], strict=False)) | kwargs).items():
                if symbolic.variables_in(given):
                    self._symbolic[key] = _as_kept(given, kept[key])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        # Eagerly and under no_grad, nnabla would hand back outputs that have lost their function.
        is_cut = options.get("auto_forward", True) and nn.parameter.current_no_grad
        with nn.no_grad(False):
            result = self._recording.connect(
                self._name, self._function, self._symbolic, inputs, **options
            )
        for out in trees.leaves(result) if is_cut else ():
            if isinstance(out, nn.Variable):
                out.need_grad = False
        return result


def _listed(argument: Any) -> Any:
    is_symbolic = isinstance(argument, np.ndarray) and argument.dtype == object
    return argument.tolist() if is_symbolic else argument


def _as_kept(given: Any, kept: Any) -> Any:
    """`given`, converted as nnabla converted its plain form to `kept`."""
    pairs = zip(trees.leaves(given), trees.leaves(kept), strict=True)
    return trees.refill(
        kept,
        (symbolic.apply(type(k).__name__, x) if symbolic.variables_in(x) else k for x, k in pairs),
    )
