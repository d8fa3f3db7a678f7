"""From a tensor's type to its backend, and the `op` decorator that declares a public op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from tensorcompat.core import plugins
from tensorcompat.core.backend import Backend, F, Function, Tensor
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error, blame
from tensorcompat.core.facts import Facts

OPS: dict[str, Op] = {}
# While it is set, `interceptor(op, args, kwargs)` runs in the place of every op.
interceptor: Function | None = None

# How a shortcut may decline a call, which then goes to the op's own checks.
_REFUSALS = (RuntimeError, TypeError, ValueError, LookupError, AttributeError, OverflowError)
_PLAIN_TYPES = (type(None), bool, int, float, str, tuple, list, dict, slice, type(...))
_backend_by_type: dict[type, Backend | None] = dict.fromkeys(_PLAIN_TYPES)


def find_backend(value: object) -> Backend | None:
    """The backend whose tensor this is, or None if it is no tensor."""
    kind = type(value)
    if kind in _backend_by_type:
        return _backend_by_type[kind]
    name = _discover(kind)
    return None if name is None else plugins.loaded[name]


def backend_for(x: Tensor, name: str = "the argument") -> Backend:
    backend = _backend_by_type.get(type(x)) or find_backend(x)
    if backend is None:
        raise ArgumentError(f"{name} must be a tensor; got {type(x).__name__}")
    return backend


def leading_backend(operands: Sequence[Any]) -> Backend:
    """The backend that runs a call on `operands`, of which some may be numbers or None."""
    leader = None
    for operand in operands:
        backend = _backend_by_type.get(type(operand)) or find_backend(operand)
        if backend is not None and (leader is None or backend.wraps):
            leader = backend
    if leader is None:
        raise ArgumentError("at least one argument must be a tensor")
    return leader


def adopt(kind: type, backend: Backend) -> None:
    """Sends tensors of exactly this type to `backend`."""
    _backend_by_type[kind] = backend
    for base, shortcuts in backend.shortcuts.items():
        for name, shortcut in shortcuts.items() if issubclass(kind, base) else ():
            OPS[name].shortcuts[kind] = OPS[name].shortcuts[backend.name] = shortcut


def _discover(kind: type) -> str | None:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    for name in plugins.backends_for(packages):
        try:
            backend = plugins.load_backend(name)
        except BackendUnavailableError:
            if name in plugins.BUILT_IN:
                raise
            continue
        if issubclass(kind, backend.tensor_types):
            # torch.compile fails if a table that it has read changes under it.
            if not backend.is_compiling():
                adopt(kind, backend)
            return name
    _backend_by_type[kind] = None
    return None


# torch.compile runs a function with this mark instead of tracing it, and it cannot trace imports.
_discover._dynamo_marked_constant = True  # type: ignore[attr-defined]


class Op:
    """A public op. `reference` computes it in NumPy alone, on float64, int64 and bool arrays."""

    def __init__(self, definition: Function, reference: Function, facts: Facts) -> None:
        self.name, self.definition = definition.__name__, definition
        self.reference, self.facts = reference, facts
        # By tensor type, and by the backend's name.
        self.shortcuts: dict[type | str, Any] = {}
        # What users call.
        self.function = _with_shortcuts(self)


def _with_shortcuts(op: Op) -> Function:
    starts_with_list = op.definition.__code__.co_varnames[0] == "tensors"
    key_of = _key_of_place if op.facts.creates else _key_of_list if starts_with_list else None

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            key = type(args[0]) if key_of is None else key_of(args, kwargs)
            if key in op.shortcuts and interceptor is None:
                shortcut = op.shortcuts[key]
                if type(shortcut) is dict:
                    shortcut = shortcut[args[0].dtype]
                result = shortcut(*args, **kwargs)
                if result is not NotImplemented:
                    return result
        except _REFUSALS:
            pass
        try:
            if (intercept := interceptor) is not None:
                return intercept(op, args, kwargs)
            return op.definition(*args, **kwargs)
        except (Error, MemoryError) as error:
            raise blame(op.name, error)  # noqa: B904

    # torch.compile tells functions apart by their code, and would run one op's graph for another.
    call.__code__ = call.__code__.replace(co_name=op.name)
    return functools.wraps(op.definition)(call)


def _key_of_place(args: Sequence[Any], kwargs: dict[str, Any]) -> type | str:
    backend = kwargs.get("backend")
    return backend if type(backend) is str else type(kwargs.get("like"))


def _key_of_list(args: Sequence[Any], kwargs: dict[str, Any]) -> type | None:
    return type(args[0][0]) if type(args[0]) in (list, tuple) and args[0] else None


def op(reference: Function, **facts: Any) -> Callable[[F], F]:
    """Declares a public op. The function checks its arguments, then calls kernels or other ops.

    The keywords are the fields of `Facts`.
    """

    def declare(definition: F) -> F:
        OPS[definition.__name__] = declared = Op(definition, reference, Facts(**facts))
        return cast(F, declared.function)

    return declare


def public(function: F) -> F:
    """Names a public function that is no op in the errors of its own checks."""

    @functools.wraps(function)
    def front(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (Error, MemoryError) as error:
            raise blame(function.__name__, error)  # noqa: B904

    return cast(F, front)
