"""The op places its samples exactly, and a port places them where its source did."""

import runpy

import numpy as np
import oneflow as flow
import pytest
import torch

import tensorcompat as tc
from tensorcompat.porting import exporting

CALLS = [
    ((1, 1, 160_000), {"size": 220_500, "mode": "linear"}),
    ((1, 2, 40_001), {"scale_factor": 0.37, "mode": "linear"}),
    ((1, 2, 4001), {"size": 9000, "mode": "linear", "align_corners": True}),
    ((1, 2, 4001), {"scale_factor": 2, "mode": "linear"}),
    ((1, 1, 3, 30_000), {"size": (4, 41_003), "mode": "bilinear"}),
    ((1, 1, 30_000, 3), {"size": (11_003, 3), "mode": "bilinear", "antialias": True}),
    ((1, 1, 2, 4001), {"size": (3, 5003), "mode": "bicubic"}),
    ((1, 1, 1, 4001, 2), {"size": (2, 3000, 2), "mode": "trilinear"}),
    ((1, 1, 2, 9001), {"size": (2, 4000), "mode": "lanczos", "antialias": True}),
]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, "float32")


def value_and_gradient(x, options):
    out, pullback = tc.vjp(lambda x: tc.interpolate(x, **options), x)
    return tc.to_numpy([out, *pullback(tc.asarray(noise(*out.shape), like=x))])


@pytest.mark.parametrize(("shape", "options"), CALLS, ids=str)
def test_float32_gives_what_float64_does(backend, shape, options):
    expected = value_and_gradient(noise(*shape).astype("float64"), options)
    found = value_and_gradient(tc.asarray(noise(*shape), backend), options)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=5e-5)


class Resampler(tc.nn.Module):
    def forward(self, x):
        return tc.interpolate(x, scale_factor=1.378125, mode="linear")


def exact(x):
    return tc.interpolate(x.astype("float64"), scale_factor=1.378125, mode="linear")


def test_a_program_exported_on_a_short_axis_is_exact_on_a_long_one():
    class Model(torch.nn.Module):
        forward = Resampler.forward

    sizes = ({2: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(Model(), (torch.randn(1, 1, 50),), dynamic_shapes=sizes)
    x = noise(1, 1, 160_000)
    np.testing.assert_allclose(program.module()(torch.tensor(x)), exact(x), atol=1e-5)


def native(framework, **options):
    class Model(framework.nn.Module):
        def forward(self, x):
            return framework.nn.functional.interpolate(x, **options)

    return Model().eval()


@pytest.mark.parametrize(
    ("framework", "shape", "options"),
    [
        (torch, *CALLS[0]),
        (torch, *CALLS[2]),
        (torch, *CALLS[5]),
        (flow, *CALLS[0]),
        (flow, *CALLS[4]),
        (torch, *CALLS[6]),
        (flow, *CALLS[6]),
        (flow, *CALLS[7]),
    ],
)
def test_a_port_keeps_the_positions_of_its_source(framework, shape, options):
    model = tc.capture(native(framework, **options), tc.asarray(noise(*shape), framework.__name__))
    for backend in ("numpy", "torch", "oneflow"):
        assert model.verify(backend).ok


def test_a_port_of_the_op_and_its_written_code_are_exact(tmp_path):
    model = tc.capture(tc.nn.build(Resampler(), "numpy"), noise(1, 1, 4001))
    assert model.verify("torch").ok
    assert exporting.write(model, "torch", tmp_path).ok
    written = runpy.run_path(str(tmp_path / "model.py"))["load"]()
    x = noise(1, 1, 4001)
    np.testing.assert_allclose(written(torch.tensor(x)).detach(), exact(x), atol=1e-5)


@pytest.mark.parametrize("source", ["oneflow", "nnabla"])
def test_a_call_of_the_op_in_a_native_source_stays_exact(source):
    def resample(x):
        return tc.interpolate(x, scale_factor=1.378125, mode="linear")

    x = noise(1, 1, 40_001)
    port = tc.port(resample, tc.asarray(x, source), to="numpy")
    np.testing.assert_allclose(port(x), resample(x), atol=1e-5)
