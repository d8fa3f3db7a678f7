"""Defects in scans, scatters, searches and the ops on directions."""

import functools
from typing import Any

from tensorcompat.extend import Quirk

quirk = functools.partial(Quirk, versions=("2.13.0",))


def _gradients(values: str, out: str) -> dict[str, Any]:
    """`out` has a gap for the package."""
    script = f"x = array({values}, requires_grad=True)\ntorch.autograd.grad({out}.sum(), x)[0]"
    return _both(script)


def _both(script: str) -> dict[str, Any]:
    native = script.replace("{F}", "torch.nn.functional").replace("{}", "torch")
    return {"native": native, "portable": script.replace("{F}", "tc").replace("{}", "tc")}


QUIRKS = [
    quirk(
        ops=("cumprod",),
        when="a product underflows",
        reason="The gradient divides it by each factor, and so is 0.",
        right=[1e-30, 1e-30],
        **_gradients("[1e-30, 1e-30]", "{}.cumprod(x, 0)[1]"),
    ),
    quirk(
        ops=("logcumsumexp",),
        when="a gradient is taken, and the mean is much larger than the spread",
        reason="It subtracts the rounded result, and so does not add up to 1.",
        right=[0.5, 0.5],
        **_gradients("[2.0**23, 2.0**23]", "{}.logcumsumexp(x, 0)[1]"),
    ),
    quirk(
        ops=("scatter",),
        when="a place is named twice",
        reason="The value that is overwritten gets a gradient too.",
        right=[0, 1],
        **_gradients("[1.0, 2.0]", "{}.scatter(array([0.0]), 0, array([0, 0]), x)"),
    ),
    quirk(
        ops=("scatter_reduce",),
        when="an entry that `include_self=False` leaves out equals the maximum or minimum",
        reason="It takes a share of the gradient, which is then lost.",
        right=[1],
        **_gradients(
            "[0.0]", "{}.scatter_reduce(array([0.0]), 0, array([0]), x, 'amax', include_self=False)"
        ),
    ),
    quirk(
        ops=("cosine_similarity",),
        when="a norm is below `eps`",
        reason="The gradient treats `eps` as the norm.",
        right=[0.5],
        **_gradients("[1.0]", "{}.cosine_similarity(x, array([4.0]), 0, 2.0)"),
    ),
    quirk(
        ops=("normalize", "cosine_similarity"),
        when="the values are beyond 1e19",
        reason="Their squares overflow, and the result is 0.",
        right=[0.6, 0.8],
        **_both("{F}.normalize(array([3e20, 4e20]), dim=0)"),
    ),
    quirk(
        ops=("searchsorted",),
        when="the sorted sequence ends in NaN",
        reason="A search that meets one goes on to the right of it.",
        right=[0],
        **_both("{}.searchsorted(array([1.0, np.nan, np.nan]), array([0.0]))"),
    ),
    quirk(
        ops=("quantile", "nanquantile"),
        when="a neighbour of the rank is infinite",
        reason="The interpolation gives NaN.",
        right=1,
        **_both("{}.quantile(array([1.0, np.inf]), 1.0) > 1"),
    ),
    quirk(
        ops=("embedding_bag",),
        when="the mode is `max`, and a row after the first holds NaN",
        reason="The NaN is dropped.",
        right=[[1]],
        **_both("{F}.embedding_bag(array([[0, 1]]), array([[1.0], [np.nan]]), mode='max').isnan()"),
    ),
]
