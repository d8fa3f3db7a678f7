"""Each layer against PyTorch's of the same name: keys, initial values, outputs and gradients."""

import functools
import inspect

import numpy as np
import pytest
import scipy.stats
import torch

import tensorcompat as tc
from support.nn_helpers import assert_all_close, assert_close, loss_and_gradients, noise
from tensorcompat.core import trees


def case(name, *args, given, call=None, **options):
    inputs = given if isinstance(given, list) else [noise(*given)]
    label = "-".join([name, *map(str, args), *options, *(call or ())])
    return pytest.param(name, args, options, inputs, call or {}, id=label)


SELF = [noise(4, 2, 6)] * 3
LATER = np.triu(np.ones((4, 4), bool), 1)
PADDING = np.array([[False] * 4, [False, False, True, True]])
CASES = [
    case("Linear", 3, 4, given=(2, 5, 3)),
    case("Linear", 3, 4, bias=False, given=(3,)),
    case("Conv1d", 4, 6, 3, 2, 1, 2, 2, given=(2, 4, 9)),
    case("Conv1d", 2, 3, 4, padding="same", padding_mode="reflect", given=(2, 7)),
    case("Conv1d", 2, 3, 2, padding="valid", padding_mode="replicate", given=(1, 2, 5)),
    case("Conv2d", 2, 4, (2, 3), padding="same", bias=False, given=(2, 2, 4, 5)),
    case("Conv2d", 2, 2, 3, (2, 1), (1, 2), padding_mode="circular", given=(1, 2, 5, 4)),
    case("ConvTranspose1d", 4, 6, 3, 2, 1, 1, 2, True, 2, given=(2, 4, 5)),
    case("ConvTranspose2d", 2, 3, 3, 2, 1, given=(1, 2, 3, 3), call={"output_size": (5, 6)}),
    case("LayerNorm", (3, 4), given=(2, 3, 4)),
    case("LayerNorm", 4, eps=0.1, bias=False, given=(2, 4)),
    case("GroupNorm", 2, 4, given=(2, 4, 3)),
    case("BatchNorm1d", 3, given=(5, 3)),
    case("BatchNorm1d", 3, momentum=None, bias=False, given=(2, 3, 4)),
    case("BatchNorm2d", 2, 0.01, 0.3, given=(2, 2, 3, 3)),
    case("BatchNorm2d", 2, track_running_stats=False, given=(2, 2, 3, 3)),
    case("BatchNorm3d", 2, given=(2, 2, 2, 3, 2)),
    case("RMSNorm", (3, 4), given=(2, 3, 4)),
    case("RMSNorm", 4, 0.5, given=(2, 4)),
    case("InstanceNorm1d", 3, affine=True, given=(2, 3, 5)),
    case("InstanceNorm1d", 3, 0.1, None, True, True, bias=False, given=(3, 4)),
    case("InstanceNorm2d", 2, 0.01, 0.3, True, True, given=(3, 2, 3, 3)),
    case("InstanceNorm3d", 2, affine=True, track_running_stats=True, given=(2, 2, 3, 2)),
    case("Embedding", 5, 3, -2, scale_grad_by_freq=True, given=[np.array([[0, 3], [4, 0]])]),
    case("GRU", 3, 2, 2, batch_first=True, bidirectional=True, given=(2, 3, 3)),
    case("GRU", 3, 2, bias=False, given=[noise(3, 3), noise(1, 2)]),
    case("LSTM", 3, 2, 2, bidirectional=True, given=(3, 2, 3)),
    case("LSTM", 3, 4, proj_size=2, given=[noise(2, 2, 3), (noise(1, 2, 2), noise(1, 2, 4))]),
    case("MultiheadAttention", 6, 2, given=SELF, call={"attn_mask": LATER, "is_causal": True}),
    case(
        "MultiheadAttention",
        *(6, 3, 0.0, False),
        given=SELF,
        call={"attn_mask": LATER, "key_padding_mask": PADDING, "need_weights": False},
    ),
    case(
        "MultiheadAttention",
        *(6, 2, 0.0, True, True, True, 3, 5, True),
        given=[noise(2, 3, 6), noise(2, 4, 3), noise(2, 4, 5)],
        call={"attn_mask": noise(4, 3, 4), "average_attn_weights": False},
    ),
    case(
        "MultiheadAttention",
        *(6, 1),
        given=[noise(3, 6), noise(4, 6), noise(4, 6, seed=1)],
        call={"key_padding_mask": PADDING[1]},
    ),
]


def weighted_sum(layer, inputs, call, backend):
    made = {}

    def tensor(x):
        if not isinstance(x, np.ndarray):
            return x
        return made.setdefault(id(x), tc.asarray(x, backend))

    args, kwargs = trees.map_leaves(tensor, (inputs, call))
    outputs = [x for x in trees.leaves(layer(*args, **kwargs)) if x is not None]
    terms = [tc.sum(tc.mul(x, tc.asarray(noise(*x.shape, seed=2), backend))) for x in outputs]
    return functools.reduce(tc.add, terms)


@pytest.mark.parametrize(("name", "args", "options", "inputs", "call"), CASES)
def test_it_matches_torch(backend, name, args, options, inputs, call):
    native = getattr(torch.nn, name)(*args, **options)
    for number, parameter in enumerate(native.parameters()):
        parameter.data = torch.tensor(noise(*parameter.shape, seed=number + 3) / 2)
    net = tc.nn.build(getattr(tc.nn, name)(*args, **options), backend)
    tc.nn.load_state_dict(net, native.state_dict())
    for training in (True, False):
        (loss, gradients), (expected_loss, expected) = (
            loss_and_gradients(
                model.train(training), lambda layer, on=on: weighted_sum(layer, inputs, call, on)
            )
            for model, on in ((net, backend), (native, "torch"))
        )
        assert_close(loss, expected_loss)
        assert_all_close(gradients, expected)
        assert_all_close(tc.nn.state_dict(net), native.state_dict())


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (20, 300)),
        ("Conv1d", (8, 300, 3, 1, 0, 1, 2)),
        ("Conv2d", (2, 300, (2, 3))),
        ("ConvTranspose1d", (8, 300, 3, 1, 0, 0, 2)),
        ("ConvTranspose2d", (2, 300, 2)),
        ("LayerNorm", (3,)),
        ("BatchNorm1d", (3,)),
        ("GroupNorm", (2, 4)),
        ("Embedding", (4, 500, 1)),
        ("GRU", (3, 100)),
        ("LSTM", (3, 80, 1, True, False, 0.0, False, 10)),
        ("MultiheadAttention", (300, 2, 0.0, True, True)),
        ("MultiheadAttention", (40, 2, 0.0, True, False, False, 10, 90)),
    ],
)
def test_initial_values_are_distributed_as_in_torch(name, args):
    torch.manual_seed(0)
    expected = tc.to_numpy(getattr(torch.nn, name)(*args).state_dict())
    found = tc.nn.state_dict(tc.nn.build(getattr(tc.nn, name)(*args), "numpy", seed=0))
    assert list(found) == list(expected)
    for key, theirs in expected.items():
        ours = found[key]
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.array_equal(ours == 0, theirs == 0)
        assert scipy.stats.ks_2samp(ours.ravel(), theirs.ravel(), method="asymp").pvalue > 1e-3 or (
            np.array_equal(ours, theirs)
        )
        assert ours.std() == pytest.approx(theirs.std(), rel=0.12)


@pytest.mark.parametrize(
    "name",
    sorted(
        {case.values[0] for case in CASES} - {"GRU", "LSTM", "Embedding"}
        | {"Dropout", "Identity", "ModuleDict"},
    ),
)
def test_constructors_take_the_arguments_of_torch(name):
    def described(namespace):
        found = inspect.signature(getattr(namespace, name).__init__).parameters.values()
        return [(each.name, each.default, each.kind) for each in found if each.name != "inplace"]

    assert described(tc.nn) == described(torch.nn)


def test_same_padding_works_with_a_stride_in_every_mode():
    layer = tc.nn.Conv1d(1, 1, 3, stride=2, padding="same", bias=False, padding_mode="replicate")
    layer.weight = tc.nn.Parameter(np.ones((1, 1, 3), "float32"))
    assert tc.nn.build(layer, "numpy")(tc.asarray([[1.0, 2, 3, 4]])).tolist() == [[6, 11]]


@pytest.mark.parametrize(
    "layer",
    [
        tc.nn.Dropout(0.5),
        tc.nn.GRU(4, 4, 2, dropout=0.5),
        tc.nn.LSTM(4, 4, 2, dropout=0.5),
        tc.nn.MultiheadAttention(4, 1, 0.5),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_dropout_follows_the_mode(backend, layer):
    net = tc.nn.build(layer, backend)
    inputs = [tc.asarray(noise(3, 5, 4), backend)] * (3 if hasattr(layer, "num_heads") else 1)

    def run():
        return tc.to_numpy(trees.leaves(net(*inputs))[0])

    assert not np.array_equal(run(), run())
    net.eval()
    assert np.array_equal(run(), run())
    net.train()
    assert not np.array_equal(run(), run())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tc.nn.Linear(2.5, 1), "Linear: in_features must be an integer; got 2.5"),
        (lambda: tc.nn.Linear(2, 1, dtype="int32"), "Linear: dtype must be float32 or float64"),
        (lambda: tc.nn.Conv1d(3, 4, 1, groups=2), "Conv1d: groups must divide the 3 input"),
        (lambda: tc.nn.Conv2d(1, 1, 1, padding="full"), "Conv2d: padding must be one of"),
        (lambda: tc.nn.GroupNorm(3, 4), "GroupNorm: num_groups must divide the 4 channels"),
        (lambda: tc.nn.Embedding(3, 1, 3), "Embedding: padding_idx must be from -3 to 2"),
        (lambda: tc.nn.Dropout(1.5), "Dropout: p must be from 0 to 1; got 1.5"),
        (lambda: tc.nn.LSTM(1, 2, proj_size=2), "LSTM: proj_size must be below hidden_size"),
        (lambda: tc.nn.MultiheadAttention(5, 2), "num_heads must divide embed_dim 5; got 2"),
        (lambda: tc.nn.Sequential(tc.nn.Dropout), "Sequential: each layer must be a Module"),
        (lambda: tc.nn.RMSNorm(2, -1.0), "RMSNorm: eps must be at least 0"),
        (lambda: tc.nn.ModuleDict([tc.sin]), "ModuleDict: modules must be a dict, or pairs"),
        (lambda: tc.nn.ModuleDict({"a.b": tc.sin}), "ModuleDict: .* or hold a dot; got 'a.b'"),
        (lambda: tc.nn.ModuleDict({"keys": tc.sin}), "cannot have the name 'keys'"),
        (lambda: tc.nn.Parameter([1]), "Parameter: data must have a floating-point dtype"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(tc.ArgumentError, match=message):
        make()


@pytest.mark.parametrize(
    ("layer", "shapes", "options", "message"),
    [
        (tc.nn.BatchNorm2d(3), [(2, 3)], {}, "BatchNorm2d: input must have 4 axes"),
        (tc.nn.BatchNorm1d(3), [(2, 4)], {}, "with 3 channels on axis 1"),
        (tc.nn.BatchNorm1d(3), [(1, 3)], {}, "more than one value for each channel"),
        (tc.nn.InstanceNorm2d(3), [(2, 3)], {}, "InstanceNorm2d: input must have 4 axes, or 3"),
        (tc.nn.InstanceNorm1d(3, affine=True), [(2, 4, 5)], {}, "and 3 channels; got"),
        (tc.nn.InstanceNorm1d(3, track_running_stats=True), [(2, 3, 1)], {}, "more than one value"),
        (tc.nn.ConvTranspose1d(1, 1, 2, 2), [(1, 3)], {"output_size": [9]}, "from .6,. to .7,."),
        (tc.nn.MultiheadAttention(2, 1), [(3, 2), (4, 2), (5, 2)], {}, "as many keys as values"),
        (tc.nn.MultiheadAttention(2, 1), [(3, 2)] * 3, {"is_causal": True}, "causal attn_mask"),
    ],
)
def test_a_bad_input_is_refused_and_changes_nothing(backend, layer, shapes, options, message):
    net = tc.nn.build(layer, backend)
    before = tc.nn.state_dict(net)
    with pytest.raises(tc.ArgumentError, match=message):
        net(*(tc.ones(shape, backend=backend) for shape in shapes), **options)
    assert_all_close(tc.nn.state_dict(net), before, 0)
