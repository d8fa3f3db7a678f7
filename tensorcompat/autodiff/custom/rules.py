"""Functions whose gradient the user writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.autodiff.transforms import autodiff_for, is_float_tensor
from tensorcompat.core import checks, trees
from tensorcompat.core.backend import Function, Rule, Tensor
from tensorcompat.core.checks import checks_of, require_callable
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.ops.operands import cast, dtype_of


class TreeLayout:
    """Where the tensors stand in nested values. It keeps the other leaves, and no tensor."""

    def __init__(self, tree: Any, is_tensor: Callable[[Any], bool]) -> None:
        leaves = trees.leaves(tree)
        self._tree = trees.map_leaves(lambda leaf: None if is_tensor(leaf) else leaf, tree)
        self._places = [place for place, leaf in enumerate(leaves) if is_tensor(leaf)]
        self.count = len(self._places)

    def tensors(self, tree: Any) -> list[Any]:
        leaves = trees.leaves(tree)
        return [leaves[place] for place in self._places]

    def filled(self, tensors: Sequence[Any]) -> Any:
        leaves = trees.leaves(self._tree)
        for place, x in zip(self._places, tensors, strict=True):
            leaves[place] = x
        return trees.refill(self._tree, leaves)

    def gradients(self, returned: Any) -> list[Any]:
        """For a layout of arguments: what `backward` returned for each tensor, or None."""
        if not isinstance(returned, (tuple, list)) or len(returned) != len(self._tree):
            raise ArgumentError(
                f"backward must return a tuple of {len(self._tree)}, with a gradient or None for "
                f"each argument; got {checks.describe(returned)}"
            )
        leaves: list[Any] = []
        for position, (given, argument) in enumerate(zip(returned, self._tree, strict=True)):
            blank = [None] * len(trees.leaves(argument))
            found = blank if given is None else trees.matching_leaves(given, argument)
            if found is None:
                raise ArgumentError(
                    f"the gradient of argument {position} must be nested as that argument is; "
                    f"got {checks.describe(given)}"
                )
            leaves += found
        return [leaves[place] for place in self._places]


def split_arguments(args: Sequence[Any]) -> tuple[TreeLayout, list[Tensor]]:
    """Beside other tensors, a NumPy scalar counts as a number."""
    layout = TreeLayout(args, lambda x: find_backend(x) is not None and not checks.is_number(x))
    if not layout.count:
        layout = TreeLayout(args, lambda x: find_backend(x) is not None)
    if not layout.count:
        raise ArgumentError(f"an argument must be a tensor; got {checks.describe(args)}")
    tensors = layout.tensors(args)
    checks.tensors(**{f"tensor {position}": x for position, x in enumerate(tensors)})
    return layout, tensors


def checked_gradient(gradient: Any, x: Tensor, name: str) -> Tensor:
    checks.floats(**{name: gradient})
    checks.tensors(**{"its tensor": x, name: gradient})
    checks.shape_of(gradient, name, tuple(x.shape))
    return cast(gradient, dtype_of(x))


def with_gradient(
    values: Sequence[Tensor], inputs: Sequence[Tensor], pullback: Function
) -> list[Tensor]:
    """Like `Autodiff.attach`, for values of any dtype. One that is no float has no cotangent."""
    floats = [is_float_tensor(value) for value in values]
    count = len(inputs)

    def merged(continuous: Sequence[Any], discrete: Sequence[Any]) -> list[Any]:
        remaining = iter(discrete), iter(continuous)
        return [next(remaining[is_float]) for is_float in floats]

    def of_floats(
        cotangents: Sequence[Tensor],
        outputs: Sequence[Tensor],
        saved: Sequence[Tensor],
        needed: Sequence[bool],
    ) -> list[Tensor | None]:
        nothing = [None] * (len(saved) - count)
        outputs = merged(outputs, saved[count:])
        found = pullback(merged(cotangents, nothing), outputs, saved[:count], needed[:count])
        return [*found, *nothing]

    if not any(floats):
        return list(values)
    continuous = [value for value, is_float in zip(values, floats, strict=True) if is_float]
    # As inputs, these are up to date in each backward pass of a static graph.
    discrete = [value for value, is_float in zip(values, floats, strict=True) if not is_float]
    outputs = autodiff_for(inputs).attach(continuous, [*inputs, *discrete], Rule(of_floats))
    return merged(outputs, discrete)


def custom_vjp(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward`, with the gradient that `backward(cotangent, out, *args)` gives.

    `backward` returns a tuple with a gradient or None for each argument. Both are written in ops,
    and higher derivatives are those of `backward`. Arguments and results may be nested.

    >>> rounded = tc.custom_vjp(tc.round, lambda cotangent, out, x: (cotangent,))
    >>> tc.grad(rounded)(tc.asarray(0.3))
    array(1., dtype=float32)
    """
    with checks_of("custom_vjp"):
        require_callable(forward, "forward")
        require_callable(backward, "backward")

    def function(*args: Any) -> Any:
        with checks_of("custom_vjp"):
            arguments, inputs = split_arguments(args)
        result = forward(*arguments.filled([ops.stop_gradient(x) for x in inputs]))
        results = TreeLayout(result, lambda leaf: find_backend(leaf) is not None)
        with checks_of("custom_vjp"):
            _check_results(result, results.tensors(result), inputs[0])

        def pullback(
            cotangents: Sequence[Tensor | None],
            outputs: Sequence[Tensor],
            saved: Sequence[Tensor],
            needed: Sequence[bool],
        ) -> list[Tensor | None]:
            returned = backward(
                results.filled(cotangents), results.filled(outputs), *arguments.filled(saved)
            )
            with checks_of("custom_vjp"):
                found = zip(arguments.gradients(returned), saved, needed, strict=True)
                return [
                    checked_gradient(gradient, x, f"the gradient of tensor {position}")
                    if need and gradient is not None
                    else None
                    for position, (gradient, x, need) in enumerate(found)
                ]

        return results.filled(with_gradient(results.tensors(result), inputs, pullback))

    return function


def _check_results(result: Any, values: Sequence[Tensor], argument: Tensor) -> None:
    if not values:
        raise ArgumentError(f"forward must return a tensor; got {checks.describe(result)}")
    for value in values:
        checks.tensors(**{"the argument": argument, "the result": value})
        if autodiff_for([value]).tracks(value):
            raise ArgumentError(
                "forward uses a tensor that needs a gradient and is no argument, so backward "
                "cannot give it one; pass it as an argument, or through tc.stop_gradient"
            )
