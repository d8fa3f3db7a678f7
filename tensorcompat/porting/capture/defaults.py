"""Which of a source's fixed arguments a call of its port may leave out."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorcompat.core import plugins
from tensorcompat.ir.signature import Signature, is_fixed_to
from tensorcompat.porting.ported_module import program_of


def with_required(signature: Signature, model: Any) -> Signature:
    """Left out, an argument has the source's default, and the graph holds only the example's."""
    defaults = _defaults(model) if callable(model) else {}
    required = [
        name
        for name, fixed in signature.structure.items()
        if name not in defaults or not is_fixed_to(defaults[name], fixed)
    ]
    return replace(signature, required=tuple(required))


def _defaults(model: Any) -> Mapping[str, Any]:
    if (runner := inspect.getattr_static(model, "_runner", None)) is None:
        function = _called(model)
    elif (program := program_of(model)) is None:
        function = getattr(runner.kind, "forward", None)
    else:
        own = program.signature
        return {name: x for name, x in own.structure.items() if name not in own.required}
    try:
        parameters = inspect.signature(function).parameters.values()
    except Exception:  # Also whatever a model's `__getattr__` raises.
        return {}
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _called(model: Any) -> Any:
    """A framework's `__call__` hands its arguments on, to `forward` or to `call`."""
    call = type(model).__call__
    if not inspect.isfunction(call):
        return model
    if call.__module__.partition(".")[0] not in plugins.framework_packages():
        return model.__call__
    names = [name for name in ("forward", "call") if inspect.getattr_static(model, name, None)]
    return getattr(model, names[0]) if names else None
