"""Checkpoints that are spread over files, compressed, or from other versions of OneFlow."""

import gzip
import json
import pickle
import random
import sys
import tarfile
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import tensorcompat as tc
from tensorcompat.checkpoints import reading
from tensorcompat.extend import load_backend

WEIGHTS = {name: np.full(2, i, "float32") for i, name in enumerate("cab")}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hub").mkdir()


def save(arrays, path):
    Path(path).parent.mkdir(exist_ok=True)
    if path.endswith(".safetensors"):
        save_file(arrays, path)
    else:
        torch.save({name: torch.tensor(x) for name, x in arrays.items()}, path)


def sharded(stem="model", suffix=".safetensors"):
    shards = [f"{stem}-0000{i}-of-00002{suffix}" for i in (1, 2)]
    places = {"c": shards[0], "a": shards[1], "b": shards[0]}
    for shard in shards:
        save({name: WEIGHTS[name] for name in places if places[name] == shard}, f"hub/{shard}")
    index = Path(f"hub/{stem}{suffix}.index.json")
    index.write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return index, places


def assert_whole(path):
    found = tc.load_weights(path)
    np.testing.assert_equal(found, WEIGHTS)
    return list(found)


def refused(path, message):
    with pytest.raises(tc.FormatError, match=message):
        tc.load_weights(path)


@pytest.mark.parametrize("name", [("model", ".safetensors"), ("pytorch_model", ".bin")])
def test_shards_by_their_folder_or_index(name, recwarn):
    index, places = sharded(*name)
    torch.save({"rate": 1}, "hub/training_args.bin")
    assert assert_whole("hub") == assert_whole(index) == ["c", "a", "b"]
    assert not recwarn
    with pytest.warns(UserWarning, match="only shard 2 of 2"):
        assert list(tc.load_weights(f"hub/{places['a']}")) == ["a"]
    index.unlink()
    assert_whole("hub")
    Path("hub", places["a"]).unlink()
    refused("hub", "1 of 2 shards")


def test_the_links_of_the_hubs_cache_are_followed_and_their_sizes_count(monkeypatch):
    monkeypatch.setitem(WEIGHTS, "a", np.ones(2**14, "float32"))
    sharded()
    for number, path in enumerate(sorted(Path("hub").iterdir())):
        path.symlink_to(Path("..", path.rename(f"blob{number}")))
    monkeypatch.setattr(reading, "FREE_BYTES", 0)
    assert_whole("hub")


def test_a_folder_names_the_weights_that_it_leaves_out(recwarn):
    save(WEIGHTS, "hub/unet/diffusion_pytorch_model.safetensors")
    refused("hub", r"in the folders \['unet/'\]")
    save(WEIGHTS, "hub/one.safetensors")
    save(WEIGHTS, "hub/two.safetensors")
    refused("hub", "several checkpoints")
    save(WEIGHTS, "hub/model.safetensors")
    save({"stale": WEIGHTS["a"]}, "hub/pytorch_model.bin")
    with pytest.warns(UserWarning, match=r"in \['one.safetensors', 'two.safetensors', 'unet/'\]"):
        assert_whole("hub")


def test_a_shard_of_any_name_is_known_by_its_index():
    index, places = sharded()
    Path("hub", places["a"]).rename("hub/rest.safetensors")
    index.write_text(json.dumps({"weight_map": places | {"a": "rest.safetensors"}}), "utf-16")
    assert_whole("hub")
    with pytest.warns(UserWarning, match="only one shard of 2"):
        tc.load_weights("hub/rest.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "../outside.safetensors"}, "must be a file in its folder"),
        ({"a": "/outside.safetensors"}, "must be a file in its folder"),
        ({"a": 3}, "must be a file in its folder"),
        ({"a": "gone.safetensors"}, "1 of its 2 shards are missing"),
        ({"d": "model-00001-of-00002.safetensors"}, "puts 'd' in model-00001.*which lacks it"),
        ({"a": "model.safetensors.index.json"}, "none of"),
        ({"a": "."}, "not a regular file"),
    ],
)
def test_an_index_that_does_not_fit_its_folder(change, message):
    index, places = sharded()
    save(WEIGHTS, "outside.safetensors")
    index.write_text(json.dumps({"weight_map": places | change}))
    refused(index, message)
    refused("hub", message)


def test_other_json():
    for text, message in {"{}": "no weight_map", '{"weight_map": ': "JSON is damaged"}.items():
        Path("config.json").write_text(text)
        refused("config.json", message)


def gzipped(name):
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    return f"{name}.gz"


def test_gzip_around_each_format(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path("hub").absolute()))
    save(WEIGHTS, "w.pt")
    save(WEIGHTS, "w.safetensors")
    np.savez("w.npz", **WEIGHTS)
    Path("w.pkl").write_bytes(pickle.dumps(WEIGHTS))
    with h5py.File("w.h5", "w") as file:
        file.update(WEIGHTS)
    for name in ("w.pt", "w.safetensors", "w.npz", "w.pkl", "w.h5"):
        assert_whole(gzipped(name))
    refused(gzipped("w.pt.gz"), "compressed twice")
    with tarfile.open("w.tar.gz", "w:gz") as archive:
        archive.add("w.pt")
    refused("w.tar.gz", "tar archive")
    packed, rng = Path("w.pkl.gz").read_bytes(), random.Random(0)
    for place in rng.sample(range(10, len(packed) - 1), 20):
        Path("bad").write_bytes(packed[:place])
        refused("bad", "damaged or cut short")
    assert not [*Path("hub").iterdir()]


def test_gzip_may_not_unpack_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(reading, "FREE_BYTES", 2**20)
    Path("bomb").write_bytes(gzip.compress(bytes(2**20)) * 2000 + b"never reached")
    monkeypatch.setattr(reading, "GROWTH", 1)
    refused("bomb", "too large")


@pytest.fixture
def flow():
    load_backend("oneflow")
    return sys.modules["oneflow"]


def test_oneflow_1_0s_single_file(flow):
    """Outside `flow.save`, 0.9 pickles a tensor as 1.0 does inside it."""
    net = flow.nn.Sequential(flow.nn.Linear(3, 2), flow.nn.BatchNorm1d(2))
    saved = {"model": net.state_dict(), "place": flow.placement("cpu", [0]), "kind": flow.float32}
    Path("w").write_bytes(pickle.dumps({"protocol_version": 1, "__oneflow__": None, "data": saved}))
    found = tc.load_weights("w")
    np.testing.assert_equal(found, {name: x.numpy() for name, x in net.state_dict().items()})
    Path("w").write_bytes(pickle.dumps({"protocol_version": 2, "__oneflow__": None, "data": saved}))
    refused("w", "protocol 1")


def test_oneflows_folders_from_0_6_to_1_0(flow):
    state = {name: flow.tensor(x) for name, x in WEIGHTS.items()}
    state["a"] = flow.nn.Parameter(state["a"])
    with flow.framework.check_point_v2.tensor_pickling_context(Path("hub"), None, None):
        pickled = pickle.dumps({"protocol_version": 1, "data": state}, protocol=2)
    older = pickled.replace(b"coneflow", b"coneflow._oneflow_internal")
    assert older.count(b"_oneflow_internal") == 2
    Path("hub/pickled_data").write_bytes(older)
    assert_whole("hub")
    refused("hub/pickled_data", "give its folder")
    # 1.0 declares bfloat16, and writes float32.
    for meta in Path("hub").glob("*/meta"):
        meta.write_text(meta.read_text().replace("kFloat", "kBFloat16"))
    assert_whole("hub")
