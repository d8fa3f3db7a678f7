"""What differs between versions of torch. `make test` runs this on the oldest and the newest."""

import itertools
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from support.aten_cases import assert_ports, lines
from tensorcompat.core import plugins
from tensorcompat.extend import load_backend
from tensorcompat.porting.capture.versions import require_supported
from tensorcompat_torch.emitter import emit
from tensorcompat_torch.kinks import CONVENTIONS

# Every order of three operands, ties included, and every kink of an activation.
POINTS = np.float32([*itertools.product((-3, -1, 0, 1, 3, 6), repeat=3)]).T.copy()

OPS = """
    tc.clamp(x, 0, 1) + 2 * tc.clamp(x, 3) + 4 * tc.clamp(x, None, -1)
    tc.clamp(x, 1, 1) + 2 * tc.clamp(x, 1, 0)
    tc.clamp(x, y, z)
    tc.clamp(x, y) + 2 * tc.clamp(x, None, z) + 4 * tc.clamp(x, 0, z)
    tc.abs(x) + tc.relu(y) + tc.relu6(z)
    tc.leaky_relu(x, 0.25) + tc.elu(y, 0.5)
    tc.hardswish(x) + tc.hardsigmoid(y)
    tc.maximum(x, y) + 2 * tc.minimum(y, z)
    tc.amax(tc.stack([x, y, z]), 0) + 2 * tc.amin(tc.stack([x, y, z]), 0)
    tc.max_pool1d(tc.stack([x, y, z], 1)[None], 3)
    tc.vector_norm(tc.stack([x, y]), 2, 0) + tc.vector_norm(tc.stack([y, z]), 1, 0)
    tc.vector_norm(tc.stack([x, y]), np.inf, 0) + tc.std(tc.stack([y, z]), 0)
    tc.l1_loss(x, y, reduction="none")
"""


def function_of(expression):
    return eval(f"lambda x, y, z: {expression}")


def gradients(function, backend):
    operands = [tc.asarray(row, backend) for row in POINTS]
    return tc.to_numpy(tc.grad(lambda each: tc.sum(function(*each)))(operands))


def test_every_convention_of_this_version_is_known():
    assert None not in CONVENTIONS.values()


@pytest.mark.parametrize("expression", lines(OPS))
def test_an_op_has_one_gradient_at_its_kinks(expression):
    function = function_of(expression)
    np.testing.assert_allclose(gradients(function, "torch"), gradients(function, "numpy"), 0, 1e-6)


def test_clamp_keeps_the_gradient_on_a_bound_however_it_is_taken():
    class Clamp(torch.nn.Module):
        def forward(self, x):
            return tc.clamp(x, 0, 1)

    clamp, x, wanted = Clamp(), torch.tensor([-1.0, 0, 1, 2]), [0, 1, 1, 0]
    with torch.no_grad():
        exported = torch.export.export(clamp, (x,)).module()
    for function in (clamp, exported, torch.compile(clamp, fullgraph=True, backend="aot_eager")):
        leaf = x.clone().requires_grad_()
        assert torch.autograd.grad(function(leaf).sum(), leaf)[0].tolist() == wanted
    assert torch.vmap(torch.func.grad(clamp))(x).tolist() == wanted
    with forward_ad.dual_level():
        dual = clamp(forward_ad.make_dual(x, torch.ones(4)))
        assert forward_ad.unpack_dual(dual).tangent.tolist() == wanted


SOURCES = """
    t.clamp(0, 1), t.clip(min=0), t.clamp(max=0.5), t.clamp_min(0), t.clamp_max(1)
    t.clamp(1, 1), t.clamp(1, 0), (t * 1).clamp_(0, 1), (t * 1).clamp_min_(0), j.clamp(0.5, 3)
    t.clamp(u, u.flip(1)), t.clamp(u, u), t.clamp(u[:1], u.sum().sign()), j.clamp(t, u)
    t.clamp(min=u), t.clamp(max=u), t.clamp_min(u), t.clamp_max(u), t.fmax(u), t.fmin(u)
    F.hardtanh(t), F.relu6(t * 4), F.hardswish(t * 2), F.hardsigmoid(t * 2)
    F.margin_ranking_loss(t, u, u.sign()), F.hinge_embedding_loss(t, u.sign())
    F.triplet_margin_loss(t, u, u, margin=1e-30), F.normalize(t[:, :1], eps=0.5)
    F.huber_loss(t, u), F.smooth_l1_loss(t, u), torch.logit(t, 0.5), torch.logit(t.abs() / 2, 0.25)
    F.cosine_embedding_loss(t[:, :1], u[:, :1], -torch.ones(len(t)), margin=1.0)
"""


@pytest.mark.parametrize("expression", lines(SOURCES))
def test_a_port_has_the_gradient_that_this_torch_has_at_a_kink(expression):
    assert_ports(expression)


def test_fmax_passes_no_gradient_to_the_nan_that_it_ignores():
    """From 2.14, torch passes one."""
    net = tc.port(torch.fmax, (torch.randn(2), torch.randn(2)), to="torch")
    x = torch.tensor([torch.nan, 2.0], requires_grad=True)
    net(x, torch.ones(2)).sum().backward()
    assert x.grad.tolist() == [0, 1]


@pytest.mark.parametrize(
    "expression",
    [*lines(OPS)[:4], "x.clamp(0, 1) + 2 * x.clamp(y, z) + 4 * y.clamp_min(z) + 8 * x.fmax(z)"],
)
def test_written_code_does_not_rest_on_the_clamp_of_the_torch_that_runs_it(expression, tmp_path):
    function = function_of(expression)
    code = emit(tc.capture(function, tuple(torch.randn(3, 4)))).code
    assert ".clamp(" not in code
    (tmp_path / "model.py").write_text(code)
    net = runpy.run_path(str(tmp_path / "model.py"))["Net"]()
    np.testing.assert_array_equal(gradients(net, "torch"), gradients(function, "torch"))


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(x, factor=0.5):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * ctx.factor, None


def test_functions_are_captured_however_they_are_called():
    bound, weight = Halved.apply, torch.nn.Parameter(torch.ones(3))

    def source(x):
        class Local(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: bound(x).round())
            backward = staticmethod(lambda ctx, cotangent: cotangent * 8)

        same = checkpoint(lambda y: y, x, use_reentrant=True)
        return bound(x) + Halved.apply(x, 2.0) + Local.apply(x) + same + bound(weight)

    net, x = tc.port(source, (torch.randn(2, 3),), to="torch"), torch.ones(1, 3, requires_grad=True)
    net(x).sum().backward()
    assert (x.grad.tolist(), net.weight.grad.tolist()) == ([[11.5] * 3], [0.5] * 3)
    assert "__getattribute__" not in vars(type(Halved))


@pytest.mark.parametrize("mask", [None, (5, 5), (2, 5, 5)])
def test_attention_without_a_batch_axis(mask):
    x = torch.randn(2, 5, 4, requires_grad=True)
    mask = mask and torch.randn(mask)
    found = tc.scaled_dot_product_attention(x, x, x, mask)
    wanted = F.scaled_dot_product_attention(x, x, x, mask)
    torch.testing.assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in (found, wanted)])


def test_a_torch_with_other_conventions_changes_no_op_and_is_not_captured():
    code = """
import pytest, torch
library = torch.library.Library("aten", "IMPL")
library.impl("abs", lambda x: torch.where(x >= 0, x, -x), "AutogradCPU")
library.impl("amax", lambda x, dim, keep=False: x.max(dim[0], keep).values, "AutogradCPU")
import tensorcompat as tc
x = torch.zeros(2, requires_grad=True)
slopes = lambda y: torch.autograd.grad(y.sum(), x)[0].tolist()
assert (slopes(x.abs()), slopes(x.amax(0))) == ([1, 1], [1, 0])
assert (slopes(tc.abs(x)), slopes(tc.amax(x, 0))) == ([0, 0], [0.5, 0.5])
with pytest.raises(tc.PortError, match="aten.abs: .* a gradient at its kink"):
    tc.capture(lambda x: x.abs(), (torch.randn(2, 3),))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_capture_names_a_version_outside_the_range(monkeypatch):
    source, inputs, backend = torch.nn.ReLU(), (torch.ones(2),), load_backend("torch")
    monkeypatch.setattr(backend, "version", "2.7.1+cpu")
    with pytest.raises(tc.PortError, match=r"torch 2\.8 to 2\.14, and this is version 2\.7\.1"):
        tc.capture(source, inputs)
    monkeypatch.setattr(backend, "version", "2.15.0.dev20270101")
    with pytest.warns(UserWarning, match=r"2\.15\.0.*untested"):
        tc.capture(source, inputs)
    for framework, version in (("oneflow", "1.0.0"), ("nnabla", "1.38.0")):
        with pytest.raises(tc.PortError, match=f"supports {framework} .* version {version}"):
            require_supported(plugins.find(framework), version)
