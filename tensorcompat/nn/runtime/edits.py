"""What a user may change on a host after it is built. A change takes effect, or raises."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, NoReturn

from tensorcompat.core.errors import UnsupportedError

if TYPE_CHECKING:
    from tensorcompat.nn.runtime.runner import Runner

# Where torch keeps the originals of the weights that it parametrizes.
_PARAMETRIZATIONS = "parametrizations"


class EditError(UnsupportedError, AttributeError):
    """It is an AttributeError too, as for any attribute that cannot be set."""


def keys_of(host: Any) -> tuple[str, ...]:
    return (*host._parameters, *host._buffers, *host._modules)


def refuse(runner: Runner, what: str) -> NoReturn:
    if runner.path:
        raise EditError(
            f"{runner.path} only holds weights for its model, so it cannot {what}; "
            "change the source and port it again"
        )
    if runner.kind._is_fixed:
        raise EditError(f"a port is one graph, so it cannot {what}; port a changed source")
    raise EditError(
        f"a built {runner.kind.__name__} cannot {what}; change its description and build it again"
    )


def is_setting(runner: Runner, host: Any, name: str) -> bool:
    """Whether an attribute that is set on `host` is for `forward`, and not the host's own."""
    if name == "training" or name in runner.keys or name in keys_of(host):
        return False
    if name in runner.settings:
        return True
    if name.startswith("_") or (name == "forward" and not runner.path):
        return False
    if name != "forward" and inspect.getattr_static(type(host), name, None) is not None:
        return False
    if runner.path or runner.kind._is_fixed:
        refuse(runner, f"take the attribute {name!r}")
    return True


def added(runner: Runner, host: Any) -> dict[str, Any]:
    """The layers and tensors that `host` has got since it was built."""
    found = {**host._parameters, **host._buffers, **host._modules}
    # Pruning and the weight norms move `weight` to `weight_orig`, `weight_g` and so on.
    moved = tuple(f"{key}_" for key in runner.keys if key not in found)
    new = {
        key: value
        for key, value in found.items()
        if key not in runner.keys and key != _PARAMETRIZATIONS and not key.startswith(moved)
    }
    if new and (runner.path or runner.kind._is_fixed):
        refuse(runner, f"take a new layer or tensor, such as {next(iter(new))!r}")
    return new


def holder_in(parent: Any, key: str, path: str) -> Any:
    """The module that `build` made for a part of a dotted name. Nothing ever calls it."""
    holder = parent._modules.get(key)
    runner = getattr(holder, "_runner", None)
    if runner is None or runner.path != path:
        raise EditError(
            f"{path} only holds weights for its model, so it cannot be replaced or deleted; "
            "change the source and port it again"
        )
    if holder._has_hooks() and not holder._ran_weight_hooks():
        refuse(runner, "run hooks, not even those that are registered for all modules")
    if keys_of(holder) != runner.keys:
        added(runner, holder)
    return holder
