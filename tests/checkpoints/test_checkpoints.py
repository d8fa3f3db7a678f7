"""Checkpoints as the real frameworks write them, and the command that converts them."""

import argparse
import collections
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

import tensorcompat as tc
from tensorcompat.checkpoints import formats, nnp
from tensorcompat.cli import main
from tensorcompat.extend import load_backend


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TENSORCOMPAT_HOME", str(tmp_path_factory.getbasetemp() / "home"))


@pytest.fixture(scope="module")
def torch():
    load_backend("torch")
    return sys.modules["torch"]


@pytest.fixture(scope="module")
def flow():
    load_backend("oneflow")
    return sys.modules["oneflow"]


@pytest.fixture
def nn():
    load_backend("nnabla")
    nnabla = sys.modules["nnabla"]
    with nnabla.parameter_scope("", collections.OrderedDict()):
        yield nnabla


@pytest.fixture(params=[True, False], ids=["zip", "legacy"])
def saved(request, torch, tmp_path):
    def save(content, **options):
        path = tmp_path / "重み ü.h5"
        torch.save(content, path, _use_new_zipfile_serialization=request.param, **options)
        return path

    return save


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, array in found.items():
        assert type(array) is np.ndarray and array.flags.writeable and array.flags.c_contiguous
        np.testing.assert_array_equal(array, np.asarray(expected[name]), name, strict=True)


def small_net(framework):
    layers = framework.nn
    return layers.Sequential(layers.Linear(3, 4), layers.BatchNorm1d(4), layers.Linear(4, 2))


def trained(framework):
    net = small_net(framework)
    optimiser = framework.optim.Adam(net.parameters())
    net(framework.randn(5, 3)).sum().backward()
    optimiser.step()
    return net, optimiser


def arrays_of(net):
    return tc.to_numpy(dict(net.state_dict()))


def nnabla_net(nn):
    import nnabla.parametric_functions as PF

    x = nn.Variable((2, 3, 5, 5))
    hidden = PF.batch_normalization(PF.convolution(x, 4, (3, 3), name="畳み込み"), name="z")
    y = PF.affine(hidden, 2, name="a/head", fix_parameters=True)
    nn.parameter.get_parameter_or_create("gain", (), np.array(2.5, "float32"), need_grad=False)
    return x, y


def nnabla_arrays(nn):
    return {name: value.d.copy() for name, value in nn.get_parameters(grad_only=False).items()}


@pytest.mark.parametrize("protocol", [2, 5])
def test_torch_views_dtypes_and_parameters(torch, saved, protocol):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tagged = torch.ones(2)
    tagged.note = "has an attribute"
    state = {
        "whole": base,
        "tied": base,
        "transposed": base.permute(2, 0, 1),
        "sliced": base[1, ::2, 1:],
        "expanded": base[0, 0].expand(3, 4),
        "scalar": base[1, 2, 3],
        "empty": torch.zeros(0, 3),
        "negated": torch.tensor([1 + 2j]).conj(),
        "tagged": tagged,
        "層.parameter": torch.nn.Parameter(torch.randn(2, 2)),
    }
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float64", "uint16"):
        state[name] = torch.arange(3).to(getattr(torch, name))
    found = tc.load_weights(saved(state, pickle_protocol=protocol))
    assert_same(found, {name: x.numpy(force=True) for name, x in state.items()})
    assert not np.shares_memory(found["whole"], found["tied"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_becomes_float32_exactly(torch, saved, tmp_path, dtype):
    from safetensors.torch import save_file

    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(getattr(torch, dtype))
    state = {"every": every, "scalar": every[17000].clone(), "t": every[:6].clone().view(2, 3).T}
    expected = {name: x.float() for name, x in state.items()}
    assert_same(tc.load_weights(saved(state)), expected)
    save_file({name: x.contiguous() for name, x in state.items()}, tmp_path / "half")
    assert_same(dict(sorted(tc.load_weights(tmp_path / "half").items())), expected)


def test_half_precision_loads_into_every_backend(torch, saved, backend):
    source = torch.nn.Linear(3, 2).bfloat16()
    weights = tc.load_weights(saved(source.state_dict()))
    net = tc.nn.build(tc.nn.Linear(3, 2), backend)
    tc.nn.load_state_dict(net, weights)
    assert_same(tc.nn.state_dict(net), arrays_of(source.float()))
    assert tc.dtype_of(tc.asarray(weights["bias"], backend)) == "float32"


@pytest.mark.parametrize("key", ["model", "state_dict", "model_state_dict"])
def test_a_training_checkpoint_gives_the_model(torch, saved, key):
    net, optimiser = trained(torch)
    checkpoint = {
        "optimizer_states": [optimiser.state_dict()],
        key: torch.nn.DataParallel(net).state_dict(),
        "state_dict_ema": net.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimiser, [3]).state_dict(),
        "args": argparse.Namespace(out=Path("runs"), device=torch.device("cpu"), tags={"a"}),
        "more": [torch.__version__, torch.Size([2]), torch.float16, b"", b"\xff", range(3)],
        "history": collections.defaultdict(list, loss=[np.float32(0.5)]),
        "best": np.float64(0.9),
        "rng": np.random.RandomState(0).get_state(),
    }
    told = rf"under '{key}'.*'optimizer_states' \(18\), 'state_dict_ema' \(9\), 'rng' \(1\)"
    with pytest.warns(UserWarning, match=told):
        assert_same(tc.load_weights(saved(checkpoint)), arrays_of(net))


ONE = np.ones(1, "float32")
OPTIMISER = {"state": {0: {"step": ONE}}, "param_groups": []}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ({}, []),
        ({"model": {"state_dict": {"w": ONE}}, "epoch": 3}, ["w"]),
        ({"model": "resnet", "state_dict": {"module._orig_mod.w": ONE}}, ["w"]),
        ({"model": ONE, "w": ONE}, ["model", "w"]),
        ({"module.w": ONE, "w": ONE}, ["module.w", "w"]),
        ({"model": {"w": ONE}, "net": {"w": ONE}}, ["model.w", "net.w"]),
        ({"g": {"w": ONE}, "d": [ONE, {"b": ONE}]}, ["g.w", "d.0", "d.1.b"]),
        (OPTIMISER, ["state.0.step"]),
    ],
)
def test_unwrapping_keeps_every_tensor(saved, content, names, recwarn):
    assert list(tc.load_weights(saved(content))) == names
    assert not recwarn


def test_an_optimiser_beside_several_models_is_left_out(saved):
    with pytest.warns(UserWarning, match="left out the tensors in 'opt'"):
        found = tc.load_weights(saved({"g": {"w": ONE}, "d": {"w": ONE}, "opt": OPTIMISER}))
    assert list(found) == ["g.w", "d.w"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a.b": ONE, "a": {"b": ONE}}, "two entries named 'a.b'"),
        ({"epoch": 3}, "no tensors"),
        (ONE, "no name"),
    ],
)
def test_what_cannot_be_named_is_refused(saved, content, message):
    with pytest.raises(tc.FormatError, match=message):
        tc.load_weights(saved(content))


NUMPY_ARRAYS = {
    "fortran": np.arange(6.0).reshape(2, 3).T,
    "big endian": np.arange(3, dtype=">i4"),
    "scope/é": np.array(True),
    "empty": np.zeros((2, 0), "float32"),
}
NATIVE_ARRAYS = NUMPY_ARRAYS | {"big endian": np.arange(3, dtype="int32")}


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_numpy_arrays(tmp_path, protocol):
    (tmp_path / "arrays").write_bytes(pickle.dumps(NUMPY_ARRAYS, protocol))
    assert_same(tc.load_weights(tmp_path / "arrays"), NATIVE_ARRAYS)


def test_a_transposed_array_as_newer_numpy_pickles_it(tmp_path):
    base = np.arange(24.0).reshape(2, 3, 4)

    class Transposed:
        def __reduce__(self):
            rebuild, _ = base.__reduce_ex__(5)
            return rebuild, (base.tobytes(), base.dtype, base.shape, "K", (1, 2, 0))

    (tmp_path / "arrays").write_bytes(pickle.dumps({"w": Transposed()}, 5))
    assert_same(tc.load_weights(tmp_path / "arrays"), {"w": base.transpose(1, 2, 0)})


def test_a_second_pickle_is_not_left_out_in_silence(tmp_path):
    (tmp_path / "two").write_bytes(pickle.dumps({"a": ONE}) + pickle.dumps({"b": ONE}))
    with pytest.warns(UserWarning, match="bytes that follow its first pickle"):
        assert list(tc.load_weights(tmp_path / "two")) == ["a"]


def test_format_1_of_converted_weights_keeps_its_order_and_flags(tmp_path):
    golden = Path(__file__).parents[1] / "golden" / "weights-1.safetensors"
    again = tmp_path / "again.safetensors"
    assert convert(golden, again) == 0
    matrix = np.arange(6, dtype="float32").reshape(2, 3)
    for checkpoint in map(formats.read_checkpoint, (golden, again)):
        assert_same(checkpoint.weights, {"z/W": matrix, "a/mean": ONE / 2, "count": 7})
        assert checkpoint.need_grad == {"z/W": True, "a/mean": False}
    again.write_bytes(again.read_bytes().replace(b'.format":"1"', b'.format":"2"'))
    with pytest.raises(tc.FormatError, match="needs a newer tensorcompat"):
        tc.load_weights(again)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "a.npz", **NUMPY_ARRAYS, config="text")
    with pytest.warns(UserWarning, match="left out 'config'"):
        assert_same(tc.load_weights(str(tmp_path / "a.npz")), NATIVE_ARRAYS)


def test_a_model_file_gives_the_state_dict(torch, nn, tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    layers[1].weight = layers[0].weight
    layers[1].bias.requires_grad = False
    layers.register_buffer("table", torch.ones(2), persistent=False)
    net = torch.nn.Sequential(collections.OrderedDict(module=layers))
    path = tmp_path / "model.safetensors"
    tc.capture(net, (torch.ones(3, 2),)).save(path)
    with pytest.warns(UserWarning, match="module.table"):
        assert_same(tc.load_weights(path), arrays_of(net))
    assert convert(path, tmp_path / "p.h5") == 0
    nn.load_parameters(str(tmp_path / "p.h5"))
    assert list(nnabla_flags(nn).values()) == [True, True, True, False]

    bias = net.module[1].bias.numpy()
    path.write_bytes(path.read_bytes().replace(bias.tobytes(), (bias + 1).tobytes()))
    with pytest.raises(tc.FormatError, match="checksum"):
        tc.load_weights(path)


def test_oneflow_folders(flow, tmp_path):
    net, optimiser = trained(flow)
    flow.save(
        {
            "model": net.state_dict(),
            "opt": optimiser.state_dict(),
            "more": [flow.float32, flow.Size([2])],
        },
        tmp_path / "重み",
    )
    with pytest.warns(UserWarning, match="'opt'"):
        assert_same(tc.load_weights(tmp_path / "重み"), arrays_of(net))

    names = ("bool", "uint8", "int8", "int32", "int64", "float32", "float64")
    state = {name: flow.arange(6).reshape(2, 3).to(getattr(flow, name)).T for name in names}
    state |= {"empty": flow.zeros(0, 2), "層": flow.nn.Parameter(flow.ones(2))}
    flow.save(state | {"half": flow.tensor(np.float16([0.1]))}, tmp_path / "dtypes")
    expected = {name: x.numpy() for name, x in state.items()}
    expected["half"] = np.float16([0.1]).astype("float32")
    assert_same(tc.load_weights(tmp_path / "dtypes"), expected)


def test_oneflows_older_layout(flow, tmp_path):
    from oneflow.framework.check_point_v2 import _save_tensor_to_disk

    for name, tensor in small_net(flow).state_dict().items():
        _save_tensor_to_disk(tensor, tmp_path / name)
    with pytest.warns(UserWarning, match="snapshot_done"):
        tc.load_weights(tmp_path)
    (tmp_path / "snapshot_done").touch()
    expected = {name: x.numpy() for name, x in sorted(flow.load(tmp_path).items())}
    assert len(expected) == 9
    assert_same(tc.load_weights(tmp_path), expected)


@pytest.mark.parametrize("extension", [".h5", ".protobuf"])
def test_nnabla_parameters_and_nnp(nn, tmp_path, extension):
    from nnabla.utils.save import save

    x, y = nnabla_net(nn)
    path = tmp_path / f"p{extension}"
    nn.save_parameters(str(path))
    assert_same(tc.load_weights(path.rename(tmp_path / "名.npz")), nnabla_arrays(nn))

    network = {"name": "net", "batch_size": 2, "outputs": {"y": y}, "names": {"x": x}}
    save(str(tmp_path / "m.nnp"), {"networks": [network]}, parameter_format=extension)
    assert_same(tc.load_weights(tmp_path / "m.nnp"), nnabla_arrays(nn))
    with zipfile.ZipFile(tmp_path / "m.nnp") as archive:
        expected = {name: archive.read(name) for name in archive.namelist()}
    assert nnp.read_members(tmp_path / "m.nnp") == expected


def test_compressed_hdf5_without_nnablas_attributes(tmp_path):
    with h5py.File(tmp_path / "packed", "w") as file:
        file.create_dataset("a/w", data=np.arange(9, dtype=">i4"), chunks=(2,), compression="gzip")
    assert_same(tc.load_weights(tmp_path / "packed"), {"a/w": np.arange(9, dtype="int32")})


def convert(*paths):
    return main(["weights", *map(str, paths)])


def nnabla_flags(nn):
    return {name: value.need_grad for name, value in nn.get_parameters(grad_only=False).items()}


def test_order_and_need_grad_return_to_nnabla(nn, tmp_path):
    nnabla_net(nn)
    nn.get_parameters(grad_only=False)["z/bn/gamma"].need_grad = False
    arrays, flags = nnabla_arrays(nn), nnabla_flags(nn)
    nn.save_parameters(str(tmp_path / "p.protobuf"))
    assert convert(tmp_path / "p.protobuf", tmp_path / "p.safetensors") == 0
    assert convert(tmp_path / "p.safetensors", tmp_path / "p.h5") == 0
    with nn.parameter_scope("", collections.OrderedDict()):
        nn.load_parameters(str(tmp_path / "p.h5"))
        assert_same(nnabla_arrays(nn), arrays)
        assert nnabla_flags(nn) == flags


def test_each_output_loads_in_its_own_library(torch, nn, saved, tmp_path, capsys):
    net, optimiser = trained(torch)
    state = {name: x.half() if x.ndim == 2 else x for name, x in net.state_dict().items()}
    state |= {"file": torch.rand(2, 3).T, "マスク/m": torch.tensor([True, False])}
    source = saved({"model": state, "optimizer": optimiser.state_dict()})
    expected = {name: x.float() if x.ndim == 2 else x for name, x in state.items()}
    for name in ("ö.safetensors", "ö.npz", "ö.h5"):
        (tmp_path / name).write_text("old")
        mode = (tmp_path / name).stat().st_mode
        assert convert(source, tmp_path / name, "--force") == 0
        out, err = capsys.readouterr()
        assert "Replaced" in out and "float32: 2" in out and "'optimizer' (18)" in err
        assert (tmp_path / name).stat().st_mode == mode
        assert_same(tc.load_weights(tmp_path / name), expected)
    with np.load(tmp_path / "ö.npz") as archive:
        assert_same(dict(archive), expected)
    loaded = safetensors.numpy.load_file(tmp_path / "ö.safetensors")
    assert_same({name: loaded[name] for name in expected}, expected)
    nn.load_parameters(str(tmp_path / "ö.h5"))
    assert_same(nnabla_arrays(nn), expected)
    frozen = [name for name, flag in nnabla_flags(nn).items() if not flag]
    assert frozen == ["1.running_mean", "1.running_var", "1.num_batches_tracked", "マスク/m"]


def test_a_name_that_nnabla_cannot_load_is_written_with_a_warning(nn, tmp_path, capsys):
    np.savez(tmp_path / "in.npz", 重み=ONE)
    assert convert(tmp_path / "in.npz", tmp_path / "out.h5") == 0
    assert "only ASCII" in capsys.readouterr().err
    assert_same(tc.load_weights(tmp_path / "out.h5"), {"重み": ONE})
    with pytest.raises(UnicodeEncodeError):
        nn.load_parameters(str(tmp_path / "out.h5"))


@pytest.mark.parametrize(
    ("names", "target", "message"),
    [
        (["a"], "in.npz", "it is the file to be read"),
        (["a"], "out.pt", "must end in .safetensors, .npz, .h5"),
        (["a"], "in.npz/out.h5", "Not a directory"),
        (["a", "a/b"], "old.h5", "'a' cannot be a tensor and the scope of 'a/b'"),
        (["a//b"], "old.h5", "would change the name"),
        (["../a"], "old.npz", "outside the archive"),
        (["__metadata__"], "old.safetensors", "cannot hold"),
        (["\ud800"], "old.safetensors", "cannot write"),
        (["\ud800"], "old.h5", "cannot write"),
        (["\ud800"], "old.npz", "cannot write"),
    ],
)
def test_a_refused_conversion_changes_nothing(tmp_path, capsys, names, target, message):
    (tmp_path / "in.npz").write_bytes(pickle.dumps(dict.fromkeys(names, ONE)))
    if target.startswith("old"):
        (tmp_path / target).write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert convert(tmp_path / "in.npz", tmp_path / target, "--force") == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_framework_is_needed(torch, flow, nn, tmp_path):
    nnabla_net(nn)
    nn.save_parameters(str(tmp_path / "a.h5"))
    nn.save_parameters(str(tmp_path / "b.protobuf"))
    flow.save(small_net(flow).state_dict(), tmp_path / "c")
    torch.save(small_net(torch).bfloat16().state_dict(), tmp_path / "d")
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "oneflow", "nnabla", "google.protobuf"]))
from tensorcompat.cli import main
for path in sys.argv[1:]:
    assert main(["weights", path, path + "é.safetensors"]) == 0
"""
    command = [sys.executable, "-c", code, *sorted(tmp_path.iterdir())]
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=plain)
    assert (done.returncode, done.stderr, done.stdout.count("tensors: 9,")) == (0, "", 4)
