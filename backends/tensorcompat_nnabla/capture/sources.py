"""A function of Variables, or a Module, as a Source."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import nnabla as nn
import nnabla.functions as F

from tensorcompat.extend import Array, Tensor, load_backend, trees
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
from tensorcompat_nnabla import tensors
from tensorcompat_nnabla.capture import examples as example_making
from tensorcompat_nnabla.capture.naming import Names, modules_of, parameters_of
from tensorcompat_nnabla.capture.recording import Recording, Substitute, replaced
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
            with self._explained(), self._isolated(self._names.variables, {}):
                return self._trace(self.mode, variables, args, kwargs)

        return example_making.completed(inputs, trace_of)

    def weights(self, call: Call) -> dict[str, Weight]:
        with self._explained(), self._isolated(self._names.variables, {}):
            traces = self._first_traces(call)
        self._names = Names(self._model)
        leaves = [x for trace in traces for x in trace.leaves]
        self._weights = self._named(traces)
        buffers: set[str] = set()
        for trace in reversed(traces[1:]):
            translator = Translator(trace, self._names, self._weights, set())
            translator.translate()
            buffers |= translator.g.buffers
        # All is refused at once, before a function that has no translation is run.
        translator.g.finish(None)
        fixed = set(leaves) - {x for x in leaves if x.need_grad}
        trained = {name for x, name in self._weights.items() if x.need_grad and x not in fixed}
        self._trained = trained - buffers
        self._settle_mode(traces[0])
        return {
            name: Weight(
                values_of(x),
                "buffer" if name in buffers else "trained" if name in trained else "frozen",
            )
            for x, name in self._weights.items()
        }

    def record(self, mode: str, examples: Examples) -> Graph:
        return inferred(self._graph, mode, examples)

    @contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        traces: list[Trace] = []
        with self._isolated(self._weights, call.weights), ExitStack() as cleanup:

            def forward(*args: Any, **kwargs: Any) -> Any:
                variables = [x for x in trees.leaves((args, kwargs)) if isinstance(x, nn.Variable)]
                traces.append(self._trace(call.mode, variables, args, kwargs, StandIns(call.draws)))
                _make_runnable(traces[-1], cleanup)
                return traces[-1].result

            yield Subject(forward, lambda: {name: x for x, name in self._weights.items()})
            for step in traces[-1].steps if call.watch is not None else ():
                if call.watch is not None and step.name != "Sink":
                    call.watch(self._names.path_of(step.made.scope), values_of(step.outputs[0]))

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._model(*args, **kwargs)

    def _own_parameters(self) -> list[Tensor]:
        """Those that belong to the model even if no call reads them."""
        return []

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

    def _named(self, traces: Sequence[Trace]) -> dict[Tensor, str]:
        """The weights. What each call makes anew is a constant."""
        lasting = set(traces[0].leaves)
        for x in traces[1].leaves:
            if x in lasting:
                self._names.add(x, x.name or "variable")
        used = {x for trace in traces for x in trace.leaves} | set(self._own_parameters())
        used -= set(traces[1].leaves) - lasting
        return {x: name for x, name in self._names.variables.items() if x in used}

    def _graph(self, call: Call) -> Graph:
        with self._explained(), self._isolated(self._weights, {}):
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

    @contextmanager
    def _isolated(
        self, variables: Mapping[Tensor, str], values: Mapping[str, Array]
    ) -> Iterator[None]:
        """In a static graph, with other memory in each of `variables`."""
        with nn.auto_forward(False), nn.no_grad(False), ExitStack() as stack:
            for x, name in variables.items():
                # Fetching a parameter from its scope sets this flag.
                stack.enter_context(replaced(x, "need_grad", x.need_grad))
                if variables is self._weights and x.size:
                    data = nn.NdArray.from_numpy_array(
                        values[name] if name in values else values_of(x)
                    )
                    stack.enter_context(replaced(x, "data", data))
                    stack.enter_context(replaced(x, "grad", nn.NdArray(x.shape)))
                    x.grad.zero()
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, PortError):
                raise
            raise PortError(f"the source fails: {type(error).__name__}: {error}") from error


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

    def _own_parameters(self) -> list[Tensor]:
        return list(parameters_of(self._model).values())


def _positional(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)


def _unlinked(x: Any) -> Any:
    return x.get_unlinked_variable().apply(info=x.info) if isinstance(x, nn.Variable) else x


def _is_for_training(step: Step) -> bool:
    return step.name == "Dropout" or bool(step.arguments.get("batch_stat"))


def _make_runnable(trace: Trace, cleanup: ExitStack) -> None:
    """Lets one forward and one backward pass compute what the source means."""
    for x in trace.leaves:
        if not tensors.has_values(x.data):
            x.data.zero()
    for x, origin in [(x, trace.origin(x)) for x in trace.cuts]:
        if origin is not None and x.parent is None:
            x.rewire_on(F.identity(origin.function.outputs[origin.position]).apply(need_grad=False))
    for out in (out for step in trace.steps for out in step.outputs if out.recompute):
        # Recomputing changes no value, except where nnabla gets it wrong.
        cleanup.enter_context(replaced(out, "recompute", False))
