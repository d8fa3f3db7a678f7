"""How the files beside this one were written, by the first release (commit e277614).

They stand for the files that users have, so they are never written again.
"""

import tempfile
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import torch
from nnabla.utils.save import save
from oneflow.utils.checkpoint import checkpoint as flow_checkpoint
from safetensors.numpy import save_file
from tensorcompat.porting.draws import Draws, giving
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from tensorcompat import trees

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


class Reader(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = torch.nn.Embedding(7, 4), torch.nn.Linear(4, 7)
        self.attention = torch.nn.MultiheadAttention(4, 2, dropout=0.2, batch_first=True)
        self.rnn = torch.nn.LSTM(4, 4, 2, dropout=0.3, batch_first=True)
        self.head.weight = self.words.weight

    def block(self, x):
        return x + self.attention(x, x, x, need_weights=False)[0]

    def forward(self, ids, spread=1.0):
        x = torch.nn.functional.pad(self.words(ids), (0, 0, 0, -ids.shape[1] % 4))
        x = checkpoint(self.block, x + spread * torch.randn_like(x), use_reentrant=False)
        y, (state, _) = self.rnn(x.clamp(-1, 1))
        return {"scores": self.head(y[:, : ids.shape[1]]), "state": state}


def torch_sequence():
    ids = torch.tensor(RANDOM.integers(7, size=(2, 6)))
    return tc.capture(Reader(), (ids, 0.1), {0: 1}), RANDOM.integers(7, size=(3, 10))


class Painter(torch.nn.Module):
    """Its train mode cannot be captured."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(2, 3, 3, padding=1), torch.nn.BatchNorm2d(3)
        self.norm.running_mean.normal_()

    def forward(self, image):
        y = torch.nn.functional.interpolate(self.norm(self.conv(image)), scale_factor=2)
        y = torch.nn.functional.dropout(y, 0.25) * torch.rand(image.shape[0], 1, 1, 1)
        return torch.special.zeta(y, 2) if self.training else y


def torch_eval_only():
    example = (torch.tensor(noise(2, 2, 3, 4)),)
    return tc.capture(Painter().eval(), example, {0: [2, 3]}), noise(1, 2, 5, 3)


class Listener(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = flow.nn.Conv1d(2, 3, 3, padding=1), flow.nn.BatchNorm1d(3)
        self.drop, self.head = flow.nn.Dropout(0.25), flow.nn.Linear(3, 2)

    def forward(self, x):
        batch, _, length = x.shape
        y = self.drop(self.norm(self.conv(x + flow.rand(batch, 2, length))))
        y = flow_checkpoint(lambda y: flow.tanh(self.head(y)), y.transpose(1, 2))
        return y.reshape(batch, 2 * length)


def oneflow():
    return tc.capture(Listener(), (flow.tensor(noise(2, 2, 5)),), {0: 2}), noise(3, 2, 7)


def randomise():
    for name, parameter in nn.get_parameters(grad_only=False).items():
        parameter.d = np.abs(noise(*parameter.shape)) if "var" in name else noise(*parameter.shape)


def nnabla_function():
    def speaker(x):
        h = PF.batch_normalization(x + F.randn(0, 0.1, x.shape), axes=[2], name="norm")
        with nn.recompute():
            h = F.tanh(PF.affine(h, 3, base_axis=2, name="in"))
        h = F.transpose(F.dropout(h, 0.25), (1, 0, 2))
        h = PF.gru(h, F.constant(0, (1, 1, x.shape[0], 2)), name="gru")[0]
        return F.reshape(F.transpose(h, (1, 0, 2)), (x.shape[0], 2 * x.shape[1]))

    x = nn.Variable.from_numpy_array(noise(2, 5, 4))
    speaker(x)
    randomise()
    return tc.capture(speaker, (x,), {0: 1}), noise(3, 7, 4)


def from_nnp(*names):
    def network(name):
        x, training = nn.Variable((4, 1, 4, 4)), name == "training"
        h = PF.convolution(x, 2, (3, 3), name="conv")
        h = F.relu(PF.batch_normalization(h, batch_stat=training, name="norm"))
        y = PF.affine(F.dropout(h, 0.25) if training else h, 3, name="head")
        return {"name": name, "batch_size": 4, "names": {"x": x}, "outputs": {"y": y}}

    networks = [network(name) for name in names]
    executor = {"name": "runtime", "network": "runtime", "data": ["x"], "output": ["y"]}
    randomise()
    with tempfile.TemporaryDirectory() as folder:
        save(f"{folder}/model.nnp", {"networks": networks, "executors": [executor]})
        return tc.capture(f"{folder}/model.nnp"), noise(3, 1, 4, 4)


def nnp_with_training():
    return from_nnp("training", "runtime")


def nnp_for_inference():
    return from_nnp("runtime")


class Mixer(tc.nn.Module):
    def __init__(self):
        self.norm, self.drop = tc.nn.BatchNorm1d(3, momentum=None), tc.nn.Dropout(0.25)
        self.gru = tc.nn.GRU(3, 2, num_layers=2, dropout=0.3, batch_first=True)

    def forward(self, x):
        y = tc.recompute(lambda x: tc.sin(self.drop(x)), self.norm(x))
        y = self.gru(tc.transpose(y, 1, 2))[0]
        return tc.reshape(y, (x.shape[0] * x.shape[2], 2))


def tc_nn():
    host = tc.nn.build(Mixer(), "numpy", seed=0)
    return tc.capture(host, (noise(2, 3, 5),), {0: 2}), noise(4, 3, 6)


torch.manual_seed(0)
flow.manual_seed(0)
results = {}
for make in (
    *(torch_sequence, torch_eval_only, oneflow, nnabla_function),
    *(nnp_with_training, nnp_for_inference, tc_nn),
):
    nn.clear_parameters()
    name, (model, x) = make.__name__, make()
    model.save(HERE / f"{name}.safetensors")
    results[f"{name}/input"] = x
    for mode in model._blueprint.graphs:
        with giving(Draws(7)):
            outputs = model.build("numpy").train(mode == "train")(x)
        for at, y in enumerate(trees.leaves(outputs)):
            results[f"{name}/{mode}/{at}"] = np.ascontiguousarray(y)
save_file(results, HERE / "results.safetensors")
