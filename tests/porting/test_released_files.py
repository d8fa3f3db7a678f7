"""Model files that the first release wrote, one or two from each source, keep their meaning."""

from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

import tensorcompat as tc
from support.graphs import assert_types_hold
from support.written_code import written
from tensorcompat.core import trees
from tensorcompat.porting.source.seeded_random import Draws, giving
from tensorcompat_torch.frontend.randomness import GivenDrawsMode

FOLDER = Path(__file__).parent.parent / "golden" / "models-1"
# For each model, an input of other sizes than its example's, and the outputs that the release gave.
RESULTS = load_file(FOLDER / "results.safetensors")
DRAWS = Draws(7)
every_model = pytest.mark.parametrize("name", sorted({key.partition("/")[0] for key in RESULTS}))


def assert_as_released(name, build, backend, refusal):
    x = tc.asarray(RESULTS[f"{name}/input"], backend)
    settings = [0.1] * (name == "torch_sequence")
    for mode in ("eval", "train"):
        net = build().train(mode == "train")
        expected = [RESULTS[key] for key in sorted(RESULTS) if key.startswith(f"{name}/{mode}/")]
        if not expected:
            with pytest.raises(refusal, match=f"no {mode} mode"):
                net(x, *settings)
            continue
        for found, wanted in zip(trees.leaves(net(x, *settings)), expected, strict=True):
            assert_allclose(tc.to_numpy(found), wanted, rtol=1e-4, atol=1e-5)


@every_model
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_it_verifies_and_gives_the_releases_values(name, backend):
    model = tc.load(FOLDER / f"{name}.safetensors")
    report = model.verify(backend)
    assert report.ok, report
    with giving(DRAWS):
        assert_as_released(name, lambda: model.build(backend), backend, tc.UnsupportedError)


@every_model
def test_every_value_has_its_type_at_two_sizes(name):
    model = tc.load(FOLDER / f"{name}.safetensors")
    for mode in model._program.graphs:
        for arrays in (model._examples.arrays, [RESULTS[f"{name}/input"]]):
            assert assert_types_hold(model, mode, arrays) == []


@every_model
def test_it_is_written_as_code_that_gives_those_values(name, tmp_path):
    _, net = written(tc.load(FOLDER / f"{name}.safetensors"), tmp_path)
    state = {key: x.clone() for key, x in net.state_dict().items()}

    def reset():
        net.load_state_dict(state)
        return net

    with GivenDrawsMode(DRAWS), torch.no_grad():
        assert_as_released(name, reset, "torch", NotImplementedError)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_long_interpolation_on_numpy_keeps_its_exact_positions(backend):
    """It is of a tc.nn model that resamples 3,000 values to 2,205."""
    report = tc.load(FOLDER / "long_interpolation.safetensors").verify(backend)
    assert report.ok, report
