"""Accounts for the parameters that a source was given and never reads.

nnabla makes a new parameter for any name that its scope lacks. So weights that were loaded into
another scope, or under other names, give no error: the model runs on random ones.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from tensorcompat.extend import Tensor
from tensorcompat.porting.frontend import UntranslatableError
from tensorcompat_nnabla.frontend.trace import Trace
from tensorcompat_nnabla.frontend.variable_names import Names

_MOST_NAMED = 5


def account_for(
    offered: Mapping[Tensor, str],
    existing: Container[Tensor],
    names: Names,
    traces: Sequence[Trace],
) -> None:
    """Raises if new parameters stand in their place, and otherwise warns of them."""
    read = {x for trace in traces for x in trace.leaves}
    unread = {x: name for x, name in offered.items() if x in existing and x not in read}
    if not unread:
        return
    new = {x: name for x, name in names.parameters.items() if x not in existing and x.need_grad}
    if _replace(new, unread):
        # Another try would take them for loaded ones.
        names.forget({x for x in names.parameters if x not in existing})
        raise UntranslatableError(
            f"the source never reads the parameters {_listed(unread.values())}, and initialises "
            f"{_listed(new.values())} instead. Load the weights into the scope that it reads: a "
            "Module has its own, and its own load_parameters. If new weights are meant, call the "
            "source once before porting it"
        )
    instead = f", and initialises {_listed(new.values())}" if new else ""
    warnings.warn(
        f"the source never reads the parameters {_listed(unread.values())}{instead}", stacklevel=2
    )


def _replace(new: Mapping[Tensor, str], unread: Mapping[Tensor, str]) -> bool:
    """Whether all have the shapes of unread ones, or a weight has its shape and name too."""
    if new and Counter(x.shape for x in new) <= Counter(x.shape for x in unread):
        return True
    return any(
        x.ndim > 1 and x.shape == other.shape and _is_same_name(name, other_name)
        for x, name in new.items()
        for other, other_name in unread.items()
    )


def _is_same_name(*names: str) -> bool:
    """Apart from an outer scope, and from the mark of a submodule."""
    short, long = sorted((f"/{name.replace('@', '')}" for name in names), key=len)
    return long.endswith(short)


def _listed(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _MOST_NAMED} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more
