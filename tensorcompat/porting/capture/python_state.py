"""Refuses a mode whose result may depend on Python's draws, or on a count of the calls.

No number of trials would show a branch that is taken in one call of a million. So a source that
draws or counts is run once more, with stand-ins that raise when their values are needed.
"""

from __future__ import annotations

import functools
import random
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from tensorcompat.core import plugins, trees
from tensorcompat.core.tensors import to_numpy
from tensorcompat.ir.builder import UntranslatableError
from tensorcompat.ir.signature import plain
from tensorcompat.porting.capture import unknowns
from tensorcompat.porting.ported_module import plain_tensor
from tensorcompat.porting.source.interface import Call, Examples, Source, Subject
from tensorcompat.porting.source.module_state import CONTAINERS
from tensorcompat.porting.source.variables import ABSENT, PLAIN, Reach, is_tensor

# The elements of the largest array that is taken for a counter.
_SMALL = 64
# The stand-ins are the whole process's.
_ONE_AT_A_TIME = threading.RLock()


class Snapshot:
    """The Python state that a source can reach, as it is now."""

    def __init__(self, root: Any) -> None:
        reach = Reach(root)
        self.variables = reach.variables
        found = list(reach.objects.values())
        self._summaries = [
            (name, x, summary) for name, x in found if (summary := _summary(x)) is not None
        ]
        self._generators = [
            (name, get, set_, get())
            for name, x in (("Python's own", random), ("NumPy's own", np.random), *found)
            for get, set_ in _state_access(x)
        ]

    def drawn_from(self) -> list[str]:
        return [name for name, get, _, state in self._generators if _text(get()) != _text(state)]

    def is_touched(self) -> bool:
        return any(v.get() is not v.value for v in self.variables) or bool(self._mutated())

    def changed(self) -> set[str]:
        """The names of what has another value. An equal one does not count."""
        mutated = self._mutated()
        return set(mutated.values()) | {
            v.name for v in self.variables if id(v.value) in mutated or _differ(v.get(), v.value)
        }

    def names_beyond(self, earlier: Snapshot) -> set[str]:
        return {v.name for v in self.variables} - {v.name for v in earlier.variables}

    def _mutated(self) -> dict[int, str]:
        return {id(x): name for name, x, summary in self._summaries if _summary(x) != summary}

    def restore_generators(self) -> None:
        for _, get, set_, state in self._generators:
            if _text(get()) != _text(state):
                set_(state)


def _summary(value: Any) -> Any:
    """What shows that a log has grown, or that an array has been counted in."""
    if type(value) is np.ndarray:
        return value.tobytes() if value.size <= _SMALL else None
    return next((k.__len__(value) for k in CONTAINERS if issubclass(type(value), k)), None)


def _state_access(value: Any) -> Iterator[tuple[Callable[[], Any], Callable[[Any], None]]]:
    kind = type(value)
    if value is random or (issubclass(kind, random.Random) and kind is not random.SystemRandom):
        yield value.getstate, value.setstate
    elif value is np.random or issubclass(kind, np.random.RandomState):
        yield functools.partial(value.get_state, legacy=False), value.set_state
    elif issubclass(kind, (np.random.Generator, np.random.BitGenerator)):
        bits = getattr(value, "bit_generator", value)
        yield functools.partial(getattr, bits, "state"), functools.partial(setattr, bits, "state")


def _text(state: Any) -> list[Any]:
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in trees.leaves(state)]


def _differ(new: Any, old: Any) -> bool:
    if new is old:
        return False
    if type(new) is not type(old):
        return True
    if type(new) in PLAIN or isinstance(new, (np.generic, np.ndarray)):
        return repr(new) != repr(old)
    if type(new) in (tuple, list):
        return len(new) != len(old) or any(map(_differ, new, old))
    if type(new) is dict:
        return new.keys() != old.keys() or any(_differ(new[key], old[key]) for key in new)
    if is_tensor(new) and np.prod(tuple(new.shape)) <= _SMALL:
        with suppress(Exception):  # Its dtype may be one that NumPy lacks.
            return _differ(to_numpy(new), to_numpy(old))
    return False


class PythonState:
    """Checks the modes of one source, in turn."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._counters: set[str] = set()
        # By mode that has passed: the variables that change with each of its calls.
        self._passed: dict[str, set[str]] = {}

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Afterwards the generators, and the counters that were found, are as they were."""
        before = Snapshot(self._source.model)
        try:
            yield
        finally:
            before.restore_generators()
            for variable in before.variables:
                if variable.name in self._counters and variable.value is not ABSENT:
                    variable.set(variable.value)

    def check(self, mode: str, examples: Examples) -> None:
        """Raises UntranslatableError. One mode may read what another counts."""
        others = {name for mode_, names in self._passed.items() if mode_ != mode for name in names}
        own = self._counters_in(mode, examples, others)
        for other in self._passed.keys() - {mode} if own - others else ():
            self._counters_in(other, examples, own)
        self._passed[mode] = own

    def _counters_in(self, mode: str, examples: Examples, known: set[str]) -> set[str]:
        other_sizes = {name: sizes[0] for name, sizes in examples.others.items()}
        calls = [examples.call(mode), *([examples.call(mode, other_sizes)] if other_sizes else [])]
        own: set[str] = set()
        with self._source.prepared(calls[0]) as subject, _ONE_AT_A_TIME:
            root = self._source.holder(subject)
            state = Snapshot(root)
            for call in calls:
                run = functools.partial(self._run, subject, call)
                try:
                    with unknowns.unseeded_generators() as unseeded:
                        result = run()
                    drew, is_touched = state.drawn_from(), state.is_touched()
                    if is_touched:
                        # A cache is filled by now, so what changes again counts the calls.
                        state = Snapshot(root)
                        run()
                        own |= state.changed()
                        self._counters |= own
                except Exception:  # The proof reports a source that fails.
                    continue
                if unseeded:
                    raise UntranslatableError(unseeded[0])
                if drew or is_touched:
                    state = Snapshot(root)
                if drew or own or known or any(_is_iterator(v.value) for v in state.variables):
                    _require_unused(run, result, state, own | known, own)
        return own

    def _run(self, subject: Subject, call: Call) -> Any:
        backend = plugins.load_backend(self._source.backend)
        args, kwargs = call.signature.arrange([plain_tensor(x, backend, None) for x in call.arrays])
        # The source has run before, so its warnings have been shown.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = plain(subject.forward(*args, **kwargs))
        return [leaf is None for leaf in trees.leaves(result)]


def _is_iterator(value: Any) -> bool:
    return type(value).__module__ in ("builtins", "itertools") and hasattr(type(value), "__next__")


def _counting(name: str) -> str:
    return (
        f"the result may depend on earlier calls, through {name}; "
        "pass that state as an input, or keep it in a buffer"
    )


def _require_unused(
    run: Callable[[], Any], result: Any, state: Snapshot, counters: Collection[str], own: set[str]
) -> None:
    uses = unknowns.Uses()
    with ExitStack() as undo:
        for variable in state.variables:
            if variable.name in counters or _is_iterator(variable.value):
                new = uses.unknown(_counting(variable.name))
            else:
                new = unknowns.stand_in(uses, variable.value)
            if new is not variable.value and variable.value is not ABSENT:
                undo.callback(variable.set, variable.value)
                variable.set(new)
        undo.enter_context(unknowns.global_draws_unknown(uses))
        try:
            # An unknown among the results becomes None. One that is stored may be read next time.
            is_unused = run() == result and run() == result
        except Exception:
            is_unused = False
    for variable in state.variables:
        if type(variable.get()) is unknowns.Unknown and variable.value is not ABSENT:
            variable.set(variable.value)
    reasons = [*uses.found, *([] if is_unused else reversed(uses.possible))]
    # These were reached in a way that no stand-in could be put in.
    reasons += map(unknowns.drawing, state.drawn_from())
    reasons += map(_counting, sorted(state.changed() & own))
    if reasons:
        raise UntranslatableError(reasons[0])
