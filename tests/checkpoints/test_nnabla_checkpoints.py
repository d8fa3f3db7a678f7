"""The files that nnabla writes beside .nnp and plain parameters."""

import collections
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.checkpoints import formats
from tensorcompat.cli import main
from tensorcompat.extend import load_backend


@pytest.fixture
def nn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_backend("nnabla")
    nnabla = sys.modules["nnabla"]
    with nnabla.parameter_scope("", collections.OrderedDict()):
        yield nnabla


def save_network(nn, path, scope="a", **options):
    import nnabla.parametric_functions as PF
    from nnabla.utils.save import save

    x = nn.Variable((1, 3))
    y = PF.affine(PF.affine(x, 4, name=scope), 2, name="z", fix_parameters=True)
    network = {"name": "n", "batch_size": 1, "names": {"x": x}, "outputs": {"y": y}}
    executor = {"name": "e", "network": "n", "data": ["x"], "output": ["y"]}
    save(path, {"networks": [network], "executors": [executor]}, **options)
    return {name: p.d.copy() for name, p in nn.get_parameters(grad_only=False).items()}


def trained_solver(nn):
    import nnabla.solvers as S

    solver = S.Adam()
    solver.set_parameters(nn.get_parameters(grad_only=False))
    for parameter in nn.get_parameters(grad_only=False).values():
        parameter.g = np.random.default_rng(0).normal(size=parameter.shape)
    solver.update()
    return solver


@pytest.mark.parametrize("name", ["parameters.h5", "net.protobuf", "parameter.protobuf"])
def test_an_nntxt_gives_the_parameters_beside_it(nn, name, recwarn):
    expected = save_network(nn, "net.nntxt")
    nn.save_parameters(name)
    Path("other.nntxt").touch()
    Path("other.h5").write_text("belongs to the other network")
    recwarn.clear()
    np.testing.assert_equal(tc.load_weights("net.nntxt"), expected)
    assert not recwarn


def test_parameters_under_another_name_are_found_unless_two_fit(nn):
    expected = save_network(nn, "net.nntxt")
    with pytest.raises(tc.FormatError, match=r"no \.h5 or \.protobuf beside it"):
        tc.load_weights("net.nntxt")
    nn.save_parameters("epoch_1.protobuf")
    trained_solver(nn).save_states("states_1.h5")
    with pytest.warns(UserWarning, match=r"from epoch_1\.protobuf"):
        np.testing.assert_equal(tc.load_weights("net.nntxt"), expected)
    nn.save_parameters("epoch_2.protobuf")
    with pytest.raises(tc.FormatError, match=r"both epoch_1\.protobuf and epoch_2\.protobuf"):
        tc.load_weights("net.nntxt")


def test_parameters_in_the_text(nn):
    expected = save_network(nn, "net.nntxt", '層 "#', include_params=True)
    text = Path("net.nntxt").read_bytes()
    Path("net.nntxt").write_bytes(b"\xef\xbb\xbf\n# a { comment\n" + text.replace(b"\n", b"\r\n"))
    checkpoint = formats.read_checkpoint(Path("net.nntxt"))
    np.testing.assert_equal(checkpoint.weights, expected)
    flags = {name: p.need_grad for name, p in nn.get_parameters(grad_only=False).items()}
    assert checkpoint.need_grad == flags
    Path("net.nntxt").write_bytes(text[: text.rindex(b"data: ")])
    with pytest.raises(tc.FormatError, match="cut short"):
        tc.load_weights("net.nntxt")


@pytest.mark.parametrize("name", ["states.h5", "states.protobuf"])
def test_a_solvers_state_has_the_same_names_in_both_forms(nn, name):
    save_network(nn, "net.nntxt")
    solver = trained_solver(nn)
    solver.save_states(name)
    expected = {}
    for parameter, state in solver.get_states().items():
        expected |= {f"{parameter}/{key}": x.d for key, x in state.pstate.items()}
        expected[f"{parameter}/t"] = np.array(1)
    found = tc.load_weights(name)
    np.testing.assert_equal(found, expected)
    assert np.any(found["a/affine/W/mean"]) and found["a/affine/W/t"].dtype == "int64"
    parameters = [name.rpartition("/")[0] for name in found]
    assert parameters == [name for name in dict.fromkeys(parameters) for _ in range(3)]


def test_a_solvers_state_beside_parameters_is_named_and_left_out(nn):
    from nnabla.utils import nnabla_pb2

    save_network(nn, "net.nntxt")
    content = nnabla_pb2.NNablaProtoBuf()
    trained_solver(nn).set_states_to_protobuf(content.optimizer.add(name="o"))
    Path("state.optimizer").write_bytes(content.SerializeToString())
    assert len(tc.load_weights("state.optimizer")) == 12
    content.parameter.add(variable_name="p", data=[2])
    Path("both.protobuf").write_bytes(content.SerializeToString())
    with pytest.warns(UserWarning, match="left out the solver's state"):
        assert tc.load_weights("both.protobuf") == {"p": 2}


@pytest.mark.parametrize("name", ["net.nnb", "renamed.bin"])
def test_an_nnb_is_named_for_what_it_is(nn, name, capsys):
    from nnabla.utils.converter.nnabla import NnpImporter
    from nnabla.utils.converter.nnablart import NnbExporter

    save_network(nn, "net.nnp")
    NnbExporter(NnpImporter("net.nnp").execute(), 1).execute(name, None, None, ["FLOAT32"])
    for read in (tc.load_weights, tc.port):
        with pytest.raises(tc.FormatError, match=r"it is an \.nnb, nnabla's binary"):
            read(name)
    assert main(["port", name, "-o", "out/"]) == 2
    assert "it is an .nnb" in capsys.readouterr().err
