"""Defects in random draws."""

import functools

from tensorcompat.extend import Quirk

quirk = functools.partial(Quirk, versions=("2.13.0",))

_LOW_THIRD = (
    "torch.manual_seed(0)\n"
    "x = {}.randint(3 * 2**26, (10**6,){})\n"
    "abs((x < 2**26).float().mean() - 1 / 3) < 0.003"
)

QUIRKS = [
    quirk(
        ops=("randint",),
        when="the range holds hundreds of millions of integers",
        reason="It takes the remainder of 32 random bits, so low integers are more likely.",
        native=_LOW_THIRD.format("torch", ""),
        portable=_LOW_THIRD.format("tc", ", backend='torch'"),
        right=True,
    ),
    quirk(
        ops=("multinomial",),
        when="it draws more samples without replacement than there are positive weights",
        reason="It draws positions of weight 0.",
        native="torch.multinomial(array([1.0, 0.0]), 2)",
        portable="tc.multinomial(array([1.0, 0.0]), 2)",
        right="ArgumentError",
    ),
    quirk(
        ops=("multinomial",),
        when="the sum of the weights overflows",
        reason="It draws only from the first ones.",
        native="len(torch.multinomial(array([3e38] * 3), 99, True).unique())",
        portable="len(tc.multinomial(array([3e38] * 3), 99, True).unique())",
        right=3,
    ),
]
