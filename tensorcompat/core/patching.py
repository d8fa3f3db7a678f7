"""Replaces an attribute for a while."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Afterwards `owner` is as it was: what it had only inherited, it inherits again."""
    was_own = _holds(owner, name)
    # `getattr` would unwrap a class's static method or property.
    previous = vars(owner)[name] if was_own else getattr(owner, name, None)
    setattr(owner, name, value)
    is_added = _holds(owner, name) and not was_own
    try:
        yield
    finally:
        if is_added:
            delattr(owner, name)
        else:
            setattr(owner, name, previous)


def _holds(owner: object, name: str) -> bool:
    return name in getattr(owner, "__dict__", ())
