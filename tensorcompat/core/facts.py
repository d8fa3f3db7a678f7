"""What an op declares about itself, for the code that reads graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from tensorcompat.core.backend import Array, Function


class Facts(NamedTuple):
    """Leaving a fact out costs a copy, a limit or a refusal, unless it says "must" below."""

    # The result's type, from the arguments by name. ops/result_types.py has the shared rules.
    result: Function | None = None
    # It must be set if the number of results, or of a result's axes, follows the operands' sizes.
    structure_follows_sizes: bool = False
    # The arguments whose memory a result may share, on any backend.
    aliases: Literal["none", "first", "any"] = "any"
    # Set if the result holds only elements of the first argument, unchanged. An op that reorders
    # them keeps each exactly once, with its gradient.
    moves: Literal["picks", "reorders"] | None = None
    # Whether it has no input, and so needs `like=` to know its backend and device.
    creates: bool = False
    # The arguments whose numbers set the result's size. A model file may not make them huge.
    sized_by: Sequence[str] = ()
    # The same, for those whose numbers add to the size instead of multiplying it.
    padded_by: Sequence[str] = ()
    # Whether a call may draw random numbers, from the arguments by name.
    is_random: Function | None = None
    # `with_draws(draws, *args, **kwargs)` is the op with GivenDraws in the place of a generator.
    with_draws: Function | None = None
    # For an op that drops out in training: the arguments that switch this off, or "identity" if
    # nothing is then left of the op.
    without_dropout: Mapping[str, float] | Literal["identity"] | None = None


class GivenDraws(Protocol):
    """The random numbers that verification gives to both a source and its port."""

    def uniform(self, shape: Sequence[int]) -> Array: ...

    def normal(self, shape: Sequence[int]) -> Array: ...

    def kept(self, shape: Sequence[int], p: float) -> Array: ...
