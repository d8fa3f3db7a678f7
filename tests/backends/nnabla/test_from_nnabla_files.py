"""An .nnp file as a source."""

import zipfile
from collections import OrderedDict

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
import torch
from nnabla.utils.save import save

import tensorcompat as tc

pytestmark = pytest.mark.filterwarnings("error:the port")


def classifier(image, tokens, test):
    h = PF.convolution(image, 2, (2, 2), with_bias=False)
    h = F.relu(PF.batch_normalization(h, batch_stat=not test))
    h = F.concatenate(F.reshape(h, (h.shape[0], -1)), F.mean(PF.embed(tokens, 5, 2), 1))
    gain = nn.parameter.get_parameter_or_create("gain", (1, 3), np.float32([[1, 2, 3]]), False)
    return PF.affine(h if test else F.dropout(h, 0.25), 3) * gain


def network(name, outputs, **inputs):
    return {"name": name, "batch_size": 4, "outputs": outputs, "names": inputs}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The path, and the scope of the model in it."""
    path, scope = tmp_path_factory.mktemp("nnp") / "model.nnp", OrderedDict()
    image, tokens, label = nn.Variable((4, 1, 3, 3)), nn.Variable((4, 6)), nn.Variable((4, 1))
    nn.seed(0)
    with nn.parameter_scope("", scope):
        logits = classifier(F.random_flip(image), tokens, False)
        loss = F.softmax_cross_entropy(logits, label)
        logits = classifier(image, tokens, True)
        nn.get_parameters(grad_only=False)["bn/mean"].d = 0.25
        outputs = {"p": F.softmax(logits), "size": F.sum(F.abs(logits), 1)}
        executor = {"name": "runtime", "network": "main", "data": ["image", "tokens"]}
        networks = [
            network("training", {"loss": loss}, image=image, tokens=tokens, label=label),
            network("main", outputs, image=image, tokens=tokens),
        ]
        save(str(path), {"networks": networks, "executors": [{**executor, "output": [*outputs]}]})
    return path, scope


@pytest.fixture(scope="module")
def model(saved):
    return tc.capture(saved[0])


def inputs(batch):
    generator = np.random.default_rng(0)
    image = generator.normal(size=(batch, 1, 3, 3)).astype("float32")
    return image, generator.integers(5, size=(batch, 6)).astype("float32")


def test_the_runtime_network_is_eval_mode(saved, model, framework):
    assert model.verify(framework).ok
    net = model.build(framework)
    with nn.parameter_scope("", saved[1]):
        logits = classifier(*map(nn.Variable.from_numpy_array, inputs(7)), True)
        assert sorted(tc.nn.state_dict(net)) == sorted(nn.get_parameters(grad_only=False))
    expected = tc.to_numpy((F.softmax(logits), F.sum(F.abs(logits), 1)))
    image, tokens = (tc.asarray(x, framework) for x in inputs(7))
    for found, wanted in zip(tc.to_numpy(net(image, tokens=tokens)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_train_mode_has_the_dropout_and_statistics_of_the_training_network(model):
    net = model.build("torch").train()
    net(*map(torch.tensor, inputs(3)))
    assert (net.state_dict()["bn/mean"] != 0.25).all()
    nodes = model._program.graphs["train"].nodes
    assert [node.args[1] for node in nodes if node.op == "dropout"] == [0.25]
    assert [name for name, p in net.named_parameters() if not p.requires_grad] == ["gain"]


def test_inputs_may_be_given_and_the_users_scope_is_not_touched(saved):
    with nn.parameter_scope("", OrderedDict()) as scope:
        PF.affine(nn.Variable((1, 2)), 2)
        net = tc.port(str(saved[0]), dict(zip(("image", "tokens"), inputs(3), strict=True)))
        assert list(scope) == ["affine"]
    assert net.state_dict()["affine/W"].shape == (10, 3)
    with pytest.raises(tc.PortError, match="takes image, tokens; got 1 by position"):
        tc.capture(saved[0], inputs(3)[:1])


def test_a_file_without_an_executor(tmp_path):
    class Net(nn.Module):
        def call(self, x):
            return F.tanh(PF.affine(x, 2))

    source, x = Net(), nn.Variable.from_numpy_array(np.float32([[1, 2, 3]]))
    with nn.graph_def.graph() as graph:
        source(nn.ProtoVariable((4, 3)))
    graph.save(str(tmp_path / "module.nnp"))
    found = tc.port(tmp_path / "module.nnp")(torch.tensor(x.d))
    np.testing.assert_allclose(tc.to_numpy(found), tc.to_numpy(source(x)), rtol=1e-5)


def test_a_recurrent_state_fixes_the_batch_to_that_of_the_file(tmp_path):
    x, state = nn.Variable((4, 3, 2)), F.constant(0, (1, 1, 4, 2))
    executor = {"name": "runtime", "network": "main", "data": ["x"], "output": ["y"]}
    with nn.parameter_scope("", OrderedDict()):
        steps, _ = PF.gru(F.transpose(x, (1, 0, 2)), state, training=False)
        y = PF.affine(F.transpose(steps, (1, 0, 2)), 2)
        contents = {"networks": [network("main", {"y": y}, x=x)], "executors": [executor]}
        save(str(tmp_path / "gru.nnp"), contents)
    x.d = np.linspace(-1, 1, x.size, dtype="float32").reshape(x.shape)
    found = tc.port(tmp_path / "gru.nnp")(torch.tensor(x.d))
    np.testing.assert_allclose(tc.to_numpy(found), tc.to_numpy(y), atol=1e-6)


LOOP = """
network {
  name: "main" batch_size: 2 repeat_info { id: "r" times: 3 }
  variable { name: "x" type: "Buffer" shape { dim: -1 dim: 2 } }
  variable { name: "two" type: "Buffer" shape { dim: -1 dim: 2 } }
  variable { name: "h" type: "Buffer" repeat_id: "r" shape { dim: -1 dim: 2 } }
  variable { name: "next" type: "Buffer" repeat_id: "r" shape { dim: -1 dim: 2 } }
  variable { name: "y" type: "Buffer" shape { dim: -1 dim: 2 } }
  function { name: "start" type: "RepeatStart" repeat_id: "r" input: "x" input: "next" output: "h"
             repeat_param { repeat_id: "r" times: 3 } }
  function { name: "double" type: "Mul2" repeat_id: "r" input: "h" input: "two" output: "next" }
  function { name: "end" type: "RepeatEnd" input: "next" output: "y"
             repeat_param { repeat_id: "r" times: 3 } }
}
executor {
  name: "runtime" network_name: "main"
  data_variable { variable_name: "x" data_name: "x" }
  generator_variable { variable_name: "two" type: "Constant" multiplier: 2 }
  output_variable { variable_name: "y" data_name: "y" }
}
"""


def test_loops_and_generators(tmp_path):
    with zipfile.ZipFile(tmp_path / "loop.nnp", "w") as archive:
        archive.writestr("network.nntxt", LOOP)
    assert tc.port(tmp_path / "loop.nnp")(torch.ones(3, 2)).tolist() == [[8, 8]] * 3
    endless = rewritten(tmp_path / "loop.nnp", tmp_path / "endless.nnp", b": 3", b": 3000000")
    with pytest.raises(tc.FormatError, match="unrolls to more than"):
        tc.capture(endless)


def rewritten(path, target, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".nntxt"):
                assert old in content
                content = content.replace(old, new)
            copy.writestr(name, content)
    return target


@pytest.mark.parametrize(
    ("old", "new", "error", "complaint"),
    [
        (b"network {", b"net work {", tc.FormatError, "its network is damaged"),
        (b'"ReLU"', b'"Unheard"', tc.FormatError, "Unheard"),
        (b'"conv/W"', b'"other/W"', tc.FormatError, "'other/W', which it lacks"),
        (
            b"dim: 10\n      dim: 3",
            b"dim: 3\n      dim: 10",
            tc.FormatError,
            "'affine/W' has shape",
        ),
        (b'variable_name: "p"', b'variable_name: "q"', tc.FormatError, "names 'q'"),
        (b'input: "image"', b'input: "p"', tc.FormatError, "cycle"),
        (b"group: 1", b"group: 0", tc.PortError, "must be positive"),
    ],
)
def test_a_damaged_network_is_refused(saved, tmp_path, old, new, error, complaint):
    with pytest.raises(error, match=complaint):
        tc.capture(rewritten(saved[0], tmp_path / "damaged.nnp", old, new))


def test_a_damaged_archive_is_refused(saved, tmp_path):
    (tmp_path / "short.nnp").write_bytes(saved[0].read_bytes()[:-200])
    with pytest.raises(tc.FormatError, match=r"short\.nnp"):
        tc.capture(tmp_path / "short.nnp")


def per_step(x, size, name):
    return PF.affine(x, size, base_axis=2, name=name)


def tagger(x):
    state = F.constant(0.5, (1, 1, x.shape[0], 3))
    return per_step(F.transpose(PF.gru(F.transpose(x, (1, 0, 2)), state)[0], (1, 0, 2)), 2, "a")


def saved_by_default(path, function):
    """The input and the output that the file was saved from."""
    x = nn.Variable.from_numpy_array(np.random.default_rng(0).random((4, 5, 3), "float32"))
    with nn.parameter_scope("", OrderedDict()):
        y = function(x)
        y.forward()
        executor = {"name": "runtime", "network": "main", "data": ["x"], "output": ["y"]}
        save(str(path), {"networks": [network("main", {"y": y}, x=x)], "executors": [executor]})
    return x.d, y.d


@pytest.mark.parametrize(
    "function",
    [
        tagger,
        lambda x: per_step(per_step(F.tanh(x), 5, "a"), 2, "b"),
        lambda x: PF.affine(F.mean(F.relu(per_step(x, 5, "a")), 1), 2),
        # With the axes that the file lists, this one would run along the features.
        lambda x: F.softmax(per_step(x, 5, "a"), 1),
        lambda x: F.sum(per_step(F.tanh(F.transpose(per_step(x, 5, "a"), (1, 0, 2))), 2, "b"), 0),
    ],
)
def test_a_sequence_model_that_save_has_spoiled(tmp_path, function):
    x, y = saved_by_default(tmp_path / "model.nnp", function)
    net = tc.port(tmp_path / "model.nnp", None, to="numpy")
    np.testing.assert_allclose(net(x[:3]), y[:3], atol=1e-5)


def test_a_base_axis_that_is_lost_is_not_guessed(tmp_path):
    def function(x):
        return PF.prelu(per_step(F.tanh(x), 5, "a"), base_axis=2, shared=False)

    saved_by_default(tmp_path / "model.nnp", function)
    with pytest.raises(tc.PortError, match="variable_batch_size=False"):
        tc.capture(tmp_path / "model.nnp")


def test_a_file_that_was_edited_on_windows_and_zipped_on_macos(saved, model, tmp_path):
    with zipfile.ZipFile(saved[0]) as old, zipfile.ZipFile(tmp_path / "new.nnp", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith(".nntxt"):
                content = b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")
            new.writestr(f"model/{name}", content)
            new.writestr(f"__MACOSX/model/._{name}", b"\0\5\x16\7\xff")
    found, expected = (m.build("numpy")(*inputs(3)) for m in (tc.capture(new.filename), model))
    np.testing.assert_array_equal(found[0], expected[0])


def test_an_empty_network_is_refused(tmp_path):
    (tmp_path / "net.nntxt").write_text('network { name: "main" }')
    with pytest.raises(tc.FormatError, match="has no outputs"):
        tc.capture(tmp_path / "net.nntxt")


def test_a_constant_that_save_has_dropped_becomes_an_input(tmp_path):
    mean = nn.Variable.from_numpy_array(np.float32([[[1, 2, 3]]]))
    x, y = saved_by_default(tmp_path / "model.nnp", lambda x: x - mean)
    with pytest.warns(UserWarning, match="has no values for"):
        net = tc.port(tmp_path / "model.nnp", None, to="numpy")
    np.testing.assert_array_equal(net(x, mean.d), y)
    with pytest.raises(tc.ArgumentError, match="got no"):
        net(x)
