"""The functions that written code defines for itself. A file gets only those that it needs."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Mapping

# The source of those that need no framework, by name. An emitter adds its own.
PLAIN_HELPERS = {
    "check_fixed": '''
def check_fixed(value, name, example):
    """The code was made for this structure and these settings only. `...` stands for a tensor."""
    if isinstance(example, dict):
        keys, fits = example, hasattr(value, "keys") and set(value) == set(example)
    elif isinstance(example, (tuple, list)):
        keys = range(len(example))
        fits = isinstance(value, (tuple, list)) and len(value) == len(example)
    else:
        is_setting = value is None or isinstance(value, (int, float, str))
        keys, fits = (), example is ... or (is_setting and value == example)
    if not fits:
        raise ValueError(f"{name} was fixed at capture to {example!r}")
    for key in keys:
        check_fixed(value[key], f"{name}[{key!r}]", example[key])
''',
    "require_sizes": """
def require_sizes(holds, rule):
    if not holds:
        raise ValueError(f"this code serves only sizes for which {rule}")
""",
}


def with_those_of_helpers(names: Iterable[str], helpers: Mapping[str, str]) -> set[str]:
    """`names`, and all that the helpers among them name in turn."""
    found: set[str] = set()
    pending = set(names)
    while pending:
        found.add(name := pending.pop())
        if name in helpers:
            pending |= _names_in(helpers[name]) - found
    return found


@functools.cache
def _names_in(source: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
