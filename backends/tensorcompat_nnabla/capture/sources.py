"""A function of Variables, or a Module, as a Source."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import nnabla as nn

from tensorcompat.extend import Tensor, load_backend, trees
from tensorcompat.porting.frontend import (
    Call,
    Examples,
    Graph,
    PortError,
    Source,
    Subject,
    UntranslatableError,
    Weight,
    inferred,
    plain,
    positional_names,
)
from tensorcompat_nnabla.capture.examples import completed
from tensorcompat_nnabla.capture.naming import Names, modules_of
from tensorcompat_nnabla.capture.reading import require_no_reading
from tensorcompat_nnabla.capture.recording import Recording
from tensorcompat_nnabla.capture.roles import weights_in
from tensorcompat_nnabla.capture.running import make_runnable, on_copies, static
from tensorcompat_nnabla.capture.tracing import Step, Trace
from tensorcompat_nnabla.capture.translating import Translator, values_of


class FunctionSource(Source):
    """It does the same in both modes. Parameters that its first call makes stay in their scope."""

    backend = "nnabla"

    def __init__(self, model: Any) -> None:
        self._model = model
        self.name = getattr(model, "__name__", type(model).__name__)
        self.modes = (self.mode,)
        self.positional = positional_names(model.call if isinstance(model, nn.Module) else model)
        self._names = Names(model, ())
        self._weights: dict[Tensor, str] = {}
        self._trained: set[str] = set()
        self._notes: list[str] = []
        self._earlier_inputs: set[Tensor] = set()

    def example(self, inputs: Any) -> Any:
        def trace_of(arguments: Any, variables: Sequence[Tensor]) -> Trace:
            args, kwargs = ((), arguments) if isinstance(arguments, Mapping) else (arguments, {})
            with self._exploring():
                return self._trace(self.mode, Recording(variables), args, kwargs)

        return completed(inputs, trace_of)

    def weights(self, call: Call) -> dict[str, Weight]:
        with self._exploring():
            first = self._traced(call)
        with self._exploring():
            traces = [first, self._traced(call), *self._in_other_modes(call)]
        self._names, roles = weights_in(self._model, traces)
        with self._exploring():
            require_no_reading(traces[1], functools.partial(self._traced, call))
        if nn.get_auto_forward() or traces[1].recording.ran_eagerly:
            traces[1].require_same_when_eager()
        self._notes += [
            f"{step.name}, at {step.made.line}, reads a Variable that has no values, as zeros"
            for step in traces[1].blank_readers()
        ]
        self._settle_mode(first)
        self._weights = {x: name for x, name in self._names.variables.items() if name in roles}
        self._trained = {name for name, role in roles.items() if role == "trained"}
        return {name: Weight(values_of(x), roles[name]) for x, name in self._weights.items()}

    def record(self, mode: str, examples: Examples) -> Graph:
        graph = inferred(self._graph, mode, examples)
        graph.notes += self._notes
        return graph

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        traces: list[Trace] = []
        with on_copies(self._weights, call.weights), ExitStack() as cleanup:

            def forward(*args: Any, **kwargs: Any) -> Any:
                variables = [x for x in trees.leaves((args, kwargs)) if isinstance(x, nn.Variable)]
                traces.append(
                    self._trace(call.mode, Recording(variables, call.draws), args, kwargs)
                )
                make_runnable(traces[-1], cleanup)
                return traces[-1].result

            yield Subject(forward, lambda: {name: x for x, name in self._weights.items()})
            if call.watch is not None:
                for step in traces[-1].steps:
                    call.watch(self._names.path_of(step.made.scope), values_of(step.outputs[0]))

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._model(*args, **kwargs)

    def _settle_mode(self, trace: Trace) -> None:
        if len(self.modes) > 1:
            return
        if any(map(_is_for_training, trace.steps)):
            self.mode, self.modes = "train", ("train",)
        if self.mode == "train" or any("batch_stat" in step.arguments for step in trace.steps):
            self._notes.append(
                f"the source has only its {self.mode} form, so train() and eval() change nothing"
            )

    @contextmanager
    def _exploring(self) -> Iterator[None]:
        """Before the weights are known. A source that calls forward() would move statistics."""
        known = Names(self._model).variables
        untrained = {x: name for x, name in known.items() if not x.need_grad}
        with _explained(), static(known), on_copies(untrained, {}):
            yield

    def _in_other_modes(self, call: Call) -> Iterator[Trace]:
        for mode in set(self.modes) - {call.mode}:
            with suppress(Exception):  # Recording that mode fails too, and says why.
                yield self._traced(replace(call, mode=mode))

    def _graph(self, call: Call) -> Graph:
        with _explained(), on_copies(self._weights, {}):
            trace = self._traced(call)
            return Translator(trace, self._names, self._weights, self._trained).graph()

    def _traced(self, call: Call, recording: Recording | None = None) -> Trace:
        if recording is None:
            make = load_backend("nnabla").from_numpy
            recording = Recording([make(x, requires_grad=x.dtype.kind == "f") for x in call.arrays])
        return self._trace(call.mode, recording, *call.signature.arrange(recording.inputs))

    def _trace(self, mode: str, recording: Recording, args: Any, kwargs: Any) -> Trace:
        # The source may rewire what it is given, or change its flags.
        args, kwargs = trees.map_leaves(_unlinked, (args, kwargs))
        with recording.active():
            result = self._call(mode, args, kwargs)
        trace = Trace(recording, plain(result))
        if not self._earlier_inputs.isdisjoint(trace.leaves):
            raise UntranslatableError(
                "the source keeps a Variable from one call to the next; "
                "make that state an input and an output"
            )
        self._earlier_inputs.update(recording.inputs)
        return trace


class ModuleSource(FunctionSource):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if hasattr(model, "training"):
            self.mode, self.modes = "train" if model.training else "eval", Source.modes

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with ExitStack() as stack:
            for _, module in modules_of(self._model) if mode != self.mode else ():
                if hasattr(module, "training"):
                    stack.callback(vars(module).update, training=module.training)
                    vars(module)["training"] = mode == "train"
            return self._model(*args, **kwargs)


def _unlinked(x: Any) -> Any:
    return x.get_unlinked_variable().apply(info=x.info) if isinstance(x, nn.Variable) else x


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PortError:
        raise
    except Exception as error:
        raise PortError(f"the source fails: {type(error).__name__}: {error}") from error


def _is_for_training(step: Step) -> bool:
    return step.name in ("Dropout", "tc.dropout") or bool(step.arguments.get("batch_stat"))
