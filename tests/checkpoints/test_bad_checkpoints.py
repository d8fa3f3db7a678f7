"""Damaged and hostile checkpoints give a clear error, and do nothing else."""

import collections
import io
import os
import pickle
import random
import shutil
import struct
import sys
import warnings
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.numpy

import tensorcompat as tc
from tensorcompat.checkpoints import nnabla_h5, nnp
from tensorcompat.extend import load_backend

WEIGHTS = {"a/w": np.arange(6, dtype="float32").reshape(2, 3), "b": np.ones(2, "float32")}
# Each format, and its file that is damaged.
FILES = [
    *("zip.pt", "legacy.pt", "p.h5", "p.protobuf", "m.nnp", "a.npz", "a.safetensors"),
    *("flow/pickled_data", "old/b/meta", "old/b/out"),
]
MUTANTS = 120


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    for name in ("torch", "oneflow", "nnabla"):
        load_backend(name)
    torch, flow, nn = (sys.modules[name] for name in ("torch", "oneflow", "nnabla"))
    from oneflow.framework.check_point_v2 import _save_tensor_to_disk

    folder = tmp_path_factory.mktemp("originals")
    state = collections.OrderedDict((name, torch.tensor(x)) for name, x in WEIGHTS.items())
    content = {"model": state, "best": np.float64(1), "rng": np.arange(2)}
    torch.save(content, folder / "zip.pt")
    torch.save(content, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    parameters = {name: nn.Variable.from_numpy_array(x) for name, x in WEIGHTS.items()}
    for name in ("p.h5", "p.protobuf"):
        nn.save_parameters(str(folder / name), parameters)
    members = {"network.nntxt": b"", "parameter.protobuf": (folder / "p.protobuf").read_bytes()}
    write_zip(folder / "m.nnp", members.items())
    np.savez_compressed(folder / "a.npz", **WEIGHTS)
    safetensors.numpy.save_file(WEIGHTS, folder / "a.safetensors")
    flow.save({name: flow.tensor(x) for name, x in WEIGHTS.items()}, folder / "flow")
    _save_tensor_to_disk(flow.ones(2), folder / "old" / "b")
    (folder / "old" / "snapshot_done").touch()
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "copies")


@pytest.fixture
def unrehearsed(monkeypatch):
    """Reads HDF5 in this process alone, since a child for each of many files takes too long."""
    monkeypatch.setattr(nnabla_h5, "rehearse", lambda *arguments: None)


def write_zip(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About a repeated name.
        for name, content in members:
            archive.writestr(name, content)
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def refused(path, message, error=tc.FormatError):
    with pytest.raises(error, match=message) as caught:
        tc.load_weights(path)
    assert str(path) in str(caught.value)


def mutated(content, rng):
    result = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 6))):
        start = rng.randrange(len(result))
        patch = rng.choice((rng.randbytes(1), b"\0", b"\xff" * 4, bytes([result[start] ^ 1])))
        result[start : start + rng.choice((len(patch),) * 6 + (0,))] = patch
    return bytes(result)


def outcome(path):
    try:
        return tc.load_weights(path)
    except tc.Error:
        return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_mutants_give_arrays_or_our_error(folder, unrehearsed, name):
    checkpoint, content = folder / name.partition("/")[0], (folder / name).read_bytes()
    intact, rng, refusals = tc.load_weights(checkpoint), random.Random(name), 0
    for _ in range(MUTANTS):
        (folder / name).write_bytes(mutated(content, rng))
        found = outcome(checkpoint)
        refusals += found is None
        if found is not None and zipfile.is_zipfile(io.BytesIO(content)):  # It has checksums.
            np.testing.assert_equal(found, intact)
    assert refusals > 0


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(folder, unrehearsed, name):
    content = (folder / name).read_bytes()
    for length in {0, 1, 7, len(content) // 3, len(content) - 5, len(content) - 2}:
        (folder / name).write_bytes(content[:length])
        refused(folder / name.partition("/")[0], "cannot read")


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def test_a_weight_that_needs_an_unknown_name_is_refused_and_not_run(folder):
    import torch

    marker = folder / "made"
    content = {"state_dict": {**WEIGHTS, "extra": Call(os.mkdir, str(marker))}}
    torch.save(content, folder / "zip.pt")
    torch.save(content, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    enveloped = {"protocol_version": 1, "data": content}
    (folder / "flow" / "pickled_data").write_bytes(pickle.dumps(enveloped))
    (folder / "protocol0").write_bytes(pickle.dumps(content["state_dict"]["extra"], 0))
    for name in ("zip.pt", "legacy.pt", "flow", "protocol0"):
        refused(folder / name, f"needs '{os.name}.mkdir'")
    np.savez(folder / "a.npz", w=np.array(content))
    refused(folder / "a.npz", "pickled objects")
    assert not marker.exists()
    torch.save(torch.nn.Linear(1, 1), folder / "module.pt")
    refused(folder / "module.pt", r"torch.nn.modules.linear.Linear.*state_dict\(\)")


def doubled(leaf, times):
    for _ in range(times):
        leaf = [leaf, leaf]
    return leaf


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x02]r\xff\xff\xff\x7f.", "no tensors"),
        (b"\x80\x02})" + b"\x85" * 1000 + b"Ns.", "key that is too long or too deeply nested"),
        (b"\x80\x02]q\x00h\x00a.", "contains itself"),
        (b"\x80\x02\x82\x01.", "EXT1"),
        (b"\x80\x02cnumpy\nndarray\nK\x01\x85R.", "not a function"),
        (pickle.dumps(doubled(np.ones(1), 60)), "limit of 200,000"),
        (pickle.dumps(doubled(1, 60)), "no tensors"),
    ],
    ids=["memo", "deep key", "cycle", "extension", "raw array", "shared tensors", "shared lists"],
)
def test_pickles_that_would_exhaust_python(tmp_path, content, message):
    (tmp_path / "p").write_bytes(content)
    refused(tmp_path / "p", message)


@pytest.mark.parametrize(
    ("offset", "shape", "strides", "message"),
    [
        (1, (4,), (1,), "reads outside its storage"),
        (0, (2,), (2**62,), "reads outside its storage"),
        (3, (2,), (-1,), "strides must hold integers"),
        (-1, (2,), (1,), "offset must hold integers"),
        (0, (2**20, 2**20), (0, 0), "too large"),
        (0, (1,) * 99, (1,) * 99, "at most 32"),
        (0, (2, 2), (1,), "damaged"),
    ],
)
@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_absurd_views(folder, offset, shape, strides, message):
    import torch

    storage = torch.ones(4).storage()
    view = Call(torch._utils._rebuild_tensor_v2, storage, offset, shape, strides, False, {})
    torch.save({"w": view}, folder / "view.pt")
    refused(folder / "view.pt", message)


def test_a_dtype_that_numpy_lacks(folder):
    import torch
    from safetensors.torch import save_file

    save_file({"w": torch.ones(2).to(torch.float8_e5m2)}, folder / "f8")
    refused(folder / "f8", "F8_E5M2", tc.UnsupportedError)


@pytest.mark.parametrize("name", ["zip.pt", "m.nnp", "a.npz"])
def test_bad_members(folder, name):
    path = folder / name
    members = list(members_of(path).items())
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    for member in ("../up", "/root", "a/../../up", "..\\up", "C:\\up", link):
        refused(write_zip(path, [*members, (member, b"")]), "outside the archive")
    refused(write_zip(path, [*members, members[0]]), "two entries named")
    refused(write_zip(path, members, zipfile.ZIP_BZIP2), "stored or deflated")
    with zipfile.ZipFile(write_zip(path, members), "a") as archive:
        archive.writestr("padding", b"")
        archive.getinfo("padding").file_size = 2**30
    refused(path, "256 MiB plus 100 times its size")
    with pytest.raises(tc.FormatError, match="256 MiB"):
        nnp.read_members(path)


def test_an_nnp_loses_no_parameter(folder):
    members = members_of(folder / "m.nnp")
    twice = members | {"parameter.h5": (folder / "p.h5").read_bytes()}
    refused(write_zip(folder / "m.nnp", twice.items()), "two entries named 'a/w'")
    text = members | {"network.nntxt": b'parameter {\n  variable_name: "c" data: 2\n}\n'}
    found = tc.load_weights(write_zip(folder / "m.nnp", text.items()))
    np.testing.assert_equal(found, {"c": 2, **WEIGHTS})


def test_a_path_cannot_leave_a_oneflow_folder(folder):
    for path in ("../old/b", str(folder / "old" / "b")):
        pickled = b"(dVprotocol_version\nI1\nsVdata\n(dVw\nconeflow\nTensor\n)R(dVpath\nV%b\nsbss."
        (folder / "flow" / "pickled_data").write_bytes(pickled % path.encode())
        refused(folder / "flow", "leads outside the folder")
    (folder / "flow" / "pickled_data").unlink()
    refused(folder / "flow", "lacks pickled_data")
    data = folder / "old" / "b" / "out"
    data.symlink_to(data.rename(folder / "elsewhere"))
    refused(folder / "old", "leads outside the folder")
    data.unlink()
    os.mkfifo(data)
    refused(folder / "old", "not a regular file")
    refused(data, "not a regular file")


def add_half_written(file, other):
    file.create_dataset("w", (4,), "f4", chunks=(2,))[:2] = 1


def add_virtual(file, other):
    layout = h5py.VirtualLayout((2,), "f4")
    layout[:] = h5py.VirtualSource(other, "b", (2,))
    file.create_virtual_dataset("w", layout)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda file, other: file.update(w=h5py.ExternalLink(other, "b")), "is a link"),
        (lambda file, other: file.update(w=h5py.SoftLink("/w")), "is a link"),
        (lambda file, other: file.update(w=file["/"]), "group of its own"),
        (lambda file, other: file.create_dataset("w", (2,), "f4", external=other), "outside"),
        (add_virtual, "outside"),
        (lambda file, other: file.create_dataset("w", (2**20, 2**20), "f4"), "too large"),
        (lambda file, other: file.create_dataset("w", (2,), "f4"), "never written"),
        (add_half_written, "only in part"),
        (lambda file, other: file.create_dataset("w", data=[1], scaleoffset=0), "filter 6"),
    ],
)
def test_hdf5_features_that_nnabla_never_uses(folder, unrehearsed, add, message):
    with h5py.File(folder / "bad.h5", "w") as file:
        add(file, str(folder / "p.h5"))
    refused(folder / "bad.h5", message)


def test_loops_that_would_crash_or_hang_hdf5(folder):
    content = (folder / "p.h5").read_bytes()
    tree, looped = content.index(b"TREE"), bytearray(content)
    looped[tree + 5] = 1  # The node is no longer a leaf, and is its own child.
    struct.pack_into("<Q", looped, tree + 32, tree)
    refused(write_zip(folder / "m.nnp", [("parameter.h5", looped)]), "damaged")

    free, heap = struct.unpack_from("<QQ", content, content.index(b"HEAP") + 16)
    looped = bytearray(content)
    struct.pack_into("<Q", looped, heap + free, free)  # A free block is followed by itself.
    (folder / "p.h5").write_bytes(looped)
    refused(folder / "p.h5", "damaged")


def test_a_newer_model_file(tmp_path):
    safetensors.numpy.save_file(WEIGHTS, tmp_path / "m", {"tensorcompat": '{"format": 99}'})
    refused(tmp_path / "m", "newer tensorcompat")


def test_other_things(tmp_path):
    refused(tmp_path, "not one that flow.save wrote")
    refused(tmp_path / "missing", "No such file", tc.ArgumentError)
    refused(write_zip(tmp_path / "zip", [("a.txt", b"")]), "not an .nnp, an .npz or torch's")
    for text, message in {"<html>": "none of", "version https://git-lfs": "LFS"}.items():
        (tmp_path / "text").write_text(text)
        refused(tmp_path / "text", message)
    for path in (None, 3, "", "a\0b"):
        with pytest.raises(tc.ArgumentError, match="path"):
            tc.load_weights(path)
