"""The worker's part: finds the function, and runs cases on it in the place of the op."""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tensorcompat.autodiff.taped_tensor import TapedTensor
from tensorcompat.core.backend import Backend, Function, Tensor
from tensorcompat.core.errors import ArgumentError
from tensorcompat_conformance.generate.case import Case, view
from tensorcompat_conformance.implementation import signatures
from tensorcompat_conformance.implementation.signatures import Slot
from tensorcompat_conformance.oracle import probes

# The function, its `module:name`, or None for the one in the backend's `native_calls`.
Target: TypeAlias = Function | str | None


@dataclass(kw_only=True)
class OwnCase(Case):
    """A case whose arguments are arranged for another function than the op."""

    slots: Sequence[Slot]
    function: Function | None = None

    def arguments(self, tensors: Sequence[Any], backend: Any) -> tuple[list[Any], dict[str, Any]]:
        return signatures.rearranged(self.op, self.slots, *super().arguments(tensors, backend))

    def call(self, leaves: Sequence[Tensor], backend: str) -> Any:
        assert self.function is not None
        seen = [view(x, layout) for x, layout in zip(leaves, self.layouts, strict=True)]
        args, kwargs = self.arguments(seen, backend)
        try:
            result = self.function(*args, **kwargs)
        except Exception as error:
            if any(isinstance(x, TapedTensor) for x in leaves):
                raise NotImplementedError(
                    f"{backend} has no autograd, and can differentiate only tensorcompat's ops"
                ) from error
            raise
        if result is NotImplemented:
            raise NotImplementedError("it returned NotImplemented")
        if result is None:
            raise TypeError("the function returned None")
        return result


def probe(backend: Backend, requests: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for request in requests:
        function: Any = _function(backend, request["target"], request["case"]["op"])
        if signatures.is_autograd_function(function):
            function = function.apply
        slots = [Slot(*slot) for slot in request["slots"]]
        device = request["device"]
        case = probes.placed(OwnCase(**request["case"], slots=slots, function=function), device)
        for route in request["routes"]:
            yield probes.observe(backend, case, route, request["cotangents"], device=device)


def describe(backend: Backend, target: Target, op: str) -> Iterator[dict[str, Any]]:
    """The function's `slots`, and for a script the `setup` that defines its `name`."""
    try:
        function = _function(backend, target, op)
        is_applied = signatures.is_autograd_function(function)
        if inspect.isclass(function) and not is_applied:
            raise ArgumentError(f"{function.__name__} is a class; pass an instance, or a function")
        slots = signatures.slots_of(function, op)
    except ArgumentError as error:
        yield {"error": str(error)}
        return
    name = "function.apply" if is_applied else "function"
    yield {"slots": slots, "setup": _setup(backend, target, op), "name": name}


def _function(backend: Backend, target: Target, op: str) -> Function:
    if target is None:
        return backend.native_calls[op]
    return _imported(target) if isinstance(target, str) else target


def _split(target: str) -> tuple[str, str, str]:
    """The folder to look in first, the module, and the function's path in it."""
    module, _, path = target.rpartition(":")
    if module.endswith(".py"):
        return str(Path(module).expanduser().absolute().parent), Path(module).stem, path
    return os.getcwd(), module, path


@functools.cache
def _imported(target: str) -> Function:
    folder, module, path = _split(target)
    sys.path.insert(0, folder)
    try:
        found: Any = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            nearby = [file.stem for file in Path(folder).glob("*.py")]
            problem = f"there is no module {module!r}, installed or in {folder}"
            raise ArgumentError(problem + _hint(module, nearby)) from None
        raise ArgumentError(f"importing {module} raised {type(error).__name__}: {error}") from None
    place = getattr(found, "__file__", None) or module
    file = Path(folder, f"{module}.py")
    if target.rpartition(":")[0].endswith(".py") and Path(place).resolve() != file.resolve():
        raise ArgumentError(f"cannot import {file}, because {module} stands for {place}")
    for name in path.split("."):
        if not hasattr(found, name):
            raise ArgumentError(f"{place} has no {path!r}{_hint(name, dir(found))}")
        found = getattr(found, name)
    if not callable(found):
        raise ArgumentError(f"{target} must be a function; got {type(found).__name__}")
    function: Function = found
    return function


def _hint(name: str, known: Sequence[str]) -> str:
    return "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(name, known, 1))


def _setup(backend: Backend, target: Target, op: str) -> str:
    if target is None:
        return f"function = load_backend({backend.name!r}).native_calls[{op!r}]"
    if isinstance(target, str):
        folder, module, path = _split(target)
        lines = [
            "import importlib, sys",
            f"sys.path.insert(0, {folder!r})",
            f"function = importlib.import_module({module!r}).{path}",
        ]
        return "\n".join(lines)
    return f"# Set `function` to your {getattr(target, '__name__', 'function')}."
