"""Defects that built models meet."""

from tensorcompat_oneflow.quirks import quirk

QUIRKS = [
    quirk(
        ops=("grad_hook",),
        when="a parameter has a gradient hook",
        reason="Each backward pass calls the hook twice.",
        native="x, seen = array([1.0], requires_grad=True), []\n"
        "x.register_hook(seen.append)\n"
        "(x * 2).sum().backward()\n"
        "len(seen)",
        portable='net, seen = tc.nn.build(tc.nn.Linear(1, 1), "oneflow"), []\n'
        'tc.nn.grad_hook(net, "bias", seen.append)\n'
        "net(array([1.0])).sum().backward()\n"
        "len(seen)",
        right=1,
    ),
]
