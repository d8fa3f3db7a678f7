"""Watches a source build its graph. The graph alone does not tell where a function was made,
nor what an unlinked Variable was cut from."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NamedTuple

import nnabla as nn
import nnabla.function
from nnabla.core import graph_def
from nnabla.function import PythonFunction

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat_nnabla.capture import hazards

CONSTRUCTORS: dict[str, Function] = {
    name: value
    for name, value in vars(nnabla.function).items()
    if name[0].isupper() and callable(value) and not isinstance(value, type)
}
_LIBRARIES = ("", "contextlib", "nnabla", "tensorcompat", "tensorcompat_nnabla")
_CALLER = "tensorcompat_nnabla.capture.sources"

# substitute(name, arguments, inputs, n_outputs) gives the outputs, or None to run nnabla's own.
Substitute = Callable[[str, dict[str, Any], Sequence[Tensor], int], Any]


class Origin(NamedTuple):
    function: Any
    position: int


class Made(NamedTuple):
    """How a function came to be."""

    scope: Mapping[str, Any] | None = None
    line: str = ""
    # The hashes of its inputs then. Assigning to a Variable's elements changes its hash.
    read: Sequence[int] = ()


class Recording:
    def __init__(self, inputs: Sequence[Tensor], substitute: Substitute | None = None) -> None:
        self.made: dict[Any, Made] = {}
        self.origins: dict[Tensor, Origin] = {}
        # What depends on the inputs, with the number of accesses that it had when it was made.
        self.accesses = {x.get_unlinked_variable(): x.data.modification_count for x in inputs}
        self._substitute = substitute
        # A function does not keep its outputs alive.
        self._outputs: list[Tensor] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        python_call = PythonFunction.__call__

        def call_python(function: Any, *inputs: Any, **options: Any) -> Any:
            return self._noted(inputs, python_call(function, *inputs, **options))

        with ExitStack() as stack:
            module = vars(nnabla.function)
            stack.callback(module.update, {name: module[name] for name in CONSTRUCTORS})
            module.update({name: functools.partial(_Deferred, self, name) for name in CONSTRUCTORS})
            stack.enter_context(replaced(PythonFunction, "__call__", call_python))
            # A Module logs each call here, and leaves the log in disorder if it raises.
            fresh = graph_def.ProtoGraphBuilder()
            stack.enter_context(replaced(graph_def, "proto_graph_builder", fresh))
            yield

    def connect(self, name: str, function: Any, inputs: Sequence[Any], **options: Any) -> Any:
        inputs = [x for x in inputs if x is not None]
        if not all(isinstance(x, nn.Variable) for x in inputs):
            return function(*inputs, **options)
        arguments = function.args
        inputs = hazards.checked_inputs(name, arguments, inputs)
        if (substitute := self._substitute) is not None:
            with replaced(self, "_substitute", None):
                result = substitute(name, arguments, inputs, options.get("n_outputs", -1))
            if result is not None:
                return result
        result = function(*inputs, **options)
        hazards.check_outputs(name, trees.leaves(result))
        if name == "ScatterNd":
            # Assigning to elements moves this function to a Variable, with only an explicit flag.
            result.need_grad = result.need_grad
        return self._noted(inputs, result)

    def _noted(self, inputs: Sequence[Any], result: Any) -> Any:
        outputs = trees.leaves(result)
        if not all(isinstance(x, nn.Variable) for x in (*inputs, *outputs)):
            return result
        function = outputs[0].parent
        scope = nn.get_current_parameter_scope()
        self.made[function] = Made(scope, _source_line(), [hash(x) for x in inputs])
        self._outputs += outputs
        follows_inputs = any(x in self.accesses for x in inputs)
        for position, out in enumerate(outputs):
            # This stays what `out` is now, even if `out` is rewired.
            key = out.get_unlinked_variable()
            self.origins[key] = Origin(function, position)
            if follows_inputs:
                self.accesses[key] = out.data.modification_count
        return result


class _Deferred:
    """Stands for a function between its construction and its call."""

    def __init__(self, recording: Recording, name: str, /, *args: Any, **kwargs: Any) -> None:
        self._recording, self._name = recording, name
        self._function = CONSTRUCTORS[name](*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        # Eagerly and under no_grad, nnabla would hand back outputs that have lost their function.
        is_cut = options.get("auto_forward", True) and nn.parameter.current_no_grad
        with nn.no_grad(False):
            result = self._recording.connect(self._name, self._function, inputs, **options)
        for out in trees.leaves(result) if is_cut else ():
            if isinstance(out, nn.Variable):
                out.need_grad = False
        return result


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)


def _source_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (module := frame.f_globals.get("__name__", "")) != _CALLER:
        if module.partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
