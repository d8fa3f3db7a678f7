"""Small models in `tc.nn`, which are the cheapest sources to capture."""

import numpy as np

import tensorcompat as tc


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


class Tagger(tc.nn.Module):
    """Has ties, a frozen weight, buffers, dropout of three kinds, a region and a cut gradient."""

    def __init__(self):
        self.embed = tc.nn.Embedding(11, 8)
        self.conv = tc.nn.Conv1d(8, 8, 3, padding=1)
        self.norm = tc.nn.BatchNorm1d(8)
        self.attention = tc.nn.MultiheadAttention(8, 2, dropout=0.2, batch_first=True)
        self.gru = tc.nn.GRU(8, 8, num_layers=2, dropout=0.3, batch_first=True)
        self.drop = tc.nn.Dropout(0.25)
        self.gain = tc.nn.Parameter(noise(8), requires_grad=False)
        self.head = tc.nn.Linear(8, 11)
        self.head.weight = self.embed.weight

    def forward(self, ids, side, scale=1.0):
        x = self.embed(ids) + side
        x = tc.transpose(tc.tanh(self.norm(self.conv(tc.transpose(x, 1, 2)))), 1, 2)
        x = x + self.attention(x, x, x, need_weights=False)[0]
        x = tc.recompute(lambda x: tc.sin(self.drop(x)) * self.gain, x)
        x, state = self.gru(x * tc.stop_gradient(tc.cos(x)))
        ramp = tc.asarray(np.linspace(0, 1, 11, dtype="float32"), like=x)
        return {"logits": self.head(x) * scale + ramp, "state": (state, None)}


def tagger_inputs(backend, batch=2, length=5, seed=0):
    ids = np.random.default_rng(seed).integers(11, size=(batch, length))
    return tc.asarray(ids, backend), tc.asarray(noise(batch, length, 8, seed=seed), backend)


def tagger(backend="numpy"):
    return tc.nn.build(Tagger(), backend, seed=0), tagger_inputs(backend), {0: 1, "side": [1]}


def module_of(forward, **members):
    module = type("Net", (tc.nn.Module,), {"forward": forward})()
    vars(module).update(members)
    return module


def host_of(forward, backend="numpy", **members):
    return tc.nn.build(module_of(forward, **members), backend, seed=0)


def rewrite(model, op, change):
    for graph in model._program.graphs.values():
        graph.nodes[:] = [change(node) if node.op == op else node for node in graph.nodes]
