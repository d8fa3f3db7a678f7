"""Python code as functions of a graph, which nnabla's own forward and backward passes run."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import nnabla as nn
import numpy as np
from nnabla.function import PythonFunction

from tensorcompat.extend import ArgumentError, Array, Function, Rule, Shape, Tensor
from tensorcompat_nnabla import evaluation, functions as F, settings, tensors
from tensorcompat_nnabla.deferred import raising_in_caller

Variables = Sequence[Tensor]
Flags = Sequence[bool]


def _read(data: Tensor, dtype: str = "float32") -> Array:
    return np.array(data.get_data("r"), dtype) if data.size else np.zeros(data.shape, dtype)


def _copy(data: Tensor, dtype: str = "float32") -> Tensor:
    """For the user's code, which may keep it while nnabla reuses or clears the original."""
    if data.size == 0:
        return nn.NdArray.from_numpy_array(np.zeros(data.shape, dtype))
    copy = F.identity(data)
    copy.cast(np.dtype(dtype).type)
    return copy


def _zero_outputs(_: Any, inputs: Variables, outputs: Variables) -> None:
    for out in outputs:
        out.data.zero()


def _zero_gradients(
    _: Any, inputs: Variables, outputs: Variables, needed: Flags, add: Flags
) -> None:
    for x, is_needed, is_added in zip(inputs, needed, add, strict=True):
        if is_needed and not is_added:
            x.grad.zero()


def add_to(total: Tensor, gradient: Tensor) -> None:
    F.add2(total, gradient.data if isinstance(gradient, nn.Variable) else gradient, outputs=[total])


class GraphFunction(PythonFunction):  # type: ignore[misc]
    """Python code that a pass calls."""

    @property
    def ctx(self) -> Any:
        # During each call, nnabla makes this the context of all threads.
        return nn.get_current_context()

    def linked(self, *inputs: Tensor) -> Any:
        """Its results, which no_grad does not cut from `inputs`."""
        with settings.taking_gradients() if nn.get_auto_forward() else nullcontext():
            return self(*inputs)


class _Callback(GraphFunction):
    def __init__(self, inputs: Variables, shapes: Sequence[Shape]) -> None:
        super().__init__(None)
        self._dtypes = [tensors.dtype_of(x) for x in inputs]
        self._shapes = shapes

    @property
    def name(self) -> str:
        return type(self).__name__.lstrip("_")

    def min_outputs(self) -> int:
        return len(self._shapes)

    def grad_depends_input_data(self, i: int, j: int) -> bool:
        return False

    def grad_depends_output_data(self, i: int, o: int) -> bool:
        return False

    def setup_impl(self, inputs: Variables, outputs: Variables) -> None:
        for shape, out in zip(self._shapes, outputs, strict=True):
            out.reset_shape(shape, True)

    def connect(self, inputs: Variables, dtypes: Sequence[str]) -> list[Tensor]:
        found = self.linked(*inputs) if settings.keeps_graph() else self(*inputs)
        outputs = [found] if isinstance(found, nn.Variable) else list(found)
        if settings.is_eager():
            evaluation.evaluate(outputs)
        outputs = [F.settled(out) for out in outputs]
        for out, dtype in zip(outputs, dtypes, strict=True):
            tensors.finish(out, dtype)
        return outputs


class _CustomGradient(_Callback):
    """Passes on its first inputs, the values. The rule gives the gradients of the others."""

    def __init__(self, values: Variables, inputs: Variables, rule: Rule) -> None:
        super().__init__([*values, *inputs], [value.shape for value in values])
        self._rule = rule

    def grad_depends_input_data(self, i: int, j: int) -> bool:
        return self._rule.reads_values

    def forward_impl(self, inputs: Variables, outputs: Variables) -> None:
        for value, out in zip(inputs, outputs, strict=False):
            if out.size:
                F.identity(value.data, outputs=[out.data])

    @raising_in_caller(_zero_gradients)
    def backward_impl(
        self, inputs: Variables, outputs: Variables, needed: Flags, add: Flags
    ) -> None:
        count = len(outputs)
        kept = zip(inputs, self._dtypes, strict=True) if self._rule.reads_values else ()
        copies = [_copy(x.data, dtype) for x, dtype in kept]
        cotangents = [_copy(out.grad) for out in outputs]
        with settings.changed(eager=True):
            found = self._rule.pullback(cotangents, copies[:count], copies[count:], needed[count:])
            evaluation.evaluate([gradient for gradient in found if gradient is not None])
        _zero_gradients(self, inputs, outputs, needed, add)
        for x, gradient, is_needed in zip(inputs[count:], found, needed[count:], strict=True):
            if is_needed and gradient is not None and x.size:
                add_to(x.grad, gradient)


def attach(values: Variables, inputs: Variables, rule: Rule) -> list[Tensor]:
    for x in (*values, *inputs):
        evaluation.prepare(x)
    values = [_without_gradient(value) for value in values]
    function = _CustomGradient(values, inputs, rule)
    return function.connect([*values, *inputs], ["float32"] * len(values))


def _without_gradient(x: Tensor) -> Tensor:
    return F.identity(x).apply(need_grad=False) if x.need_grad and x.size else x


def _checksums(arrays: Sequence[Array]) -> list[int]:
    return [zlib.crc32(array.tobytes()) for array in arrays]


class _NumpyFunction(_Callback):
    def __init__(self, function: Function, inputs: Variables, shapes: Sequence[Shape]) -> None:
        super().__init__(inputs, shapes)
        self._function = function
        # The arguments and results of the latest call. The function may draw, so they serve a read
        # in the middle of a step. Those of a trial run may spare the first forward pass.
        self.latest: tuple[Sequence[int], Sequence[Array]] = ((), ())
        self.is_trial = False

    @raising_in_caller(_zero_outputs)
    def forward_impl(self, inputs: Variables, outputs: Variables) -> None:
        arrays = [_read(x.data, dtype) for x, dtype in zip(inputs, self._dtypes, strict=True)]
        given, is_trial, self.is_trial = _checksums(arrays), self.is_trial, False
        if not ((is_trial or settings.own.mid_step) and given == self.latest[0]):
            self.latest = given, [result.copy() for result in self._function(arrays)]
        results = self.latest[1]
        if (shapes := [result.shape for result in results]) != list(self._shapes):
            raise ArgumentError(
                "in a static nnabla graph, the shapes that NumPy code returns must not depend on "
                f"values; got {list(self._shapes)} and then {shapes}"
            )
        for result, out in zip(results, outputs, strict=True):
            tensors.require_exact(result)
            if result.size:
                out.data.cast(np.float32)
                out.data.data = result

    def backward_impl(
        self, inputs: Variables, outputs: Variables, needed: Flags, add: Flags
    ) -> None:
        _zero_gradients(self, inputs, outputs, needed, add)


def call_numpy(function: Function, xs: Variables, shapes: Sequence[Shape] | None) -> list[Tensor]:
    variables = [x for x in xs if isinstance(x, nn.Variable)]
    if variables and not settings.is_eager():
        lifted = [x if isinstance(x, nn.Variable) else tensors.as_variable(x) for x in xs]
        return _call_in_graph(function, lifted, shapes)
    for x in variables:
        evaluation.prepare(x)
    results = function([tensors.read(x) for x in xs])
    for result in results:
        tensors.require_exact(result)
    return [tensors.holding(x, x.dtype.name, (variables or xs)[0]) for x in results]


def _call_in_graph(
    function: Function, inputs: Variables, shapes: Sequence[Shape] | None
) -> list[Tensor]:
    """A function of a static graph. Unless they are given, a trial run finds its shapes."""
    if shapes is not None:
        node = _NumpyFunction(function, inputs, shapes)
        outputs = node.connect(inputs, ["float32"] * len(shapes))
    else:
        arrays, results = _trial_run(function, inputs)
        node = _NumpyFunction(function, inputs, [result.shape for result in results])
        node.latest, node.is_trial = (_checksums(arrays), results), True
        outputs = node.connect(inputs, [result.dtype.name for result in results])
    # NumPy code may draw, so a region keeps its results and does not run it again.
    for out in outputs if settings.own.region is not None else ():
        out.apply(recompute=False, persistent=True)
    return [out.apply(need_grad=False) for out in outputs]


def _trial_run(function: Function, inputs: Variables) -> tuple[list[Array], Sequence[Array]]:
    """Stand-ins come first, since a forward pass would draw masks and move running statistics."""
    known = [tensors.is_no_step(x.parent) and _has_values(x) for x in inputs]
    arrays = [
        tensors.read(x) if has else _stand_in(x) for x, has in zip(inputs, known, strict=True)
    ]
    try:
        with np.errstate(all="ignore"):
            return arrays, function([array.copy() for array in arrays])
    except Exception:
        if all(known) or not all(map(_has_values, inputs)):
            raise
    arrays = [tensors.read(x) for x in inputs]
    return arrays, function([array.copy() for array in arrays])


def _has_values(x: Tensor) -> bool:
    """Evaluates `x`, if the inputs of its graph have values."""
    try:
        evaluation.evaluate([x], writes=False)
    except ArgumentError:
        return False
    return True


def _stand_in(x: Tensor) -> Array:
    return np.array(np.random.default_rng(0).uniform(0.25, 0.75, x.shape), tensors.dtype_of(x))
