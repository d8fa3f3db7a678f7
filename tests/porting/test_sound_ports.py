"""Ports that are right, though an end-to-end comparison in float32 would not say so."""

import warnings

import nnabla as nn
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from support.torch_sources import TARGETS, Net, assert_verified, captured, parameter
from support.written_models import noise
from tensorcompat import extend


def dtypes_of(model):
    return {trial.agreement.dtype for trial in model._trials}


def sign(x):
    return x + (x.sign() - x).detach()


def test_a_binary_network_whose_pooling_is_full_of_ties(tmp_path):
    def forward(m, x):
        for weight in (m.first, m.second):
            x = F.conv2d(sign(x), sign(weight) * weight.abs().mean(), padding=1)
            x = F.batch_norm(F.max_pool2d(x, 2), None, None, training=True)
        return x

    source = Net(forward, first=parameter(8, 8, 3, 3), second=parameter(8, 8, 3, 3))
    model = captured(source, (torch.randn(2, 8, 12, 12),))
    reports = [model.verify(backend) for backend in (*TARGETS, "torch")]
    assert all(reports), reports
    assert any("rounding adds up or breaks ties" in str(report) for report in reports)
    assert extend.emit(model, "torch", tmp_path / "out").ok


def test_a_binary_network_from_a_source_that_has_only_float32():
    def source(x):
        with nn.parameter_scope("", scope):
            for name in "ab":
                x = PF.binary_weight_convolution(nn.functions.binary_tanh(x), 8, (3, 3), name=name)
                x = nn.functions.max_pooling(x, (2, 2))
            return x

    scope = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = tc.capture(source, (tc.asarray(noise(2, 8, 14, 14), "nnabla"),))
    assert dtypes_of(model) == {"float32"}
    assert_verified(model, ["torch"])


@pytest.mark.parametrize(
    ("source", "shape", "words"),
    [
        (
            lambda x: F.batch_norm(x.permute(3, 2, 1, 0), None, None, training=True),
            (3, 1, 4, 1),
            "torch's batch_norm has a wrong gradient for a permuted tensor",
        ),
        (lambda x: F.interpolate(x, scale_factor=1.3), (2, 1, 3), "torch's interpolate ignores"),
        (lambda x: F.kl_div(x, x * (x > 0), reduction="sum"), (2, 5), "torch's kl_div has a NaN"),
        (
            lambda x: F.scaled_dot_product_attention(
                x, x, x, x.new_full((3, 3), torch.finfo(x.dtype).min)
            ),
            (2, 1, 3, 4),
            "torch's scaled_dot_product_attention has a wrong gradient",
        ),
    ],
    ids=["batch_norm", "interpolate", "kl_div", "attention"],
)
def test_a_source_whose_own_gradient_is_wrong_passes_with_the_defect_named(source, shape, words):
    with pytest.warns(UserWarning, match=f"known defect.*{words}"):
        model = tc.capture(source, (torch.randn(shape),))
    report = model.verify("torch")
    assert report.ok and words in str(report)


@pytest.mark.filterwarnings("ignore:OneFlow's nansum")
def test_so_does_a_oneflow_source():
    def source(x):
        return flow.nansum(x + flow.tensor([0.0, np.nan, 0.0]), dim=1)

    with pytest.warns(UserWarning, match="known defect.*OneFlow's nansum"):
        assert_verified(tc.capture(source, (flow.tensor(noise(2, 3)),)))


def test_oneflow_batch_norms_with_a_small_momentum_and_a_running_mean_of_zero():
    flow.manual_seed(0)
    source = flow.nn.Sequential(
        flow.nn.Conv2d(3, 4, 3),
        flow.nn.BatchNorm2d(4, momentum=0.001),
        flow.nn.Conv2d(4, 4, 1, bias=False),
        flow.nn.FusedBatchNorm2d(4, momentum=0.01),
    )
    model = tc.capture(source.eval(), (flow.tensor(noise(2, 3, 8, 8)),))
    assert not model._program.refusals and dtypes_of(model) == {"float64"}
    report = model.verify("numpy")
    assert report.ok and report.output_error < 1e-5 and "rounding adds up" not in str(report)


@pytest.mark.filterwarnings("ignore:nnabla's", "ignore:the source has only")
@pytest.mark.parametrize("norm", [PF.batch_normalization, PF.layer_normalization])
def test_so_does_an_nnabla_source_whose_variance_cancels(norm):
    def source(x):
        with nn.parameter_scope("", scope):
            return norm(x + 1500)

    scope = {}
    with pytest.warns(UserWarning, match="known defect.*Normalization takes the variance"):
        assert_verified(tc.capture(source, (tc.asarray(noise(4, 3, 9), "nnabla"),)))


@pytest.mark.parametrize(
    "source",
    [
        lambda x: x.float().softmax(-1).to(x.dtype) @ torch.tensor([0.1, 0.2, 0.3]),
        lambda x: x + (torch.arange(3) / 7).sin() + torch.full((3,), 0.1),
        lambda x: F.rms_norm(x * 1e-3, (3,)),
        lambda x: F.interpolate(x[None], size=1500, mode="linear"),
    ],
    ids=["casts", "defaults", "rms_norm", "interpolate"],
)
def test_float32_inside_a_source_does_not_keep_it_from_float64(source):
    model = captured(source, (torch.randn(2, 3),))
    assert dtypes_of(model) == {"float64"}
    assert max(max(trial.agreement[1:]) for trial in model._trials) < 1e-9
    assert_verified(model, ["numpy", "torch"])


def test_results_that_cancel_inside_a_node():
    def source(x):
        far = x.abs() + 6
        peaked = x + torch.tensor([14.0, 0, 0])
        saturated = far.tanh(), (2 * far).sigmoid(), F.gelu(1 - far), F.elu(-2 * far)
        pairs = F.layer_norm(x[:, :2] * 9, (2,))
        return *saturated, peaked.softmax(1), peaked.log_softmax(1)[:, 0], pairs

    assert_verified(captured(source, (torch.randn(2, 3),)), [*TARGETS, "torch"])


def test_a_source_that_reads_its_dtype_is_compared_in_float32():
    model = captured(lambda x: x / (x.abs() + 1e6 * torch.finfo(x.dtype).eps), (torch.randn(2, 3),))
    assert dtypes_of(model) == {"float32"} and "in float32" in str(model.verify("numpy"))


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_a_checkpoint_replays_each_of_its_draws(is_reentrant):
    def source(x):
        y = checkpoint(lambda x: F.dropout(F.dropout(x).cos()), x, use_reentrant=is_reentrant)
        return F.dropout(y)

    assert_verified(captured(source, (torch.randn(4, 5),)), ["numpy", "torch"])


def test_a_source_may_draw_what_it_does_not_use():
    def source(x):
        _, used, other = (torch.rand_like(x) for _ in range(3))
        return x * used + other

    assert_verified(captured(source, (torch.randn(2, 3),)))


@pytest.mark.filterwarnings("ignore:the source has only")
def test_a_source_may_draw_in_another_order_than_its_graph():
    def source(x):
        first, second = (nn.functions.dropout(x, 0.5) for _ in range(2))
        return nn.functions.cos(second) + first

    assert_verified(tc.capture(source, (tc.asarray(noise(4, 5), "nnabla"),)))
