"""Verification must be able to fail, and must say where."""

from dataclasses import replace

import numpy as np
import pytest

import tensorcompat as tc
from support.written_models import host_of, noise, rewrite, tagger
from tensorcompat.core.dispatch import OPS
from tensorcompat.extend import load_backend
from tensorcompat.porting.verify import projections


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    tc.capture(*tagger()).save(path := tmp_path_factory.mktemp("model") / "tagger.safetensors")
    return path


@pytest.fixture
def model(path):
    """From a file, so that only projections stand for the source."""
    return tc.load(path)


def test_a_perturbed_weight_is_traced_to_its_node(model, backend):
    model.weights["conv.weight"][3, 2, 1] += 0.01
    report = model.verify(backend)
    assert not report.ok and not report
    assert "the first node that diverges is conv1d in conv" in str(report)


def test_a_wrong_kernel_is_traced_to_its_node(model, monkeypatch):
    kernels = load_backend("nnabla").kernels
    right = kernels["cos"]
    monkeypatch.setitem(kernels, "cos", lambda x: tc.mul(right(x), 1.003))
    monkeypatch.setattr(OPS["cos"], "shortcuts", {})
    assert "the first node that diverges is cos in the model itself" in str(model.verify("nnabla"))
    assert model.verify("numpy").ok


def test_a_dropped_stop_gradient_fails_on_gradients_alone(model, backend):
    rewrite(model, "stop_gradient", lambda node: replace(node, op="add", args=(*node.args, 0)))
    report = model.verify(backend)
    assert not report.ok and report.output_error < 1e-4
    assert "in the backward pass the first node that diverges" in str(report)


def test_another_dropout_rate_fails(model):
    rewrite(model, "dropout", lambda node: replace(node, args=(node.args[0], 0.3), kwargs={}))
    assert "diverges is dropout in drop" in str(model.verify("numpy"))


def test_statistics_that_stand_still_fail(model):
    del model._program.graphs["train"].updates["norm.running_var"]
    assert "buffer norm.running_var is off" in str(model.verify("numpy"))


def test_a_gradient_where_the_source_has_none_fails():
    net = host_of(
        lambda self, x: x + tc.stop_gradient(self.a(x)) * 1e-9, "torch", a=tc.nn.Linear(4, 4)
    )
    model = tc.capture(net, (tc.asarray(noise(3, 4), "torch"),))
    rewrite(model, "stop_gradient", lambda node: replace(node, op="add", args=(*node.args, 0)))
    assert "the gradient of a.weight is off by" in str(model.verify("numpy"))


def test_one_wrong_element_among_many_fails():
    model = tc.capture(host_of(lambda self, x: tc.sin(x)), (noise(300, 400),))
    model._trials[0].results.outputs["output"][7, 9] += 3e-4
    assert "an element of output is off by 3.0e-04" in str(model.verify("numpy"))


def test_a_large_integer_that_is_off_by_one_fails():
    model = tc.capture(host_of(lambda self, x: x + 50_000), (np.arange(6).reshape(2, 3),))
    rewrite(model, "add", lambda node: replace(node, args=(node.args[0], 50_001)))
    assert "an element of output is off" in str(model.verify("numpy"))


def test_tiny_outputs_are_judged_by_their_own_scale():
    net = host_of(lambda self, x: self.a(x) * 1e-12, a=tc.nn.Linear(4, 4))
    model = tc.capture(net, (noise(3, 4),))
    model.weights["a.bias"][0] += 0.01
    assert not model.verify("numpy").ok


def test_gradients_that_are_mathematically_zero_raise_no_alarm(backend):
    def forward(self, x):
        return self.norm(self.a(x)) + tc.softmax(x + self.shift(x[:, :1] * 0), 1)

    members = {"a": tc.nn.Linear(4, 4), "norm": tc.nn.BatchNorm1d(4), "shift": tc.nn.Linear(1, 1)}
    assert tc.capture(host_of(forward, **members), (noise(5, 4),)).verify(backend).ok


@pytest.mark.parametrize("shape", [(), (1,), (2,), (7, 7), (300, 300), (3, 1000, 70)])
def test_projections_estimate_the_distance(shape):
    x = np.asarray(noise(*shape))
    for other in (
        -x,
        x.T.reshape(shape) if len(shape) > 1 else x * 3,
        x + 1e-3 * noise(*shape, seed=1),
    ):
        estimate = projections.distance(projections.sketch(x), projections.sketch(other))
        assert 0.4 < estimate / np.sqrt(np.mean((x - other) ** 2)) < 2.5


def test_a_mask_filler_hides_nothing():
    x = np.float32([1, 2, -np.inf, -3e38, np.nan])
    assert projections.distance(projections.sketch(x), projections.sketch(x.copy())) == 0
    for other in ([1.1, 2, -np.inf, -3e38, np.nan], [1, 2, np.nan, -3e38, -np.inf]):
        assert (
            projections.distance(projections.sketch(x), projections.sketch(np.float32(other)))
            > 0.01
        )
