"""Models as users of nnabla and OneFlow write them: their PyTorch code, and round trips."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import pytest
import torch

import tensorcompat as tc
from support import written_code
from support.nnabla_helpers import assert_close, fresh_scope, native, values, variable

pytestmark = pytest.mark.filterwarnings("error:the port")
scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


def written(source, example, folder):
    return written_code.written(tc.capture(source, example), folder)


def with_random_weights(function, x):
    function(x)
    for seed, parameter in enumerate(nn.get_parameters().values()):
        parameter.d = 0.5 * np.random.default_rng(seed).standard_normal(parameter.shape, "float32")
    return function


def layers_of(net):
    """The class of each module that holds parameters."""
    owners = {name: x for name, x in net.named_modules() if list(x.parameters(recurse=False))}
    return {name: type(x).__name__ for name, x in owners.items()}


def test_nnablas_image_layers_become_torchs(tmp_path):
    def network(x):
        h = PF.prelu(x / 255.0, name="first")
        h = PF.depthwise_convolution(h, (3, 3), pad=(1, 1), multiplier=2, name="block 1")
        h = PF.batch_normalization(h, batch_stat=False, name="block 1")
        h = PF.instance_normalization(PF.prelu(F.tanh(h), shared=False, name="act"), name="norm")
        h = PF.deconvolution(F.max_pooling(h, (2, 2)), 4, (2, 2), stride=(2, 2), name="up")
        h = PF.layer_normalization(PF.group_normalization(h, 2, name="gn"), name="ln")
        return PF.affine(h, 2, fix_parameters=True, name="head")

    image = values(2, 2, 4, 4) * 255
    image[:, :, 0] = 0  # Here nnabla's PReLU has another gradient than torch's.
    x = nn.Variable.from_numpy_array(image)
    code, net = written(with_random_weights(network, x), (x,), tmp_path)
    assert layers_of(net) == {
        "first": "PReLU",
        "block_1.depthwise_conv": "Conv2d",
        "block_1.bn": "BatchNorm2d",
        "norm": "InstanceNorm2d",
        "act": "PReLU",
        "up": "ConvTranspose2d",
        "gn": "GroupNorm",
        "ln": "LayerNorm",
        "head": "Linear",
    }
    assert "(1 / 255)" in code and "reshape" not in code and not net.head.weight.requires_grad
    image = values(5, 2, 4, 4, seed=1) * 255
    assert_close(net(torch.tensor(image)), native(network, image))


@pytest.mark.parametrize("with_bias", [True, False])
def test_nnablas_recurrent_layers_become_torchs(tmp_path, with_bias):
    def network(x):
        zeros = F.constant(0, (2, 2, x.shape[0], 2))
        options = {"num_layers": 2, "bidirectional": True, "with_bias": with_bias}
        h, _, memory = PF.lstm(F.transpose(x, (1, 0, 2)), zeros, zeros, name="first", **options)
        return PF.gru(h, memory, name="second", **options)[0]

    x = variable(2, 3, 4)
    code, net = written(with_random_weights(network, x), (x,), tmp_path)
    assert layers_of(net) == {"first": "LSTM", "second": "GRU"} and "torch.zeros" not in code
    frozen = [name for name, p in net.named_parameters() if not p.requires_grad]
    assert len(frozen) == 4 * with_bias and all("first.bias_hh" in name for name in frozen)
    assert_close(net(torch.tensor(values(5, 3, 4))), native(network, values(5, 3, 4)))


def test_nested_expressions_keep_their_order_and_their_operands(tmp_path):
    def network(x):
        def norm(h):
            return PF.batch_normalization(h, name="shared")

        early, first = F.sin(x) - (x - F.cos(x)), norm(F.dropout(x, 0.5))
        second = norm(F.dropout(F.exp(x), 0.25))
        return (second - (first + early)) / (F.exp(second) * F.exp(early * 0.5)) ** 2

    written(network, (variable(3, 4),), tmp_path)


def test_channels_move_only_at_the_ends(tmp_path):
    def network(x):
        h = PF.batch_normalization(PF.convolution(x, 3, (2, 2), channel_last=True), axes=[3])
        return 1 - h

    code, _ = written(network, (variable(2, 3, 3, 2),), tmp_path)
    assert code.count("permute") == 2


@pytest.mark.parametrize(("shape", "size"), [((2, 1, 5, 3), (4, 7)), ((1, 1, 4000), (11025,))])
@pytest.mark.parametrize("align_corners", [False, True])
def test_linear_resizing_keeps_nnablas_positions(shape, size, align_corners):
    def resize(x):
        return F.interpolate(x, output_size=size, mode="linear", align_corners=align_corners)

    net = tc.port(resize, (variable(*shape),), to="numpy")
    assert_close(net(values(*shape, seed=1)), native(resize, values(*shape, seed=1)))


def oneflow_network():
    flow.manual_seed(0)
    layers = flow.nn.Conv2d(2, 3, 2), flow.nn.InstanceNorm2d(3, affine=True), flow.nn.PReLU(3)
    return flow.nn.Sequential(*layers, flow.nn.BatchNorm2d(3)).eval()


def test_oneflows_layers_become_torchs(tmp_path):
    source = oneflow_network()
    _, net = written(source, (flow.tensor(values(2, 2, 4, 4)),), tmp_path)
    assert [*layers_of(net).values()] == ["Conv2d", "InstanceNorm2d", "PReLU", "BatchNorm2d"]
    image = values(5, 2, 4, 4, seed=1)
    assert_close(net(torch.tensor(image)), source(flow.tensor(image)).numpy())


class LanguageModel(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = flow.nn.Embedding(5, 2), flow.nn.Linear(2, 5, bias=False)
        self.lstm = flow.nn.LSTM(2, 2, 2, dropout=0.25, batch_first=True)
        self.norm = flow.nn.BatchNorm1d(3, track_running_stats=False)
        self.out.weight = self.words.weight

    def forward(self, tokens):
        y, (_, memory) = self.lstm(self.norm(self.words(tokens)))
        return self.out(y), memory


def test_one_forward_with_dropout_between_layers_and_a_tied_table(tmp_path):
    flow.manual_seed(0)
    code, net = written(LanguageModel(), (flow.tensor([[1, 2, 0], [4, 3, 1]]),), tmp_path)
    assert layers_of(net) == {"words": "Embedding", "lstm": "LSTM", "norm": "BatchNorm1d"}
    assert net.lstm.dropout == 0.25 and "forward_train" not in code


def nnabla_network(x):
    h = PF.batch_normalization(PF.convolution(x, 3, (2, 2), name="stem"), batch_stat=False)
    return PF.affine(F.tanh(h), 2, name="head")


@pytest.mark.parametrize("route", [("nnabla", "oneflow", "torch"), ("oneflow", "nnabla", "torch")])
def test_a_round_trip_through_all_three_frameworks(route):
    home, image = route[0], values(2, 2, 4, 4)
    if home == "nnabla":
        net = with_random_weights(nnabla_network, variable(2, 2, 4, 4))
        before = {
            name: p.d.astype("float32") for name, p in nn.get_parameters(grad_only=False).items()
        }
    else:
        net = oneflow_network()
        before = {name: p.numpy() for name, p in net.state_dict().items()}
    expected = tc.to_numpy(net(tc.asarray(image, home)))
    for here, there in zip(route, (*route[1:], home), strict=True):
        net = tc.port(net, (tc.asarray(image, here),), to=there)
    after = tc.nn.state_dict(net)
    assert sorted(after) == sorted(before)
    assert all(np.array_equal(after[name], before[name]) for name in before)
    assert_close(net(tc.asarray(image, home)), expected)
