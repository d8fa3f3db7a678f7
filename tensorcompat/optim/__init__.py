"""Optimisers with PyTorch's updates, for what `tc.nn.build` and `tc.port` return."""

import typing as _typing

from tensorcompat.core.suggestions import missing_name as _missing_name
from tensorcompat.optim.adam import Adam, AdamW
from tensorcompat.optim.clipping import clip_by_norm
from tensorcompat.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "clip_by_norm"]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing_name(__name__, name)


def __dir__() -> list[str]:
    return __all__
