"""A function of Variables, or a Module, as a Source."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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
)
from tensorcompat_nnabla.capture.examples import completed
from tensorcompat_nnabla.capture.naming import Names, modules_of
from tensorcompat_nnabla.capture.recording import Recording, Substitute
from tensorcompat_nnabla.capture.roles import weights_in
from tensorcompat_nnabla.capture.running import make_runnable, on_copies, static
from tensorcompat_nnabla.capture.stand_ins import StandIns
from tensorcompat_nnabla.capture.tracing import Step, Trace
from tensorcompat_nnabla.capture.translating import Translator, values_of


class FunctionSource(Source):
    """It does the same in both modes. Parameters that its first call makes stay in their scope."""

    backend = "nnabla"

    def __init__(self, model: Any) -> None:
        self._model = model
        self.name = getattr(model, "__name__", type(model).__name__)
        self.modes = (self.mode,)
        self.positional = _positional(model.call if isinstance(model, nn.Module) else model)
        self._names = Names(model)
        self._weights: dict[Tensor, str] = {}
        self._trained: set[str] = set()
        self._earlier_inputs: set[Tensor] = set()

    def example(self, inputs: Any) -> Any:
        def trace_of(arguments: Any, variables: Sequence[Tensor]) -> Trace:
            by_name = isinstance(arguments, Mapping)
            args, kwargs = ((), arguments) if by_name else (arguments, {})
            with _explained(), static(self._names.variables):
                return self._trace(self.mode, variables, args, kwargs)

        return completed(inputs, trace_of)

    def weights(self, call: Call) -> dict[str, Weight]:
        with _explained(), static(self._names.variables):
            traces = self._first_traces(call)
        self._settle_mode(traces[0])
        self._names, roles = weights_in(self._model, traces)
        self._weights = {x: name for x, name in self._names.variables.items() if name in roles}
        self._trained = {name for name, role in roles.items() if role == "trained"}
        return {name: Weight(values_of(x), roles[name]) for x, name in self._weights.items()}

    def record(self, mode: str, examples: Examples) -> Graph:
        return inferred(self._graph, mode, examples)

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        traces: list[Trace] = []
        with on_copies(self._weights, call.weights), ExitStack() as cleanup:

            def forward(*args: Any, **kwargs: Any) -> Any:
                variables = [x for x in trees.leaves((args, kwargs)) if isinstance(x, nn.Variable)]
                traces.append(self._trace(call.mode, variables, args, kwargs, StandIns(call.draws)))
                make_runnable(traces[-1], cleanup)
                return traces[-1].result

            yield Subject(forward, lambda: {name: x for x, name in self._weights.items()})
            if call.watch is not None:
                for step in traces[-1].steps:
                    call.watch(self._names.path_of(step.made.scope), values_of(step.outputs[0]))

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._model(*args, **kwargs)

    def _settle_mode(self, trace: Trace) -> None:
        if len(self.modes) == 1 and any(map(_is_for_training, trace.steps)):
            self.mode, self.modes = "train", ("train",)

    def _first_traces(self, call: Call) -> list[Trace]:
        """Two in the source's mode, which tell what outlives a call, and one in any other."""
        traces = [self._traced(call), self._traced(call)]
        for mode in set(self.modes) - {call.mode}:
            try:
                traces.append(self._traced(replace(call, mode=mode)))
            except Exception:
                continue  # Recording that mode fails too, and says why.
        return traces

    def _graph(self, call: Call) -> Graph:
        with _explained(), on_copies(self._weights, {}):
            trace = self._traced(call)
            return Translator(trace, self._names, self._weights, self._trained).graph()

    def _traced(self, call: Call) -> Trace:
        backend = load_backend("nnabla")
        variables = [
            backend.from_numpy(array, requires_grad=array.dtype.kind == "f")
            for array in call.arrays
        ]
        return self._trace(call.mode, variables, *call.signature.arrange(variables))

    def _trace(
        self,
        mode: str,
        variables: Sequence[Tensor],
        args: Any,
        kwargs: Any,
        substitute: Substitute | None = None,
    ) -> Trace:
        # The source may rewire what it is given, or change its flags.
        args, kwargs = trees.map_leaves(_unlinked, (args, kwargs))
        recording = Recording(variables, substitute)
        with recording.active():
            result = self._call(mode, args, kwargs)
        trace = Trace(recording, variables, plain(result))
        if not self._earlier_inputs.isdisjoint(trace.leaves):
            raise UntranslatableError(
                "the source keeps a Variable from one call to the next; "
                "make that state an input and an output"
            )
        self._earlier_inputs.update(variables)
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


def _positional(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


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
    return step.name == "Dropout" or bool(step.arguments.get("batch_stat"))
