"""tc.save_weights."""

import numpy as np
import pytest
import safetensors.torch
from numpy.testing import assert_array_equal

import tensorcompat as tc


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_tensors_and_numbers_come_back_in_their_order(array, tmp_path, suffix):
    grid = np.arange(6, dtype="float32").reshape(2, 3)
    weights = {"z": tc.transpose(array(grid), 0, 1), "a": array(True), "step": 2**40, "lr": 0.1}
    tc.save_weights(path := tmp_path / "new" / f"w.{suffix}", weights)
    found = tc.load_weights(path)
    assert list(found) == list(weights)
    for ours, expected in zip(found.values(), [grid.T, True, 2**40, 0.1], strict=True):
        assert_array_equal(ours, np.asarray(expected), strict=True)


def test_names_keep_their_prefix_and_the_library_reads_the_file(tmp_path):
    tc.save_weights(path := tmp_path / "w.safetensors", {"module.bias": tc.ones(2)})
    assert list(tc.load_weights(path)) == ["module.bias"]
    assert safetensors.torch.load_file(path)["module.bias"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([tc.ones(1)], "weights must be a dict"),
        ({1: tc.ones(1)}, "each name must be text; got 1"),
        ({"model": {"bias": tc.ones(1)}}, "'model' must be a tensor; got a dict"),
        ({"a": None}, "'a' must be a tensor or a number"),
        ({"a": np.array(["text"])}, "'a' must hold numbers"),
        ({"__metadata__": tc.ones(1)}, "safetensors cannot hold"),
    ],
)
def test_a_refused_save_keeps_the_old_file(tmp_path, weights, message):
    tc.save_weights(path := tmp_path / "w.safetensors", {"old": 1})
    with pytest.raises(tc.ArgumentError, match=f"save_weights: {message}"):
        tc.save_weights(path, weights)
    assert list(tc.load_weights(path)) == ["old"] and list(tmp_path.iterdir()) == [path]


def test_a_bad_path_is_refused(tmp_path):
    (tmp_path / "folder.npz").mkdir()
    for path, message in [
        ({"a": 1}, "path must name a file; got dict"),
        (tmp_path / "w.pt", "its name must end in .safetensors"),
        (tmp_path / "folder.npz", "it is a folder"),
    ]:
        with pytest.raises(tc.ArgumentError, match=message):
            tc.save_weights(path, {"a": 1})
