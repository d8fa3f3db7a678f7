"""Mistakes that an end-to-end comparison in float32 lets through. Each fails, and is located."""

from dataclasses import replace

import nnabla as nn
import nnabla.parametric_functions as PF
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tensorcompat as tc
from support.torch_sources import Net, captured, parameter
from support.written_models import host_of, noise, rewrite
from tensorcompat import extend
from tensorcompat.core.dispatch import backend_for
from tensorcompat.ir.builtins import FUNCTIONS
from tensorcompat.ir.graph import Ref
from tensorcompat.ir.passes.rewriting import rewritten
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS
from tensorcompat_torch.emitter.writer import TorchEmitter
from tensorcompat_torch.frontend.defects import AvoidingDefects
from tensorcompat_torch.frontend.source import TorchSource


@pytest.fixture
def plant(monkeypatch):
    """Makes one backend call `wrong(right op, ...)`. On NumPy that spoils the reference too."""

    def plant(backend, op, wrong):
        right = FUNCTIONS[op]

        def function(x, /, *args, **kwargs):
            is_target = backend_for(x).owner(x).name == backend
            return wrong(right, x, *args, **kwargs) if is_target else right(x, *args, **kwargs)

        function.__wrapped__ = right
        monkeypatch.setitem(FUNCTIONS, op, function)

    return plant


def with_gradient_times(factor, x):
    fixed = tc.stop_gradient(x)
    return tc.add(fixed, tc.mul(tc.sub(x, fixed), factor))


def failure(model, backend):
    report = model.verify(backend)
    assert not report.ok, report
    return str(report)


@pytest.fixture(scope="module")
def residual():
    """The branch's last gain starts at zero, so the model's own weights hide all inside it."""

    def forward(m, x):
        return x + m.norm(m.conv(x).tanh())

    source = Net(forward, conv=torch.nn.Conv1d(3, 3, 3, padding=1), norm=torch.nn.BatchNorm1d(3))
    torch.nn.init.zeros_(source.norm.weight)
    return captured(source, (torch.randn(2, 3, 7),))


@pytest.fixture(scope="module")
def transformer():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, 0.0, "gelu", batch_first=True)
    return captured(layer, (torch.randn(2, 3, 8),))


def test_a_value_that_is_a_thousandth_off(residual, plant, backend):
    plant(backend, "conv1d", lambda conv, *args, **named: tc.mul(conv(*args, **named), 1.001))
    assert "the first node that diverges is conv1d in conv" in failure(residual, backend)


def test_a_weight_gradient_that_is_a_thousandth_off(residual, plant, backend):
    def wrong(conv, x, weight, *args, **named):
        return conv(x, with_gradient_times(1.001, weight), *args, **named)

    plant(backend, "conv1d", wrong)
    assert "backward pass the first node that diverges is conv1d in" in failure(residual, backend)


def test_a_batch_norms_training_gradient_that_is_a_thousandth_off(residual, plant, backend):
    def wrong(norm, x, *args, **named):
        return norm(with_gradient_times(1.001, x) if named.get("training") else x, *args, **named)

    plant(backend, "batch_norm", wrong)
    text = failure(residual, backend)
    assert "diverges is batch_norm in norm" in text and "(eval mode" not in text


@pytest.mark.parametrize("target", ["numpy", "nnabla"])
@pytest.mark.parametrize("factor", [-1, 0])
def test_a_negated_or_cut_gradient_behind_a_gain_of_zero(residual, plant, target, factor):
    plant(target, "tanh", lambda tanh, x: tanh(with_gradient_times(factor, x)))
    assert "backward pass the first node that diverges is tanh in" in failure(residual, target)


def test_the_tanh_gelu_for_the_exact_one(transformer, plant, backend):
    plant(backend, "gelu", lambda gelu, x, *_, **__: gelu(x, approximate="tanh"))
    assert "diverges is gelu in" in failure(transformer, backend)


def test_an_eps_of_1e_12_for_1e_5(transformer, plant, backend):
    plant(backend, "layer_norm", lambda norm, *args: norm(*args[:4], 1e-12))
    assert "diverges is layer_norm in norm1" in failure(transformer, backend)


@pytest.mark.parametrize("target", ["numpy", "torch"])
def test_an_ignored_padding_index_that_the_example_lacks(plant, target):
    model = captured(torch.nn.Embedding(9, 2, padding_idx=4), (torch.tensor([[1, 2, 3]]),))
    plant(target, "embedding", lambda embedding, x, weight, **_: embedding(x, weight))
    assert "backward pass the first node that diverges is embedding" in failure(model, target)


def test_an_ignored_label_that_the_example_lacks(plant):
    model = captured(F.cross_entropy, (torch.randn(4, 3), torch.tensor([0, 1, 2, 1])))
    assert model._trials[1].special_indices == ((), (-100,))
    plant("torch", "cross_entropy", lambda loss, x, y, *_, **__: loss(x, tc.clamp(y, 0)))
    assert "diverges is cross_entropy" in failure(model, "torch")


def two_draws(x):
    return x * torch.rand_like(x) + torch.rand_like(x)


def merged(graph):
    """All draws become the first."""

    def rule(node, earlier):
        first = next((at for at, other in enumerate(earlier) if other.op == "uniform"), None)
        return Ref(first) if node.op == "uniform" and first is not None else node

    return rewritten(graph, rule)


def test_two_draws_that_are_merged_in_the_port():
    model = captured(two_draws, (torch.randn(2, 3),))
    model._program.graphs.update({m: merged(graph) for m, graph in model._program.graphs.items()})
    assert "output is off" in failure(model, "numpy")


def recording(monkeypatch, change):
    record = TorchSource.record
    monkeypatch.setattr(TorchSource, "record", lambda *args: change(record(*args)))


def test_two_draws_that_are_merged_in_the_capture(monkeypatch):
    recording(monkeypatch, merged)
    with pytest.raises(tc.PortError, match="the source makes 2 independent draws"):
        tc.capture(two_draws, (torch.randn(2, 3),))


def changing(op, change):
    return lambda graph: rewritten(graph, lambda node, _: change(node) if node.op == op else node)


@pytest.mark.parametrize(
    ("layer", "op", "change"),
    [
        (torch.nn.GELU(), "gelu", lambda n: replace(n, args=(n.args[0], "tanh"), kwargs={})),
        (torch.nn.LayerNorm(8), "layer_norm", lambda n: replace(n, args=(*n.args[:4], 1e-12))),
    ],
)
def test_a_translation_that_is_slightly_off(monkeypatch, layer, op, change):
    recording(monkeypatch, changing(op, change))
    with pytest.raises(tc.PortError, match=f"diverges is {op} in 1"):
        tc.capture(torch.nn.Sequential(torch.nn.Linear(8, 8), layer), (torch.randn(3, 8),))


def test_a_translation_that_loses_the_padding_index(monkeypatch):
    recording(monkeypatch, changing("embedding", lambda node: replace(node, kwargs={})))
    with pytest.raises(tc.PortError, match="the gradient of weight is off"):
        tc.capture(torch.nn.Embedding(9, 2, padding_idx=4), (torch.tensor([[1, 2, 3]]),))


def test_a_translation_that_is_wrong_only_behind_a_gain_of_zero(monkeypatch):
    recording(monkeypatch, changing("sin", lambda node: replace(node, op="cos")))
    source = Net(lambda m, x: x + x.sin() * m.gain.detach(), gain=parameter(3))
    torch.nn.init.zeros_(source.gain)
    with pytest.raises(tc.PortError, match="fresh inputs and weights"):
        tc.capture(source, (torch.randn(2, 3),))


@pytest.mark.parametrize("is_value", [True, False])
def test_a_float32_sources_translation_that_is_a_thousandth_off(monkeypatch, is_value):
    def source(x):
        with nn.parameter_scope("planted", scope):
            # The small factor hides the error from the outputs.
            return x + 0.01 * nn.functions.sin(PF.affine(x, 5))

    def wrong(g, x):
        y = g.sin(x)
        return y + 0.001 * (g.stop_gradient(y) if is_value else y - g.stop_gradient(y))

    scope = {}
    require = TRANSLATIONS.require
    monkeypatch.setattr(TRANSLATIONS, "require", lambda op: wrong if op == "Sin" else require(op))
    words = "the first node that diverges is" if is_value else "the gradient of planted/affine/W"
    with pytest.raises(tc.PortError, match=words):
        tc.capture(source, (tc.asarray(noise(3, 5), "nnabla"),))


@pytest.mark.parametrize(("right", "wrong"), [("1e-05", "1e-12"), ("gelu(", "gelu(1.000003 * ")])
def test_written_code_that_is_slightly_off(monkeypatch, tmp_path, right, wrong):
    net = host_of(
        lambda self, x: tc.gelu(tc.layer_norm(self.a(x), (8,), eps=1e-5)), a=tc.nn.Linear(8, 8)
    )
    model = tc.capture(net, (noise(3, 8),))

    def spoiled(self, code):
        code = code.replace("(8,))", "(8,), eps=1e-05)")
        assert right in code
        return code.replace(right, wrong)

    monkeypatch.setattr(TorchEmitter, "formatted", spoiled)
    with pytest.raises(tc.PortError, match="differs from its source"):
        extend.emit(model, "torch", tmp_path / "out")


def test_a_gradient_that_is_wrong_only_between_nodes(monkeypatch):
    """Each node is right, so only the end-to-end run can tell."""
    net = host_of(lambda self, x: tc.recompute(tc.sin, self.a(x)), a=tc.nn.Linear(3, 3))
    model, autodiff = tc.capture(net, (noise(2, 3),)), extend.load_backend("torch").autodiff
    monkeypatch.setattr(autodiff, "recompute", lambda f, _: [with_gradient_times(1.01, *f())])
    assert "the gradient of a.weight is off" in failure(model, "torch")


def test_another_rule_for_ties():
    model = captured(lambda x: torch.maximum(x, x.detach()), (torch.randn(2, 3),))
    rewrite(model, "maximum", lambda node: replace(node, op="clamp"))
    assert "the gradient of x is off" in failure(model, "numpy")


def test_the_weights_that_no_trial_reached_are_named():
    layers = {name: tc.nn.Linear(3, 3) for name in ("used", "unused", "dead")}
    net = host_of(lambda self, x: self.used(x) + tc.relu(self.dead(x) - 100), **layers)
    report = tc.capture(net, (noise(2, 3),)).verify("numpy")
    assert report.ok
    assert report.unreached == ["unused.weight", "unused.bias", "dead.weight", "dead.bias"]
    assert "no trial reached these weights: unused.weight, " in str(report)


def test_a_gain_of_zero_leaves_no_weight_unreached(residual):
    assert residual.verify("numpy").unreached == []
    assert not np.any(residual.weights["norm.weight"])


def test_a_gradient_where_a_float32_source_has_none(monkeypatch):
    """A tensor of zeros has no scale, which must not make its noise infinite."""
    recording(monkeypatch, changing("stop_gradient", lambda node: node.args[0]))
    monkeypatch.setattr(TorchSource, "has_float64", property(lambda _: False, lambda *_: None))
    with pytest.raises(tc.PortError, match="the gradient of y is off"):
        tc.capture(lambda x, y: x * y.detach().sin(), (torch.randn(2, 3), torch.randn(2, 3)))


def test_an_operand_at_the_edge_of_the_domain_excuses_no_other(plant):
    """Noise takes that operand past 1, where the result is NaN."""
    model = captured(lambda x: x + 0 * x.clamp(-0.9999999, 0.9999999).acos(), (torch.randn(9, 9),))
    assert model.verify("torch").ok
    plant("torch", "acos", lambda acos, x: tc.mul(acos(x), 1.1))
    assert "diverges is acos in" in failure(model, "torch")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"size": (3, 3)}, 0),
        ({"scale_factor": 2}, 0),
        ({"size": (3, 1)}, 1),
        ({"scale_factor": 1.1}, 1),
    ],
)
def test_a_known_defect_excuses_only_the_calls_that_may_meet_it(options, count):
    with AvoidingDefects(met := set()):
        x = F.interpolate(torch.randn(1, 2, 5, 5), **options, mode="bilinear", antialias=True)
        F.cosine_similarity(x, x + 1)
    assert len(met) == count
