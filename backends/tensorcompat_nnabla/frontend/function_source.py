"""A function of Variables, a Module or any other callable, as a Source."""

from __future__ import annotations

import functools
import inspect
import pickle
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
    plain,
    positional_names,
    record_for_all_sizes,
)
from tensorcompat_nnabla.frontend import unused_parameters, weight_copies
from tensorcompat_nnabla.frontend.example_inputs import completed
from tensorcompat_nnabla.frontend.modes import Switches, entry_of
from tensorcompat_nnabla.frontend.recording import Recording
from tensorcompat_nnabla.frontend.run_on_copies import (
    make_runnable,
    on_copies,
    static,
    without_idle_draws,
)
from tensorcompat_nnabla.frontend.trace import Trace, TracedStep
from tensorcompat_nnabla.frontend.translator import Translator, values_of
from tensorcompat_nnabla.frontend.value_reads import require_no_reading
from tensorcompat_nnabla.frontend.variable_names import Names
from tensorcompat_nnabla.frontend.weight_roles import weights_in


class FunctionSource(Source):
    """Parameters that its first call makes stay in their scope."""

    backend = "nnabla"

    def __init__(self, model: Any) -> None:
        self._model = model
        self.name = model.__name__ if inspect.isroutine(model) else type(model).__name__
        self.modes = (self.mode,)
        self.positional = positional_names(entry_of(model))
        self._names = Names(model, ())
        self._weights: dict[Tensor, str] = {}
        self._trained: set[str] = set()
        self._notes: list[str] = []
        self._earlier_inputs: set[Tensor] = set()
        self._switches: Switches | None = None
        self._existing = Names(model).variables
        self._draws = False

    def example(self, inputs: Any) -> Any:
        def trace_of(arguments: Any, variables: Sequence[Tensor]) -> Trace:
            args, kwargs = ((), arguments) if isinstance(arguments, Mapping) else (arguments, {})
            with self._exploring():
                return self._trace(self.mode, Recording(variables), args, kwargs)

        return completed(inputs, trace_of)

    def weights(self, call: Call) -> dict[str, Weight]:
        with self._exploring():
            first = self._traced(call)
        drawn = _prng_state()
        with self._exploring():
            traces = [first, self._traced(call)]
            traces += self._settle_modes(call, traces[1])
        call, self._draws = replace(call, mode=self.mode), _prng_state() != drawn
        self._names, roles = weights_in(self._model, traces)
        with self._exploring():
            require_no_reading(traces[1], functools.partial(self._traced, call))
        if nn.get_auto_forward() or traces[1].recording.ran_eagerly:
            traces[1].require_same_when_eager()
        self._notes += [
            f"{step.name}, at {step.made.line}, reads a Variable that has no values, as zeros"
            for step in traces[1].blank_readers()
        ]
        self._weights = {x: name for x, name in self._names.variables.items() if name in roles}
        self._trained = {name for name, role in roles.items() if role == "trained"}
        unused_parameters.account_for(self._offered(), self._existing, self._names, traces)
        return {name: Weight(values_of(x), roles[name]) for x, name in self._weights.items()}

    def holder(self, subject: Subject) -> Any:
        # The search for generators does not enter nnabla, which keeps one for initializers.
        return (self._model, vars(nn.random)) if self._draws else self._model

    def record(self, mode: str, examples: Examples) -> Graph:
        graph = record_for_all_sizes(self._graph, mode, examples, computes=False)
        record = functools.partial(self._graph, examples.call(mode))
        weight_copies.require_no_copies(self._model, self._weights, record)
        graph.notes += self._notes
        return graph

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        traces: list[Trace] = []
        with on_copies(self._weights, call.weights), without_idle_draws(), ExitStack() as cleanup:

            def forward(*args: Any, **kwargs: Any) -> Any:
                variables = [x for x in trees.leaves((args, kwargs)) if isinstance(x, nn.Variable)]
                recording = Recording(variables, call.draws, defects=call.defects)
                traces.append(self._trace(call.mode, recording, args, kwargs))
                make_runnable(traces[-1], cleanup)
                for x, name in self._weights.items():
                    if x.need_grad and x.size and name in call.weights:
                        x.d = call.weights[name]  # The source may have loaded its own again.
                return traces[-1].result

            yield Subject(forward, lambda: {name: x for x, name in self._weights.items()})
            if call.watch is not None:
                recording = traces[-1].recording
                for step in traces[-1].steps:
                    if step.function in recording.made and step.outputs[0] not in recording.hidden:
                        path = self._names.path_of(step.made.scope)
                        call.watch(path, values_of(step.outputs[0]))

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if mode == self.mode or self._switches is None:
            return self._model(*args, **kwargs)
        with self._switches.set_to(mode) as keywords:
            return self._model(*args, **kwargs, **keywords)

    def _offered(self) -> dict[Tensor, str]:
        """The parameters that the user may have loaded for it."""
        return Names(self._model).parameters

    def _settle_modes(self, call: Call, usual: Trace) -> list[Trace]:
        """Finds the mode that it is in. Returns its trace in the other, if it can be put in it."""
        switches = Switches(self._model, call.signature.structure)
        traces: dict[str, Trace] = {}
        # While it has no mode of its own, each call sets all flags.
        self._switches, self.mode = switches, ""
        for mode in Source.modes if switches.mode else ():
            with suppress(Exception):  # Recording that mode fails too, and says why.
                traces[mode] = self._traced(replace(call, mode=mode))
        alike = [mode for mode, trace in traces.items() if _outline(trace) == _outline(usual)]
        is_switched = switches.mode is not None and len(alike) < len(Source.modes)
        holder = switches.unset or ("" if is_switched else switches.fixed)
        if switches.mode and (switches.is_own or is_switched) and (is_switched or not holder):
            self.mode = alike[0] if alike and not switches.is_own else switches.mode
        else:
            self.mode = "train" if any(map(_is_for_training, usual.steps)) else "eval"
        (other,) = set(Source.modes) - {self.mode}
        self.modes = Source.modes if switches.mode and not holder else (self.mode,)
        if holder:
            self._lack(
                other,
                f"the source's mode is in {holder}, which a port cannot set. "
                "Give the source a `training` attribute or keyword for that",
            )
        elif not switches.mode and any(map(_has_modes, usual.steps)):
            self._notes.append(
                f"the source has only its {self.mode} form, so train() and eval() change nothing"
            )
        return [traces[other]] if other in traces and other in self.modes else []

    def _lack(self, mode: str, reason: str) -> None:
        self.lacks = {mode: reason}

    @contextmanager
    def _exploring(self) -> Iterator[None]:
        """Before the weights are known. A source that calls forward() would move statistics."""
        known = Names(self._model).variables
        untrained = {x: name for x, name in known.items() if not x.need_grad}
        with _explained(), static(known), on_copies(untrained, {}):
            yield

    def _graph(self, call: Call) -> Graph:
        with _explained(), on_copies(self._weights, {}):
            trace = self._traced(call)
            return Translator(trace, self._names, self._weights, self._trained).graph()

    def _traced(self, call: Call, recording: Recording | None = None) -> Trace:
        if recording is None:
            make = load_backend("nnabla").from_numpy
            recording = Recording(
                [make(x, requires_grad=x.dtype.kind == "f") for x in call.arrays], call=call
            )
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


def _prng_state() -> bytes:
    return pickle.dumps(nn.random.prng)


def _outline(trace: Trace) -> list[tuple[str, str]]:
    return [(step.name, repr(step.arguments)) for step in trace.steps]


def _has_modes(step: TracedStep) -> bool:
    return _is_for_training(step) or "batch_stat" in step.arguments


def _is_for_training(step: TracedStep) -> bool:
    return step.name in ("Dropout", "tc.dropout") or bool(step.arguments.get("batch_stat"))
