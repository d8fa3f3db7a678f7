"""Ports of nnabla's functions that bound a gradient."""

import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest

import tensorcompat as tc
from support.nnabla_helpers import fresh_scope, variable

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def clipped(x):
    h = F.clip_grad_by_norm(PF.affine(x, 3, name="first"), 2.0, (1,))
    return F.clip_grad_by_value(h, F.constant(-0.2, h.shape), F.constant(0.3, h.shape))


def test_a_saved_port_clips_on_every_backend(tmp_path):
    tc.capture(clipped, (variable(2, 4),)).save(tmp_path / "model.safetensors")
    model = tc.load(tmp_path / "model.safetensors")
    for backend in ("numpy", "torch", "oneflow", "nnabla"):
        assert model.verify(backend).ok


def test_a_gradient_of_zeros_stays_zero():
    net = tc.port(lambda x: F.clip_grad_by_norm(x, 10.0, (1,)), (variable(2, 2),), to="numpy")
    _, pullback = tc.vjp(net, np.ones((2, 2), "float32"))
    np.testing.assert_allclose(pullback(np.float32([[3, 4], [0, 0]]))[0], [[6, 8], [0, 0]])


def test_bounds_of_another_shape_are_refused_before_nnabla_reads_past_them():
    def source(x):
        return F.clip_grad_by_value(x, F.constant(-1, (1, 1)), F.constant(1, (1, 1)))

    with pytest.raises(tc.Error, match="bounds of its input's shape"):
        tc.capture(source, (variable(2, 4),))
