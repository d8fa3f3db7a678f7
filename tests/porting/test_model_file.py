import copy
import json
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from support.graphs import outline
from support.torch_sources import Net
from support.written_models import host_of, noise, tagger, tagger_inputs
from tensorcompat.core.trees import Record
from tensorcompat.ir.builtins import FUNCTIONS
from tensorcompat.ir.graph import Node, Ref
from tensorcompat.ir.signature import named_tuple
from tensorcompat.porting.model_file import format_1, manifest, storage

GOLDEN = Path(__file__).parent.parent / "golden"
MODEL = GOLDEN / "model-1.safetensors"
SEEDED = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def stored_parts(path):
    arrays = safetensors.numpy.load_file(path)
    return json.loads(zlib.decompress(arrays.pop("tensorcompat:manifest"))), arrays


def write_parts(content, arrays, path, version):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "FORMAT", version)
        storage.write_parts(content, arrays, path)


@pytest.fixture(scope="module", params=[1, 2])
def parts(request):
    return *stored_parts(GOLDEN / f"model-{request.param}.safetensors"), request.param


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.safetensors"


@pytest.mark.parametrize("version", range(1, storage.FORMAT + 1))
def test_each_format_opens_whole_and_verifies(backend, version):
    model = tc.load(GOLDEN / f"model-{version}.safetensors")
    assert model.verify(backend).ok
    found = model.build(backend).eval()(*tagger_inputs(backend, 3, 7))["logits"]
    expected = tagger()[0].eval()(*tagger_inputs("numpy", 3, 7))["logits"]
    assert_allclose(tc.to_numpy(found), expected, rtol=1e-4, atol=1e-5)


def test_format_2_keeps_blocks_and_format_1_gets_them(scratch):
    old, new = tc.load(MODEL), tc.load(GOLDEN / "model-2.safetensors")
    assert "recompute(drop(dropout) sin mul)" in outline(old._program.graph("train"))
    assert "recompute(drop:Dropout(dropout) sin mul)" in outline(new._program.graph("train"))
    for model in (old, new):
        model.save(scratch)
        assert tc.load(scratch)._program == model._program
        assert storage._read_tensors(scratch)[0]["format"] == 2


@pytest.mark.parametrize(
    "path", [MODEL, *sorted(GOLDEN.glob("models-1/[!r]*.safetensors"))], ids=lambda path: path.stem
)
def test_the_migration_keeps_each_nodes_op_module_and_regions(path):
    def numbered(nodes):
        numbers = {}
        return [(op, at, [numbers.setdefault(r, len(numbers)) for r in rs]) for op, at, rs in nodes]

    stored, graphs = stored_parts(path)[0], tc.load(path)._program.graphs
    for mode, at in stored["modes"].items():
        old = [(op, module, regions) for op, _, _, module, regions in stored["graphs"][at]["nodes"]]
        new = [(node.op.removesuffix("_exactly"), *at) for _, node, at in graphs[mode].walk()]
        assert numbered(new) == numbered(old)


def test_the_graph_in_the_docs_is_what_a_file_holds(scratch):
    source = Net(lambda self, x: torch.relu(self.fc(x)), fc=torch.nn.Linear(3, 2))
    tc.capture(source, (torch.ones(2, 3),)).save(scratch)
    page = (GOLDEN.parent.parent / "docs" / "model-files.md").read_text()
    shown = json.loads(page.partition("```json")[2].partition("```")[0])
    assert stored_parts(scratch)[0]["graphs"][0]["nodes"] == shown


def test_the_vocabulary_keeps_what_files_may_name():
    released = (GOLDEN / "model-1-vocabulary.txt").read_text().split()
    assert len(released) > 150 and set(released) <= set(FUNCTIONS)


def test_the_weights_stand_under_their_own_names():
    weights, stored = tc.nn.state_dict(tagger()[0]), safetensors.numpy.load_file(MODEL)
    own = {name for name in stored if not name.startswith("tensorcompat:")}
    assert own == set(weights) - {"head.weight"}
    for name, array in tc.load_weights(MODEL).items():
        assert_array_equal(array, weights.pop(name))
    assert not weights


def test_a_file_is_little_more_than_its_weights_examples_and_outputs(tmp_path):
    layers = [layer for _ in range(4) for layer in (tc.nn.Linear(64, 64), tc.tanh, tc.nn.Dropout())]
    net, x = tc.nn.build(tc.nn.Sequential(*layers), "numpy", seed=0), noise(2, 64)
    tc.capture(net, (x,)).save(path := tmp_path / "größe 模型.safetensors")
    needed = sum(array.nbytes for array in (*tc.nn.state_dict(net).values(), x, net(x)))
    assert path.stat().st_size < 1.1 * needed
    assert tc.load(path).verify("numpy").ok


def test_every_kind_of_argument_comes_back():
    values = (Ref(1), [1, (2,)], slice(None, Ref(0), -1), ..., float("-inf"), 2**62, 1.0, True, "é")
    for value in (
        values,
        {"a": values, 3: None},
        Record(x=Ref(0)),
        named_tuple(["a", "b"], (1, [2])),
    ):
        decoded = manifest._decoded(json.loads(json.dumps(manifest._encoded(value))))
        assert repr(decoded) == repr(value) and type(decoded).__name__ == type(value).__name__


@SEEDED
@given(data=st.data())
def test_a_cut_or_altered_file_is_refused(scratch, data):
    whole = bytearray(MODEL.read_bytes())
    place = data.draw(st.integers(0, len(whole) - 1))
    if data.draw(st.booleans()):
        del whole[place:]
    else:
        # JSON lets one kind of space stand for another.
        whole[place] = data.draw(st.integers(33, 255).filter(lambda byte: byte != whole[place]))
    scratch.write_bytes(whole)
    with pytest.raises(tc.FormatError):
        tc.load(scratch)


def test_an_nnp_is_sent_to_port(tmp_path):
    zipfile.ZipFile(tmp_path / "m.nnp", "w").close()
    with pytest.raises(tc.FormatError, match="`tensorcompat port` makes a model file"):
        tc.load(tmp_path / "m.nnp")


def places_in(tree):
    if isinstance(tree, (dict, list)):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places_in(tree[key])


ODD = [None, True, -1, 0, 3, 10**30, 1e300, "", "eval", "weight", [], [[]], {}, {"node": 10**6}]


@settings(SEEDED, max_examples=120)
@given(data=st.data())
def test_a_wrong_manifest_with_a_right_checksum_gives_only_our_errors(parts, scratch, data):
    content = copy.deepcopy(parts[0])
    section = data.draw(st.sampled_from(sorted(set(content) - {"weights"})))
    holder, key = data.draw(st.sampled_from([(content, section), *places_in(content[section])]))
    holder[key] = data.draw(st.sampled_from(ODD))
    write_parts(content, parts[1], scratch, parts[2])
    try:
        model = tc.load(scratch)
    except tc.FormatError:
        return
    try:
        result = model.build("numpy")(*tagger_inputs("numpy"))
    except tc.Error as error:
        result = error
    assert repr(model) and not isinstance(result, MemoryError)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("system", ("ls",)), "unknown op 'system'"),
        (Node("sin", (Ref(10**4),)), "as in a cycle"),
        (Node("sin", (Ref(-1),)), "as in a cycle"),
        (Node("sin"), "does not fit sin"),
        (Node("zeros", ((10**6, 10**6),)), r"over 2\*\*34 elements"),
        (Node("arange", (10**12,)), r"over 2\*\*34 elements"),
        (Node("zeros", ((*[2**63] * 20, 0.5),)), "is damaged"),
        (Node("zeros", (1,), {"device": "cuda"}), "names a device"),
        (Node("weight", ("absent",)), "unknown weight 'absent'"),
        (Node("recompute"), "unknown op 'recompute'"),
        (Node("sin", (Ref(0),), blocks=(range(1),)), "cannot hold these blocks"),
        (Node("module", ("a", 1), blocks=(range(1),)), "cannot hold these blocks"),
        (Node("recompute", blocks=(range(1),)), "does not nest"),
    ],
)
def test_a_bad_node_is_named(scratch, node, message):
    model = tc.load(MODEL)
    model._program.graphs["eval"].nodes.append(node)
    storage.write_parts(*manifest.taken_apart(model), scratch)
    with pytest.raises(tc.FormatError, match=message):
        tc.load(scratch)


def holding(graph, count, op, *args, start=0):
    for _ in range(count):
        graph.nodes.append(Node(op, args, blocks=(range(start, len(graph.nodes)),)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: holding(g, 100, "recompute"), "over 100 regions"),
        (lambda g: holding(g, 100, "module", "a", "A"), "over 100 modules"),
        (lambda g: (holding(g, 1, "recompute"), holding(g, 1, "recompute", start=1)), "not nest"),
        (lambda g: holding(g, 1, "recompute", start=-1), "not nest"),
        (
            lambda g: (
                holding(g, 1, "recompute"),
                g.nodes.append(Node("sin", (Ref(len(g.nodes) - 1),))),
            ),
            "has no value",
        ),
    ],
)
def test_blocks_past_the_limits_are_refused(scratch, change, message):
    model = tc.load(MODEL)
    change(model._program.graphs["eval"])
    storage.write_parts(*manifest.taken_apart(model), scratch)
    with pytest.raises(tc.FormatError, match=message):
        tc.load(scratch)


def test_the_limits_hold_for_format_1(scratch, monkeypatch):
    content, arrays = stored_parts(MODEL)
    last = content["graphs"][0]["nodes"][-1]
    last[3:] = ".".join("a" * 500), list(range(100, 200))
    write_parts(content, arrays, scratch, 1)
    assert tc.load(scratch).verify("numpy").ok
    last[4].append(200)
    write_parts(content, arrays, scratch, 1)
    with pytest.raises(tc.FormatError, match="over 100 regions"):
        tc.load(scratch)
    monkeypatch.setattr(format_1, "MOST_BLOCKS", 3)
    with pytest.raises(tc.FormatError, match="over 3 blocks"):
        tc.load(MODEL)


def test_other_files_get_a_clear_error(tmp_path):
    path, tensors = tmp_path / "m.safetensors", {"w": noise(2)}
    with pytest.raises(tc.ArgumentError, match="missing"):
        tc.load(path)
    safetensors.numpy.save_file(tensors, path)
    with pytest.raises(tc.FormatError, match=r"tc\.load_weights"):
        tc.load(path)
    safetensors.numpy.save_file(tensors, path, {"tensorcompat": '{"format": 3}'})
    with pytest.raises(tc.FormatError, match="needs a newer tensorcompat"):
        tc.load(path)
    tensors = {"tensorcompat:manifest": np.frombuffer(zlib.compress(bytes(2**27 + 1), 1), "uint8")}
    header = {"format": 1, "aliases": {}, "sha256": storage._digest(tensors, {})}
    safetensors.numpy.save_file(tensors, path, {"tensorcompat": json.dumps(header)})
    with pytest.raises(tc.FormatError, match="over 128 MiB"):
        tc.load(path)


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    model = tc.capture(host_of(lambda self, x: x + 1), (noise(2),))
    (path := tmp_path / "m.safetensors").write_text("precious")

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", disk_full)
    for target in (path, tmp_path, tmp_path / "no" / "folder"):
        with pytest.raises(tc.ArgumentError, match="cannot write"):
            model.save(target)
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "precious"


def test_a_model_that_would_not_load_replaces_no_file(tmp_path, monkeypatch):
    (path := tmp_path / "m.safetensors").write_text("precious")
    net = host_of(lambda self, x: x * tc.sign(tc.arange(2**40, 2**40 + 3, like=x)))
    with pytest.raises(tc.UnsupportedError, match="a model file cannot hold this model"):
        tc.capture(net, (noise(2, 3),)).save(path)
    model = tc.load(MODEL)
    monkeypatch.setattr(storage, "LARGEST_MANIFEST", 100)
    with pytest.raises(tc.UnsupportedError, match="its manifest is over"):
        model.save(path)
    assert path.read_text() == "precious"


def test_a_key_is_saved_as_a_plain_value_or_refused(scratch):
    tc.capture(host_of(lambda self, x: {np.int64(3): x + 1}), (noise(2),)).save(scratch)
    assert list(tc.load(scratch).build("numpy")(noise(2))) == [3]
    with pytest.raises(tc.UnsupportedError, match="keys must be strings or numbers"):
        tc.capture(host_of(lambda self, x: {b"y": x + 1}), (noise(2),)).save(scratch)


@pytest.mark.parametrize("path", ["a\0b", "a" * 5000, "~no-such-user/m"], ids=["null", "long", "~"])
def test_a_path_that_cannot_be_gets_a_clear_error(path):
    for use in (tc.load, tc.load(MODEL).save):
        with pytest.raises(tc.ArgumentError):
            use(path)
