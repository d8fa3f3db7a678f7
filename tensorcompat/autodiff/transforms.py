"""Gradients of functions, computed by each framework's own autograd."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from tensorcompat import ops
from tensorcompat.autodiff.tape import TapeAutodiff
from tensorcompat.autodiff.unused import marked
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Autodiff, Function, Tensor
from tensorcompat.core.checks import checks_of, require_callable
from tensorcompat.core.dispatch import backend_for, find_backend, leading_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.seeding import drawing_in, seeded_block

T = TypeVar("T")

_TAPE = TapeAutodiff()


class _Region(NamedTuple):
    """A `recompute` region that is running. `replay` goes through `memory` again."""

    memory: list[Any]
    replay: Iterator[Any] | None


class _Nesting(threading.local):
    derivatives = 0
    replays = 0
    regions: tuple[_Region, ...] = ()
    stand_in: Autodiff | None = None
    shared: dict[Any, Any] | None = None


_nesting = _Nesting()


def derivative_order() -> int:
    """How many reverse passes the enclosing `vjp`, `grad` and `jvp` calls will stack up.

    The framework's own `backward()` may add one more, so a kernel must be right to the next order.
    """
    return _nesting.derivatives


def is_replaying() -> bool:
    """Whether `recompute` is rebuilding values, so that no state may change."""
    return _nesting.replays > 0


@contextmanager
def _nested(derivatives: int = 0, replays: int = 0) -> Iterator[None]:
    _nesting.derivatives += derivatives
    _nesting.replays += replays
    try:
        yield
    finally:
        _nesting.derivatives -= derivatives
        _nesting.replays -= replays


def shared_values() -> dict[Any, Any]:
    """A table that lasts for as long as the outermost function that is being differentiated."""
    return {} if _nesting.shared is None else _nesting.shared


@contextmanager
def _sharing_values() -> Iterator[None]:
    outer, _nesting.shared = _nesting.shared, shared_values()
    try:
        yield
    finally:
        _nesting.shared = outer


def autodiff_for(tensors: Sequence[Tensor]) -> Autodiff:
    return _nesting.stand_in or leading_backend(tensors).autodiff_of(tensors) or _TAPE


@contextmanager
def standing_in(autodiff: Autodiff) -> Iterator[None]:
    """Sends this thread's `vjp`, `recompute` and custom gradients to `autodiff`."""
    outer, _nesting.stand_in = _nesting.stand_in, autodiff
    try:
        yield
    finally:
        _nesting.stand_in = outer


def is_float_tensor(x: object) -> bool:
    backend = find_backend(x)
    return backend is not None and dtypes.is_float(backend.dtype_of(x))


def _float_leaves(args: Sequence[Any]) -> list[Tensor]:
    leaves = trees.leaves(args)
    if not leaves:
        raise ArgumentError("there must be a tensor to differentiate by; got none")
    named = {f"argument {position}": leaf for position, leaf in enumerate(leaves)}
    for name, leaf in named.items():
        if not is_float_tensor(leaf):
            checks.floats(**{name: leaf})
    checks.tensors(**named)
    return leaves


def _matching(given: Any, model: Any, name: str) -> list[Tensor]:
    """The tensors of `given` that stand where `model` has floats. They must be alike."""
    leaves = trees.matching_leaves(given, model)
    if leaves is None:
        raise ArgumentError(
            f"{name} must have the structure {checks.describe(model)}; got {checks.describe(given)}"
        )
    found = []
    for leaf, counterpart in zip(leaves, trees.leaves(model), strict=True):
        if is_float_tensor(counterpart):
            checks.floats(**{name: leaf})
            dtype, _ = checks.tensors(**{"its tensor": counterpart, name: leaf})
            checks.shape_of(leaf, name, tuple(counterpart.shape))
            found.append(ops.astype(leaf, dtype))
    return found


def _flat_vjp(
    name: str, fn: Function, args: Sequence[Any], *, once: bool, order: int = 1
) -> tuple[Any, Callable[[Any], Sequence[Tensor | None]]]:
    """Its pullback gives a gradient for each tensor in `args`, or None if `fn` did not use it."""
    with checks_of(name):
        require_callable(fn)
        primals = _float_leaves(args)
    result: Any = None

    def flat_function(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        nonlocal result
        with _nested(derivatives=order), _sharing_values():
            result = fn(*trees.refill(args, inputs))
        with checks_of(name):
            outputs = [leaf for leaf in trees.leaves(result) if find_backend(leaf) is not None]
            if not outputs:
                raise ArgumentError(f"fn must return a tensor; got {checks.describe(result)}")
            for output in outputs:
                checks.tensors(**{"the argument": primals[0], "the result": output})
        return [output for output in outputs if is_float_tensor(output)]

    outputs, flat_pullback = autodiff_for(primals).vjp(flat_function, primals, once=once)
    remaining = iter(outputs)
    result = trees.map_leaves(lambda x: next(remaining) if is_float_tensor(x) else x, result)

    def pullback(cotangent: Any) -> Sequence[Tensor | None]:
        with checks_of(name):
            cotangents = _matching(cotangent, result, "the cotangent")
        return flat_pullback(cotangents)

    return result, pullback


def _zeros_for_none(gradients: Sequence[Tensor | None], primals: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(gradients, primals, strict=True)
    return [ops.zeros_like(primal) if gradient is None else gradient for gradient, primal in pairs]


def _vjp(
    name: str, fn: Function, args: Sequence[Any], *, once: bool, order: int = 1
) -> tuple[Any, Function]:
    primals = trees.leaves(args)
    result, flat_pullback = _flat_vjp(name, fn, args, once=once, order=order)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return tuple(trees.refill(args, _zeros_for_none(flat_pullback(cotangent), primals)))

    return result, pullback


def vjp(fn: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fn(*args)`, and a pullback that maps a cotangent of it to one gradient for each argument.

    Arguments and results may be tuples, lists and dicts of tensors. An unused argument gets
    zeros. The cotangent of a result that is no float is ignored.

    >>> out, pullback = tc.vjp(tc.mul, tc.asarray(2.0), tc.asarray(3.0))
    >>> pullback(tc.asarray(1.0))
    (array(3., dtype=float32), array(2., dtype=float32))
    """
    return _vjp("vjp", fn, args, once=False)


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the gradient of the scalar `fn` by the arguments at `argnums`.

    >>> tc.grad(tc.grad(tc.cos))(tc.asarray(0.0))
    array(-1., dtype=float32)
    """
    both = _value_and_grad("grad", fn, argnums, has_aux=False)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """The function that gives the scalar `fn` and what `tc.grad` gives, from one call of `fn`.

    With `has_aux`, `fn` returns a pair of the scalar and anything else, and the value is that pair.
    No gradient passes through its second part.

    >>> tc.value_and_grad(tc.square)(tc.asarray(3.0))
    (array(9., dtype=float32), array(6., dtype=float32))
    """
    return _value_and_grad("value_and_grad", fn, argnums, has_aux)


def _value_and_grad(
    name: str, fn: Function, argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Any]]:
    with checks_of(name):
        require_callable(fn)
        named = checks.integers(argnums, "argnums")
        checks.flag(has_aux, "has_aux")

    def function(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        with checks_of(name):
            if not args:
                raise ArgumentError("there must be a positional argument; got none")
            positions = checks.axes(named, len(args), "argnums")
        chosen = [args[place] for place in positions]
        aux = None

        def of_chosen(*given: Any) -> Tensor:
            nonlocal aux
            replaced = dict(zip(positions, given, strict=True))
            out = fn(*(replaced.get(place, arg) for place, arg in enumerate(args)), **kwargs)
            if has_aux:
                with checks_of(name):
                    out, aux = _with_aux(out)
            return out

        out, pullback = _flat_vjp(name, of_chosen, chosen, once=True)
        with checks_of(name):
            checks.floats(**{"the result of fn": out})
            if any(size != 1 for size in out.shape):
                raise ArgumentError(f"fn must return one number; got shape {tuple(out.shape)}")
        primals, found = trees.leaves(chosen), pullback(ops.ones_like(out))
        others = aux, _zeros_for_none(found, primals)
        out, (aux, filled) = autodiff_for(primals).finished(out, others, primals)
        gradients = tuple(trees.refill(chosen, filled))
        if any(unused := [gradient is None for gradient in found]):
            gradients = marked(gradients, trees.refill(chosen, unused))
        value = (out, aux) if has_aux else out
        return value, (gradients[0] if checks.is_integer(argnums) else gradients)

    return function


def _with_aux(result: Any) -> tuple[Tensor, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise ArgumentError(f"with has_aux, fn must return a pair; got {checks.describe(result)}")
    value, aux = result
    return value, trees.map_leaves(lambda x: ops.stop_gradient(x) if is_float_tensor(x) else x, aux)


def jvp(fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`fn(*primals)`, and its derivative along `tangents`. A result that is no float gets None.

    >>> tc.jvp(tc.sin, (tc.asarray(0.0),), (tc.asarray(2.0),))
    (array(0., dtype=float32), array(2., dtype=float32))
    """
    with checks_of("jvp"):
        if not isinstance(primals, (tuple, list)):
            raise ArgumentError(f"primals must be a tuple; got {checks.describe(primals)}")
        _float_leaves(primals)
        directions = _matching(tangents, primals, "each tangent")
    # A pullback is linear, so its own pullback is the forward derivative. No framework here has a
    # forward mode that is right when nested.
    out, pullback = _vjp("jvp", fn, primals, once=False, order=2)
    placeholders = [ops.zeros_like(x) for x in trees.leaves(out) if is_float_tensor(x)]

    def in_place_of_floats(tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return trees.map_leaves(lambda x: next(remaining) if is_float_tensor(x) else None, out)

    def flat_pullback(*cotangents: Tensor) -> list[Tensor]:
        return trees.leaves(pullback(in_place_of_floats(cotangents)))

    if not placeholders:
        return out, in_place_of_floats([])
    _, pushforward = _vjp("jvp", flat_pullback, placeholders, once=True)
    derivatives = pushforward(directions)
    sources = [*filter(is_float_tensor, trees.leaves(out)), *directions]
    if not any(autodiff_for([x]).tracks(x) for x in sources):
        derivatives = [ops.stop_gradient(derivative) for derivative in derivatives]
    return out, in_place_of_floats(derivatives)


def recompute(fn: Callable[..., Any], *args: Any) -> Any:
    """`fn(*args)`, with its intermediates dropped, and rebuilt in the backward pass.

    Random draws replay, and the state of `tc.nn` layers changes once. If `fn` does something else
    when it runs again, the backward pass raises.

    >>> tc.grad(lambda x: tc.recompute(tc.sin, x))(tc.asarray(0.0))
    array(1., dtype=float32)
    """
    tensors = [leaf for leaf in trees.leaves(args) if find_backend(leaf) is not None]
    if not callable(fn) or len({backend_for(x).owner(x).name for x in tensors}) > 1:
        with checks_of("recompute"):
            require_callable(fn)
            checks.tensors(**{f"argument {place}": x for place, x in enumerate(tensors)})
    if not tensors:
        return fn(*args)
    if (backend := backend_for(tensors[0])).is_compiling():
        # If the compiler gives up on the region, it runs eagerly, and has to be checked.
        return autodiff_for(tensors).recompute(
            lambda: fn(*args) if backend.is_compiling() else recompute(fn, *args), tensors
        )
    return autodiff_for(tensors).recompute(_replayable(lambda: fn(*args)), tensors)


def _replayable(function: Callable[[], Any]) -> Callable[[], Any]:
    """Makes each call after the first a replay, nested in as many derivatives as the first was."""
    first_order: list[int] = []
    memory: list[Any] = []
    block = seeded_block()
    start = block and block.snapshot()

    def run() -> Any:
        replay = bool(first_order)
        if not replay:
            first_order.append(derivative_order())
        outer = _nesting.regions
        _nesting.regions = (*outer, _Region(memory, iter(memory) if replay else None))
        try:
            with (
                _nested(derivatives=first_order[0] - derivative_order(), replays=replay),
                drawing_in(start and start.snapshot() if replay else block),
            ):
                return function()
        finally:
            _nesting.regions = outer

    return run


def remembered(make: Callable[[], T]) -> T:
    """`make()`, or while `recompute` rebuilds values, what that gave the first time."""
    recording = []
    value: T
    for region in reversed(_nesting.regions):
        if region.replay is not None and (found := list(itertools.islice(region.replay, 1))):
            value = found[0]
            break
        recording.append(region)
    else:
        value = make()
    for region in recording:
        region.memory.append(value)
    return value
