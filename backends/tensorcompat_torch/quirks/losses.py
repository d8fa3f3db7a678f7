"""Defects in loss functions."""

from tensorcompat.extend import Quirk


def _gradient(op: str, when: str, reason: str, x: str, loss: str, right: object) -> Quirk:
    """`loss` has `{}` in the place of the function."""
    script = f"x = {x}.requires_grad_()\ntorch.autograd.grad({loss}, x)[0].flatten()"
    return Quirk(
        ops=(op,),
        when=when,
        reason=reason,
        native=script.format(f"torch.nn.functional.{op}"),
        portable=script.format(f"tc.{op}"),
        right=right,
        versions=("2.13.0",),
    )


QUIRKS = [
    _gradient(
        "ctc_loss",
        "the input is not the result of a `log_softmax`",
        "The gradient has an extra term, the exponential of the input.",
        "torch.zeros(1, 1, 2)",
        "{}(x, array([[1]]), (1,), (1,))",
        [0, -1],
    ),
    _gradient(
        "ctc_loss",
        "a log probability is minus infinity",
        "Its gradient is NaN.",
        "array([[[-np.inf, 0.0]]])",
        "{}(x, array([[1]]), (1,), (1,))",
        [0, -1],
    ),
    _gradient(
        "nll_loss",
        "the input has 4 axes and is not contiguous",
        "The backward pass raises.",
        "torch.zeros(2, 1, 2, 1)",
        "{}(x.permute(3, 2, 1, 0), array([[[1, 0]]]))",
        [0, -0.5, -0.5, 0],
    ),
    _gradient(
        "kl_div",
        "a target is 0",
        "Its gradient is NaN.",
        "array([0.0])",
        "{}(array([-2.0]), x, reduction='sum')",
        [2],
    ),
    _gradient(
        "binary_cross_entropy",
        "a probability is 0 or 1",
        "The target's gradient is infinite, though the loss is linear in it and finite.",
        "array([0.5])",
        "{}(array([0.0]), x)",
        [100],
    ),
]
