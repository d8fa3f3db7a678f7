"""From a tensor's type to its backend, and the `op` decorator that declares a public op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

from tensorcompat.core import plugins
from tensorcompat.core.backend import Backend, F, Function, Tensor
from tensorcompat.core.errors import ArgumentError, BackendUnavailableError, Error, blame
from tensorcompat.core.facts import Facts


class Op(NamedTuple):
    """A public op. `reference` computes it in NumPy alone, on float64, int64 and bool arrays."""

    name: str
    function: Function
    reference: Function
    shortcuts: dict[type | str, Any]
    facts: Facts


OPS: dict[str, Op] = {}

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


def op(reference: Function, **facts: Any) -> Callable[[F], F]:
    """Declares a public op. The function checks its arguments, then calls kernels or other ops."""

    def declare(definition: F) -> F:
        shortcuts: dict[type | str, Any] = {}
        function = _front(cast(FunctionType, definition), shortcuts)
        OPS[definition.__name__] = Op(
            definition.__name__, function, reference, shortcuts, Facts(**facts)
        )
        return cast(F, function)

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


# Packing *args and **kwargs would cost a tenth of a small torch call, so the front of each op is
# compiled with the op's own parameters.
_FRONT = """
def front({parameters}):
    if (_kind := {kind}) in _shortcuts:
        try:
            _shortcut = _shortcuts[_kind]
            if type(_shortcut) is dict:
                _shortcut = _shortcut[{first}.dtype]
            _result = _shortcut({arguments})
            if _result is not NotImplemented:
                return _result
        except _REFUSALS:
            pass
    try:
        return _definition({arguments})
    except _REPORTED as _error:
        raise _blame(_name, _error)
"""
_REFUSALS = (RuntimeError, TypeError, ValueError, LookupError, AttributeError, OverflowError)
_HAS_STAR_ARGS = 0x04


def _front(definition: FunctionType, shortcuts: dict[type | str, Any]) -> Function:
    scope = {
        "__builtins__": definition.__globals__["__builtins__"],
        "_name": definition.__name__,
        "_definition": definition,
        "_shortcuts": shortcuts,
        "_blame": blame,
        "_REFUSALS": _REFUSALS,
        "_REPORTED": (Error, MemoryError),
    }
    front = FunctionType(_front_code(definition.__code__), scope, argdefs=definition.__defaults__)
    front.__kwdefaults__ = definition.__kwdefaults__
    return functools.update_wrapper(front, definition)


def _front_code(code: CodeType) -> CodeType:
    """Compiling is slow, so ops with equally many parameters share code, each under its names."""
    starred = bool(code.co_flags & _HAS_STAR_ARGS)
    shared = _compile_front(code.co_argcount, code.co_kwonlyargcount, starred, _kind_of(code))
    count = code.co_argcount + code.co_kwonlyargcount + starred
    names = code.co_varnames[:count]
    constants = shared.co_consts
    if code.co_kwonlyargcount:
        renamed = dict(zip(shared.co_varnames[:count], names, strict=True))
        constants = tuple(
            tuple(map(renamed.get, x, x)) if type(x) is tuple else renamed.get(x, x)
            for x in constants
        )
    return shared.replace(
        co_name=code.co_name,
        co_posonlyargcount=code.co_posonlyargcount,
        co_varnames=names + shared.co_varnames[count:],
        co_consts=constants,
    )


def _kind_of(code: CodeType) -> str:
    """The expression, in the shared code's names, that picks an op's shortcut."""
    keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    if "backend" in keywords and not code.co_posonlyargcount:
        backend, like = (f"keyword{keywords.index(name)}" for name in ("backend", "like"))
        return f"{backend} if type({backend}) is str else type({like})"
    if code.co_varnames[0] == "tensors":
        return (
            "type(positional0[0]) if type(positional0) in (list, tuple) and positional0 else None"
        )
    return "type(positional0)" if code.co_argcount else "None"


@functools.cache
def _compile_front(positional_count: int, keyword_count: int, starred: bool, kind: str) -> CodeType:
    positional = [f"positional{index}" for index in range(positional_count)]
    keywords = [f"keyword{index}" for index in range(keyword_count)]
    rest = ["*rest"] * starred
    source = _FRONT.format(
        parameters=", ".join([*positional, *(rest or ["*"] * bool(keywords)), *keywords]),
        arguments=", ".join([*positional, *rest, *(f"{name}={name}" for name in keywords)]),
        first=positional[0] if positional else "None",
        kind=kind,
    )
    module = compile(source, "<tensorcompat op>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
