"""Follows one eager run of a model, and writes a graph of it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import oneflow as flow

from tensorcompat.extend import Tensor, dtypes, trees
from tensorcompat.porting.frontend import (
    UnknownSizeError,
    UntranslatableError,
    Value,
    module_state,
    source_line,
    symbolic,
    value_shapes,
)
from tensorcompat_oneflow.frontend import constructors, defects
from tensorcompat_oneflow.frontend.entries import GENERATOR, Entry
from tensorcompat_oneflow.frontend.patching import handled_by
from tensorcompat_oneflow.frontend.randomness import DRAWN, REWRITES, UNSHARED
from tensorcompat_oneflow.frontend.recorded_tensor import Operand, RecordedTensor, Writer
from tensorcompat_oneflow.frontend.runner import StandInRunner
from tensorcompat_oneflow.frontend.size_methods import READERS, Size
from tensorcompat_oneflow.frontend.tensors import BACKEND, array_of, map_tensors, tensors_in
from tensorcompat_oneflow.frontend.translations import is_translated, translate, why_untranslated
from tensorcompat_oneflow.frontend.views import viewed

# Where `inplace` may be given by position.
_INPLACE_AT = {"relu": 1, "hardsigmoid": 1, "leaky_relu": 2, "dropout": 3}
_UNSEEN_BY_AUTOGRAD = ("Tensor.copy_", "zero")
# These cut the gradient on purpose, or read only the shape of an operand.
_CUTTING = ("detach", "tensor", "construct", "tc.stop_gradient")
_SHAPE_ONLY = ("tc.zeros", "tc.ones", "tc.full", "tc.arange", "tc.linspace", "tc.eye", "tc.hann")
_HOOKS = ("register_hook", "_register_post_grad_accumulation_hook")


class Recorder:
    """A handler. It keeps every tensor alive, since it knows them by their ids."""

    def __init__(self, runner: StandInRunner) -> None:
        self.g, self.runner = Writer(runner.call.signature, runner.call.tracker), runner
        self.traced: dict[int, RecordedTensor] = {}
        self._new_generators: list[Any] = []

    def __call__(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if entry.name == "module":
            if (path := self.runner.paths.get(id(args[0]))) is None:
                return self.runner(entry, args, kwargs)
            with self.g.in_module(path, type(args[0]).__name__):
                return self.runner(entry, args, kwargs)
        if entry.name == "region":
            return self._region(entry, args, kwargs)
        if entry.name == "seed":
            self.refuse(f"{entry.label} inside forward, since a port cannot repeat its draws")
            return self.runner(entry, args, kwargs)
        if entry.name == "generator":
            self._new_generators.append(self.runner(entry, args, kwargs))
            return self._new_generators[-1]
        if value_shapes.has_unknown_size((args, kwargs)):
            raise UntranslatableError(f"{entry.label}, at {source_line()}: {UnknownSizeError()}")
        self._check_generators(entry, args, kwargs)
        if entry.name in REWRITES:
            return self.runner(entry, args, kwargs)
        args = constructors.with_data(entry, args)
        with handled_by(None):
            try:
                return self._record(entry, args, kwargs)
            except Exception:
                # The source may catch it, as a loop over a tensor's rows does at their end.
                self.specialize((args, kwargs))
                raise

    def read_size(self, name: str, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        """NotImplemented where OneFlow's own answer stands."""
        if id(x) not in self.traced:
            if id(x) not in self.runner.held:  # It was made unseen, so any size may be in it.
                tracker = self.runner.call.tracker
                tracker.specialize(tracker.followed)
            return NotImplemented
        with handled_by(None):
            shape = self.traced[id(x)].shape
            if not (symbolic.variables_in(shape) or value_shapes.has_unknown_size(shape)):
                return NotImplemented
            if (found := READERS[name](Size(shape), *args, **kwargs)) is NotImplemented:
                self.specialize(x)
            return found

    def specialize(self, arguments: Any) -> None:
        """For a call whose result the graph takes from this recording."""
        known = [self.traced[id(x)] for x in tensors_in(arguments) if id(x) in self.traced]
        self.g.specialize([arguments, *(x.latest for x in known)])

    def _check_generators(
        self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        """Every Dropout layer has one of its own, so that is let pass."""
        for generator in (x for x in (*args, *kwargs.values()) if type(x) is GENERATOR):
            if any(generator is new for new in self._new_generators):
                self.refuse(
                    f"{entry.label} with a generator or layer that is made inside forward, "
                    "and so draws the same in each call"
                )
            elif entry.name != "dropout" and generator is not flow.default_generator:
                self.refuse(f"{entry.label} with a generator of its own, which a port cannot keep")

    def _region(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        start = len(self.g.nodes)
        with self.g.recomputed():
            result = self.runner(entry, args, kwargs)
        if entry.label == "checkpoint":
            defects.note_checkpoint(self.g, start)
        return result

    def refuse(self, what: str) -> Any:
        return self.g.refuse(what, source_line())

    def bind(
        self, x: Tensor, value: Value, *, varies: bool, differentiable: bool
    ) -> RecordedTensor:
        self.traced[id(x)] = RecordedTensor(x, value, varies=varies, differentiable=differentiable)
        return self.traced[id(x)]

    def find(self, given: Tensor) -> RecordedTensor:
        x = self.runner.stand_in(given)
        if id(x) in self.traced:
            return self.traced[id(x)]
        if member := self.runner.members.get(id(given)):
            weight = self.g.declare(self.g.weight(member.name), x.shape, BACKEND.dtype_of(x))
            return self.bind(x, weight, varies=True, differentiable=member.is_parameter)
        if x is given:
            problem = "a tensor of unknown origin: make it a buffer or an attribute of the module"
        elif given.requires_grad:
            problem = "a tensor that needs a gradient, but is no parameter of the model"
        elif BACKEND.dtype_of(x) not in dtypes.DTYPES:
            problem = f"a constant of dtype {BACKEND.dtype_of(x)}"
        else:
            return self.bind(x, self.g.constant(array_of(x)), varies=False, differentiable=False)
        return self.bind(x, self.refuse(problem), varies=False, differentiable=False)

    def _record(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run = functools.partial(self.runner.execute, entry, args, kwargs)
        arguments = entry.arguments(args, kwargs)
        if entry.name == "print":
            return run()
        if entry.name == "construct":
            run()
            self._gave(entry, (args[1:], kwargs), args[0])
            return None
        if entry.name in ("set_data", "requires_grad"):
            return self._rebound(entry, run, arguments[0])
        if entry.name in _HOOKS:
            hook = (*args, *kwargs.values())[-1]
            self.refuse(f"the gradient hook {getattr(hook, '__name__', type(hook).__name__)}")
            return None
        target = self._target(entry, *arguments)
        history = getattr(target, "grad_fn", None)
        with _saved_for_backward() as saved:
            result = run()
        if entry.name in ("custom", "differentiate"):
            name = f" {args[0].__name__}" if args and isinstance(args[0], type) else ""
            self._refuse_results(f"{entry.label}{name}", result)
        elif target is not None and (result is None or result is target):
            self._wrote(entry, arguments, has_history=target.grad_fn is not history)
        elif tensors_in(result) and entry.name != "read":
            result = self._gave(entry, arguments, result)
        elif not is_translated(entry):
            self.specialize(arguments)
            if any(self.find(x).memory.varies for x in tensors_in(arguments)):
                self.refuse(f"{entry.label} reads values that depend on inputs or weights")
        for x in map(self.runner.stand_in, tensors_in((arguments, result)) if saved else ()):
            if id(x) in self.traced:
                alike = [(entry.label, kept) for kept in saved if kept.shape == x.shape]
                self.traced[id(x)].memory.saved += alike
        return result

    def _target(self, entry: Entry, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
        """What the call says that it writes to. `x **= y` says so, and gives a new tensor."""
        at = _INPLACE_AT.get(entry.name, len(args))
        if entry.writes or kwargs.get("inplace") or any(args[at : at + 1]):
            return self.runner.stand_in(tensors_in((args, kwargs))[0])
        return None

    def _refuse_results(self, what: str, result: Any) -> None:
        stand_in = self.refuse(what)
        for x in tensors_in(result):
            self.bind(x, stand_in, varies=True, differentiable=False)

    def _rebound(self, entry: Entry, run: Any, args: Sequence[Any]) -> Any:
        """`x.data = y` makes `x` another name for the memory of `y`."""
        old = self.find(args[0])
        needed_gradient, result = old.tensor.requires_grad, run()
        if entry.name == "requires_grad":
            if needed_gradient and not old.tensor.requires_grad:
                old.freeze()
        elif old.differentiable:
            self.refuse("setting .data of a parameter, or of a tensor that has a gradient")
        else:
            old.memory.written, new = True, self.find(args[1])
            value = self.g.stop_gradient(new.read()) if new.differentiable else new.read()
            traced = self.bind(old.tensor, value, varies=True, differentiable=False)
            traced.become_view(new, lambda same: same)
            traced.memory.written = True
        return result

    def _operands(self, entry: Entry, arguments: Any) -> tuple[Any, list[Operand]]:
        found: list[Operand] = []

        def read(x: Tensor) -> Operand:
            # `x[key] += y` writes through a view, and then sets the same elements in plain sight.
            found.append(self.find(x).read(quietly=entry.name == "setitem"))
            return found[-1]

        return map_tensors(read, arguments), found

    def _wrote(self, entry: Entry, arguments: Any, *, has_history: bool) -> None:
        """`has_history` says whether autograd has added a step to the target's."""
        (args, kwargs), operands = self._operands(entry, arguments)
        target = operands[0].traced
        try:
            value = translate(self.g, entry, args, kwargs, target.tensor)
        except UntranslatableError as error:
            value = self.refuse(f"{entry.label}: {error}")
        if value is operands[0]:
            return
        differentiable = target.tensor.is_floating_point() and _any_differentiable(operands)
        seen = flow.is_grad_enabled() and entry.name not in _UNSEEN_BY_AUTOGRAD
        if any(x.traced.tensor.requires_grad for x in operands):
            seen = has_history
        if differentiable and not flow.is_grad_enabled():
            value, differentiable = self.g.stop_gradient(value), False
        varies = entry.name in DRAWN or any(x.varies for x in operands)
        target.write(value, varies=varies, differentiable=differentiable, seen=seen)
        target.memory.written_at = self.g.module, source_line()
        defects.note_write(self.g, entry, target)

    def _gave(self, entry: Entry, arguments: Any, result: Any) -> Any:
        arguments, operands = self._operands(entry, arguments)
        if entry.name.startswith(_SHAPE_ONLY):
            operands = []
        results = tensors_in(result)
        varies = entry.name in DRAWN or entry.name in UNSHARED or any(x.varies for x in operands)

        @functools.cache
        def values_with(base: Operand | None, value: Value | None) -> list[Value]:
            """The results, were `value` in the place of `base`."""
            args, kwargs = arguments
            if base is not None and value is not None and value.node != base.node:
                other = Operand(value, base.traced)
                args, kwargs = trees.map_leaves(lambda x: other if x is base else x, arguments)
            elif base is not None:
                return values_with(None, None)
            return trees.leaves(translate(self.g, entry, args, kwargs, result))

        try:
            if odd := {BACKEND.dtype_of(x) for x in results} - set(dtypes.DTYPES):
                raise UntranslatableError(f"it gives the dtype {min(odd)}")
            if is_translated(entry):
                values = values_with(None, None)
            elif varies:
                raise UntranslatableError(why_untranslated(entry))
            else:
                self.g.specialize(arguments)
                values = [self.g.constant(array_of(x)) for x in results]
        except UntranslatableError as error:
            self._refuse_results(f"{entry.label}: {error}", result)
            return result
        defects.note_call(self.g, entry, operands, results[0])
        handed = []
        for at, (x, value) in enumerate(zip(results, values, strict=True)):
            if id(x) in self.traced:
                if isinstance(value, Operand) and value.traced.tensor is x:
                    handed.append(x)
                    continue
                # OneFlow hands back the operand of `x[:n]` at this size, but not at every size.
                x = flow._C.expand(x, x.shape)
            handed.append(x)
            traced = self._new(entry, x, value, operands, varies)
            if is_translated(entry) and (base := viewed(entry, x, operands)) is not None:
                step = functools.partial(lambda *key: values_with(*key[1:])[key[0]], at, base)
                self._view(entry, traced, base.traced, step)
        return result if module_state.identical(handed, results) else trees.refill(result, handed)

    def _new(
        self, entry: Entry, x: Tensor, value: Value, operands: list[Operand], varies: bool
    ) -> RecordedTensor:
        differentiable = x.is_floating_point() and _any_differentiable(operands)
        dropped = not x.requires_grad and any(y.traced.tensor.requires_grad for y in operands)
        meant = entry.name in _CUTTING or not flow.is_grad_enabled()
        if differentiable and (dropped or meant):
            differentiable = False
            value = value if entry.name == "tc.stop_gradient" else self.g.stop_gradient(value)
            if not meant and entry.name not in ("reshape_like", "broadcast_like"):
                self.g.note(f"OneFlow's {entry.label} passes no gradient, and nor does the port.")
        return self.bind(x, value, varies=varies, differentiable=differentiable)

    def _view(self, entry: Entry, view: RecordedTensor, base: RecordedTensor, step: Any) -> None:
        view.become_view(base, step)
        if entry.name == "detach":
            view.has_lost_offset = base.has_lost_offset or base.tensor.storage_offset() > 0
        elif base.has_lost_offset and entry.kind != "op":
            self.refuse(
                f"{entry.label} of a detached slice, for which OneFlow reads other elements; "
                "clone the slice first"
            )


@contextmanager
def _saved_for_backward() -> Iterator[list[Tensor]]:
    saved: list[Tensor] = []
    # No backward pass follows a recording, so nothing is ever unpacked.
    with flow.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
        yield saved


def _any_differentiable(operands: Sequence[Operand]) -> bool:
    return any(x.traced.differentiable for x in operands)
