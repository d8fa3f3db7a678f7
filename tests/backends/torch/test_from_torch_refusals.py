"""What cannot be ported from torch is refused, by name and place."""

import builtins
import math

import numpy as np
import pytest
import torch
from torch import nn

import tensorcompat as tc
from support.torch_sources import Net, assert_close, captured, run


class Normalised(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, cotangent):
        # No sample of ordinary gradients would show this.
        return cotangent.clamp(-100, 100)


def hooked(m, x):
    y = x * 2
    if y.requires_grad:
        y.register_hook(lambda gradient: gradient)
    return y


def remembering(m, x):
    m.previous = x.detach().mean() + getattr(m, "previous", 0)
    return x + m.previous


def clamping(m, x):
    m.linear.weight.data.clamp_(-9, 9)
    return m.linear(x)


def packing(m, x):
    lengths = (x[:, 0] > -9).long() + 1
    return nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False).data


UNREGISTERED = [nn.Linear(3, 3)]
REFUSED = {
    "aten.normal_": lambda m, x: x + torch.empty(3, dtype=torch.cfloat).normal_().imag,
    "the Function Normalised": lambda m, x: Normalised.apply(x),
    "register_hook": hooked,
    "tc.grad_hook": lambda m, x: tc.grad_hook(x, lambda gradient: None)[0],
    r"depends on a tensor's values.*refusals.py:\d+": lambda m, x: x if x.sum() > -99 else -x,
    "such as a branch": lambda m, x: x * x.detach().numpy().max(),
    "NumPy's or Python's generator": lambda m, x: x * np.random.rand(),
    "generator of its own": lambda m, x: x * torch.rand(3, generator=torch.Generator()),
    "earlier calls, through previous": remembering,
    "writes into the parameter linear.weight": clamping,
    "no parameter of the source": lambda m, x: UNREGISTERED[0](x),
    "view of linear.weight": lambda m, x: x @ m.alias,
    "tc.numpy_function": lambda m, x: tc.numpy_function(np.sin, lambda g, out, x: (g,))(x),
    "outside the view": lambda m, x: x[:, 1:].as_strided((len(x), 2), (1, 1)),
    "dtype float16": lambda m, x: x.half().float(),
    "inside the model": lambda m, x: tc.grad(lambda y: tc.sum(tc.sin(y)))(x),
    "pack_padded_sequence": packing,
    "other results under no_grad": lambda m, x: x if torch.is_grad_enabled() else x * 2,
    "than with gradients": lambda m, x: x if x.requires_grad else x.softmax(1),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_it_is_refused_and_the_source_is_unharmed(complaint):
    source, length, root = Net(REFUSED[complaint], linear=nn.Linear(3, 3)), len, math.sqrt
    source.alias = source.linear.weight.data
    weight, names = source.linear.weight.data_ptr(), set(vars(source))
    with pytest.raises(tc.PortError, match=complaint):
        tc.capture(source, (torch.ones(2, 3),))
    assert (source.linear.weight.data_ptr(), set(vars(source))) == (weight, names)
    assert (builtins.len, math.sqrt, torch.compiler.is_compiling()) == (length, root, False)


def test_all_refusals_come_at_once_with_module_and_line(capfd):
    source = nn.Sequential(
        Net(lambda m, x: torch.special.bessel_j0(x)),
        nn.Linear(3, 3),
        nn.Sequential(Net(lambda m, x: torch.linalg.svdvals(x))),
    )
    source[1].register_full_backward_hook(print)
    with pytest.raises(tc.PortError) as caught:
        tc.capture(source, (torch.randn(2, 3, 3),))
    line = source[0].function.__code__.co_firstlineno
    assert str(caught.value).splitlines()[1:] == [
        "  the backward hook print: a port cannot keep a hook on a gradient (in 1)",
        f"  aten.special_bessel_j0: it has no translation (in 0, at {__file__}:{line})",
        f"  aten.linalg_svdvals: it has no translation (in 2.0, at {__file__}:{line + 2})",
    ]
    assert capfd.readouterr() == ("", "")


def test_a_size_for_which_the_source_goes_another_way_is_refused():
    source = Net(lambda m, x: x * 2 if x.shape[1] <= 50 and len(x) < 30 else x)
    net = captured(source, (torch.randn(2, 8),), {0: 1}).build("numpy")
    assert_close(run(net, "numpy", torch.ones(29, 50)), torch.full((29, 50), 2.0))
    with pytest.raises(tc.ArgumentError, match="input_0_1 <= 50"):
        run(net, "numpy", torch.ones(2, 51))
    with pytest.raises(tc.ArgumentError, match="batch < 30"):
        run(net, "numpy", torch.ones(30, 8))


def test_a_loop_over_the_batch_fixes_it():
    source = Net(lambda m, x: torch.stack([row * at for at, row in enumerate(x)]))
    with pytest.warns(UserWarning, match=r"batch size is fixed.*batch == 2, at .*test_from_torch"):
        net = tc.port(source, (torch.randn(2, 3),), to="numpy")
    with pytest.raises(tc.ArgumentError, match="must have shape"):
        run(net, "numpy", torch.ones(3, 3))


def test_a_mode_that_cannot_be_ported_is_missing():
    source = Net(lambda m, x: x if m.training and torch.rand([]) < 0.1 else x * 2).eval()
    with pytest.warns(UserWarning, match="no train mode"):
        net = tc.port(source, (torch.randn(2, 3),), to="numpy")
    net.train()
    with pytest.raises(tc.UnsupportedError, match="depends on a tensor's values"):
        run(net, "numpy", torch.ones(2, 3))
