"""Finds the tensors that a source has cached from its weights, which must not become constants.

Nothing tells where a tensor has come from. So each is taken away, to see if the source makes it
again, and from what.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tensorcompat.core import plugins, trees
from tensorcompat.core.backend import Array
from tensorcompat.core.tensors import to_numpy
from tensorcompat.ir.builder import UntranslatableError
from tensorcompat.ir.program import Weight
from tensorcompat.porting.source.interface import Call, Source
from tensorcompat.porting.source.variables import ABSENT, Variable, is_memoized, is_tensor
from tensorcompat.porting.verify.run_once import Observation, are_close, observe


@contextmanager
def emptied(source: Source, weights: Mapping[str, Weight], call: Call) -> Iterator[None]:
    """Inside, the source computes anew what it had cached from its weights."""
    probe = _Probe(source, weights, call)
    with ExitStack() as undo:
        inside: set[int] = set()
        for variable in source.variables(source.model) if weights else ():
            if id(variable.value) in inside or not (tensors := tensors_in(variable.value)):
                continue
            if variable.name in probe.overwritten:
                continue
            for blank in _blanks(variable.value):
                if probe.is_cache(variable, blank):
                    undo.enter_context(_holding(variable, blank))
                    inside.update(map(id, tensors if tensors[0] is not variable.value else ()))
                    break
        yield


def tensors_in(value: Any) -> list[Any]:
    """Of a tensor, an `lru_cache`, or a container that holds no others."""
    if is_memoized(value):
        # It shows its results only to the garbage collector: in a dict, unless it has a limit.
        return [x for part in gc.get_referents(value) for x in tensors_in(part)]
    if kinds := [kind for kind in (dict, list, tuple) if issubclass(type(value), kind)]:
        # A subclass's own methods may load what it stands for, as a library's lazy mappings do.
        items: Any = dict.values(value) if dict in kinds else kinds[0].__iter__(value)
        parts = [x for item in items for x in (item if type(item) is tuple else [item])]
        return list(filter(is_tensor, parts))
    return [value] if is_tensor(value) and not isinstance(value, np.generic) else []


def _blanks(value: Any) -> list[Any]:
    """What the variable may have held before it was filled."""
    if is_memoized(value):
        return [functools.cache(value.__wrapped__)]
    return [*(kind() for kind in (dict, list) if isinstance(value, kind)), None, ABSENT]


@contextmanager
def _holding(variable: Variable, blank: Any) -> Iterator[None]:
    try:
        variable.set(blank.copy() if isinstance(blank, (dict, list)) else blank)
        yield
    finally:
        variable.set(variable.value)


class _Probe:
    def __init__(self, source: Source, weights: Mapping[str, Weight], call: Call) -> None:
        self._source, self._weights, self._call = source, weights, call

    def is_cache(self, variable: Variable, blank: Any) -> bool:
        expected, call = self._results_as_it_is, self._call
        results, made = self._without(variable, blank, call)
        if not made:
            return False
        others = {name: shifted(weight.array) for name, weight in self._weights.items()}
        if are_close(made, self._without(variable, blank, replace(call, weights=others))[1]):
            return False
        # What follows the inputs too is a log, or state that is carried from call to call.
        other_inputs = replace(call, arrays=list(map(shifted, call.arrays)))
        if not are_close(made, self._without(variable, blank, other_inputs)[1]):
            return False
        if not are_close(results, expected):
            raise UntranslatableError(
                f"{variable.name} was cached from other weights than the source has now; "
                "empty it, or keep it in a buffer"
            )
        return True

    @functools.cached_property
    def overwritten(self) -> set[str]:
        """The tensors that a call replaces anyway, as the hook of weight norm does."""
        backend = plugins.load_backend(self._source.backend)
        with self._source.prepared(self._call) as subject:
            variables = self._source.variables(self._source.holder(subject))
            observe(subject, self._call, backend, self._weights, gradients=False)
            return {v.name for v in variables if is_tensor(v.value) and v.get() is not v.value}

    @functools.cached_property
    def _results_as_it_is(self) -> Observation:
        return self._run(self._call, None)[0]

    def _without(self, variable: Variable, blank: Any, call: Call) -> tuple[Any, dict[int, Array]]:
        """The results, and what the variable then holds. Both are empty if the source fails."""
        try:
            with _holding(variable, blank):
                return self._run(call, variable.name)
        except Exception:
            return {}, {}

    def _run(self, call: Call, name: str | None) -> tuple[Observation, dict[int, Array]]:
        backend = plugins.load_backend(self._source.backend)
        with self._source.prepared(call) as subject:
            results = observe(subject, call, backend, self._weights, gradients=False)
            variables = self._source.variables(self._source.holder(subject)) if name else []
            made = [tensors_in(variable.value) for variable in variables if variable.name == name]
            return results, dict(enumerate(to_numpy(trees.leaves(made))))


def shifted(array: Array) -> Array:
    """Other floats, with the same signs."""
    if array.dtype.kind != "f":
        return array
    return np.asarray(array / 2 + np.where(array < 0, -0.125, 0.125), array.dtype)
