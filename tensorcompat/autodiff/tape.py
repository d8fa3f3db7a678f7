"""Reverse mode for backends that have none of their own, such as NumPy."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tensorcompat.autodiff.journal import Journal
from tensorcompat.autodiff.repeating import Generator, Repeater, rewound
from tensorcompat.autodiff.reverse import Contributions, Step, backpropagate, kernel_step, rule_step
from tensorcompat.autodiff.taped_tensor import TapedTensor
from tensorcompat.core import dtypes, trees
from tensorcompat.core.backend import Array, Autodiff, Backend, FlatFunction, Rule, Tensor
from tensorcompat.core.dispatch import adopt, backend_for, leading_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import Kernel

_levels = itertools.count()


class _Aside(threading.local):
    """The regions that this thread is running, from the outermost in."""

    regions: tuple[Journal, ...] = ()


class Tape:
    """The steps of one differentiated call. Of nested tapes, the inner has the higher level."""

    def __init__(self) -> None:
        self.level = next(_levels)
        self.steps: list[Step] = []
        self.is_running = True
        self._aside = _Aside()
        # The keys of the tensors that were made inside a region.
        self.made_aside: set[Hashable] = set()

    @property
    def is_recording(self) -> bool:
        return self.is_running or bool(self._aside.regions)

    def holds(self, x: object) -> bool:
        return type(x) is TapedTensor and x.tape is self

    def strip(self, x: Any) -> Any:
        return x.value if self.holds(x) else x

    def seeds(self, outputs: Sequence[Any], cotangents: Sequence[Tensor | None]) -> Contributions:
        return [
            (out.key, cotangent)
            for out, cotangent in zip(outputs, cotangents, strict=True)
            if self.holds(out) and cotangent is not None
        ]

    def record(self, steps: Sequence[Step]) -> None:
        regions = self._aside.regions
        (regions[-1].steps if regions else self.steps).extend(steps)

    def note(self, action: object, read: Sequence[Any], made: Sequence[TapedTensor]) -> None:
        for journal in self._aside.regions:
            journal.note(action, read, made)
            self.made_aside.update(x.key for x in made)

    @contextmanager
    def aside(self) -> Iterator[Journal]:
        """Records into a journal of its own for a while."""
        outer, journal = self._aside.regions, Journal(self.holds)
        self._aside.regions = (*outer, journal)
        try:
            yield journal
        finally:
            self._aside.regions = outer

    @contextmanager
    def outside_regions(self) -> Iterator[None]:
        """What is recorded inside comes before the running regions, and is not run again."""
        regions, self._aside.regions = self._aside.regions, ()
        try:
            yield
        finally:
            self._aside.regions = regions


def innermost_tape(values: Sequence[Any]) -> Tape | None:
    tapes = [x.tape for x in values if type(x) is TapedTensor]
    return max(tapes, key=lambda tape: tape.level, default=None)


def _off_ended_tapes(x: Any) -> Any:
    """A function may have stored one of its tensors, which then counts as the value beneath."""
    while type(x) is TapedTensor and not x.tape.is_recording:
        x = x.value
    return x


class TapeAutodiff(Autodiff):
    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        tape = Tape()
        inputs = [TapedTensor(primal, tape) for primal in primals]
        try:
            outputs = [_off_ended_tapes(out) for out in function(inputs)]
        finally:
            tape.is_running = False
        # Taking the steps off the tape breaks a cycle, so that memory goes with the pullback.
        steps, tape.steps = tape.steps, []

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
            reached = backpropagate(steps, tape.seeds(outputs, cotangents))
            gradients = [reached.pop(x.key, None) for x in inputs]
            if reached:
                raise ArgumentError(
                    "a tensor made inside a recompute region was used outside it; "
                    "return it from the region"
                )
            return gradients

        return [tape.strip(out) for out in outputs], pullback

    def tracks(self, x: Tensor) -> bool:
        return type(x) is TapedTensor

    def attach(
        self, values: Sequence[Tensor], inputs: Sequence[Tensor], rule: Rule
    ) -> Sequence[Tensor]:
        tape = innermost_tape(inputs)
        if tape is None:
            return values
        stripped = [tape.strip(x) for x in inputs]
        beneath = leading_backend(stripped).autodiff_of(stripped) or self
        outputs = beneath.attach(values, stripped, rule)
        traced = [TapedTensor(out, tape) for out in outputs]
        keys = {position: x.key for position, x in enumerate(inputs) if tape.holds(x)}
        tape.record([rule_step(rule, stripped, outputs, [x.key for x in traced], keys)])
        tape.note("rule", [*inputs, *values], traced)
        return traced

    def recompute(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
        tape = innermost_tape(tensors)
        backend = backend_for(tensors[0]).owner(tensors[0])
        if tape is None or (state := backend.random_state()) is None:
            return function()
        repeater = Repeater()
        generator = Generator(backend.random_state, backend.set_random_state)

        def journaled() -> tuple[Any, Journal]:
            with tape.aside() as journal:
                result = function()
                held = [x for x in trees.leaves(result) if tape.holds(x)]
                journal.note("result", [*held, *(x.value for x in held)], [])
            return result, journal

        result, first = repeater.first(journaled)
        if innermost_tape(trees.leaves(result)) not in (tape, None):
            # The function closes over tensors of an inner tape, whose steps refer to these.
            tape.record(first.steps)
            return result
        outputs = [TapedTensor(x.value, tape) if tape.holds(x) else x for x in trees.leaves(result)]
        entries = first.entries

        def attempt() -> tuple[Any, Journal] | None:
            with rewound([(generator, state)]):
                rebuilt, journal = journaled()
            return (rebuilt, journal) if journal.repeats(entries) else None

        def pullback(cotangents: Sequence[Tensor | None]) -> Contributions:
            rebuilt, journal = repeater.again(attempt)
            held = [x for x in trees.leaves(rebuilt) if tape.holds(x)]
            return backpropagate(journal.steps, tape.seeds(held, cotangents)).items()

        made = [x for x in outputs if tape.holds(x)]
        tape.record([Step([x.key for x in made], pullback)])
        tape.note("region", [], made)
        return trees.refill(result, outputs)


class TapeBackend(Backend):
    """Runs each kernel on the values beneath, and records those that have gradients."""

    name = "tape"
    tensor_types = (TapedTensor,)
    autodiff = TapeAutodiff()
    wraps = True

    def run(self, kernel: Kernel, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
        if not kernel.is_atomic:
            return kernel.decompose(operands, params)
        tape = innermost_tape(operands)
        assert tape is not None
        values = [tape.strip(x) for x in operands]
        out = kernel(*values, **params)
        keys = {
            position: x.key
            for position, x in enumerate(operands)
            if tape.holds(x) and kernel.has_gradient(position)
        }
        if not (keys and tape.is_recording) or not dtypes.is_float(backend_for(out).dtype_of(out)):
            return out
        traced = TapedTensor(out, tape)
        tape.record([kernel_step(kernel, values, params, out, traced.key, keys)])
        tape.note((kernel, params), operands, [traced])
        return traced

    def unwrapped(self, x: Tensor) -> Tensor:
        while type(x) is TapedTensor:
            x = x.value
        return x

    def owner(self, x: Tensor) -> Backend:
        return backend_for(self.unwrapped(x))

    def dtype_of(self, x: Tensor) -> str:
        value = self.unwrapped(x)
        return backend_for(value).dtype_of(value)

    def device_of(self, x: Tensor) -> Any:
        return self.owner(x).device_of(self.unwrapped(x))

    def constant(self, array: Array, dtype: str, like: Tensor) -> Tensor:
        return self.owner(like).constant(array, dtype, self.unwrapped(like))

    def to_numpy(self, tensors: Sequence[Tensor]) -> list[Array]:
        return [self.owner(x).to_numpy([self.unwrapped(x)])[0] for x in tensors]

    def from_numpy(
        self, array: Array, *, like: Tensor = None, device: Any = None, requires_grad: bool = False
    ) -> Tensor:
        return self.owner(like).from_numpy(array, like=self.unwrapped(like), device=device)

    def manual_seed(self, seed: int) -> None:
        """A tape draws nothing itself."""


adopt(TapedTensor, TapeBackend())
