"""Where a source keeps tensors outside its modules: closures, globals, classes and `lru_cache`."""

from __future__ import annotations

import contextlib
import dis
import functools
import types
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from tensorcompat.porting.frontend import (
    Reach,
    Variable,
    is_memoized,
    module_state,
    tensors_in,
)

_PLAIN = (bool, int, float, tuple, type(None))
# Most of a library's variables hold these, and no cache takes their place.
_CODE = (str, type, types.FunctionType, types.ModuleType, property, staticmethod, classmethod)


class PythonVariables:
    """They are found once, since a large library takes long to search."""

    def __init__(self, function: Any) -> None:
        reach = Reach(function)
        self._variables = [v for v in reach.variables if not issubclass(type(v.value), _CODE)]
        held = (x for variable in self._variables for x in tensors_in(variable.value))
        self.off_cpu = [x for x in held if torch.is_tensor(x) and not x.is_cpu]
        functions = (x for _, x in reach.objects.values() if type(x) is types.FunctionType)
        self._codes = [f.__code__ for f in functions if f.__name__ != "__init__"]

    def filled(self) -> dict[str, list[Any]]:
        """The tensors that each variable holds."""
        found: dict[str, list[Any]] = {}
        for variable in self._variables:
            if tensors := tensors_in(variable.get()):
                found.setdefault(variable.name, []).extend(tensors)
        return found

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Takes back the tensors that are stored meanwhile, which may be copies or fakes."""
        before = [(variable, variable.get()) for variable in self._variables]
        containers = [x for _, x in before if type(x) in (dict, list, OrderedDict, defaultdict)]
        restorers = [(x, len(x), module_state.restorer(x)) for x in containers]
        misses = {x: x.cache_info().misses for _, x in before if is_memoized(x)}
        try:
            yield
        finally:
            changed = [(v, old) for v, old in before if v.get() is not old]
            # A flag or a key may say that the cache is filled. All else is a library's own affair.
            if any(tensors_in(v.get()) for v, _ in changed):
                for variable, old in changed:
                    if isinstance(variable.get(), _PLAIN) or tensors_in(variable.get()):
                        with contextlib.suppress(LookupError):  # A list has become shorter.
                            variable.set(old)
            for container, length, restore in restorers:
                if len(container) != length and tensors_in(container):
                    restore()
            for function, count in misses.items():
                if function.cache_info().misses != count and tensors_in(function):
                    function.cache_clear()

    def unsaved_buffers(self, root: Any) -> Iterator[Variable]:
        """Those that the source's code may fill."""
        for path, module in root.named_modules():
            buffers = module._buffers
            for name in sorted(module._non_persistent_buffers_set & buffers.keys()):
                if name in self._assigned_names:
                    get = functools.partial(buffers.get, name)
                    set_ = functools.partial(_set_buffer, buffers, name)
                    yield Variable(module_state.joined(path, name), get(), get, set_)

    @functools.cached_property
    def _assigned_names(self) -> set[str]:
        """A string counts too, since it may be given to `register_buffer` or `setattr`."""
        return {
            step.argval
            for code in self._codes
            for step in dis.get_instructions(code)
            if step.opname in ("STORE_ATTR", "LOAD_CONST") and type(step.argval) is str
        }


def _set_buffer(buffers: dict[str, Any], name: str, value: Any) -> None:
    if value is None or torch.is_tensor(value):
        buffers[name] = value
    else:
        buffers.pop(name, None)
